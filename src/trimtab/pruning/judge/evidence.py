"""What the recent history says about each fact: who has used it, how often it was shown, and which copy counts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import NamedTuple

from trimtab.context.calls import argument_text
from trimtab.context.message import Message, Role, Source
from trimtab.pruning.index import Arrival, ResultIndex
from trimtab.pruning.judge import lines, old_quotes
from trimtab.pruning.judge.split_text import SplitText

RECENT_CHARS = 800_000  # Only this much of the newest history is read, which bounds the cost of any batch.
KEPT_SPLIT_CHARS = 2 * RECENT_CHARS  # Folds and trims split different texts of that history.
FOCUS_REPLIES = 10
FOCUS_CHARS = 4000  # Only this much of each message counts towards the focus.
NEVER = 999  # This stands for the steps or lines since something that has not happened.


class Moment(NamedTuple):
    """The point in a log from which texts are judged."""

    step: int
    arrivals: int  # Only this many of the first messages are known.
    changes: int


class FactCache:
    """The facts of the messages that were last asked for, by id. Joined in one string they take little memory."""

    def __init__(self) -> None:
        self._kept: dict[str, str] = {}
        self._asked: dict[str, str] = {}
        self.keeps_split_texts = False  # They take about twenty times the memory of their text.
        self._split: dict[str, SplitText] = {}  # The oldest comes first.
        self._split_chars = 0

    def split(self, text: str) -> SplitText:
        if text in self._split:
            return self._split[text]
        split = SplitText(text)
        if self.keeps_split_texts:
            self._split[text] = split
            self._split_chars += split.offsets[-1]
            while self._split_chars > KEPT_SPLIT_CHARS:
                self._split_chars -= self._split.pop(next(iter(self._split))).offsets[-1]
        return split

    def facts(self, message: Message) -> list[str]:
        joined = self._asked.get(message.id, self._kept.get(message.id))
        if joined is None:
            joined = "\n".join(lines.facts(words_of(message)))
        self._asked[message.id] = joined
        return joined.split("\n") if joined else []

    def forget_others(self) -> None:
        self._kept, self._asked = self._asked, {}


class Evidence:
    """Of all the copies of a fact, one is its *holder*, and only that copy is worth keeping.

    The holder is a message that the batch does not cut if there is one, or else the latest one that it may cut. So no
    batch can hide two copies on the grounds that the other one stays.
    """

    def __init__(
        self,
        index: ResultIndex,
        moment: Moment,
        cache: FactCache,
        cuttable: Iterable[Message],
        lasting: Iterable[Message],
    ) -> None:
        self.index, self.step, self.split = index, moment.step, cache.split
        recent = _recent(index.arrivals[: moment.arrivals])
        self.first_number = recent[0].number if recent else 0  # Older messages are not covered.
        self.holders: dict[str, str] = {}  # This maps a fact to the origin of its holder.
        self.said = Counter[str]()  # This counts the messages that hold a fact, other than results.
        self.said_steps: dict[str, int] = {}  # The last of those came in this step.
        self.copies = Counter[str]()  # This counts the results that held a fact when they came.
        self.first_steps: dict[str, int] = {}
        self._count_arrivals(recent, cache)
        self._find_holders(range(self.first_number, moment.arrivals), cache, chain(cuttable, lasting))
        self._recent, self._cache = recent, cache
        cache.forget_others()

        self.turn = recent[-1].turn if recent else 0
        goal = next((arrival for arrival in reversed(recent) if arrival.message.source is Source.PERSON), None)
        self.steps_in_turn = self.step - goal.step if goal else NEVER
        self.goal_stems = lines.stems(goal.message.text[:FOCUS_CHARS]) if goal else set()
        outputs = [index.outputs[a.message.origin] for a in recent if a.message.role is Role.TOOL]
        self.output_tokens = sum(a.message.tokens for a in recent if a.message.role is Role.TOOL)
        edit_steps = [output.step for output in outputs if output.action.written]
        self.steps_since_edit = self.step - edit_steps[-1] if edit_steps else NEVER
        self.focus_names: dict[str, int] = {}  # This says how many replies ago a name was last written.
        self.focus_stems = Counter[str]()  # This says in how many of the latest messages a stem occurs.
        self._find_focus(recent)

    @classmethod
    def for_trims(cls, index: ResultIndex, moment: Moment, cache: FactCache) -> "Evidence":
        results = [message for message in index.log.surface if message.role is Role.TOOL]
        return cls(index, moment, cache, results, [one for one in index.log.surface if one.role is not Role.TOOL])

    def old_quote_rate(self) -> float:
        return old_quotes.relative_rate(self._recent, self._cache.facts)

    def _count_arrivals(self, recent: Sequence[Arrival], cache: FactCache) -> None:
        for arrival in reversed(recent):
            if arrival.message.role is Role.TOOL:
                facts = cache.facts(arrival.message)
                self.copies.update(facts)
                self.first_steps.update(zip(facts, repeat(arrival.step)))

    def _find_holders(self, numbers: range, cache: FactCache, messages: Iterable[Message]) -> None:
        for message in messages:
            arrival = self.index.arrival_of.get(message.origin)
            if arrival and arrival.number in numbers and message.source is not Source.FOLD:
                facts = cache.facts(message)
                self.holders.update(zip(facts, repeat(message.origin)))
                if message.role is not Role.TOOL:
                    self.said.update(facts)
                    self.said_steps.update(zip(facts, repeat(arrival.step)))

    def _find_focus(self, recent: Sequence[Arrival]) -> None:
        """The focus is what the model and the person have been talking about."""
        for arrival in reversed(recent):
            replies_ago = recent[-1].step - arrival.step
            if replies_ago == FOCUS_REPLIES:
                break
            if arrival.message.source in (Source.PERSON, Source.MODEL):
                text = words_of(arrival.message)[:FOCUS_CHARS]
                self.focus_names = dict.fromkeys(lines.names(text), replies_ago) | self.focus_names
                self.focus_stems.update(lines.stems(text))


def words_of(message: Message) -> str:
    return "\n".join([message.text, *map(argument_text, message.calls)]) if message.calls else message.text


def _recent(arrivals: Sequence[Arrival]) -> Sequence[Arrival]:
    chars = 0
    for at in reversed(range(len(arrivals))):
        message = arrivals[at].message
        chars += min(len(message.text) + sum(len(call.arguments) for call in message.calls), lines.MAX_SCORED_CHARS)
        if chars > RECENT_CHARS:
            return arrivals[at + 1 :]
    return arrivals
