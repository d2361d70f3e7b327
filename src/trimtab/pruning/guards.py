"""Why a result stays whole, whatever its scores."""

from enum import IntEnum

from trimtab.context.calls import Kind, tool_key, tool_keys
from trimtab.context.message import Message, Source
from trimtab.pruning.ledger import Output, ResultIndex
from trimtab.pruning.plan import PruneInput, Verdict
from trimtab.settings.pruning import PruningSettings

EDITING_STEPS = 25  # a file counts as being edited for this long after an edit
RESTORED_STEPS = 20


class GuardOverride(IntEnum):
    """How much must give way for the prompt to fit the window."""

    NONE = 0
    SEEN = 1  # any result that the model has seen
    UNSEEN = 2  # and the newest, which cannot fit


def guard(
    result: Message,
    ledger: ResultIndex,
    situation: PruneInput,
    settings: PruningSettings,
    strain: GuardOverride = GuardOverride.NONE,
) -> str | None:
    output = ledger.outputs.get(result.origin)
    if result.origin in situation.pins or result.source is not Source.TOOL:
        return "pinned"
    if output is None or output.call is None:
        return "unknown_call"
    if output.action.kind is Kind.INSTRUCTIONS and not (output.action.viewed and ledger.is_repeated(output)):
        return "instructions"
    if tool_key(output.call.name) in tool_keys(settings.never_prune_tools):
        return "never_prune"
    age = ledger.age(output)
    if age == 0 and strain < GuardOverride.UNSEEN:
        return "recent"
    if strain is not GuardOverride.NONE:
        return None
    if age < settings.preserve_recent:
        return "recent"
    is_restored = output.action.kind is Kind.RESTORE or output.call.name == situation.capabilities.restore_tool
    if is_restored and age < RESTORED_STEPS:
        return "restored"
    if (needed := situation.verdicts.get(result.origin, Verdict()).needed) and needed >= settings.keep_threshold:
        return "needed"
    return "being_edited" if _is_being_edited(output, ledger) else None


def _is_being_edited(output: Output, ledger: ResultIndex) -> bool:
    edit = ledger.last_edit(output)
    return edit is not None and ledger.step - edit < EDITING_STEPS and ledger.is_latest_read(output)
