"""The one gate between a proposed change and a host."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from trimtab.context.change import PRUNING, RECEIPTS, Change, Reason, Refusal
from trimtab.context.log import Log
from trimtab.context.message import Message, Opaque, Reasoning, Role, Source
from trimtab.context.pairing import pairs
from trimtab.context.surface import Surface


@dataclass(frozen=True)
class HostCapabilities:
    """What a host can do. Editing and pruning know nothing else about it."""

    writable: bool = True  # otherwise edits stay previews, and nothing is pruned
    keeps_roles: bool = True  # otherwise a span can only become one user message, or a result get a new body
    restore_tool: str | None = None  # the name under which the model can ask for an original
    binds_reasoning: bool = False  # the provider refuses reasoning once anything before it has changed
    can_drop_reasoning: bool = False  # the provider accepts earlier replies without their reasoning
    passing_sections: tuple[str, ...] = ()  # the parts of the system prompt that the host adds and drops by itself


def check(
    changes: Iterable[Change],
    surface: Surface,
    capabilities: HostCapabilities,
    pins: Collection[str] = frozenset(),
    log: Log | None = None,
) -> Surface:
    """Return the surface after a batch of changes, or refuse the whole batch.

    With the `log`, a change may also bring back a step that the host itself left unfinished.
    """
    after, reshaped = Surface(surface), False
    for change in changes:
        if not change.span or not change.messages:
            raise Refusal("unbalanced_edit")  # Every removal leaves a marker.
        hidden = after.apply(change)
        _check_protected(change, hidden, pins)
        in_place = len(hidden) == len(change.messages) == 1 and _shape(hidden[0]) == _shape(change.messages[0])
        if not capabilities.keeps_roles and not needs_no_roles(hidden, change.messages):
            raise Refusal("unbalanced_edit")
        reshaped |= not in_place
    if reshaped:
        _check_pairing(surface, after, log)
    return after


def needs_no_roles(hidden: Sequence[Message], shown: Sequence[Message]) -> bool:
    """Whether a host that cannot keep roles can make this change as it stands."""
    if len(shown) != 1 or shown[0].role is Role.ASSISTANT:
        return False
    return shown[0].role is Role.USER or (len(hidden) == 1 and _shape(hidden[0]) == _shape(shown[0]))


def _shape(message: Message) -> tuple[object, ...]:
    return message.role, message.call_id, message.calls


def _check_protected(change: Change, hidden: Sequence[Message], pins: Collection[str]) -> None:
    shown = {message.origin: message for message in change.messages}
    if change.reason is Reason.FOLD:
        _check_fold(change.messages[0], [message for message in hidden if message.origin not in shown], pins)
        return
    for message in hidden:
        successor = shown.get(message.origin)
        if successor is not None and successor.blocks == message.blocks and successor.role is message.role:
            continue
        # The system prompt is overridden, never changed in the log: hosts write it anew for each request.
        if message.role is Role.SYSTEM and change.reason is not Reason.OLD_REMINDER:
            raise Refusal("cannot_delete_system")
        if change.reason in PRUNING and not _may_prune(change.reason, message, successor, pins):
            raise Refusal("protected_segment")


def _check_fold(fold: Message, gone: Sequence[Message], pins: Collection[str]) -> None:
    """A fold covers all that it hides, and quotes what a person typed, attached or pinned."""
    covered, at = set(fold.quotes), 0
    for message in gone:
        is_covered = covered.issuperset(message.quotes if message.source is Source.FOLD else [message.id])
        if not is_covered or message.source is Source.PROMPT:
            raise Refusal("protected_segment")
        if message.source is Source.PERSON:
            at = fold.text.find(message.text, at)
            if at < 0 or any(type(block) is Opaque and block not in fold.blocks for block in message.blocks):
                raise Refusal("protected_segment")
        elif message.origin in pins and message.text not in fold.text:
            raise Refusal("protected_segment")


def _may_prune(reason: Reason, message: Message, successor: Message | None, pins: Collection[str]) -> bool:
    if reason is Reason.OLD_REASONING:
        # A pin keeps a reply's words. It cannot keep reasoning that the provider would refuse after a rewrite.
        others = tuple(block for block in message.blocks if type(block) is not Reasoning)
        return successor is not None and successor.blocks == others
    if message.origin in pins:
        return False
    if reason is Reason.OLD_REMINDER:
        return message.source is Source.INJECTED and successor is not None
    if reason in RECEIPTS and message.source is Source.MODEL:
        # A call leaves whole or stays as it is, because models copy a placeholder into their next call.
        return successor is None or set(successor.calls) <= set(message.calls)
    return message.is_from_tool if reason is Reason.OLD_IMAGE else message.source is Source.TOOL


def _check_pairing(before: Surface, after: Surface, log: Log | None) -> None:
    """Logs hold calls that never got a result, so the rule is that a change makes no new flaw."""
    if new_flaws := _flaws(after.messages):
        new_flaws -= _flaws(before.messages)
    if new_flaws and log is not None:
        new_flaws -= _flaws([entry for entry in log.entries if isinstance(entry, Message)])
    if new_flaws:
        raise Refusal("unbalanced_edit")


def _flaws(messages: Sequence[Message]) -> Counter[tuple[str, str, str | None]]:
    """Calls without a result, results without a call, and results that are parted from their call.

    They are counted, because parallel calls may share an id.
    """
    unanswered = Counter((message.origin, call.id) for message in messages for call in message.calls)
    orphans = {message.origin for message in messages if message.role is Role.TOOL}
    flaws = Counter[tuple[str, str, str | None]]()
    for head, result, call in pairs(messages):
        unanswered[messages[head].origin, call.id] -= 1
        orphans.discard(messages[result].origin)
        if any(between.role is not Role.TOOL for between in messages[head + 1 : result]):
            flaws["parted", messages[result].origin, call.id] += 1
    flaws.update(("unanswered", origin, call_id) for origin, call_id in unanswered.elements())
    flaws.update(("orphan", origin, None) for origin in orphans)
    return flaws
