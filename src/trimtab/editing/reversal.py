"""Planning the changes that take edits back.

An applied edit records its swaps: which messages it hid, and which it showed in their place. An undo or a restore
reverses those swaps, newest first, and so finds each one as it was left. A revert takes back one edit out of order, so
later edits may have changed the step around it. It therefore merges the hidden messages into whatever is there now.

Both work on the surface with its quotes opened, since a host that cannot keep roles shows several messages as one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import structs

from trimtab.context.change import Refusal
from trimtab.context.log import Log
from trimtab.context.message import Block, Call, Message, Role, Source, short_id
from trimtab.context.surface import Surface
from trimtab.editing.lost_place import quote_of, quotes_in, receiver_of
from trimtab.editing.quoting import unquoted
from trimtab.editing.state import HIDING, Edit, EditKind, EditState, Stage, Swap


class SpanRewrite(NamedTuple):
    hidden: Sequence[Message]
    shown: Sequence[Message]


def plan_undo(edit: Edit, edit_state: EditState, surface: Surface, log: Log) -> list[SpanRewrite]:
    """For an undo or a restore. Whatever a rewind or a compaction has taken out of the context is skipped."""
    undone = _applied(edit, edit_state, log)
    if not any(old.swaps for old in undone):
        return []
    context = _OpenedSurface(surface, edit, edit_state, log)
    for old in reversed(undone):
        for swap in reversed(old.swaps or ()):
            if not context.reverse(swap) and old.kind in HIDING and context.position(swap.after[-1]) is not None:
                with suppress(Refusal):  # Pruning has made a receipt of the calls that the delete had left.
                    context.return_hidden(swap)
    return context.rewrites()


def plan_revert(edit: Edit, edit_state: EditState, surface: Surface, log: Log) -> list[SpanRewrite]:
    context, reverted = _OpenedSurface(surface, edit, edit_state, log), _applied(edit, edit_state, log)
    without_place: list[Message] = []
    for old in reversed(reverted):
        for swap in old.swaps or () if old.kind in HIDING else ():
            if old.kind is EditKind.DELETE and context.place_of(swap.after[-1]) is None:
                without_place += (message for step in context.hidden_steps(swap, {}) for message in step)
            else:
                context.return_hidden(swap)
    if any(old.kind is EditKind.REPLACE for old in reverted):
        if context.place_of(edit.target) is None:
            first = log.versions[edit.target][0]
            without_place = [first if old.origin == first.origin else old for old in without_place] or [first]
        else:
            context.return_wording(edit.target)
    if without_place:
        context.return_as_quote(without_place)
    return context.rewrites()


def hidden_by(swap: Swap, log: Log) -> list[Message]:
    """The messages of which the swap left no version in view."""
    before = (log.messages[message_id] for message_id in swap.before if message_id in log.messages)
    return [message for message in before if message.origin not in swap.after]


def without_abandoned(rollback: Edit, is_in_history: Callable[[str], bool], log: Log) -> Edit:
    """After the agent has rewound into what a rollback hides, taking it back returns only what the agent still has.

    `is_in_history` says of an origin whether the agent's history holds that message, or any that it stands for.
    """
    swaps = []
    for swap in rollback.swaps or ():
        kept = tuple(message.id for message in hidden_by(swap, log) if is_in_history(message.origin))
        swaps.append(Swap(kept, swap.after) if kept else swap)  # With nothing kept, the placeholder has gone too.
    return structs.replace(rollback, swaps=tuple(swaps)) if swaps else rollback


def _applied(edit: Edit, edit_state: EditState, log: Log) -> list[Edit]:
    return [old for old in edit_state.edits if old.id in edit.reverts and old.stage(log) is Stage.APPLIED]


class _OpenedSurface:
    """A surface that is being rewritten. Each cell pairs messages of the real surface with what should replace them."""

    def __init__(self, surface: Surface, edit: Edit, edit_state: EditState, log: Log) -> None:
        self._edit, self._edit_state, self._log = edit, edit_state, log
        self._cells = [SpanRewrite([message], unquoted([message], log)) for message in surface]
        self._messages = [message for cell in self._cells for message in cell.shown]
        # The swaps of every delete and rollback, by the origin of the placeholder that each one left.
        self._removals = {
            swap.after[-1]: (old, swap) for old in edit_state.edits if old.kind in HIDING for swap in old.swaps or ()
        }
        self._ids_in_force = {old.id for old in edit_state.real_edits}

    def position(self, origin: str) -> int | None:
        return next((at for at, message in enumerate(self._messages) if message.origin == origin), None)

    def rewrites(self) -> list[SpanRewrite]:
        return [cell for cell in self._cells if _reading(unquoted(cell.hidden, self._log)) != _reading(cell.shown)]

    def reverse(self, swap: Swap) -> bool:
        """Return False, and change nothing, unless the swap's messages still stand side by side."""
        start = self.position(swap.after[0])
        if start is None or not all(message_id in self._log.messages for message_id in swap.before):
            return False
        present = self._messages[start : start + len(swap.after)]
        if tuple(message.origin for message in present) != swap.after:
            return False
        self._splice(start, start + len(present), self._keeping_trims(swap, present))
        return True

    def return_wording(self, origin: str) -> None:
        """A call that was deleted from the message stays deleted, and another original that it quotes stays too."""
        at = self.position(origin)
        if at is None:
            raise Refusal("segment_gone")
        present = self._messages[at]
        original = self._with_calls(self._log.versions[origin][0], present.calls)
        quotes = [quote for quote in quotes_in(present, self._edit_state) if quote not in original.blocks]
        self._splice(at, at + 1, [self._with_added(original, quotes) if quotes else original])

    def return_as_quote(self, originals: Sequence[Message]) -> None:
        origin = self._edit.target
        receiver = receiver_of(origin, self._messages, self._log)
        at = self._messages.index(receiver)
        self._splice(at, at + 1, [self._with_added(receiver, [quote_of(origin, originals, self._log)])])

    def return_hidden(self, swap: Swap) -> None:
        """Put what a delete or a rollback hid where its placeholder is. The rest of a step moves there too."""
        placeholder = swap.after[-1]
        place = self.place_of(placeholder)
        if place is None:
            raise Refusal("segment_gone")
        in_view = {step[0].origin: step for step in _steps(self._messages)}
        returning: dict[str, list[Message]] = {}
        for step in self.hidden_steps(swap, in_view):
            origin = step[0].origin
            present = returning.get(origin) or in_view.get(origin)
            returning[origin] = self._merged(step, present) if present else step
        returned = [message for step in returning.values() for message in step]
        leaving = {placeholder, *(message.origin for message in returned)}
        touched = [place, *(at for at, message in enumerate(self._messages) if message.origin in leaving)]
        start, stop = min(touched), max(touched) + 1
        before = [message for message in self._messages[start:place] if message.origin not in leaving]
        after = [message for message in self._messages[place:stop] if message.origin not in leaving]
        self._splice(start, stop, [*before, *returned, *after])

    def place_of(self, origin: str) -> int | None:
        """What a later rollback hides is represented by that rollback's placeholder."""
        for later, (_, swap) in self._removals.items():  # They come in the order in which they were made.
            is_hidden_there = any(message.origin == origin for message in hidden_by(swap, self._log))
            if is_hidden_there and self._removals[later][0].id in self._ids_in_force:
                origin = later
        return self.position(origin)

    def hidden_steps(self, swap: Swap, in_view: dict[str, list[Message]]) -> Iterator[list[Message]]:
        hidden = hidden_by(swap, self._log)
        if not hidden:
            raise Refusal("segment_gone")
        if len(swap.after) > 1:  # One of several parallel calls was deleted. Its reply's text was not part of that.
            reply = self._log.messages[swap.before[0]]
            calls = [call for call in reply.calls if call.id == hidden[0].call_id]
            yield [self._with_calls(structs.replace(reply, blocks=()), calls), *hidden]
            return
        for step in _steps(hidden):
            removal, its_swap = self._removals.get(step[0].origin, (None, swap))
            if removal is None or removal.id in self._ids_in_force:
                yield step
            else:  # This placeholder's messages have come back already, and now move to their proper place.
                origins = (self._log.messages[message_id].origin for message_id in its_swap.before)
                yield from (in_view[origin] for origin in origins if origin in in_view)

    def _merged(self, returning: list[Message], present: list[Message]) -> list[Message]:
        """One step from two parts of it, with its calls and results in their first order."""
        reply = present[0] if len(present[0].blocks) > len(present[0].calls) else returning[0]
        wanted = {*returning[0].calls, *present[0].calls}
        calls = [call for call in self._log.versions[reply.origin][0].calls if call in wanted]
        results = {result.origin: result for result in (*returning[1:], *present[1:])}
        in_order = [results[origin] for origin in self._log.versions if origin in results]
        return [self._with_calls(reply, calls), *in_order]

    def _with_calls(self, message: Message, calls: Sequence[Call]) -> Message:
        if message.calls == tuple(calls):
            return message
        first = self._log.versions[message.origin][0]
        words = _without_calls(message)
        if first.calls == tuple(calls) and _without_calls(first) == words:
            return first
        new_id = short_id(self._edit.id, message.origin)
        return structs.replace(message, id=new_id, seq=None, blocks=(*words, *calls))

    def _with_added(self, message: Message, blocks: Sequence[Block]) -> Message:
        new_id = short_id(self._edit.id, message.origin)
        return structs.replace(message, id=new_id, seq=None, blocks=(*message.blocks, *blocks))

    def _keeping_trims(self, swap: Swap, present: Sequence[Message]) -> list[Message]:
        """A message that the edit left alone and pruning has trimmed since stays trimmed."""
        log = self._log
        trimmed = {message.origin: message for message in present if log.whole(message) is not message}
        before = [log.messages[message_id] for message_id in swap.before]
        return [
            trimmed[old.origin] if old.origin in trimmed and log.whole(trimmed[old.origin]).text == old.text else old
            for old in before
        ]

    def _splice(self, start: int, stop: int, messages: Sequence[Message]) -> None:
        """The cells that the range touches become one, so a change inside a quote rewrites the whole quote."""
        cell_at = [number for number, cell in enumerate(self._cells) for _ in cell.shown]
        first, last = cell_at[start], cell_at[stop - 1]
        cells, offset = self._cells[first : last + 1], cell_at.index(first)
        shown = [message for cell in cells for message in cell.shown]
        shown[start - offset : stop - offset] = self._messages[start:stop] = messages
        self._cells[first : last + 1] = [SpanRewrite([message for cell in cells for message in cell.hidden], shown)]


def _steps(messages: Iterable[Message]) -> list[list[Message]]:
    """Each reply with the results that follow it, and every other message by itself."""
    steps: list[list[Message]] = []
    for message in messages:
        if message.role is Role.TOOL and steps and steps[-1][0].source is Source.MODEL:
            steps[-1].append(message)
        else:
            steps.append([message])
    return steps


def _without_calls(message: Message) -> tuple[Block, ...]:
    return tuple(block for block in message.blocks if type(block) is not Call)


def _reading(messages: Sequence[Message]) -> list[tuple[object, ...]]:
    return [(message.origin, message.role, message.blocks) for message in messages]
