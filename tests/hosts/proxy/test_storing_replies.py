"""Which replies wait for the store before their last piece goes out."""

import json
import sqlite3
import threading
from contextlib import ExitStack, closing

import pytest

from tests.support.provider import Call, Provider, Turn
from tests.support.proxy import Agent, Proxy, reading

READ = Turn("", [Call("read", {"path": "part2"})])
DELAY_S = 0.3


@pytest.fixture
def provider():
    with Provider(reading) as provider:
        yield provider


@pytest.fixture
def slow_store(tmp_path):
    """The environment of a proxy that takes a while to store each reply."""
    (tmp_path / "sitecustomize.py").write_text(finish_after(f"sleep({DELAY_S})"))
    return {"PYTHONPATH": str(tmp_path)}


def finish_after(statement):
    return f"""
import os
from time import sleep
from trimtab.conversations.exchange import Exchange
def finish(*args, original=Exchange.finish, **options):
    {statement}
    original(*args, **options)
Exchange.finish = finish
"""


def stored_replies(home):
    with closing(sqlite3.connect(home / "store.db")) as store:
        return store.execute("SELECT count(*) FROM requests WHERE NOT is_error").fetchone()[0]


def test_a_call_of_the_agents_tools_goes_out_first_and_is_stored_before_the_proxy_ends(provider, home, tmp_path):
    gate = tmp_path / "gate"
    (tmp_path / "sitecustomize.py").write_text(finish_after(f"while not os.path.exists({str(gate)!r}): sleep(0.01)"))
    with Proxy(provider.url, home, environ={"PYTHONPATH": str(tmp_path)}) as proxy:
        assert Agent(proxy).post().status == 200
        assert stored_replies(home) == 0
        threading.Timer(DELAY_S, gate.touch).start()
        assert "1 request." in proxy.stop()
    assert stored_replies(home) == 1


@pytest.mark.parametrize(
    ("turn", "has_sibling"),
    [(Turn("Done."), False), (Turn("", [Call("mcp__t__context_restore", {"id": "x"})]), False), (READ, True)],
    ids=["an answer", "a call of trimtab's tool", "beside another proxy"],
)
def test_a_reply_that_another_process_may_ask_for_is_stored_first(turn, has_sibling, provider, home, slow_store):
    provider.script = lambda seen: turn
    with Proxy(provider.url, home, environ=slow_store) as proxy, ExitStack() as stack:
        if has_sibling:
            stack.enter_context(Proxy(provider.url, home))
        assert Agent(proxy).post().status == 200
        assert stored_replies(home) == 1


def test_the_next_request_and_the_page_wait_for_a_reply_that_is_still_being_stored(provider, home, slow_store):
    with Proxy(provider.url, home, environ=slow_store) as proxy:
        agent = Agent(proxy, "responses")
        for _ in range(3):  # Only the stored id of the last reply leads each request to its conversation.
            reply = json.loads(agent.post().data)
            agent.take(reply)
            agent.history, agent.extra = agent.history[-1:], {"previous_response_id": reply["id"]}
        assert len(proxy.sessions) == 1
        assert stored_replies(home) == 3
