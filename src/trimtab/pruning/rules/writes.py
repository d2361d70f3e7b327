"""An old step whose large arguments are used up becomes a receipt: a written file, a patch, a script, a brief
or a to-do list that a later one has replaced.

The whole step leaves. A call with shortened arguments must never stay in the history, because models copy the
placeholder into their next write.
"""

from collections.abc import Iterable, Iterator, Mapping

from trimtab.context.calls import Kind, argument_text, arguments_of, tool_key, tool_keys
from trimtab.context.change import Reason
from trimtab.context.confirmations import only_confirms
from trimtab.context.message import Call, Message, Opaque
from trimtab.context.originals import fenced
from trimtab.pruning.guards import guard
from trimtab.pruning.index import Output
from trimtab.pruning.judge.scorer import has_large_arguments
from trimtab.pruning.judge.scores import Subject
from trimtab.pruning.rules import excerpts, receipt_text
from trimtab.pruning.rules.cut import Cut, SurfaceStep, cut_at
from trimtab.pruning.rules.trims import MIN_FREED_SHARE, MIN_FREED_TOKENS, price_per_char
from trimtab.pruning.snapshot import Snapshot

_LASTING_KINDS = (Kind.INSTRUCTIONS, Kind.RESTORE, Kind.OTHER)  # An unknown tool's arguments may be a plan.
_WHOLE_FILE_ARGUMENTS = ("content", "file_text")


def is_spent(step: SurfaceStep, snapshot: Snapshot) -> bool:
    settings, reply = snapshot.settings, step.reply
    if not settings.compact_writes or not has_large_arguments(reply) or reply.origin in snapshot.input.pins:
        return False
    if snapshot.age(reply) < max(snapshot.policy.spent_write_steps, settings.compact_preserve_recent):
        return False
    return step.can_leave_whole and all(_may_leave(result, snapshot) for result in step.results)


def _may_leave(result: Message, snapshot: Snapshot) -> bool:
    # A result that is never pruned may still move into the receipt, which quotes it whole.
    if guard(result, snapshot) not in (None, "never_prune") or any(type(block) is Opaque for block in result.blocks):
        return False
    output = snapshot.index.outputs[result.origin]
    is_lasting = output.action.kind in _LASTING_KINDS and not snapshot.index.is_replaced_todo_list(output)
    if output.call is None or is_lasting or snapshot.index.lasting_parts(result.origin):
        return False
    # The editors are on this list by default, and `compact_writes` is the user's word that they may go.
    is_denied = tool_key(output.call.name) in tool_keys(snapshot.settings.never_compact_tools)
    if is_denied and output.action.kind is not Kind.EDIT:
        return False
    return not any(_is_current(output, path, snapshot) for path in output.action.written)


def _is_current(write: Output, path: str, snapshot: Snapshot) -> bool:
    """Whether a file is still being worked on, and this write is the model's newest sight of it."""
    index = snapshot.index
    newest = next(index.writes_of(path), write)
    if snapshot.step - newest.step >= snapshot.policy.editing_steps:
        return False
    read = next(index.reads_of(path), None)
    if read is not None and read.step > write.step:
        return False
    # Later edits of a few lines do not replace the write that shows the whole file.
    newest_whole = next(filter(_writes_whole_file, index.writes_of(path)), None)
    return write.step == newest.step or write is newest_whole


def _writes_whole_file(output: Output) -> bool:
    if output.call is None:
        return False
    arguments = arguments_of(output.call)
    return "*** Add File:" in output.call.arguments or any(key in arguments for key in _WHOLE_FILE_ARGUMENTS)


def cuts(snapshot: Snapshot, steps: Iterable[SurfaceStep], price: float, trims: Mapping[int, Cut]) -> Iterator[Cut]:
    """`trims` has this batch's cuts by position. A receipt quotes each result as its trim would have left it."""
    for step in steps:
        if not is_spent(step, snapshot):
            continue
        lines, risk, freed_anyway = receipt_text.what_was_said(step.reply), 0.0, 0
        for at, result in enumerate(step.results, step.start + 1):
            output = snapshot.index.outputs[result.origin]
            assert output.call
            kept_text, lost_worth = _excerpt(output.call, output, step.reply, price, snapshot)
            risk += lost_worth
            if trim := trims.get(at):
                result, risk, freed_anyway = trim.shown, risk + trim.risk, freed_anyway + trim.freed_tokens
            lines += _entry(output.call, output, kept_text, result, snapshot)
        subject = receipt_text.counted(len(step.results), "call")
        receipt = receipt_text.receipt(step.reply, subject, lines, snapshot)
        cut = cut_at(snapshot, step.start, receipt, Reason.SPENT_WRITE, step.stop - step.start)
        if cut.freed_tokens - freed_anyway >= max(MIN_FREED_TOKENS, MIN_FREED_SHARE * step.reply.tokens):
            yield cut._replace(risk=risk)


def _excerpt(call: Call, output: Output, reply: Message, price: float, snapshot: Snapshot) -> tuple[str, float]:
    """The lines of the arguments that are worth their price, and the worth of the others."""
    text, weight = argument_text(call), snapshot.policy.write_need_weight
    if not text:
        return "", 0
    everything = ((0, len(text)),)
    scores = snapshot.score(Subject(text, everything, output, reply.origin, is_written=True))
    kept = excerpts.choose(scores.passages, (), everything, len(text), price_per_char(text, price / weight, snapshot))
    return excerpts.render(text, kept, None) if kept else "", (scores.worth - scores.worth_of(kept)) * weight


def _entry(call: Call, output: Output, kept_text: str, result: Message, snapshot: Snapshot) -> Iterator[str]:
    if written := output.action.written:
        action = receipt_text.describe_write(call, written)
    else:
        action = receipt_text.describe(call, snapshot.settings.receipt_arg_chars)
    is_confirmed = only_confirms(result, written)
    outcome, ending = ", which worked" if is_confirmed else "", ", among them:" if kept_text else "."
    yield f"- {action}{outcome}; the arguments had {len(call.arguments)} characters{ending}"
    if kept_text:
        yield fenced(kept_text)
    if not is_confirmed:
        yield f"It {'failed with' if result.is_error else 'returned'}:\n{fenced(result.text)}"
