"""Takes the examples for the local judge from a session's log.

At sampled moments, each line and name that a trim or a fold could hide becomes an example. Its label comes from the
log: whether the model went on to write that fact. No person or model labels anything.
"""

import random
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from trimtab.context.calls import Kind, commands_of, replaced_lines
from trimtab.context.entries import Request
from trimtab.context.log import Log
from trimtab.context.message import Message, Role, Source
from trimtab.context.turns import is_answer
from trimtab.pruning.index import Arrival, ResultIndex
from trimtab.pruning.judge import folded, lines
from trimtab.pruning.judge.evidence import Evidence, FactCache, Moment, words_of
from trimtab.pruning.judge.features import FoldFeatures, ResultFeatures
from trimtab.pruning.judge.split_text import SplitText
from trimtab.pruning.notices import is_notice
from trimtab.pruning.rules.fold_record import COMMAND_CHARS

MIN_RESULTS = 25  # A session with fewer results is left out.
MIN_TEXT_CHARS = 300
STEPS_BETWEEN_MOMENTS = 3
UNUSED_SHARE = 0.3  # Of the facts that were never used, this share is sampled.

# A fold is sampled at the end of a turn, but no more often than the first of these, and no less often than the second.
MIN_STEPS_BETWEEN_FOLDS, MAX_STEPS_BETWEEN_FOLDS = 8, 30
UNUSED_TEXT_SHARE = 0.2  # Of the folded texts in which no fact was used, this share is sampled.
UNUSED_FOLDED_SHARE = 0.15
MAX_STEPS_AHEAD = 150


class Use(NamedTuple):
    """The model's next use of a fact."""

    steps_ahead: int
    was_shown_again: bool  # A later result held the fact before the model used it.
    facts_taken: int  # That reply took this many facts from the history.
    reply: Message


class Example(NamedTuple):
    forest: str  # This is a field of `Parameters`.
    features: dict[str, float]
    use: Use | None
    weight: float  # It stands for so many examples, since not all were sampled.


class Future:
    """Where each fact of a session occurs."""

    def __init__(self, arrivals: Sequence[Arrival]) -> None:
        self._arrivals, self._places = arrivals, defaultdict[str, list[int]](list)
        self._taken_from_results = list[int]()
        shown, said = set[str](), set[str]()
        for message, number, _, _ in arrivals:
            facts = set() if message.source is Source.SUMMARY else lines.facts(words_of(message))
            for fact in facts:
                self._places[fact].append(number)
            self._taken_from_results.append(len((facts & shown) - said))
            (shown if message.role is Role.TOOL else said).update(facts)

    def next_use(self, fact: str, moment: Moment) -> Use | None:
        places = self._places[fact]
        for times_shown, number in enumerate(places[bisect_left(places, moment.arrivals) :]):
            message, _, step, _ = self._arrivals[number]
            if message.role is Role.ASSISTANT and step > moment.step:
                return Use(step - moment.step - 1, times_shown > 0, self._taken_from_results[number], message)
            if message.role is not Role.TOOL:
                break  # That message holds the fact from then on.
        return None


def examples(recorded: Log) -> Iterator[Example]:
    whole = ResultIndex(recorded)
    whole.follow()
    if len(whole.outputs) < MIN_RESULTS:
        return
    index, sampler, fold_step = ResultIndex(Log()), _Sampler(Future(whole.arrivals)), 0
    for entry in recorded.entries:
        if isinstance(entry, Request):
            index.follow()
            if index.step % STEPS_BETWEEN_MOMENTS == 0 and index.step < whole.step:
                yield from sampler.for_trims(index)
            answer = index.arrivals[index.reply_number].message if index.step else None
            has_ended = answer is not None and is_answer(answer)
            if index.step - fold_step >= (MIN_STEPS_BETWEEN_FOLDS if has_ended else MAX_STEPS_BETWEEN_FOLDS):
                fold_step = index.step
                yield from sampler.for_fold(index, index.reply_number + 1 if has_ended else len(index.arrivals))
        index.log.append(entry)


class _Sampler:
    def __init__(self, future: Future) -> None:
        self._future, self._dice = future, random.Random(0)
        self._caches = FactCache(), FactCache()
        self._texts: dict[str, SplitText] = {}

    def for_trims(self, index: ResultIndex) -> Iterator[Example]:
        # As in an ordinary step, the judge does not know the newest reply and its results.
        moment = Moment(index.step, index.reply_number, 0)
        evidence = Evidence.for_trims(index, moment, self._caches[0])
        for result in index.log.surface:
            output, origin = index.outputs.get(result.origin), result.origin
            if not output or not output.call or index.arrival_of[origin].number < evidence.first_number:
                continue
            age = index.step - output.step
            if (
                age
                and len(result.text) >= MIN_TEXT_CHARS
                and self._dice.random() < 2 * STEPS_BETWEEN_MOMENTS / (age + 6)
            ):
                text = self._split(result.text)
                features = ResultFeatures(text, output, evidence)
                for forest, facts in ("lines", text.quotes), ("names", list(text.places)):
                    own = (fact for fact in facts if evidence.holders.get(fact, origin) == origin)
                    uses = {fact: self._future.next_use(fact, moment) for fact in own}
                    yield from self._sample(forest, text, features, uses, UNUSED_SHARE, 1)

    def for_fold(self, index: ResultIndex, known: int) -> Iterator[Example]:
        """The fold covers all but the newest reply, as if the agent had never compacted."""
        moment = Moment(index.step, known, 0)
        history = [a.message for a in index.arrivals[:known] if a.message.source not in (Source.SUMMARY, Source.PROMPT)]
        stop = history.index(index.arrivals[index.reply_number].message)
        kept = "\n".join(_kept_by_record(message, index) for message in history[:stop])
        evidence = folded.fold_evidence(index, moment, self._caches[1], history[:stop], kept, history[stop:])
        uses = self._folded_uses(evidence, moment)
        used_origins = {evidence.holders[fact] for fact in uses}
        for one in folded.texts_of(history[:stop], evidence):
            share = 1 if one.origin in used_origins else UNUSED_TEXT_SHARE
            if one.text and self._dice.random() < share:
                text = self._split(one.text)
                places, names = folded.own_facts(one, text, evidence)
                features = FoldFeatures(text, one.output, evidence, one.is_written)
                for forest, facts in ("folded_lines", [text.contents[at] for at in places]), ("folded_names", names):
                    own = {fact: uses.get(fact) for fact in facts}
                    if forest == "folded_lines":
                        own = {line: use if use and _needs(line, use, evidence) else None for line, use in own.items()}
                    yield from self._sample(forest, text, features, own, UNUSED_FOLDED_SHARE, 1 / share)

    def _folded_uses(self, evidence: Evidence, moment: Moment) -> dict[str, Use]:
        found = ((fact, self._future.next_use(fact, moment)) for fact, holder in evidence.holders.items() if holder)
        uses = {fact: use for fact, use in found if use and use.steps_ahead <= MAX_STEPS_AHEAD}
        taken = Counter(use.steps_ahead for use in uses.values() if not use.was_shown_again)
        return {fact: use._replace(facts_taken=taken[use.steps_ahead]) for fact, use in uses.items()}

    def _sample(
        self,
        forest: str,
        text: SplitText,
        features: ResultFeatures,
        uses: Mapping[str, Use | None],
        unused_share: float,
        weight: float,
    ) -> Iterator[Example]:
        sampled = [fact for fact, use in uses.items() if use or self._dice.random() < unused_share]
        is_lines = forest.endswith("lines")
        columns = features.of_lines(list(map(text.contents.index, sampled))) if is_lines else features.of_names(sampled)
        for fact, row in zip(sampled, zip(*columns.values(), strict=True), strict=True):
            values = features.of_whole | dict(zip(columns, row, strict=True))
            yield Example(forest, values, uses[fact], weight if uses[fact] else weight / unused_share)

    def _split(self, text: str) -> SplitText:
        if text not in self._texts:
            self._texts[text] = SplitText(text)
        return self._texts[text]


def _kept_by_record(message: Message, index: ResultIndex) -> str:
    output = index.outputs.get(message.origin)
    if output is None:
        is_kept = is_answer(message) or not (message.role is Role.ASSISTANT or is_notice(message))
        return message.text if is_kept else ""
    if output.action.kind is Kind.INSTRUCTIONS:
        return message.text
    is_listed = output.call and output.action.kind is Kind.RUN and not output.action.reads_only
    return "\n".join([*output.action.written, "; ".join(commands_of(output.call))[:COMMAND_CHARS] if is_listed else ""])


def _needs(line: str, use: Use, evidence: Evidence) -> bool:
    """The model can write a line of its own anew, unless an edit must quote it exactly."""
    quoted = (lines.content(old) for call in use.reply.calls for old in replaced_lines(call).quoted)
    return line not in evidence.said or line in quoted
