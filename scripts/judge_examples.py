"""Takes the examples for the local judge from a session's log.

At sampled moments, each line and name of an earlier result or call becomes an example. Its label comes from the log:
whether the model went on to write that fact. No person or model labels anything.
"""

import random
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trimtab.context.calls import argument_text
from trimtab.context.log import Log, Request
from trimtab.context.message import Role
from trimtab.pruning.index import Arrival, Output, ResultIndex
from trimtab.pruning.judge import lines
from trimtab.pruning.judge.evidence import Evidence, FactCache, Moment, words_of
from trimtab.pruning.judge.features import ResultFeatures, SplitText
from trimtab.pruning.judge.scorer import has_large_arguments

MIN_RESULTS = 25  # A session with fewer results is left out.
MIN_TEXT_CHARS = 300
STEPS_BETWEEN_MOMENTS = 3
UNUSED_SHARE = 0.3  # Of the facts that were never used, this share is sampled.


class Use(NamedTuple):
    """The model's next use of a fact."""

    steps_ahead: int
    was_shown_again: bool  # A later result held the fact before the model used it.
    facts_taken: int  # That reply took this many facts from the history.


class Example(NamedTuple):
    forest: str  # This is a field of `Parameters`.
    features: dict[str, float]
    use: Use | None


class Future:
    """Where each fact of a session occurs."""

    def __init__(self, arrivals: Sequence[Arrival]) -> None:
        self._arrivals, self._places = arrivals, defaultdict[str, list[int]](list)
        self._taken_from_results, self._taken_from_writes = list[int](), list[int]()
        shown, said, written = set[str](), set[str](), set[str]()
        for message, number, _, _ in arrivals:
            facts = lines.facts(words_of(message))
            for fact in facts:
                self._places[fact].append(number)
            self._taken_from_results.append(len((facts & shown) - said - written))
            self._taken_from_writes.append(len((facts & written) - said))
            (shown if message.role is Role.TOOL else written if has_large_arguments(message) else said).update(facts)

    def next_use(self, fact: str, moment: Moment, is_written: bool) -> Use | None:
        places = self._places[fact]
        for times_shown, number in enumerate(places[bisect_left(places, moment.arrivals) :]):
            message, _, step, _ = self._arrivals[number]
            if message.role is Role.ASSISTANT and step > moment.step:
                taken = self._taken_from_writes if is_written else self._taken_from_results
                return Use(step - moment.step - 1, times_shown > 0, taken[number])
            if message.role is not Role.TOOL:
                break  # That message holds the fact from then on.
        return None


def examples(recorded: Log) -> Iterator[Example]:
    whole = ResultIndex(recorded)
    whole.follow()
    if len(whole.outputs) < MIN_RESULTS:
        return
    index, future, cache, dice = ResultIndex(Log()), Future(whole.arrivals), FactCache(), random.Random(0)
    split_texts: dict[str, SplitText] = {}
    for entry in recorded.entries:
        if isinstance(entry, Request):
            index.follow()
        if isinstance(entry, Request) and index.step % STEPS_BETWEEN_MOMENTS == 0 and index.step < whole.step:
            # As in an ordinary step, the judge does not know the newest reply and its results.
            moment = Moment(index.step, index.reply_number, 0)
            evidence = Evidence(index, moment, cache, has_large_arguments)
            for text, output, origin in _texts(index, evidence.first_number):
                age = index.step - output.step
                if age and len(text) >= MIN_TEXT_CHARS and dice.random() < 2 * STEPS_BETWEEN_MOMENTS / (age + 6):
                    if text not in split_texts:
                        split_texts[text] = SplitText(text)
                    yield from _sample(split_texts[text], output, origin, evidence, future, moment, dice)
        index.log.append(entry)


def _texts(index: ResultIndex, first_number: int) -> Iterator[tuple[str, Output, str]]:
    """Each result in view and each large call, with the origin of the message that shows it."""
    reply = None
    for message in index.log.surface:
        reply = message if message.role is Role.ASSISTANT else reply
        output = index.outputs.get(message.origin)
        if output and output.call and index.arrival_of[message.origin].number >= first_number:
            yield message.text, output, message.origin
            if reply and has_large_arguments(reply):
                yield argument_text(output.call), output, reply.origin


def _sample(
    text: SplitText,
    output: Output,
    origin: str,
    evidence: Evidence,
    future: Future,
    moment: Moment,
    dice: random.Random,
) -> Iterator[Example]:
    is_written = origin != output.origin
    features = ResultFeatures(text, output, evidence, is_written)
    for forest, facts in ("lines", text.quotes), ("names", list(text.places)):
        own = (fact for fact in facts if evidence.holders.get(fact, origin) == origin)
        uses = {fact: future.next_use(fact, moment, is_written) for fact in own}
        sampled = [fact for fact, use in uses.items() if use or dice.random() < UNUSED_SHARE]
        if forest == "lines":
            columns = features.of_lines(list(map(text.contents.index, sampled)))
        else:
            columns = features.of_names(sampled)
        for fact, row in zip(sampled, zip(*columns.values(), strict=True), strict=True):
            values = features.of_whole | dict(zip(columns, row, strict=True))
            yield Example(f"written_{forest}" if is_written else forest, values, uses[fact])
