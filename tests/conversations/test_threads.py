"""Threads that share the conversations wait only for one another's work on the same conversation."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from trimtab.conversations.conversations import Conversations
from trimtab.conversations.exchange import Exchange
from trimtab.conversations.intake import Intake
from trimtab.conversations.locks import Locks
from trimtab.formats.wire import CHAT
from trimtab.sessions.facts import Caller
from trimtab.settings.schema import Settings
from trimtab.store.database import Write
from trimtab.store.sessions import Store

DEADLOCK_S = 60


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "store.db")) as store:
        yield store


@pytest.fixture
def pool():
    pool = ThreadPoolExecutor(8)
    yield pool
    pool.shutdown(wait=False)


def ask(conversations, task):
    body = {"model": "deepseek-v4-pro", "messages": [{"role": "user", "content": task}]}
    exchange = Exchange(conversations, CHAT, body, Caller(), in_threads=True).begin(0)
    exchange.accepted(0)
    return exchange.session.id


def first_prompts(conversations):
    with conversations.working():
        return sorted(listing.first_prompt for listing in conversations.listings())


def test_a_slow_request_holds_up_only_its_own_conversation(store, pool, monkeypatch):
    conversations, receive = Conversations("proxy", Settings(), store), Intake.receive
    arrived, may_go_on = threading.Event(), threading.Event()

    def slowly(intake, prompt, history, **options):
        receive(intake, prompt, history, **options)
        if history.messages[0].text == "Slow." and not arrived.is_set():
            arrived.set()
            may_go_on.wait(2 * DEADLOCK_S)

    monkeypatch.setattr(Intake, "receive", slowly)
    slow = pool.submit(ask, conversations, "Slow.")
    assert arrived.wait(DEADLOCK_S)
    sent_again = pool.submit(ask, conversations, "Slow.")
    pool.submit(ask, conversations, "Quick.").result(DEADLOCK_S)
    assert pool.submit(first_prompts, conversations).result(DEADLOCK_S) == ["Quick."]
    may_go_on.set()
    assert slow.result(DEADLOCK_S) == sent_again.result(DEADLOCK_S)
    assert first_prompts(conversations) == ["Quick.", "Slow."]


def test_a_long_write_holds_up_no_read(store, pool):
    arrived, may_go_on = threading.Event(), threading.Event()

    class SlowValue:
        def __conform__(self, protocol):
            arrived.set()
            may_go_on.wait(2 * DEADLOCK_S)
            return '"new"'

    store.set_owner_value("owner", "name", "old")
    writing = pool.submit(store.database.write, Write("UPDATE owner_values SET json = ?", [(SlowValue(),)]))
    assert arrived.wait(DEADLOCK_S)
    assert pool.submit(store.owner_value, "owner", "name", str).result(DEADLOCK_S) == "old"
    may_go_on.set()
    writing.result(DEADLOCK_S)
    assert store.owner_value("owner", "name", str) == "new"


def test_locks_taken_in_any_order_exclude_others_and_never_deadlock(pool):
    locks, holders = Locks(), {}

    def work(seed):
        chance = random.Random(seed)
        for _ in range(200):
            names = chance.sample("abcd", 3)
            with locks.holding(names[0]):
                locks.take(names[1])
                with locks.let_go():
                    pass
                locks.take(names[2])
                holders.update(dict.fromkeys(names, seed))
                threading.Event().wait(0.0001)
                assert {holders[name] for name in names} == {seed}

    list(pool.map(work, range(4), timeout=DEADLOCK_S))
