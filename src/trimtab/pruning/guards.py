"""Why a result stays whole, whatever its scores."""

from enum import IntEnum

from trimtab.context.calls import Kind, tool_key, tool_keys
from trimtab.context.message import Message, Source
from trimtab.pruning.index import Output
from trimtab.pruning.snapshot import Snapshot


class GuardOverride(IntEnum):
    """Which guards give way so that the prompt fits. Pins, instructions and `never_prune_tools` never do."""

    NONE = 0
    SEEN = 1  # Any result that the model has seen may be cut.
    UNSEEN = 2  # The newest results may be cut too, although the model has not seen them.


def guard(result: Message, snapshot: Snapshot, override: GuardOverride = GuardOverride.NONE) -> str | None:
    """The code of the first reason that protects a result, if any does."""
    index, settings, policy = snapshot.index, snapshot.settings, snapshot.policy
    output = index.outputs.get(result.origin)
    if result.origin in snapshot.input.pins or result.source is not Source.TOOL:
        return "pinned"
    if output is None or output.call is None:
        return "unknown_call"
    if output.action.kind is Kind.INSTRUCTIONS and not (output.action.viewed and index.is_repeated(output)):
        return "instructions"
    if tool_key(output.call.name) in tool_keys(settings.never_prune_tools):
        return "never_prune"
    age = snapshot.step - output.step
    if age == 0 and override < GuardOverride.UNSEEN:
        return "recent"
    if override is not GuardOverride.NONE:
        return None
    if age < settings.preserve_recent:
        return "recent"
    is_restored = output.action.kind is Kind.RESTORE or output.call.name == snapshot.input.capabilities.restore_tool
    if is_restored and age < policy.restored_steps:
        return "restored"
    if (
        result.origin in index.reread_steps
        and snapshot.step - index.reread_steps[result.origin] < policy.restored_steps
    ):
        return "read_again"
    if (needed := snapshot.verdict(result).needed) and needed >= settings.keep_threshold:
        return "needed"
    return "being_edited" if _is_being_edited(output, snapshot) else None


def _is_being_edited(output: Output, snapshot: Snapshot) -> bool:
    edit_step = snapshot.index.last_edit_step(output.action.viewed)
    is_recent = edit_step is not None and snapshot.step - edit_step < snapshot.policy.editing_steps
    return is_recent and snapshot.index.is_latest_read(output)
