import json

import anthropic
import pytest

from trimtab.context.usage import SideCall, Usage
from trimtab.formats.wire import CHAT, MESSAGES, RESPONSES, read_usage
from trimtab.formats.wire.replies import read_reply

HOUR = {"type": "ephemeral", "ttl": "1h"}


def asking(**part):
    return [{"role": "user", "content": [{"type": "text", "text": "Go on.", **part}]}]


@pytest.mark.parametrize(
    ("dialect", "body", "ttl_s"),
    [
        (MESSAGES, {"messages": asking()}, None),
        (MESSAGES, {"messages": asking(cache_control={"type": "ephemeral"})}, 300),
        (MESSAGES, {"messages": asking(), "cache_control": HOUR}, 3600),
        (CHAT, {"messages": asking(cache_control=HOUR)}, 3600),
        (CHAT, {"messages": asking(), "prompt_cache_retention": "24h"}, 86_400),
        (RESPONSES, {"input": "Go on.", "prompt_cache_options": {"ttl": "12h"}}, 43_200),
        (RESPONSES, {"input": asking(prompt_cache_breakpoint={"mode": "explicit", "ttl": "30m"})}, 1800),
    ],
)
def test_the_cache_lifetime_comes_from_the_request(dialect, body, ttl_s):
    assert dialect.cache_ttl_s(body) == ttl_s


def test_a_hidden_tool_leaves_its_cache_mark_and_a_forced_tool_stays():
    tools = [{"name": "a"}, {"name": "b"}, {"name": "c", "cache_control": HOUR}]
    body = {"tools": tools, "tool_choice": {"type": "tool", "name": "b"}}
    assert MESSAGES.without_tools(body, {"a", "b", "c"})["tools"] == [{"name": "b", "cache_control": HOUR}]
    assert MESSAGES.without_tools(body, {"z"}) is body


def test_tools_are_hidden_in_the_input_too_and_no_empty_list_is_sent():
    body = {"input": [{"type": "additional_tools", "role": "developer", "tools": [{"name": "a"}, {"name": "b"}]}]}
    assert [tool.name for tool in RESPONSES.tool_definitions(RESPONSES.without_tools(body, {"a"}))] == ["b"]
    assert CHAT.without_tools({"tools": [{"function": {"name": "a"}}], "tool_choice": "auto"}, {"a"}) == {}


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5},
        anthropic.types.Usage(input_tokens=10, cache_read_input_tokens=90, output_tokens=5),
        {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 90}, "completion_tokens": 5},
        {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 90}, "output_tokens": 5},
    ],
)
def test_usage_is_read_in_any_shape(usage):
    assert read_usage(usage) == Usage(uncached=10, cache_read=90, output=5)


def test_iterations_are_all_paid_for_but_only_the_last_reading_is_the_prompt():
    reading = {"type": "message", "input_tokens": 1000, "output_tokens": 20}
    advice = {"type": "advisor_message", "model": "claude-opus-4-7", "input_tokens": 900, "output_tokens": 300}
    iterations = [reading, advice, reading | {"input_tokens": 1300}]
    usage = read_usage({"input_tokens": 2300, "output_tokens": 40, "iterations": iterations})
    assert (usage.prompt, usage.paid_input) == (1300, 2300)
    assert usage.side_calls == (SideCall(Usage(uncached=900, output=300), "claude-opus-4-7"),)


def test_kimi_reports_usage_inside_its_choice():
    event = {"choices": [{"delta": {}, "finish_reason": "stop", "usage": {"prompt_tokens": 100, "cached_tokens": 90}}]}
    assert read_reply(CHAT, f"data: {json.dumps(event)}\n\n".encode()).usage == Usage(uncached=10, cache_read=90)


def test_a_continued_thread_has_its_history_on_the_server():
    assert MESSAGES.server_history({"thread": {"type": "continue", "previous_message_id": "msg_1"}}) == "msg_1"
    assert MESSAGES.server_history({"thread": {"type": "create"}}) is None
