"""What a person has removed but the log does not show as removed. The model's restore tools must not return it."""

from collections.abc import Iterable, Sequence

from trimtab.context.log import Log
from trimtab.context.message import Message, Source
from trimtab.context.originals import behind
from trimtab.context.pairing import balanced_span
from trimtab.editing.state import REMOVING, Edit, EditKind, EditState, Stage


def withheld_origins(edit_state: EditState, log: Log) -> frozenset[str]:
    """The messages under an edit that still waits, or that was dropped because the host compacted them first.

    So are those behind a receipt that a person has reworded.
    """
    reworded = (log.versions[edit.target][0] for edit in rewordings(edit_state, log) if edit.target in log.covers)
    removed = [original for one in reworded if one.source is Source.RECEIPT for original in behind(one, log)]
    waiting = [edit for edit in edit_state.real_edits if edit.stage(log) is not Stage.APPLIED]
    overtaken = [dropped.edit for dropped in edit_state.dropped if dropped.code == "segment_gone"]
    removals = [edit for edit in waiting + overtaken if edit.kind in REMOVING and edit.target in log.versions]
    return origins_removed_by(removals, log) | _with_originals(removed, log)


def origins_removed_by(removals: Sequence[Edit], log: Log) -> frozenset[str]:
    """Those of the messages that the edits take from the model, and of all that stands behind them."""
    history = [versions[0] for versions in log.versions.values()] if removals else []
    return _with_originals((message for edit in removals for message in _removed_by(edit, history)), log)


def rewordings(edit_state: EditState, log: Log) -> list[Edit]:
    """Those in force for the model. That of a receipt ends when a person brings its originals back."""
    edits: list[Edit] = []
    for edit in edit_state.real_edits:
        if edit.kind is EditKind.REPLACE:
            edits.append(edit)
        elif edit.kind is EditKind.BRING_BACK and edit.target in log.covers:
            edits = [earlier for earlier in edits if earlier.target != edit.target]
    return edits


def _with_originals(messages: Iterable[Message], log: Log) -> frozenset[str]:
    return frozenset(original.origin for message in messages for original in (message, *behind(message, log)))


def _removed_by(edit: Edit, history: list[Message]) -> list[Message]:
    positions = {message.origin: position for position, message in enumerate(history)}
    target = positions[edit.target]
    if edit.kind is EditKind.REPLACE:
        return [history[target]]
    step = balanced_span(history, target, target + 1)
    if edit.kind is EditKind.DELETE:
        return history[balanced_span(history, target, max(target, positions.get(edit.last, target)) + 1)]
    return history[step.stop : positions.get(edit.last, len(history)) + 1]
