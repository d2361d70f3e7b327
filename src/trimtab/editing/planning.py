"""From an edit to the changes that carry it out on a given surface."""

from collections.abc import Sequence
from itertools import groupby

from msgspec import structs

from trimtab.context.change import Change, Reason, Refusal
from trimtab.context.check import HostCapabilities, check
from trimtab.context.log import Log
from trimtab.context.message import Call, Message, Role, Source, Text, marker, short_id
from trimtab.context.originals import behind
from trimtab.context.pairing import balanced_span, pairs, without_calls
from trimtab.context.redaction import REDACTED
from trimtab.context.surface import Surface
from trimtab.editing.quoting import unquoted, without_roles
from trimtab.editing.reversal import SpanRewrite, plan_revert, plan_undo
from trimtab.editing.state import Edit, EditKind, EditState, Swap
from trimtab.editing.unfolding import brought_back, origins_brought_back, uncovered_positions

REASONS = {
    EditKind.REPLACE: Reason.EDIT,
    EditKind.DELETE: Reason.DELETE,
    EditKind.ROLLBACK: Reason.ROLLBACK,
    EditKind.BRING_BACK: Reason.BRING_BACK,
    EditKind.UNDO: Reason.UNDO,
    EditKind.RESTORE: Reason.UNDO,
    EditKind.REVERT: Reason.UNDO,
}


def plan(
    edit: Edit, edit_state: EditState, surface: Surface, log: Log, capabilities: HostCapabilities
) -> tuple[Change, ...]:
    """The edit's changes, which keep every role and do not overlap. There are none if nothing is left to do."""
    match edit.kind:
        case EditKind.REPLACE:
            rewrites = [_replace(edit, edit_state, surface, log)]
        case EditKind.DELETE if edit.last:
            rewrites = _delete_run(edit, surface, log)
        case EditKind.DELETE:
            rewrites = _delete(edit, surface, log, capabilities)
        case EditKind.ROLLBACK:
            rewrites = _rollback(edit, surface, log)
        case EditKind.BRING_BACK:
            rewrites = [_bring_back(edit, surface, log, capabilities)]
        case EditKind.UNDO | EditKind.RESTORE:
            rewrites = plan_undo(edit, edit_state, surface, log)
        case EditKind.REVERT:
            rewrites = plan_revert(edit, edit_state, surface, log)
        case EditKind.PROMPT:
            rewrites = []
    return tuple(
        Change(
            batch=edit.id,
            reason=REASONS[edit.kind],
            span=tuple(message.id for message in hidden),
            messages=tuple(map(edit_state.redactor.message, shown)),  # The host's log may still hold a secret.
            time=edit.time,
        )
        for hidden, shown in rewrites
    )


def prepare(
    edit: Edit, edit_state: EditState, log: Log, capabilities: HostCapabilities
) -> tuple[Edit, tuple[Change, ...]]:
    """The edit with its swaps recorded, and its changes, checked and in a form that the host can make."""
    changes = plan(edit, edit_state, log.surface, log, capabilities)
    swaps = tuple(
        Swap(
            before=tuple(message.id for message in unquoted((log.messages[id] for id in change.span), log)),
            after=tuple(message.origin for message in unquoted(change.messages, log)),
        )
        for change in changes
    )
    if not capabilities.keeps_roles:
        changes = tuple(without_roles(change, log) for change in changes)
    check(changes, log.surface, capabilities, log=log)
    return structs.replace(edit, swaps=swaps), changes


def digest(message: Message, edit_state: EditState, log: Log) -> str:
    """It is the same whether or not the message has been trimmed, and whether or not the log has been redacted."""
    return short_id(edit_state.redactor.text(log.whole(message).text))


def _in_view(origin: str, surface: Surface) -> tuple[int, Message]:
    message = surface.current(origin)
    if message is None:
        raise Refusal("segment_gone")
    return surface.locate((message.id,)).start, message


def _replace(edit: Edit, edit_state: EditState, surface: Surface, log: Log) -> SpanRewrite:
    _, target = _in_view(edit.target, surface)
    is_changed = edit.seen and digest(target, edit_state, log) != edit.seen
    # A redaction since then has changed the digest too, and that must not cost the person their edit.
    if is_changed and REDACTED not in edit_state.redactor.text(log.whole(target).text):
        raise Refusal("tool_result_changed")
    base = target
    if target.source is Source.QUOTE:
        # The new words take the role of the quoted ones, so that they are fenced in their turn.
        base = log.versions[target.origin][0]
    return SpanRewrite([target], [structs.replace(base.with_text(edit.content, id=edit.id), quotes=())])


def _holder(origin: str, edit: Edit, surface: Surface, log: Log) -> Message | None:
    """The message that a delete takes. If pruning has made a receipt of its target since, that is the receipt."""
    if shown := surface.current(origin):
        return shown
    holder = next((one for one in surface if any(hidden.origin == origin for hidden in behind(one, log))), None)
    if holder and holder.source is Source.SUMMARY:
        raise Refusal("segment_gone")  # The summary may repeat the text, and the person must hear of that.
    # The host cannot open this fold. A delete that was confirmed as real must hold all the same, so it takes the fold.
    if holder and holder.source is Source.FOLD and not edit.queued:
        raise Refusal("behind_fold")
    return holder


def _delete(edit: Edit, surface: Surface, log: Log, capabilities: HostCapabilities) -> list[SpanRewrite]:
    if (holder := _holder(edit.target, edit, surface, log)) is None:
        return []
    at, target = _in_view(holder.origin, surface)
    hidden = surface.messages[balanced_span(surface.messages, at, at + 1)]
    if capabilities.keeps_roles and target.role is Role.TOOL:
        for head, result, call in pairs(hidden):
            if hidden[result] is target and _is_separable(call, hidden[head]):
                return [_delete_call(edit, hidden, hidden[head], call, target)]
    note = f"the user deleted one {target.role} message here"
    if covered := log.covers.get(target.origin):
        note = f"the user deleted a {target.source} here, which stood for {len(covered)} earlier messages"
    if len(hidden) > 1:
        note = f"the user deleted a step here: {len(hidden)} messages of tool calls and their results"
    return [SpanRewrite(hidden, [_placeholder(edit, hidden[0], note)])]


def _delete_run(edit: Edit, surface: Surface, log: Log) -> list[SpanRewrite]:
    holders = (_holder(origin, edit, surface, log) for origin in (edit.target, edit.last))
    first, last = (_in_view(holder.origin if holder else "", surface)[0] for holder in holders)
    run = surface.messages[balanced_span(surface.messages, first, last + 1)]
    return _hiding(edit, run, "the user deleted {count} message(s) here")


def _is_separable(call: Call, reply: Message) -> bool:
    """Whether a call can go while its reply stays. Without an id of its own, nothing tells which result is its own."""
    ids = [other.id for other in reply.calls]
    return len(ids) > 1 and bool(call.id) and ids.count(call.id) == 1


def _delete_call(edit: Edit, step: Sequence[Message], head: Message, call: Call, result: Message) -> SpanRewrite:
    shorter = structs.replace(head, id=edit.id, seq=None, blocks=without_calls(head, [call]))
    kept = [shorter if message is head else message for message in step if message is not result]
    note = f"the user deleted one {call.name} call here, and its result"
    return SpanRewrite(step, [*kept, _placeholder(edit, result, note)])


def _end_of(origin: str, surface: Surface, log: Log) -> int:
    """A message's position. For a receipt or a fold that was taken back, it is that of the last message it covered."""
    return max(uncovered_positions(origin, surface, log) or [_in_view(origin, surface)[0]])


def _rollback(edit: Edit, surface: Surface, log: Log) -> list[SpanRewrite]:
    messages, kept, last = surface.messages, _end_of(edit.target, surface, log), _end_of(edit.last, surface, log)
    start = balanced_span(messages, kept, kept + 1).stop
    # What the agent added since goes too, but not what the person has typed since.
    stop = next((at for at in range(last + 1, len(messages)) if messages[at].source is Source.PERSON), len(messages))
    stop = balanced_span(messages, stop, stop).start
    return _hiding(edit, messages[start:stop], "the user rolled the conversation back: {count} message(s) removed here")


def _hiding(edit: Edit, messages: Sequence[Message], note: str) -> list[SpanRewrite]:
    """The host's system messages among them stay."""
    groups = groupby(messages, lambda message: message.role is Role.SYSTEM)
    runs = [list(group) for is_system, group in groups if not is_system]
    return [SpanRewrite(run, [_placeholder(edit, run[0], note.format(count=len(run)))]) for run in runs]


def _placeholder(edit: Edit, first_hidden: Message, note: str) -> Message:
    origin = short_id(edit.id, first_hidden.origin)
    return Message(
        id=origin,
        origin=origin,
        role=Role.USER,
        source=Source.PLACEHOLDER,
        blocks=(Text(marker(origin, note)),),
        turn=first_hidden.turn,
        step=first_hidden.step,
        time=edit.time,
    )


def _bring_back(edit: Edit, surface: Surface, log: Log, capabilities: HostCapabilities) -> SpanRewrite:
    if edit.turn:  # A later fold may cover that turn by now.
        folds = (message for message in surface if message.source is Source.FOLD)
        holder = next((fold for fold in folds if origins_brought_back(fold, edit.turn, log)), None)
        if holder is None:
            raise Refusal("nothing_to_bring_back")
        return SpanRewrite([holder], brought_back(holder, edit.turn, log, capabilities))
    _, target = _in_view(edit.target, surface)
    if target.source is Source.FOLD:
        return SpanRewrite([target], log.originals([target]))
    if target.source is Source.RECEIPT and target.origin in log.covers:
        return SpanRewrite([target], [log.whole(message) for message in log.covers[target.origin]])
    if log.whole(target) is target:
        raise Refusal("nothing_to_bring_back")
    return SpanRewrite([target], [log.whole(target)])
