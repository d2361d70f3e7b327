"""Following a client that has rewound, compacted or rewritten its history. No I/O.

What the client kept keeps its origin, so edits, pins and trims stay with it.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from difflib import SequenceMatcher

from trimtab.context.change import PRUNING, RECEIPTS, Change, Reason, Refusal
from trimtab.context.entries import Applied
from trimtab.context.log import Log
from trimtab.context.message import Message, Role, Source
from trimtab.context.pairing import pairs
from trimtab.context.surface import Surface
from trimtab.context.turns import is_answer

# In a longer history, a message that is often repeated cannot start a match, since trying each copy is quadratic.
EXACT_MESSAGES = 2000
STAND_INS = (Source.RECEIPT, Source.FOLD, Source.PLACEHOLDER)


class Alignment:
    """It compares two histories from where they part: `old` is the session's, and `new` is the request's."""

    def __init__(self, old: Sequence[Message], new: Sequence[Message], digests: tuple[list[bytes], list[bytes]]):
        self.old, self.new = old, new
        self.summary_at = max((at for at, message in enumerate(new) if message.source is Source.SUMMARY), default=-1)
        self.same = self._same(*digests)  # This maps a position in `new` to that of the same message in `old`.
        if self.summary_at in self.same:
            self.summary_at = -1
        self.altered = self._altered()

    @property
    def is_rewrite(self) -> bool:
        """Whether the conversation goes on from where it was. Otherwise the client has gone back."""
        replied = [any(message.role is Role.ASSISTANT for message in side) for side in (self.old, self.new)]
        return bool(self.same) or self.summary_at >= 0 or replied == [False, True]

    @property
    def reason(self) -> Reason:
        """The reason decides what the model may restore: what a compaction hid, but not what was abandoned."""
        cleared = bool(self.same) and any(self.new[at].role is Role.TOOL for at in self.altered)
        return Reason.COMPACTION if self.summary_at >= 0 or cleared else Reason.HOST

    def _same(self, old: list[bytes], new: list[bytes]) -> dict[int, int]:
        """A match must hold a reply or stand ahead of the summary, since a person may have typed the same words again.

        In a compaction a client moves its own reminders: Claude Code behind the reply that it keeps, and Codex behind
        the person's prompts. While one of those has no match, the search is repeated without what may have crossed it.
        """
        known, new = set(old), new.copy()
        anchors = {
            at
            for at, message in enumerate(self.new)
            if new[at] in known
            and (message.role is Role.ASSISTANT or (message.source is Source.PERSON and at < self.summary_at))
        }
        anchors |= self._repeated_prompt(old, new)
        while True:
            same, ahead, has_masked = dict[int, int](), dict[int, int](), False
            for old_at, new_at, size in self._matching_blocks(old, new):
                block = dict(zip(range(new_at, new_at + size), range(old_at, old_at + size), strict=True))
                if not anchors.isdisjoint(block):
                    same |= block
                else:
                    ahead |= block if new_at < self.summary_at else {}
                    new[new_at : new_at + size], has_masked = [b""] * size, True
            if not has_masked or anchors <= same.keys():
                return same | ahead

    def _matching_blocks(self, old: list[bytes], new: list[bytes]) -> list[tuple[int, int, int]]:
        """Of equal copies the matcher takes the first. A compaction keeps the last, so it is matched from the end."""
        order = -1 if self.summary_at >= 0 else 1
        matcher = SequenceMatcher(None, old[::order], new[::order], autojunk=len(new) > EXACT_MESSAGES)
        blocks = matcher.get_matching_blocks()[:-1]
        if order > 0:
            return [*blocks]
        return [(len(old) - old_at - size, len(new) - new_at - size, size) for old_at, new_at, size in blocks]

    def _repeated_prompt(self, old: list[bytes], new: list[bytes]) -> set[int]:
        """After a refusal for length, OpenCode compacts and then sends the unanswered prompt again."""
        if self.summary_at < 0 or not self.old or is_answer(self.old[-1]):
            return set()
        typed = [digest for digest, message in zip(old, self.old, strict=True) if message.source is Source.PERSON]
        return {len(new) - 1} if typed[-1:] == new[-1:] else set()

    def _altered(self) -> dict[int, int]:
        """This is like `same`, for the messages that the client now sends in other words."""
        old_calls, new_calls = ({at: head for head, at, _ in pairs(side)} for side in (self.old, self.new))
        results = {(old_calls.get(at), m.call_id): at for at, m in enumerate(self.old) if m.role is Role.TOOL}
        found: dict[int, int] = {}
        for at, message in enumerate(self.new):
            if at in self.same:
                continue
            if message.role is Role.TOOL:
                head = new_calls.get(at)  # It is None if the call stands in the shared start.
                twin = results.get((head if head is None else self.same.get(head, -1), message.call_id))
            elif message.role is Role.ASSISTANT:
                twin = 0 if at == 0 and len(self.old) == 1 and _is_same_reply(self.old[0], message) else None
            else:
                twin = self.same.get(at + 1, 0) - 1
                twin = twin if twin >= 0 and _has_same_words(self.old[twin], message) else None
            if twin is not None and twin not in found.values() and twin not in self.same.values():
                found[at] = twin
        return found


def without_pruning(log: Log, since: int, messages: Sequence[Message] = ()) -> list[Message]:
    """The surface without the batches logged from a position on, as far as no edit has built on them.

    Any `messages` stand in for the surface.
    """
    later = [applied for applied in log.changes if applied.position >= since]
    batches = {applied.change.batch for applied in later if applied.change.reason in PRUNING}
    changes = [applied for applied in later if applied.change.batch in batches]
    return _taken_back(messages or log.surface.messages, changes)


def without_any_pruning(log: Log) -> list[Message]:
    """This also opens what an edit has left of a fold, which no batch has made."""
    made = {change.messages[0].id for change, _, _ in log.changes if change.reason is Reason.FOLD}
    opened: list[Message] = []
    for message in log.surface:
        opened += log.covers[message.origin] if message.source is Source.FOLD and message.id not in made else [message]
    return without_pruning(log, 0, opened)


def without_stale_receipts(
    surface: Sequence[Message], withdrawn: set[str], edited: Collection[str], log: Log
) -> list[Message]:
    """A receipt quotes its calls, so it opens again when the client withdraws one, unless an edit is on either.

    `withdrawn` and `edited` are origins.
    """
    withdrawn = withdrawn.difference(edited)
    stale = [
        applied
        for applied in log.changes
        if applied.change.reason in RECEIPTS
        and any(
            message.source is Source.RECEIPT and message.origin not in edited for message in applied.change.messages
        )
        and any(message.origin in withdrawn for message in applied.hidden)
    ]
    return _taken_back(surface, stale)


def without_stale_folds(surface: Sequence[Message], withdrawn: set[str], log: Log) -> list[Message]:
    """A fold opens again when the client withdraws any of it, since it must not go on quoting that."""
    behind, opened = stood_for(log) if withdrawn else {}, list[Message]()
    for message in surface:
        is_stale = message.source is Source.FOLD and not withdrawn.isdisjoint(behind.get(message.origin, ()))
        opened += log.covers[message.origin] if is_stale else [message]
    return opened


def _taken_back(messages: Sequence[Message], changes: Sequence[Applied]) -> list[Message]:
    surface = Surface(messages)
    for change, _, hidden in reversed(changes):
        with suppress(Refusal):
            span = tuple(message.id for message in change.messages)
            surface.apply(Change(batch="", reason=Reason.HOST, span=span, messages=hidden))
    return surface.messages


def stood_for(log: Log) -> dict[str, set[str]]:
    """For the origin of each receipt, fold and placeholder, the origins of the client's messages that it stands for."""
    behind: dict[str, set[str]] = {}
    for change, _, hidden in log.changes:
        for message in change.messages:
            if message.source in STAND_INS and message.origin not in behind:
                kept = {shown.origin for shown in change.messages}
                covered = log.covers[message.origin] if message.source is Source.FOLD else hidden
                gone = (old.origin for old in covered if old.origin not in kept)
                behind[message.origin] = {origin for old in gone for origin in behind.get(old, {old})}
    return behind


def projected(surface: Sequence[Message], history: Sequence[Message], old: Collection[str], log: Log) -> list[Message]:
    """What the surface becomes when the client sends `history` in place of the messages with the origins `old`."""
    alive, behind = {message.origin for message in history}, stood_for(log)
    kept = [m for m in surface if m.source is Source.PROMPT or not alive.isdisjoint(behind.get(m.origin, {m.origin}))]
    shown_at = {message.origin: at for at, message in enumerate(kept, 1)}
    covered_at = {origin: at for at, message in enumerate(kept, 1) for origin in behind.get(message.origin, ())}
    inserted: dict[int, list[Message]] = defaultdict(list)
    after_shown = after_all = sum(message.source is Source.PROMPT for message in kept)
    for message in history:
        if message.origin in old:
            after_shown = max(after_shown, shown_at.get(message.origin, 0))
            after_all = max(after_all, after_shown, covered_at.get(message.origin, 0))
        else:
            # A result stays beside its call, ahead of whatever stands in for another result of that step.
            after_shown = after_shown if message.role is Role.TOOL else after_all
            inserted[after_shown].append(message)
    return [*inserted[0], *(m for at, message in enumerate(kept, 1) for m in (message, *inserted[at]))]


def changes_between(
    before: Sequence[Message], after: Sequence[Message], reason: Reason, batch: str, now: float
) -> list[Change]:
    ids = [message.id for message in before]
    opcodes = SequenceMatcher(None, ids, [message.id for message in after], autojunk=False).get_opcodes()
    gaps = [gap for kind, *gap in opcodes if kind != "equal"]
    summarises = reason is Reason.COMPACTION and any(message.source is Source.SUMMARY for message in after)
    moves = not set(ids).isdisjoint(message.id for _, _, first, last in gaps for message in after[first:last])
    if gaps and (summarises or moves):
        # A summary can restore only what its own change hides, and a moved message must never stand in two places.
        # So all the gaps become one.
        (start, _, first, _), (_, stop, _, last) = gaps[0], gaps[-1]
        gaps = [[start, stop, first, last]]
    changes = []
    for start, stop, first, last in gaps:
        if start == stop < len(before):  # An empty span means the end, so an insertion takes the next message along.
            stop, last = stop + 1, last + 1
        span, messages = tuple(ids[start:stop]), tuple(after[first:last])
        changes.append(Change(batch=batch, reason=reason, span=span, messages=messages, time=now))
    return changes


def _is_same_reply(logged: Message, resent: Message) -> bool:
    if logged.calls or resent.calls:
        return [call.id for call in logged.calls] == [call.id for call in resent.calls]
    return _has_same_words(logged, resent)


def _has_same_words(old: Message, new: Message) -> bool:
    return old.role is new.role and bool(old.text and new.text) and (old.text in new.text or new.text in old.text)
