"""Random clients against the strict provider: whatever they do, no request is refused and nothing deleted returns."""

import json
import os
import random
from types import SimpleNamespace

import pytest

from tests.support.provider import PATHS, Call, Provider, Seen, Turn
from tests.support.proxy import APIS, Agent, file_text
from trimtab.context.message import Source
from trimtab.editing import operations as ops
from trimtab.formats.wire import DIALECTS
from trimtab.formats.wire.replies import read_reply
from trimtab.sessions import turn as turns
from trimtab.sessions.conversations import Conversations
from trimtab.sessions.turn import Caller
from trimtab.settings.loading import combine
from trimtab.store.sessions import Store

SETTINGS = combine([("the test", {"soft_limit": 3000, "apply_for_real": True, "compact_preserve_recent": 2})])
FOUND_FAULTS = (61, 169, 188, 198, 206, 226)  # seeds with forks at a point that several sessions share


class World:
    """The engine between an agent and the provider, without HTTP."""

    def __init__(self, seed, provider):
        self.chance, self.provider, self.store = random.Random(seed), provider, Store(None)
        self.serial, self.clock = 0, 0.0
        provider.script = self.script
        self.restart()

    def restart(self):
        self.conversations = Conversations("proxy", SETTINGS, self.store)

    def name(self):
        self.serial += 1
        return f"item{self.serial}x"

    def script(self, seen):
        calls = [Call("read", {"path": self.name()}) for _ in range(self.chance.choice([0, 1, 1, 1, 2]))]
        return Turn("" if calls and self.chance.random() < 0.3 else f"I say {self.name()}.", calls)


class Client(Agent):
    """`removed` are the texts that a person has taken out of this branch."""

    removed, turns, session_id, parent_thread = (), (), None, None

    def run(self, arguments):
        return file_text(arguments["path"], 40)

    def post(self):
        world, dialect, data = self.proxy, DIALECTS[self.api], json.dumps(self.body())
        world.clock += world.chance.choice([5, 5, 5, 50_000])
        turn = turns.Turn(
            world.conversations, dialect, json.loads(data), Caller(thread=self.thread, parent_thread=self.parent_thread)
        )
        body = turn.begin(world.clock).body
        seen = Seen("POST", PATHS[self.api], {}, (json.dumps(body) if body else data).encode())
        status, reply = world.provider.answer(seen)
        assert status == 200, seen.refusal
        assert not [text for text in self.removed if text in seen.text]
        if self.history[-1].get("role") == "user" and isinstance(typed := self.history[-1]["content"], str):
            assert typed in seen.text
        turn.accepted(world.clock)
        turn.finish(world.clock, read_reply(dialect, json.dumps(reply).encode()))
        self.session_id, self.turns = turn.session.id, (*self.turns, len(self.history))
        return SimpleNamespace(status=status, data=json.dumps(reply))

    def advance(self):
        self.step()
        if self.history[-1].get("role") == "assistant":
            self.say(f"I ask {self.proxy.name()}.")

    def edit(self):
        self.advance()
        session, chance = self.proxy.conversations.session(self.session_id), self.proxy.chance
        whole = [m for m in session.view.surface if m.text and m.id == m.origin and m.source is not Source.PROMPT]
        target = chance.choice([m for m in whole if m.source in (Source.TOOL, Source.MODEL, Source.PERSON)])
        place = {"session_id": session.id, "segment_id": session.view.segment_id(target)}
        operation = chance.choice([ops.Delete(**place), ops.Replace(content="Reworded.", **place)])
        if session.perform(operation).kind == "ok":
            if chance.random() < 0.2:
                self.advance()
                self.proxy.conversations.session(self.session_id).perform(ops.Undo(session_id=self.session_id))
            else:
                self.removed = (*self.removed, target.text.split("\n")[0])

    def went_back(self, **changes):
        turns = self.turns[: self.proxy.chance.randrange(len(self.turns)) + 1]
        # An opening alone is not known again, since many conversations share one.
        other = self.fork(turns[-1], turns=turns, **changes) if turns[-1] > 1 else self.fork(**changes)
        other.say(f"I turn to {self.proxy.name()}.")
        return other

    def compact(self):
        asking = self.fork()
        asking.say("Summarise.")
        asking.post()
        summary = f"This session is being continued from a previous conversation: {self.proxy.name()}."
        self.history[: self.proxy.chance.choice(self.turns)] = [{"role": "user", "content": summary}]
        self.turns = ()


@pytest.mark.parametrize("seed", [*range(int(os.environ.get("RANDOM_CLIENTS", 15))), *FOUND_FAULTS])
def test_a_random_client(seed):
    with Provider() as provider:
        world = World(seed, provider)
        chance = world.chance
        client = Client(world, APIS[seed % 3], thread=chance.choice([None, "thread"]))
        compacts = client.api != "messages" or chance.random() < 0.5
        if compacts:  # a client that keeps its last steps would itself break their bound thinking
            client.model = client.model.replace("opus-5-5", "sonnet-4-6")
        others = []
        for _ in range(25):
            client.advance()
            match chance.choice(["go", "go", "edit", "edit", "retry", "rewind", "subagent", "compact", "restart"]):
                case "edit":
                    client.edit()
                case "retry":
                    client.post()
                case "rewind":
                    client = client.went_back()
                case "subagent" if client.thread:
                    others.append(client.went_back(thread=world.name(), parent_thread=client.thread))
                    others[-1].advance()
                case "compact" if compacts:
                    client.compact()
                case "restart":
                    world.restart()
            if others:
                chance.choice(others).advance()
