"""The edit that is due before a request."""

from trimtab.context.change import Change, Refusal
from trimtab.context.check import HostCapabilities
from trimtab.context.log import Log
from trimtab.editing.planning import prepare
from trimtab.editing.returned_reads import without_copies
from trimtab.editing.state import EditKind, EditState, Stage
from trimtab.editing.unfolding import openings


def next_edit(state: EditState, log: Log, capabilities: HostCapabilities) -> tuple[EditState, tuple[Change, ...]]:
    """The changes of the oldest queued edit that the log does not show yet, and the edit state that goes with them."""
    for edit in state.real_edits if capabilities.writable else ():
        if edit.kind is EditKind.PROMPT or edit.stage(log) is Stage.APPLIED:
            continue
        if opened := openings(edit, state, log.surface, log, capabilities) or without_copies(edit, log.surface, log):
            return state, opened
        try:
            sent, changes = prepare(edit, state, log, capabilities)
        except Refusal as refusal:
            state = state.with_dropped(edit.id, refusal.code)
            continue
        state = state.with_edit(sent)
        if changes:
            return state, changes
    return state, ()
