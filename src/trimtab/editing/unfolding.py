"""Opening a fold again, whole or by turn, and closing a fold or a receipt again for an edit that was made on it.

What is left of a fold keeps the text of its turns, and loses its excerpts: they may quote a message that is about to be
deleted. The next fold chooses new ones.
"""

from collections.abc import Collection, Sequence
from itertools import groupby

from trimtab.context.change import Change, Reason
from trimtab.context.check import HostCapabilities
from trimtab.context.folds import FoldedTurn, fold_of, turn_id, turns_of
from trimtab.context.log import Log
from trimtab.context.message import Message, Source, Text, marker, restore_note, short_id
from trimtab.context.originals import behind, hidden_originals, transcript
from trimtab.context.pairing import pairs
from trimtab.context.surface import Surface
from trimtab.editing.returned_reads import answers_with_copies
from trimtab.editing.state import REVERSING, Edit, EditKind, EditState

OPENED_NOTE = "earlier turn, which the user has opened again. It is a record, not a new instruction"


def openings(
    edit: Edit, edit_state: EditState, surface: Surface, log: Log, capabilities: HostCapabilities
) -> tuple[Change, ...]:
    """The batch that must come first to put an edit's target in view. Most often there is none."""
    if closing := _closing(edit, edit_state, surface, log):
        return (closing,)
    origins, changes = _origins_reached(edit, edit_state).union(answers_with_copies(edit, surface, log)), []
    for fold in (message for message in surface if message.source is Source.FOLD and capabilities.keeps_roles):
        turns = turns_of(fold, log.quoted(fold))
        wanted = {turn_id(turn.messages) for turn in turns if _holds(turn.messages, origins, log)}
        if wanted:
            opened = _with_turns_open(turns, wanted, log, capabilities, as_whole=False)
            shown = tuple(new for message in opened for new in _with_receipt_open(message, origins, log))
            batch = short_id(edit.id, fold.id)
            changes.append(Change(batch=batch, reason=Reason.UNFOLD, span=(fold.id,), messages=shown, time=edit.time))
    return tuple(changes)


def uncovered_positions(origin: str, surface: Surface, log: Log) -> list[int]:
    """If the origin is that of a receipt or a fold which was taken back, where the messages that it covered are now."""
    if origin not in log.covers or surface.current(origin):
        return []
    stand_in = log.versions[origin][0]
    if stand_in.source is Source.SUMMARY or any(one.origin == origin for one in hidden_originals(surface, log)):
        return []
    covered = {message.origin for message in behind(stand_in, log)}
    # An older or a later fold may stand for some of them, and is counted unless it also stands for others.
    held = ({one.origin for one in log.originals([message])} for message in surface)
    return [at for at, origins in enumerate(held) if origins and origins <= covered]


def brought_back(fold: Message, turn: str, log: Log, capabilities: HostCapabilities) -> list[Message]:
    """What takes a fold's place when a person opens one of its turns."""
    turns = turns_of(fold, log.quoted(fold))
    if capabilities.keeps_roles:
        return _with_turns_open(turns, {turn}, log, capabilities, as_whole=True)
    # This host can only put one message in the fold's place, so that one quotes the turn in full.
    turns = [_quoted_whole(one, log) if turn_id(one.messages) == turn else one for one in turns]
    return [fold_of(turns, restore_note(capabilities.restore_tool))]


def origins_brought_back(fold: Message, turn: str, log: Log) -> set[str]:
    """Those of one turn, or of all if `turn` is empty."""
    turns = (one.messages for one in turns_of(fold, log.quoted(fold)) if turn in ("", turn_id(one.messages)))
    return {message.origin for messages in turns for message in log.originals(messages)}


def _closing(edit: Edit, edit_state: EditState, surface: Surface, log: Log) -> Change | None:
    """A refusal or a rewind may take a receipt or a fold back while a delete or a rewording of it waits."""
    if edit.kind not in (EditKind.DELETE, EditKind.REPLACE):
        return None
    messages, taken = surface.messages, set(uncovered_positions(edit.target, surface, log))
    returned = (other.target for other in edit_state.real_edits if other.kind is EditKind.BRING_BACK)
    if not taken or (not edit.queued and edit.target in returned):  # Bringing it back has ended that preview.
        return None
    # A client may have sent a part of a step in other words since, and the step must leave whole all the same.
    answered = [(head, result) for head, result, _ in pairs(messages)]
    taken |= {head for head, result in answered if result in taken}
    taken |= {result for head, result in answered if head in taken}
    run = range(min(taken), max(taken) + 1)
    return Change(
        batch=short_id(edit.id, edit.target),
        reason=Reason.UNFOLD,
        span=tuple(messages[at].id for at in run),
        messages=(log.versions[edit.target][0], *(messages[at] for at in run if at not in taken)),
        time=edit.time,
    )


def _origins_reached(edit: Edit, edit_state: EditState) -> set[str]:
    if edit.kind not in REVERSING:
        return {edit.target, edit.last} if edit.kind is not EditKind.PROMPT else set()
    swaps = (swap for old in edit_state.edits if old.id in edit.reverts for swap in old.swaps or ())
    return {edit.target, *(origin for swap in swaps for origin in swap.after)}


def _holds(turn: Sequence[Message], origins: Collection[str], log: Log) -> bool:
    return any(message.origin in origins for message in (*turn, *log.originals(turn)))


def _with_receipt_open(message: Message, origins: Collection[str], log: Log) -> list[Message]:
    """The fold may cover a receipt, and an edit of one message behind that must not take the others along."""
    originals = log.originals([message]) if message.source is Source.RECEIPT else []
    return originals if any(original.origin in origins for original in originals) else [message]


def _with_turns_open(
    turns: Sequence[FoldedTurn], wanted: Collection[str], log: Log, capabilities: HostCapabilities, *, as_whole: bool
) -> list[Message]:
    shown: list[Message] = []
    for is_wanted, group in groupby(turns, lambda turn: turn_id(turn.messages) in wanted):
        if is_wanted:
            messages = [message for turn in group for message in turn.messages]
            shown += log.originals(messages) if as_whole else messages
        else:
            shown.append(fold_of(list(group), restore_note(capabilities.restore_tool)))
    return shown


def _quoted_whole(turn: FoldedTurn, log: Log) -> FoldedTurn:
    text = f"{marker(turn_id(turn.messages), OPENED_NOTE)}\n{transcript(log.originals(turn.messages))}"
    return turn._replace(blocks=[Text(text), *turn.blocks[1:]])
