"""What a fold says of each turn: all that a person or a rule said, what was done, and the answer.

A turn's text depends only on that turn and the ones before it, so it is the same in the next fold. It holds only facts
that code computed, and text that is quoted verbatim.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from trimtab.context.call_text import counted, describe, start_of
from trimtab.context.calls import (
    Kind,
    argument_text,
    commands_of,
    is_task_update,
    only_waits,
    sets_plan,
    tool_key,
    tool_keys,
)
from trimtab.context.carriers import CarriedKind, carried_parts
from trimtab.context.confirmations import only_confirms
from trimtab.context.folds import FoldedTurn, is_replaceable, turn_id
from trimtab.context.message import Block, Call, Message, Opaque, Role, Source, Text, marker
from trimtab.context.originals import fenced
from trimtab.context.preamble import preamble_of
from trimtab.context.tokens import estimate_tokens
from trimtab.context.turns import is_answer, split_turns
from trimtab.pruning.index import Output
from trimtab.pruning.notices import is_notice, notices_in, split_notices
from trimtab.pruning.rules.repeated_passages import QuotedPassages
from trimtab.pruning.situation import Situation

COMMAND_CHARS, RESULT_CHARS = 80, 60
MAX_COMMANDS = 25  # A turn lists no more than its last so many commands that worked, and as many that failed.
OPENING_CHARS = 24  # Messages from the agent that open alike are on one subject, such as the working folder.

_FAILED_COMMAND = re.compile(r'"exit_code":\s*-?[1-9]|^\[exit code: -?[1-9]', re.MULTILINE)


def record(covered: Sequence[Message], situation: Situation, answers_tokens: float) -> list[FoldedTurn]:
    """The oldest turns lose their answers and their lists of commands once all of those pass `answers_tokens`."""
    writer = _TurnWriter(situation)
    turns = split_turns(covered)
    commands = [writer.commands(turn) for turn in turns]
    sizes = [estimate_tokens(listed) + writer.answer_tokens(turn) for turn, listed in zip(turns, commands, strict=True)]
    # Half of them go at a time, since each such change loses the cache of the whole record.
    half = max(answers_tokens / situation.sizes.scale / 2, 1)
    dropped_tokens = half * max(math.ceil(sum(sizes) / half) - 2, 0)
    return [
        FoldedTurn(turn, writer.blocks(turn, listed, is_old=total <= dropped_tokens))
        for turn, listed, total in zip(turns, commands, accumulate(sizes), strict=True)
    ]


def _is_quoted_whole(message: Message, situation: Situation) -> bool:
    """Whether a record keeps all of a message's text, however old it is."""
    if message.origin in situation.input.pins:
        return True
    if message.role is Role.USER:
        return message.source is not Source.RECEIPT and not is_replaceable(message) and not is_notice(message)
    output = situation.index.outputs.get(message.origin)
    if output is None or output.call is None:
        return False
    is_exempt = tool_key(output.call.name) in tool_keys(situation.settings.never_prune_tools)
    return output.action.kind is Kind.INSTRUCTIONS or (is_exempt and not only_confirms(message, output.action.written))


def quoted_steps(messages: Sequence[Message]) -> str:
    """Ids pair parallel calls with their results. What a person typed among them is in the record of their turn."""
    lines = ["The turn is still running, and the assistant goes on from these, its newest steps:"]
    for message in messages:
        if message.role is Role.TOOL:
            lines.append(f"{message.call_id} {'failed with' if message.is_error else 'returned'}:")
            lines.append(fenced(message.text))
        elif message.role is Role.ASSISTANT:
            lines += [f"The assistant said:\n{fenced(message.text)}"] if message.text else []
            lines += (f"In {call.id} it called {call.name}:\n{fenced(call.arguments)}" for call in message.calls)
    return "\n".join(lines)


class _TurnWriter:
    """Give it the turns in their order, so that it quotes a rule only once."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self._note = f"; {situation.note}"  # Only the first marker says how to get an original back.
        self._quoted = {""}
        self._passages = QuotedPassages()
        self._written: set[str] = set()
        self._latest_injected: dict[str, str] = {}  # by opening

    def blocks(self, turn: Sequence[Message], commands: str, *, is_old: bool) -> list[Block]:
        situation, answer = self._situation, self._answer(turn)
        steps = counted(sum(map(bool, (message.calls for message in self._originals(turn)))), "step")
        lines = [marker(turn_id(turn), f"earlier turn, {steps} hidden{self._note}")]
        self._note = ""
        attached: list[Block] = []
        for message in turn:
            if message is not answer and _is_quoted_whole(message, situation):
                lines += self._whole(message)
                others = [
                    block for block in message.blocks if type(block) is Opaque and message.role is not Role.ASSISTANT
                ]
                lines += (f"(One {block.kind} came with it, and follows this turn's text.)" for block in others)
                attached += others
            else:
                lines += [*self._carried(message), *self._notices(message)]
        lines += [*self._writes(turn, is_old=is_old), *([] if is_old else [commands])]
        if answer and answer.text:
            is_hidden = is_old and answer.origin not in situation.input.pins
            lines.append("Its answer is hidden." if is_hidden else f"The assistant answered:\n{fenced(answer.text)}")
        return [Text("\n".join(filter(None, lines))), *attached]

    def answer_tokens(self, turn: Sequence[Message]) -> int:
        answer = self._answer(turn)
        return estimate_tokens(answer.text) if answer else 0

    def commands(self, turn: Sequence[Message]) -> str:
        """The calls that may have changed something, besides the editors', and those that failed."""
        failed: dict[str, bool] = {}
        for result, output in self._outputs(turn):
            action, call, has_failed = output.action, output.call, _has_failed(result)
            if call is None or action.kind in (Kind.EDIT, Kind.RESTORE) or sets_plan(call) or is_task_update(call):
                continue
            is_quiet = action.reads_only or only_waits(call) or action.kind not in (Kind.RUN, Kind.OTHER, Kind.REPORT)
            if has_failed or action.written or not is_quiet:
                command = "; ".join(commands_of(call)) if action.kind is not Kind.OTHER else ""
                text = start_of(command, COMMAND_CHARS) if command else describe(call, COMMAND_CHARS)
                failed.pop(text, None)  # A command that was repeated counts with its last outcome.
                failed[text] = has_failed
        lines = []
        for heading, wanted in ("Commands that ran", False), ("Commands that failed", True):
            if listed := [text for text, has_failed in failed.items() if has_failed is wanted]:
                rest = f", the last {MAX_COMMANDS} of {len(listed)}" if len(listed) > MAX_COMMANDS else ""
                lines += [f"{heading}{rest}:", *listed[-MAX_COMMANDS:]]
        return "\n".join(lines)

    def _writes(self, turn: Sequence[Message], *, is_old: bool) -> Iterator[str]:
        """Old turns name a file only once, unless a write of it went wrong."""
        outcomes: dict[str, list[str]] = {}
        for result, output in self._outputs(turn):
            for path in output.action.written:
                outcomes.setdefault(path, []).append(_outcome_of_write(result, output))
        for path, (*earlier, last) in outcomes.items():
            times = f" {len(earlier) + 1} times, and the last write" if earlier else ", which"
            if not is_old or path not in self._written or last == "failed":
                yield f"Wrote to {start_of(path, len(path))}{times} {last}."
            self._written.add(path)

    def _whole(self, message: Message) -> Iterator[str]:
        text, is_pinned = message.text, message.origin in self._situation.input.pins
        if message.role is Role.TOOL:
            yield from self._whole_result(message, is_pinned=is_pinned)
        elif message.role is Role.ASSISTANT:
            yield f"The assistant said:\n{fenced(text)}" if text else ""
            yield from (f"The assistant called {call.name}:\n{fenced(call.arguments)}" for call in message.calls)
        elif message.source is Source.PERSON:
            yield f"The user wrote:\n{fenced(text)}"
        elif message.source is not Source.INJECTED:
            yield text  # These are trimtab's own notes, which label and fence what they quote.
        elif is_pinned or self._latest_injected.get(text[:OPENING_CHARS]) != text:
            self._latest_injected[text[:OPENING_CHARS]] = text
            yield f"The agent added:\n{fenced(text)}"

    def _whole_result(self, result: Message, *, is_pinned: bool) -> Iterator[str]:
        index, text = self._situation.index, result.text
        output = index.outputs.get(result.origin)
        call = output.call if output else None
        may_shorten = False
        if output and call and output.action.kind is Kind.INSTRUCTIONS:
            # A plan or a question is in the arguments of its call. For a file of rules, the path is enough.
            is_asked = output.action.reads_only is False and not commands_of(call)
            if is_asked and text and not _repeats_arguments(text, call):
                yield f"The assistant called {call.name}:\n{fenced(argument_text(call))}"
            may_shorten = not (is_asked or is_pinned or index.lasting_parts(result.origin))
        if is_pinned or self._is_new(text):
            quoted = self._passages.without_repeats(text) if may_shorten else text
            yield f"{describe(call, COMMAND_CHARS) if call else 'A tool'} returned:\n{fenced(quoted)}"

    def _carried(self, result: Message) -> Iterator[str]:
        if self._situation.index.lasting_parts(result.origin):
            whole = self._situation.log.whole(result).text
            for part in carried_parts(whole):
                text = whole[part.start : part.stop]
                is_instruction = part.kind is not CarriedKind.STATUS and not notices_in(text)
                if part.kind is CarriedKind.PERSON or (is_instruction and self._is_new(text)):
                    yield f"A tool's result carried:\n{fenced(text)}"

    def _notices(self, message: Message) -> Iterator[str]:
        for notice in split_notices(self._situation.log.whole(message))[1]:
            if self._is_new(notice.note):
                rest = ", and the changed lines" if notice.path else ", and the task's report" if notice.lines else ""
                yield f"The agent added this{rest}:\n{fenced(notice.note)}"

    def _is_new(self, text: str) -> bool:
        is_new = text not in self._quoted
        self._quoted.add(text)
        return is_new

    def _answer(self, turn: Sequence[Message]) -> Message | None:
        return turn[-1] if is_answer(turn[-1]) else None

    def _originals(self, turn: Sequence[Message]) -> list[Message]:
        return self._situation.log.originals(turn)

    def _outputs(self, turn: Sequence[Message]) -> list[tuple[Message, Output]]:
        outputs = self._situation.index.outputs
        return [(message, outputs[message.origin]) for message in self._originals(turn) if message.origin in outputs]


def _repeats_arguments(text: str, call: Call) -> bool:
    """Claude Code's answer to a plan that was approved holds the whole plan again."""
    return all(line in text for line in argument_text(call).split("\n"))


def _has_failed(result: Message) -> bool:
    preamble = preamble_of(result.text)
    return result.is_error or bool(preamble and preamble.has_failed) or bool(_FAILED_COMMAND.search(result.text))


def _outcome_of_write(result: Message, output: Output) -> str:
    """Most APIs have no flag for an error, so an answer that trimtab does not know is quoted, and not judged."""
    if _has_failed(result):
        return "failed"
    preamble = preamble_of(result.text)
    if only_confirms(result, output.action.written) or (preamble and preamble.has_succeeded):
        return "worked"
    return f"returned {start_of(result.text, RESULT_CHARS)}"
