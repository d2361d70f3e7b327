"""Turns a checked batch of changes into the events that carry it out in a DSH log.

DSH lets a plugin replace a range of messages with one user message, or give a tool result a new body. Any other change
needs a replay: everything from a user message before the change to the end is hidden, and logged again with the change.
"""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from msgspec import Struct

from trimtab.context.change import Change
from trimtab.context.check import needs_no_roles
from trimtab.context.message import Message, Role, Source
from trimtab.context.pairing import pairs
from trimtab.formats.dsh.events import Json, block_of, json_of, message_of
from trimtab.formats.dsh.reader import Reader
from trimtab.formats.dsh.stamp import ID_PREFIX, Label, Stamp, StampPart


class NewEvent(Struct, frozen=True):
    type: str
    data: Json


class Patch(Struct, frozen=True):
    """The first event replaces these nodes. Any others follow at the tail, which the nodes must then reach."""

    nodes: list[int]
    stamp: Stamp
    events: list[NewEvent]


class CannotReplay(Exception):
    """Logging the tail again would damage the session. The message says why."""


@dataclass
class PatchWriter:
    """It is valid only until the reader reads another event."""

    reader: Reader

    def __post_init__(self) -> None:
        reader = self.reader
        self._at = {reader.messages[node].id: at for at, node in enumerate(reader.nodes) if node in reader.messages}

    def needs_replay(self, changes: Sequence[Change]) -> bool:
        return not all(needs_no_roles(self._messages(self._nodes(change)), change.messages) for change in changes)

    def needs_turn(self, changes: Sequence[Change]) -> bool:
        """DSH cannot load a log in which a result was replaced between turns."""
        return self.needs_replay(changes) or any(change.messages[0].role is not Role.USER for change in changes)

    def patches(self, changes: Sequence[Change]) -> list[Patch]:
        """A replay is valid only inside an open step. See also `needs_turn`."""
        if self.needs_replay(changes):
            return [self._replay(sorted(changes, key=lambda change: self._at[change.span[0]]))]
        return [self._in_place(change) for change in changes]

    def _in_place(self, change: Change) -> Patch:
        nodes, (message,) = self._nodes(change), change.messages
        if message.role is Role.USER:
            draft = self._user(message, as_typed=True)
        else:  # DSH lets nothing but a result's content change, not even its id.
            data = self.reader.events[nodes[0]].data
            draft = NewEvent("tool/result", {**data, "message": self._with_body(data["message"], message)})
        return Patch(nodes, Stamp(change.batch, (_part(change, keeps=0),)), [draft])

    def _replay(self, changes: Sequence[Change]) -> Patch:
        reader, first = self.reader, changes[0]
        start = self._at[first.span[0]]
        opener = first.messages[0]
        while opener.role is not Role.USER:
            start -= 1
            if start < 0:
                raise CannotReplay("no user message comes before the change")
            opener = reader.messages.get(reader.nodes[start], opener)
        parts, shown, at = [], [], start
        for change in changes:
            kept = self._messages(reader.nodes[at : self._at[change.span[0]]])
            parts.append(_part(change, keeps=len(kept)))
            shown += [*kept, *change.messages]
            at = self._at[change.span[-1]] + 1
        if rest := self._messages(reader.nodes[at:]):
            parts.append(StampPart(keeps=len(rest)))
        return Patch(reader.nodes[start:], Stamp(first.batch, tuple(parts)), list(self._copies([*shown, *rest])))

    def _copies(self, messages: Sequence[Message]) -> Iterator[NewEvent]:
        calls = {result: call for _, result, call in pairs(messages)}
        results = sum(message.role is Role.TOOL for message in messages)
        if not len(calls) == results == sum(len(message.calls) for message in messages):
            raise CannotReplay("a later tool call has no result")
        step = {"turn": self.reader.position.turn, "step": self.reader.position.step}
        for at, message in enumerate(messages):
            if message.role is Role.SYSTEM:
                raise CannotReplay("DSH changed its system prompt or its tools later in the conversation")
            if message.role is Role.USER:
                yield self._user(message, as_typed=False)
            elif message.role is Role.ASSISTANT:
                # The copy has no usage, or DSH would count the request twice.
                yield NewEvent("assistant/message", {**step, "message": _reply(message), "stream": []})
            else:
                call, body = calls[at], self._with_body(message.raw["message"], message)
                yield NewEvent("tool/call", {**step, "callId": call.id, "name": call.name, "arguments": call.arguments})
                yield NewEvent("tool/result", {**message.raw, **step, "message": {**body, "id": _new_id()}})

    def _user(self, message: Message, *, as_typed: bool) -> NewEvent:
        """The event for a user message. Most get trimtab as their source, because DSH acts on the others.

        A copy of a person's message must not pass for newly typed. DSH loads a summary's source only inside its own
        compaction. And DSH would take a shortened reminder for its latest one, and add that one again.
        """
        is_unchanged = message.raw is not None and message.raw.get("content") == _content(message)
        keeps_source = (is_unchanged and message.source is Source.INJECTED) or (
            as_typed and message.source is Source.PERSON
        )
        ours = {"kind": "plugin:trimtab"} if self._format >= 4 else {"kind": "plugin", "plugin": "trimtab"}
        source = message.raw["source"] if keeps_source else ours
        return NewEvent(
            "user/message", {"id": _new_id(), "role": "user", "content": _content(message), "source": source}
        )

    def _with_body(self, logged: Json, result: Message) -> Json:
        if self._format >= 4:
            return {**logged, "content": _content(result)}
        return {**logged, "content": [{**logged["content"][0], "content": _content(result)}]}

    @property
    def _format(self) -> int:
        return self.reader.header.version

    def _nodes(self, change: Change) -> list[int]:
        return self.reader.nodes[self._at[change.span[0]] : self._at[change.span[-1]] + 1]

    def _messages(self, nodes: Sequence[int]) -> list[Message]:
        return [self.reader.messages[node] for node in nodes if node in self.reader.messages]


def _part(change: Change, keeps: int) -> StampPart:
    labels = tuple(Label(m.origin, m.source, m.quotes, m.turn, m.step) for m in change.messages)
    return StampPart(keeps, change.reason, len(change.span), labels, change.kept)


def _reply(message: Message) -> Json:
    logged = message_of("assistant/message", message.raw)
    source = dict(logged["source"])
    # The provider's notes on each block, such as the signature of reasoning, must stay in step with the blocks.
    match source.get("replayState"):
        case {"blocks": list(notes), **others}:
            old = list(zip_longest(map(block_of, logged["content"]), notes))
            kept = [next((note for was, note in old if was == block), {"type": "text"}) for block in message.blocks]
            source["replayState"] = {**others, "blocks": kept}
    return {**logged, "id": _new_id(), "content": _content(message), "source": source}


def _content(message: Message) -> list[Json]:
    return [json_of(block) for block in message.blocks]


def _new_id() -> str:
    return f"{ID_PREFIX}{uuid.uuid4()}"
