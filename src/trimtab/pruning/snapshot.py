"""All that the rules may know when a batch is planned."""

from enum import Enum, auto
from functools import cached_property

from trimtab.context.message import Message, Role, Source, short_id
from trimtab.pruning.accounting.prompt_size import prompt_size
from trimtab.pruning.index import ResultIndex
from trimtab.pruning.judge.evidence import Moment
from trimtab.pruning.judge.parameters import local_judge
from trimtab.pruning.judge.scorer import Scorer
from trimtab.pruning.judge.scores import Scores, Subject
from trimtab.pruning.plan import PruneInput, Verdict
from trimtab.settings.pruning import PruningSettings


class Purpose(Enum):
    PLAN = auto()  # The request is about to be sent.
    PREPARE = auto()  # The request is the next one, and its last step has yet to come.
    ASSESS = auto()  # A person wants to see what pruning makes of the results.


class Snapshot:
    """A log just before a request."""

    def __init__(
        self, index: ResultIndex, scorer: Scorer, input: PruneInput, settings: PruningSettings, purpose: Purpose
    ) -> None:
        self.index, self.input, self.settings = index, input, settings
        self.log, self.messages, self.sizes = index.log, index.log.surface.messages, index.log.sizes
        self.policy = local_judge(settings.parameters_file).policy
        self._scorer, self._purpose = scorer, purpose
        self._awaits_reply = purpose is Purpose.PREPARE and index.last_role is not Role.ASSISTANT
        self.step = index.step + self._awaits_reply
        self.size = prompt_size(self.log, input.incoming_tokens)
        self.batch = short_id("prune", *(message.id for message in self.messages[-1:]), str(len(self.log.changes)))
        tool = input.capabilities.restore_tool
        self.note = f"original intact, {tool} returns it" if tool else "original intact"  # Every marker ends in this.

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

    @cached_property
    def is_ordinary_step(self) -> bool:
        """Whether nothing has come since the last request but one reply and its results."""
        if self._awaits_reply:
            return True
        newest = self.index.arrivals[self.index.reply_number :]
        has_new_turn = any(arrival.message.source is Source.PERSON for arrival in newest)
        return self.index.request_step == self.step - 1 and not has_new_turn

    @cached_property
    def _moment(self) -> Moment:
        """An ordinary step is judged without its own messages, so that `Pruner.prepare` can do that beforehand."""
        wants_newest = self.input.forced or self._purpose is Purpose.ASSESS
        is_lagging = self.is_ordinary_step and not wants_newest and not self._awaits_reply
        known = self.index.reply_number if is_lagging else len(self.index.arrivals)
        return Moment(self.step, known, len(self.log.changes))
