"""Folds a context into a budget of tokens, for handing work on to a fresh session or to another agent.

Each turn keeps what the person asked and the answer. What room is left goes to the commands of the latest turns, to the
newest steps, and to the lines that the judge expects to be needed. Long answers are cut short only as a last resort.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from msgspec import structs

from trimtab.context.calls import arguments_of, is_task_update, sets_plan, tool_key
from trimtab.context.carriers import CarriedKind, carried_parts
from trimtab.context.check import HostCapabilities
from trimtab.context.entries import Request
from trimtab.context.folds import FoldedTurn, fold_of
from trimtab.context.log import Log
from trimtab.context.message import Block, Call, Message, Opaque, Reasoning, Role, Source, Text
from trimtab.context.pairing import pairs
from trimtab.context.prices import Model
from trimtab.context.turns import is_answer, split_turns
from trimtab.errors import TrimtabError
from trimtab.formats.wire.content import as_text, objects, string
from trimtab.pruning.index import ResultIndex
from trimtab.pruning.judge.evidence import FactCache
from trimtab.pruning.judge.scorer import Scorer
from trimtab.pruning.plan import PruneInput
from trimtab.pruning.rules.fold_excerpts import excerpts
from trimtab.pruning.rules.fold_record import record
from trimtab.pruning.situation import Purpose, Situation
from trimtab.settings.schema import Settings

RECORD_SHARE = 0.6  # Old turns lose their lists of commands until the record takes no more of the budget.
STEPS_SHARE = 0.5  # Of the room that is then left, the newest steps take at most this.
ANSWER_CHARS = (3000, 2000, 1200, 800, 500, 300, 150)
EXCERPT_SHARES = (0.95, 0.7, 0.45)  # Excerpts may come out larger than they are guessed to be.
NOTICE_CHARS = 200
ASKING_TOOLS = ("askuserquestion", "askuser", "question", "requestuserinput", "exitplanmode")
NOTE = "the whole session is in its log, and `trimtab search` finds text in it"

SizeOf = Callable[[Sequence[Message]], float]


class _Brevity(NamedTuple):
    bare_turns: int  # So many of the oldest turns list no commands and no writes.
    answer_chars: int | None = None
    last_answer_chars: int | None = None  # Before the last answer is cut, the plan and the list of tasks go.


def handover(
    messages: Sequence[Message], max_tokens: int, size_of: SizeOf, settings: Settings, pins: frozenset[str]
) -> list[Message]:
    """`size_of` gives the tokens of the finished export. The origins in `pins` stay whole."""
    own = [
        one
        for one in messages
        if one.source is not Source.PROMPT and (one.role is not Role.SYSTEM or one.origin in pins)
    ]
    if size_of(own) <= max_tokens:
        return own
    folder = _Folder(_plain(own, pins), settings, pins)
    size = cache(lambda brevity, stop: size_of(folder.folded(brevity, stop)))
    end, turns = len(folder.messages), len(split_turns(folder.messages))

    def first_within(choices: Sequence[_Brevity], tokens: float) -> _Brevity | None:
        at = bisect_left(choices, True, key=lambda brevity: size(brevity, end) <= tokens)
        return choices[at] if at < len(choices) else None

    shortest = [_Brevity(turns), *(_Brevity(turns, chars) for chars in ANSWER_CHARS)]
    shortest += (_Brevity(turns, ANSWER_CHARS[-1], chars) for chars in ANSWER_CHARS)
    brevity = first_within(list(map(_Brevity, range(turns))), RECORD_SHARE * max_tokens)
    if (brevity := brevity or first_within(shortest, max_tokens)) is None:
        raise TrimtabError(
            f"The context does not fit into {max_tokens:,} tokens. What you typed, any summary and the start of each "
            f"answer take about {math.ceil(size(shortest[-1], end)):,}."
        )
    most_tokens = size(brevity, end) + STEPS_SHARE * (max_tokens - size(brevity, end))
    stops = [*(at for at, message in enumerate(folder.messages) if at and message.role is Role.ASSISTANT), end]
    stop = stops[bisect_left(stops, True, key=lambda stop: size(brevity, stop) <= most_tokens, hi=len(stops) - 1)]
    room_tokens = max_tokens - size(brevity, stop)
    attempts = (folder.folded(brevity, stop, share * room_tokens) for share in EXCERPT_SHARES)
    return next((folded for folded in attempts if size_of(folded) <= max_tokens), None) or folder.folded(brevity, stop)


class _Folder:
    def __init__(self, messages: Sequence[Message], settings: Settings, pins: frozenset[str]) -> None:
        self.messages, self._pins = messages, pins
        log = Log()
        for message in messages:  # The judge scores only what a model has been shown.
            if message.role is Role.ASSISTANT:
                log.append(Request())
            log.append(message)
        index = ResultIndex(log)
        index.follow()
        moment = PruneInput(0, Model(), HostCapabilities(), pins)
        self._situation = Situation(index, Scorer(index, settings, FactCache()), moment, settings, Purpose.ASSESS)
        self._from_person = {
            messages[at].origin
            for _, at, call in pairs(messages)
            if tool_key(call.name) in ASKING_TOOLS
            or any(part.kind is CarriedKind.PERSON for part in carried_parts(messages[at].text))
        }

    def folded(self, brevity: _Brevity, stop: int, excerpts_tokens: float = 0) -> list[Message]:
        """The fold of the messages before `stop`, and then the rest."""
        situation, covered = self._situation, self.messages[:stop]
        turns, chosen = self._record(covered, brevity), ""
        if excerpts_tokens > 0 and turns:
            kept = "\n".join(block.text for turn in turns for block in turn.blocks if isinstance(block, Text))
            scores = situation.score_folded(covered, kept, stop)
            chosen = excerpts(scores, excerpts_tokens, excerpts_tokens, math.inf, 1)
        return [*([fold_of(turns, NOTE, chosen)] if turns else []), *self.messages[stop:]]

    def _record(self, covered: Sequence[Message], brevity: _Brevity) -> list[FoldedTurn]:
        last_answer, kept = next(filter(is_answer, reversed(self.messages)), None), []
        for number, turn in enumerate(split_turns(covered)):
            for message in turn:
                if message.origin in self._pins or message.origin in self._from_person:
                    kept.append(message)
                elif is_answer(message):
                    kept.append(
                        _cut(message, brevity.last_answer_chars if message is last_answer else brevity.answer_chars)
                    )
                elif brevity.last_answer_chars and any(sets_plan(one) or is_task_update(one) for one in message.calls):
                    continue
                elif message.role is not Role.TOOL or number >= brevity.bare_turns:
                    kept.append(message)
        return record(kept, self._situation, math.inf)


def _plain(messages: Sequence[Message], pins: frozenset[str]) -> list[Message]:
    """Without reasoning, attachments and reminders. A notice that began a turn stays, so that the turns stay apart."""
    kept: list[Message] = []
    notice = None
    for message in messages:
        blocks = tuple(_plain_block(block) for block in message.blocks if not isinstance(block, Reasoning))
        if message.source is Source.INJECTED and message.origin not in pins:
            notice = notice or _cut(structs.replace(message, blocks=blocks), NOTICE_CHARS)
        elif blocks or message.role is Role.TOOL:
            if notice and kept and is_answer(kept[-1]) and message.role is Role.ASSISTANT:
                kept.append(notice)
            kept.append(structs.replace(message, blocks=blocks))
            notice = None
    return kept


def _plain_block(block: Block) -> Block:
    """A question's options are long, and its result names the one that was chosen."""
    if isinstance(block, Call) and tool_key(block.name) in ASKING_TOOLS:
        asked = [{"question": string(one, "question")} for one in objects(arguments_of(block).get("questions"))]
        return structs.replace(block, arguments=as_text({"questions": asked})) if asked else block
    return Text(f"({block.kind} not shown)") if isinstance(block, Opaque) else block


def _cut(message: Message, most_chars: int | None) -> Message:
    if most_chars is None or len(message.text) <= most_chars:
        return message
    return message.with_text(f"{message.text[:most_chars]}… (cut short)", id=f"{message.id}.cut")
