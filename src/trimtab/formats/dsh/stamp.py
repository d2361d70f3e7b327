"""The stamp that trimtab leaves in a DSH log with each of its replacements.

From the stamps alone, a new process can tell which edits and which pruning are already applied. Logs keep these fields
for ever, so a field may be added but never changed.
"""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct

from trimtab.context.change import Change, Reason
from trimtab.context.message import Message, Source

ID_PREFIX = "trimtab-"  # The id of every message that trimtab adds to a log starts with this.

Count = Annotated[int, Meta(ge=0)]


class Label(Struct, frozen=True, omit_defaults=True):
    """What DSH's own fields cannot say about a message that trimtab logged."""

    origin: str
    source: Source
    quotes: tuple[str, ...] = ()
    turn: int | None = None
    step: int | None = None


class StampPart(Struct, frozen=True, omit_defaults=True):
    """`keeps` messages are logged again as they were; then `hides` messages give way to those in `shows`."""

    keeps: Count = 0
    reason: Reason = Reason.HOST
    hides: Count = 0
    shows: tuple[Label, ...] = ()
    kept: tuple[tuple[Count, Count], ...] | None = None  # See `Change.kept`.


class Stamp(Struct, frozen=True):
    """The field `trimtab` of the `compaction/prune` event that comes just before a replacement.

    It cannot go on the message, because DSH lets only a result's content change. It holds no seq, because DSH renumbers
    the events when it migrates a log.
    """

    batch: str
    parts: tuple[StampPart, ...]


class StampedReplacement:
    """A replacement that is being read. If it logs the session's tail again, it is whole only after more events."""

    def __init__(self, stamp: Stamp, hidden: list[Message], time: float | None) -> None:
        self.shown: list[Message] = []
        self._stamp, self._span, self._time = stamp, tuple(message.id for message in hidden), time
        self._slots: list[Message | Label] = []
        at = 0
        for part in stamp.parts:
            self._slots += [*hidden[at : at + part.keeps], *part.shows]
            at += part.keeps + part.hides
        if at != len(hidden) or not self._slots:
            raise ValueError("trimtab's stamp does not fit the replaced range")

    @property
    def expected(self) -> Message | Label | None:
        """The message that the next event logs again, or the label of a new one. None once all are there."""
        return self._slots[len(self.shown)] if len(self.shown) < len(self._slots) else None

    def changes(self) -> Iterator[Change]:
        """What was only logged again keeps its id and its seq, and is no part of any change."""
        span, shown, time = self._span, tuple(self.shown), self._time
        if self.expected:
            # DSH died before it had written all events. The surface has changed, but the edit is not applied.
            yield Change(batch=f"dsh.{span[0]}", reason=Reason.HOST, span=span, messages=shown, time=time)
            return
        for part in self._stamp.parts:
            span, shown = span[part.keeps :], shown[part.keeps :]
            if part.hides or part.shows:
                yield Change(
                    batch=self._stamp.batch,
                    reason=part.reason,
                    span=span[: part.hides],
                    messages=shown[: len(part.shows)],
                    time=time,
                    kept=part.kept,
                )
            span, shown = span[part.hides :], shown[len(part.shows) :]
