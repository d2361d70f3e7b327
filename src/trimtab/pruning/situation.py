"""All that the rules may know when a batch is planned."""

import math
import statistics
from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise

from trimtab.context.message import Message, Role, Source, restore_note, short_id
from trimtab.context.turns import is_answer, running_turn_start
from trimtab.pruning.accounting.prompt_size import prompt_size
from trimtab.pruning.index import ResultIndex
from trimtab.pruning.judge.evidence import Moment
from trimtab.pruning.judge.folded import FoldScores
from trimtab.pruning.judge.parameters import local_judge
from trimtab.pruning.judge.scorer import Scorer
from trimtab.pruning.judge.scores import Scores, Subject
from trimtab.pruning.plan import PruneInput, Verdict
from trimtab.settings.pruning import PruningSettings

GROWTH_REQUESTS = 12


class Purpose(Enum):
    PLAN = auto()  # The request is about to be sent.
    PREPARE = auto()  # The request is the next one, and its last step has yet to come.
    ASSESS = auto()  # A person wants to see what pruning makes of the results.


class Situation:
    """A log just before a request."""

    def __init__(
        self, index: ResultIndex, scorer: Scorer, input: PruneInput, settings: PruningSettings, purpose: Purpose
    ) -> None:
        self.index, self.input, self.settings = index, input, settings
        self.log, self.messages, self.sizes = index.log, index.log.surface.messages, index.log.sizes
        self.policy = local_judge(settings.parameters_file).policy
        self._scorer, self._purpose = scorer, purpose
        self.is_preparing = purpose is Purpose.PREPARE
        self.awaits_reply = self.is_preparing and index.last_role is not Role.ASSISTANT
        self.step = index.step + self.awaits_reply
        self.size = prompt_size(self.log, input.incoming_tokens)
        self.batch = short_id("prune", *(message.id for message in self.messages[-1:]), str(len(self.log.changes)))
        self.note = restore_note(input.capabilities.restore_tool)

    def age(self, message: Message) -> int:
        """How many steps have begun since a message came. The model has not yet seen a result of age 0."""
        arrival = self.index.arrival_of.get(message.origin)
        return self.step - arrival.step if arrival else 0

    def verdict(self, message: Message) -> Verdict:
        return self.input.verdicts.get(message.origin, Verdict())

    def version_id(self, message: Message) -> str:
        """The id of the version of a message that this batch makes."""
        return f"{self.batch}.{message.origin}"

    def score(self, subject: Subject) -> Scores:
        return self._scorer.score(subject, self._moment)

    def score_folded(self, covered: Sequence[Message], kept_text: str, stop: int) -> FoldScores:
        """A fold that ends at `stop` is judged without the person's newest message, so the pause before can do that."""
        known = len(self.index.arrivals)
        if self.starts_turn:
            known = self.index.arrival_of[self.messages[self.turn_start - 1].origin].number + 1
        lasting = self.messages[stop : self.turn_start if self.starts_turn else None]
        moment = Moment(self.index.step, known, 0)
        return self._scorer.score_folded(self.log.originals(covered), kept_text, lasting, moment)

    def share_of_limit(self, share: float) -> float:
        """So many tokens of the size that a prompt should stay under, which may be unknown and then is endless."""
        hard_limit = self.input.model.limit_tokens
        limits = (hard_limit, self.settings.soft_limit.in_tokens(hard_limit))
        return share * min(filter(None, limits), default=math.inf)

    @cached_property
    def growths(self) -> list[float]:
        """By how much the prompt has grown in each of the last steps."""
        estimates = [*(sent.surface_tokens for sent in self.log.requests[-GROWTH_REQUESTS:]), self.log.surface.tokens]
        return [(after - before) * self.sizes.scale for before, after in pairwise(estimates) if after > before]

    @cached_property
    def growth_tokens(self) -> float:
        """By how much the prompt grows in a step."""
        if len(self.growths) > 1:
            return statistics.fmean(self.growths)
        return self.sizes.scale * self.log.surface.tokens / (len(self.messages) or 1)

    @cached_property
    def turn_start(self) -> int:
        """The position at which the running turn starts. Its first message may be still to come."""
        awaits_person = self._purpose is not Purpose.PLAN or self.input.incoming_tokens > 0 or self.input.forced
        if awaits_person and self.messages and is_answer(self.messages[-1]):
            return len(self.messages)
        return running_turn_start(self.messages)

    @cached_property
    def starts_turn(self) -> bool:
        """Whether a turn has ended, and the model has yet to reply in the next."""
        newer = self.messages[self.turn_start :]
        return self.turn_start > 0 and not self.awaits_reply and all(one.role is not Role.ASSISTANT for one in newer)

    @cached_property
    def is_ordinary_step(self) -> bool:
        """Whether nothing has come since the last request but one reply and its results."""
        if self.awaits_reply:
            return True
        newest = self.index.arrivals[self.index.reply_number :]
        has_new_turn = any(arrival.message.source is Source.PERSON for arrival in newest)
        return self.index.request_step == self.step - 1 and not has_new_turn and not self.starts_turn

    @cached_property
    def _moment(self) -> Moment:
        """An ordinary step is judged without its own messages, so that `Pruner.prepare` can do that beforehand."""
        wants_newest = self.input.forced or self._purpose is Purpose.ASSESS
        is_lagging = self.is_ordinary_step and not wants_newest and not self.awaits_reply
        known = self.index.reply_number if is_lagging else len(self.index.arrivals)
        return Moment(self.step, known, len(self.log.changes))
