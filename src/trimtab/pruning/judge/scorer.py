"""Scores texts on demand, and remembers the scores for as long as the moment stays the same."""

from trimtab.context.message import Message
from trimtab.pruning.index import ResultIndex
from trimtab.pruning.judge.evidence import Evidence, FactCache, Moment
from trimtab.pruning.judge.features import file_features
from trimtab.pruning.judge.parameters import local_judge
from trimtab.pruning.judge.scores import Scores, Subject, score
from trimtab.settings.pruning import PruningSettings

MIN_WRITE_CHARS = 600  # A step with shorter arguments than this never becomes the receipt of a spent write.


class Scorer:
    """Everything here is a cache: a score depends only on the log, the subject and the moment."""

    def __init__(self, index: ResultIndex, settings: PruningSettings, facts: FactCache) -> None:
        self._index, self._settings, self._facts = index, settings, facts
        self._moment: Moment | None = None
        self._evidence: Evidence | None = None
        self._scores: dict[tuple[object, ...], Scores] = {}

    def score(self, subject: Subject, moment: Moment) -> Scores:
        if moment != self._moment:
            self._moment, self._evidence, self._scores = moment, None, {}
        key = subject, *file_features(subject.output, self._index, moment.step).values()
        if key not in self._scores:
            self._evidence = self._evidence or Evidence(self._index, moment, self._facts, self._may_be_spent)
            self._scores[key] = score(subject, self._evidence, local_judge(self._settings.parameters_file))
        return self._scores[key]

    def release_evidence(self) -> None:
        """The evidence takes several times the memory of the text that it covers, and is quick to gather again."""
        self._evidence = None

    def _may_be_spent(self, message: Message) -> bool:
        return self._settings.compact_writes and has_large_arguments(message)


def has_large_arguments(message: Message) -> bool:
    return sum(len(call.arguments) for call in message.calls) >= MIN_WRITE_CHARS
