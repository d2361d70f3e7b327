"""Conversations that merely open alike share no replacement and no prompt."""

import uuid

import pytest

from tests.support.provider import Turn
from tests.support.proxy import Agent


@pytest.mark.parametrize("opening", ["greeting", "few-shot pair"])
def test_only_removals_reach_a_stranger(opening, proxy, provider, thread):
    provider.script = lambda seen: Turn("Hello! How can I help?")
    first = Agent(proxy, task=f"hi {uuid.uuid4().hex[:8]}", thread=thread)
    if opening == "greeting":
        first.step()
    else:
        first.history[0]["content"] += ", please translate: a cat"
        first.history.append({"role": "assistant", "content": "Hello! Un chat."})
    others = [first.fork(thread=thread and f"{thread}{n}") for n in range(2)]
    for n, agent in enumerate([first, *others]):
        agent.say(f"This is task {n}.")
    first.step()
    session = proxy.edit("replace", "Hello!", content="New words.")["sessionId"]
    proxy.edit("replace", "careful agent", content="You are terse.")
    first.say("Go on.")
    first.step()
    assert "New words." in provider.last.text and "terse" in provider.last.text
    others[0].step()
    assert provider.last.data == others[0].sent
    proxy.edit("delete", "New words.", session)
    others[1].step()
    assert "Hello!" not in provider.last.text and "terse" not in provider.last.text


def test_a_real_fork_under_another_name_inherits_everything(start, proxy, provider):
    agent = start(thread=str(uuid.uuid4())).step(1)
    fork = agent.fork(thread=str(uuid.uuid4()))
    agent.step()
    proxy.edit("replace", "part1 file says", content="New words.")
    proxy.edit("replace", "careful agent", content="You are terse.")
    fork.say("Take another way.")
    fork.step()
    assert "New words." in provider.last.text and "terse" in provider.last.text


def test_a_key_that_rotates_loses_nothing(start, proxy, provider, thread):
    agent = start(thread=thread).step(3)
    proxy.edit("delete", "part1 file says")
    agent.key = "sk-another-token"
    agent.step()
    assert "part1 file" not in provider.last.text
