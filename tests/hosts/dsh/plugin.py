"""Plays the plugin's part, so that the child's decisions can be tested without DSH."""

import asyncio
import copy
import json

import msgspec

from tests.formats.dsh.rows import Rows
from trimtab.context.check import HostCapabilities
from trimtab.hosts.dsh.mirror import Mirror
from trimtab.hosts.dsh.protocol import StepAnswer, Update
from trimtab.sessions.session import Session
from trimtab.settings.schema import Settings
from trimtab.store.records import SessionKey
from trimtab.store.sessions import Store


class Plugin:
    def __init__(self, rows, store=None, **settings):
        settings = Settings(apply_for_real=True, **settings)
        key = SessionKey("dsh", rows.header["id"])
        self.rows, self.session = rows, Session(key, HostCapabilities(), settings, store or Store(None))
        self.mirror = Mirror(self.session, rows.header)
        self.sync()

    def sync(self):
        start = self.mirror.reader.next_seq
        self.mirror.update(Update(self.rows.header, start, copy.deepcopy(self.rows.events[start:]), live=True))

    def do(self, operation, *arguments):
        return self.session.perform(operation(*arguments, session_id=self.session.id)).code

    def segment(self, words):
        return next(
            self.session.view.segment_id(message) for message in self.session.log.surface if message.text == words
        )

    def run_step(self):
        """A turn's first hooks. Gives what was logged."""
        self.rows.start_turn()
        logged, step = [], StepAnswer(ask="again")
        while step.ask != "no_more":
            if step.ask == "in_step":
                self.rows.start_step()
            self.sync()
            step = asyncio.run(self.mirror.step([]))
            for patch in json.loads(json.dumps(msgspec.to_builtins(step.patches))):
                self.rows.commit(patch)
                logged += patch["events"]
        self.rows.add("turn/end", {"turn": self.rows.turn})
        self.sync()
        return logged

    @property
    def reading(self):
        return reading(self.session.log.surface)


def reading(messages):
    return [(message.origin, message.role, message.source, message.blocks, message.call_id) for message in messages]


def history(version=4):
    rows = Rows(version)
    for turn in "abc":
        rows.ask(f"Question {turn}.")
        rows.reply(f"Looking {turn}.", f"left {turn}", f"right {turn}")
        rows.reply(f"Answer {turn}.")
    return rows
