"""Which replies wait for the store before their last piece goes out."""

import json
import sqlite3
import threading
from contextlib import ExitStack, closing

import pytest

from tests.support.provider import PATHS, Call, Provider, Turn
from tests.support.proxy import KEY, Agent, Proxy, fetch, reading
from trimtab.hosts.proxy.running import announced, is_only_proxy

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


def test_a_call_that_the_provider_keeps_is_stored_first(provider, home, slow_store):
    with Proxy(provider.url, home, environ=slow_store) as proxy:
        body = json.dumps(Agent(proxy, "responses").body() | {"store": True})
        assert fetch(proxy.root, PATHS["responses"], body, {"Authorization": f"Bearer {KEY}"}).status == 200
        assert stored_replies(home) == 1


def test_a_killed_proxy_no_longer_counts_as_running(provider, home):
    with Proxy(provider.url, home) as proxy:
        proxy.restart()
        assert [note.stem for note in (home / "running").iterdir()] == [str(proxy.process.pid)]


def test_a_process_is_the_only_proxy_just_while_its_own_note_is_the_only_one(home):
    other = home / "running" / "service.json"
    with announced(home, "http://127.0.0.1:1/", "service"):
        assert is_only_proxy(home)
        (home / "running" / "1.json").touch()
        assert not is_only_proxy(home)
    (home / "running" / "1.json").rename(other)
    assert not is_only_proxy(home)


def test_the_next_request_and_the_page_wait_for_a_reply_that_is_still_being_stored(provider, home, slow_store):
    with Proxy(provider.url, home, environ=slow_store) as proxy:
        agent = Agent(proxy, "responses")
        for _ in range(2):  # Only the stored id of the first reply leads the second request to its conversation.
            reply = json.loads(agent.post().data)
            agent.take(reply)
            agent.history, agent.extra = agent.history[-1:], {"previous_response_id": reply["id"]}
        assert len(proxy.sessions) == 1
        Agent(proxy, task="Another task.").post()
        proxy.get("/ctm/events?session=none")
        assert stored_replies(home) == 3
