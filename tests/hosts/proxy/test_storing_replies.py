"""Which replies wait for the store before their last piece goes out."""

import json
import sqlite3
import threading
from contextlib import ExitStack, closing

import pytest

from tests.support.provider import Call, Provider, Turn
from tests.support.proxy import Agent, Proxy, reading

READ = Turn("", [Call("read", {"path": "part2"})])
LOCKED_S = 0.3
SLOW_FINISH = """
import time
from trimtab.conversations.exchange import Exchange
finish = Exchange.finish
Exchange.finish = lambda *args, **options: (time.sleep(0.3), finish(*args, **options))
"""


@pytest.fixture
def provider():
    with Provider(reading) as provider:
        yield provider


def lock_while_answering(provider, home, turn, on_locked=lambda: None):
    """Return the connection that takes the store's lock once the next request has reached the provider."""
    other = sqlite3.connect(home / "store.db", isolation_level=None, check_same_thread=False)

    def script(seen):
        other.execute("BEGIN EXCLUSIVE")
        on_locked()
        return turn

    provider.script = script
    return closing(other)


def stored_replies(store):
    return store.execute("SELECT count(*) FROM requests WHERE NOT is_error").fetchone()[0]


def test_a_call_of_the_agents_tools_goes_out_first_and_is_stored_all_the_same(provider, home):
    with Proxy(provider.url, home) as proxy:
        agent = Agent(proxy).step()
        with lock_while_answering(provider, home, READ) as store:
            assert agent.post().status == 200
            store.execute("ROLLBACK")
            assert "locked" not in proxy.stop()
            assert stored_replies(store) == 2


@pytest.mark.parametrize(
    ("turn", "has_sibling"),
    [(Turn("Done."), False), (Turn("", [Call("mcp__t__context_restore", {"id": "x"})]), False), (READ, True)],
    ids=["an answer", "a call of trimtab's tool", "beside another proxy"],
)
def test_a_reply_that_another_process_may_ask_for_is_stored_first(turn, has_sibling, provider, home):
    with Proxy(provider.url, home) as proxy, ExitStack() as stack:
        if has_sibling:
            stack.enter_context(Proxy(provider.url, home))
        agent = Agent(proxy).step()
        unlocking = threading.Timer(LOCKED_S, lambda: other.execute("ROLLBACK"))
        with lock_while_answering(provider, home, turn, unlocking.start) as other:
            assert agent.post().status == 200
            with closing(sqlite3.connect(home / "store.db")) as store:
                assert stored_replies(store) == 2
            unlocking.join()


def test_the_next_request_and_the_page_wait_for_a_reply_that_is_still_being_stored(provider, home, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SLOW_FINISH)
    with Proxy(provider.url, home, environ={"PYTHONPATH": str(tmp_path)}) as proxy:
        agent = Agent(proxy, "responses")
        for _ in range(3):  # Only the stored id of the last reply leads each request to its conversation.
            reply = json.loads(agent.post().data)
            agent.take(reply)
            agent.history, agent.extra = agent.history[-1:], {"previous_response_id": reply["id"]}
        assert len(proxy.sessions) == 1
        with closing(sqlite3.connect(home / "store.db")) as store:
            assert stored_replies(store) == 3
