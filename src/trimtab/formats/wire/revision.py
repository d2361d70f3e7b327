"""How a message differs from the version that the client sent, in the terms that a writer needs.

A writer patches the client's own JSON, so that whatever trimtab does not understand stays. It asks a `Revision` about
each text, call, image and piece of reasoning there, so no kind of change can go unwritten.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from trimtab.context.message import Block, Call, Message, Opaque, Reasoning, Text
from trimtab.formats.wire.content import Json, as_input, block_of, is_text, with_text
from trimtab.formats.wire.marks import with_marks_of

Kind = TypeVar("Kind", bound=Block)


class Revision:
    """Ask about the calls in their order: parallel calls may share an id, so only their order tells them apart."""

    def __init__(self, message: Message, sent: Message) -> None:
        self.message = message
        self.text = None if message.text == sent.text else message.text  # None means that the text is as it was.
        # Signed reasoning cannot be altered, so any change to it takes it all out.
        self.keeps_reasoning = message.has_reasoning and _of(Reasoning, message) == _of(Reasoning, sent)
        calls, self.new_calls = _successors(sent.calls, message.calls, lambda call: call.id)
        self._calls = zip(sent.calls, calls, strict=True)
        attachments = _of(Opaque, sent)
        successors, self.new_attachments = _successors(attachments, _of(Opaque, message), lambda block: block.kind)
        self._attachments = list(zip(attachments, successors, strict=True))

    def next_call(self) -> tuple[Call | None, bool]:
        """What the client's next call has become, and whether that is a change. None means that it has gone."""
        old, new = next(self._calls, (None, None))
        return new, new != old

    def attachment(self, block: Opaque) -> Opaque | None:
        """What an image, or another block that trimtab does not read, has become. None means that it has gone."""
        for at, (old, new) in enumerate(self._attachments):
            if old == block:
                del self._attachments[at]
                return new
        return block

    def content(self, content: Json, text_type: str = "text") -> Json:
        """A message's `content` as it is now, without its `new_calls` and `new_attachments`."""
        if not isinstance(content, list):
            return content if self.text is None else self.text
        parts = content if self.text is None else with_text(content, self.text, text_type)
        revised = [new for part in parts if (new := self._part(part)) is not None]
        return with_marks_of(content, revised)

    def _part(self, part: Json) -> Json:
        block = block_of(part)
        if isinstance(block, Text):
            return None if self.text == "" and is_text(part) else part
        if isinstance(block, Reasoning):
            return part if self.keeps_reasoning else None
        if isinstance(block, Call):
            call, is_changed = self.next_call()
            if call is None:
                return None
            return part | {"name": call.name, "input": as_input(call.arguments)} if is_changed else part
        successor = self.attachment(block)
        if successor is None:
            return None
        return part if successor == block else successor.raw


def _of(kind: type[Kind], message: Message) -> list[Kind]:
    return [block for block in message.blocks if isinstance(block, kind)]


def _successors(
    old: Sequence[Kind], new: Sequence[Kind], name: Callable[[Kind], str]
) -> tuple[list[Kind | None], list[Kind]]:
    """For each old block the new one that stands for it, if any, and then the new blocks that stand for none.

    An equal block is looked for first, and otherwise one with the same name.
    """
    if list(old) == list(new):
        return list(new), []
    successors: list[Kind | None] = [None] * len(old)
    added, start = [], 0
    for block in new:
        rest = range(start, len(old))
        equal = (at for at in rest if old[at] == block)
        alike = (at for at in rest if name(old[at]) == name(block))
        at = next(equal, next(alike, None))
        if at is None:
            added.append(block)
        else:
            successors[at], start = block, at + 1
    return successors, added
