import pytest
from multidict import CIMultiDict

from trimtab.formats.wire import MESSAGES
from trimtab.hosts.proxy.callers import caller_of
from trimtab.sessions.turn import Caller


def caller(headers=(), **body):
    return caller_of(CIMultiDict(headers), MESSAGES, {"model": "claude-sonnet-4-5", **body}, Caller())


def test_reserved_output_is_taken_off_the_window():
    assert caller(max_tokens=64_000).window_tokens == caller().window_tokens - 64_000
    assert caller(model="unheard-of", max_tokens=64_000).window_tokens is None


def test_a_mark_for_an_hour_gives_that_caches_prices():
    part = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    cache = caller(messages=[{"role": "user", "content": [part]}]).cache
    assert (cache.write, cache.ttl_s) == (2, 3600) and caller().cache is None


@pytest.mark.parametrize(
    ("headers", "thread", "parent"),
    [
        ({"X-Claude-Code-Session-Id": "s", "X-Claude-Code-Agent-Id": "a"}, "s/a", "s"),
        ({"session-id": "s", "thread-id": "t", "x-codex-parent-thread-id": "s"}, "t", "s"),
        ({"x-session-id": "t", "x-parent-session-id": "s"}, "t", "s"),
        ({}, None, None),
    ],
)
def test_a_subagent_has_a_thread_of_its_own(headers, thread, parent):
    assert (caller(headers).thread, caller(headers).parent_thread) == (thread, parent)
