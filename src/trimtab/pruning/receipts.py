"""Layer 2: finished, read-only steps become a receipt of facts that code computed."""

import functools
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from trimtab.context.calls import arguments_of
from trimtab.context.log import Log
from trimtab.context.message import Call, Message, Opaque, Role, Source, Text, marker
from trimtab.context.originals import fenced
from trimtab.pruning.ledger import ResultIndex
from trimtab.pruning.remote import tool_blocker
from trimtab.settings.pruning import PruningSettings

SHOWN_ARGUMENTS = 3
SHORT_ARGUMENT_CHARS = 40
_MAIN_ARGUMENTS = (
    "command",
    "cmd",
    "file_path",
    "filePath",
    "notebook_path",
    "pattern",
    "query",
    "path",
    "url",
    "glob",
)
_UNSHOWN_ARGUMENTS = frozenset({"content", "old_string", "new_string", "prompt", "description"})


@dataclass(frozen=True)
class Step:
    """A reply and the results that stand right behind it."""

    start: int  # its position on the surface
    head: Message
    results: tuple[Message, ...]

    @property
    def stop(self) -> int:
        return self.start + 1 + len(self.results)

    @property
    def is_complete(self) -> bool:
        return sorted(call.id for call in self.head.calls) == sorted(result.call_id or "" for result in self.results)


def steps_in(messages: Sequence[Message], start: int) -> Iterator[Step]:
    for at in range(start, len(messages)):
        if messages[at].calls:
            stop = at + 1
            while stop < len(messages) and messages[stop].role is Role.TOOL:
                stop += 1
            yield Step(at, messages[at], tuple(messages[at + 1 : stop]))


def blocker(result: Message, ledger: ResultIndex, settings: PruningSettings) -> str | None:
    """What rules out a receipt in the call, or in the result itself."""
    output = ledger.outputs[result.origin]
    if reason := tool_blocker(output.call.name if output.call else "", output.action.reads_only, settings):
        return reason
    if ledger.age(output) < max(settings.compact_preserve_recent, 1):
        return "recent_step"
    if any(isinstance(block, Opaque) for block in result.blocks):
        return "other_blocks"
    if result.is_error or (settings.evidence_guard and has_evidence(ledger.log.whole(result).text, settings)):
        return "evidence"
    return None


def is_long(head: Message, settings: PruningSettings) -> bool:
    return len(head.text) > settings.max_step_text_chars or len(head.reasoning) > settings.max_step_reasoning_chars


def has_evidence(text: str, settings: PruningSettings) -> bool:
    for match in _evidence(settings.evidence_patterns).finditer(text):
        before, first = text[match.start() - 1 : match.start()], text[match.start()]
        if not before.isalpha() or (first.isupper() and (before.islower() or match[0][1:].islower())):
            return True
    return False


@functools.lru_cache(maxsize=16)
def _evidence(words: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, filter(None, words))) or "(?!)", re.IGNORECASE)


def lowest(scores: Mapping[str, float], quantile: float) -> set[str]:
    """The lowest share, with whatever ties with it."""
    ranked = sorted(scores.values())
    if not ranked or quantile == 0:
        return set()
    bar = ranked[max(int(len(ranked) * quantile), 1) - 1]
    return {origin for origin, score in scores.items() if score <= bar}


def runs_of(steps: Sequence[Step], chosen: Collection[str], messages: Sequence[Message]) -> list[list[Step]]:
    """Neighbouring steps that can leave whole."""
    runs: list[list[Step]] = []
    for step in steps:
        # A reply that the host has split keeps its reasoning in the part before, and they may only leave together.
        is_split = step.start > 0 and messages[step.start - 1].role is Role.ASSISTANT
        is_plain = step.head.source is Source.MODEL and not any(type(block) is Opaque for block in step.head.blocks)
        if step.is_complete and is_plain and not is_split and all(result.origin in chosen for result in step.results):
            if not runs or runs[-1][-1].stop != step.start:
                runs.append([])
            runs[-1].append(step)
    return runs


def for_run(run: Sequence[Step], origin: str, note: str, log: Log, settings: PruningSettings) -> Message:
    count = sum(len(step.results) for step in run)
    lines = [marker(origin, f"receipt for {count} read-only call{'s' * (count > 1)} by the assistant; {note}")]
    for step in run:
        if step.head.text:
            lines.append(f"The assistant said:\n{fenced(step.head.text)}")
        results = {result.call_id: log.whole(result) for result in step.results}
        lines += (
            f"- {_describe(call, settings)}: {_size(results[call.id])}, id {results[call.id].origin}"
            for call in step.head.calls
        )
    head = run[0].head
    return Message(
        id=origin,
        origin=origin,
        role=Role.USER,
        source=Source.RECEIPT,
        blocks=(Text("\n".join(lines)),),
        turn=head.turn,
        step=head.step,
        time=head.time,
    )


def for_result(whole: Message, note: str) -> str:
    """In a step that must stay, the call is still in view and only the result's body gives way."""
    return marker(whole.origin, f"receipt: this read-only call returned {_size(whole)}, all hidden; {note}")


def is_for_result(result: Message) -> bool:
    return result.text.startswith(marker(result.origin, "receipt:").removesuffix("]"))


def _size(result: Message) -> str:
    lines = result.text.removesuffix("\n").count("\n") + 1
    return f"{len(result.text)} characters in {lines} line{'s' * (lines > 1)}"


def _describe(call: Call, settings: PruningSettings) -> str:
    arguments = arguments_of(call)
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
    main = [key for key in (*_MAIN_ARGUMENTS, "input") if key in texts]
    short = [key for key, text in texts.items() if len(text) <= SHORT_ARGUMENT_CHARS and key not in _UNSHOWN_ARGUMENTS]
    shown = []
    for key in list(dict.fromkeys(main + short))[:SHOWN_ARGUMENTS]:
        text = texts[key][: settings.receipt_arg_chars] + "…" * (len(texts[key]) > settings.receipt_arg_chars)
        shown.append(f"{key}={json.dumps(text, ensure_ascii=False) if isinstance(arguments[key], str) else text}")
    return " ".join([call.name, *shown])
