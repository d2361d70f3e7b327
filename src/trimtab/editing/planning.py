"""From an edit to the changes that carry it out on a given surface."""

from collections.abc import Sequence
from itertools import groupby

from msgspec import structs

from trimtab.context.change import Change, Reason, Refusal
from trimtab.context.check import HostCapabilities, check
from trimtab.context.log import Log
from trimtab.context.message import Call, Message, Role, Source, Text, marker, short_id
from trimtab.context.originals import behind
from trimtab.context.pairing import balanced_span, pairs
from trimtab.context.surface import Surface
from trimtab.editing.quoting import unquoted, without_roles
from trimtab.editing.state import Edit, EditState, Kind, Stage, Swap

REASONS = {
    Kind.REPLACE: Reason.EDIT,
    Kind.DELETE: Reason.DELETE,
    Kind.ROLLBACK: Reason.ROLLBACK,
    Kind.BRING_BACK: Reason.BRING_BACK,
    Kind.UNDO: Reason.UNDO,
    Kind.RESTORE: Reason.UNDO,
}

Draft = tuple[Sequence[Message], Sequence[Message]]  # what is hidden, and what is shown for it


def plan(
    edit: Edit, edit_state: EditState, surface: Surface, log: Log, capabilities: HostCapabilities
) -> tuple[Change, ...]:
    """Changes on disjoint spans, with roles kept. They are empty when nothing is left to do."""
    match edit.kind:
        case Kind.REPLACE:
            drafts = [_replace(edit, surface, log)]
        case Kind.DELETE:
            drafts = _delete(edit, surface, log, capabilities)
        case Kind.ROLLBACK:
            drafts = _rollback(edit, surface)
        case Kind.BRING_BACK:
            drafts = [_bring_back(edit, surface, log)]
        case Kind.UNDO | Kind.RESTORE:
            drafts = _revert(edit, edit_state, surface, log)
        case Kind.PROMPT:
            drafts = []
    return tuple(
        Change(
            batch=edit.id,
            reason=REASONS[edit.kind],
            span=tuple(message.id for message in hidden),
            messages=tuple(shown),
            time=edit.time,
        )
        for hidden, shown in drafts
    )


def prepare(
    edit: Edit, edit_state: EditState, log: Log, capabilities: HostCapabilities
) -> tuple[Edit, tuple[Change, ...]]:
    """The edit as sent, and its changes: checked, and in a form that the host can make."""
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


def digest(message: Message, log: Log) -> str:
    return short_id(log.whole(message).text)


def _in_view(origin: str, surface: Surface) -> tuple[int, Message]:
    message = surface.current(origin)
    if message is None:
        raise Refusal("segment_gone")
    return surface.locate((message.id,)).start, message


def _replace(edit: Edit, surface: Surface, log: Log) -> Draft:
    _, target = _in_view(edit.target, surface)
    if edit.seen and digest(target, log) != edit.seen:
        raise Refusal("tool_result_changed")
    base = target
    if target.source is Source.QUOTE:
        # The new words take the role of the quoted ones, so that they are fenced in their turn.
        base = log.versions[target.origin][0]
    return [target], [structs.replace(base.with_text(edit.content, id=edit.id), quotes=())]


def _delete(edit: Edit, surface: Surface, log: Log, capabilities: HostCapabilities) -> list[Draft]:
    holder = surface.current(edit.target) or next(
        (message for message in surface if any(hidden.origin == edit.target for hidden in behind(message, log))), None
    )
    if holder is None:
        return []
    if holder.origin != edit.target and holder.source is Source.SUMMARY:
        raise Refusal("segment_gone")  # the summary may repeat the text, and the person must hear of that
    at, target = _in_view(holder.origin, surface)
    hidden = surface.messages[balanced_span(surface.messages, at, at + 1)]
    if capabilities.keeps_roles and target.role is Role.TOOL:
        for head, result, call in pairs(hidden):
            if hidden[result] is target and len(hidden[head].calls) > 1:
                return [_delete_call(edit, hidden, hidden[head], call, target)]
    note = f"the user deleted one {target.role} message here"
    if len(hidden) > 1:
        note = f"the user deleted a step here: {len(hidden)} messages of tool calls and their results"
    return [(hidden, [_placeholder(edit, hidden[0], note)])]


def _delete_call(edit: Edit, step: Sequence[Message], head: Message, call: Call, result: Message) -> Draft:
    blocks = tuple(block for block in head.blocks if block != call)
    shorter = structs.replace(head, id=edit.id, seq=None, blocks=blocks)
    kept = [shorter if message is head else message for message in step if message is not result]
    return step, [*kept, _placeholder(edit, result, f"the user deleted one {call.name} call here, and its result")]


def _rollback(edit: Edit, surface: Surface) -> list[Draft]:
    messages = surface.messages
    (kept, _), (last, _) = _in_view(edit.target, surface), _in_view(edit.last, surface)
    start = balanced_span(messages, kept, kept + 1).stop
    # What the agent added since goes too, but not what the person has typed since.
    stop = next((at for at in range(last + 1, len(messages)) if messages[at].source is Source.PERSON), len(messages))
    stop = balanced_span(messages, stop, stop).start
    runs = [list(run) for stays, run in groupby(messages[start:stop], lambda m: m.role is Role.SYSTEM) if not stays]
    return [
        (
            run,
            [_placeholder(edit, run[0], f"the user rolled the conversation back: {len(run)} message(s) removed here")],
        )
        for run in runs
    ]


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


def _bring_back(edit: Edit, surface: Surface, log: Log) -> Draft:
    _, target = _in_view(edit.target, surface)
    if target.source is Source.RECEIPT and target.origin in log.covers:
        return [target], [log.whole(message) for message in log.covers[target.origin]]
    if log.whole(target) is target:
        raise Refusal("nothing_to_bring_back")
    return [target], [log.whole(target)]


def _revert(edit: Edit, edit_state: EditState, surface: Surface, log: Log) -> list[Draft]:
    """Reverse the swaps newest first. A swap inside a quote rewrites the whole quote."""
    applied = [other for other in edit_state.edits if other.id in edit.reverts and other.stage(log) is Stage.APPLIED]
    swaps = [swap for other in applied for swap in other.swaps or ()]
    if not swaps:
        return []
    cells = [([message], unquoted([message], log)) for message in surface]
    for swap in reversed(swaps):
        cell_of = {message.origin: at for at, (_, plain) in enumerate(cells) for message in plain}
        if not all(origin in cell_of for origin in swap.after) or not all(id in log.messages for id in swap.before):
            raise Refusal("undo_unavailable")
        span = slice(cell_of[swap.after[0]], cell_of[swap.after[-1]] + 1)
        plain = [message for _, cell in cells[span] for message in cell]
        origins = tuple(message.origin for message in plain)
        at = origins.index(swap.after[0]) if origins else 0
        if origins[at : at + len(swap.after)] != swap.after:
            raise Refusal("undo_unavailable")
        plain[at : at + len(swap.after)] = _put_back(swap, plain[at : at + len(swap.after)], log)
        cells[span] = [([message for real, _ in cells[span] for message in real], plain)]
    return [(real, plain) for real, plain in cells if _reading(unquoted(real, log)) != _reading(plain)]


def _put_back(swap: Swap, present: Sequence[Message], log: Log) -> list[Message]:
    """A bystander of the edit that pruning has trimmed since stays trimmed: undo never reverses pruning."""
    trimmed = {message.origin: message for message in present if log.whole(message) is not message}
    before = [log.messages[message_id] for message_id in swap.before]
    return [
        trimmed[old.origin] if old.origin in trimmed and log.whole(trimmed[old.origin]).text == old.text else old
        for old in before
    ]


def _reading(messages: Sequence[Message]) -> list[tuple[object, ...]]:
    return [(message.origin, message.role, message.blocks) for message in messages]
