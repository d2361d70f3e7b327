"""What a batch would cut at one moment, for a given price of a token."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from trimtab.context.change import Reason
from trimtab.context.message import Message, Role, short_id
from trimtab.pruning import receipts, trims
from trimtab.pruning.accounting.prompt_size import prompt_size
from trimtab.pruning.features import Focus, ResultFeatures, focus_of
from trimtab.pruning.guards import GuardOverride, guard
from trimtab.pruning.holdings import FactCounts
from trimtab.pruning.judge import Scores, local_judge
from trimtab.pruning.ledger import ResultIndex
from trimtab.pruning.pieces import facts
from trimtab.pruning.plan import PruneInput, Verdict
from trimtab.settings.pruning import PruningSettings

MIN_FREED_TOKENS = 30
MIN_FREED_SHARE = 0.2  # of the result
SUPERSEDED_SHARE = 0.1  # of a result's worth, at most, is nowhere else
VERDICT_SWING = 3.0  # the remote judge's highest rank multiplies a result's worth by this, and its lowest divides
UNSEEN_WEIGHT = 10  # where even the newest results must give way, they do so last
RECEIPT_MARKUP = 2  # what a trim keeps of a low-ranked result must be worth this many times its price


@dataclass(frozen=True)
class Cut:
    """Some neighbouring messages become one."""

    start: int
    hidden: tuple[Message, ...]
    shown: Message
    reason: Reason
    risk: float  # the needs that it is expected to cost

    @property
    def freed_tokens(self) -> int:
        return sum(message.tokens for message in self.hidden) - self.shown.tokens


def freed_tokens(cuts: Iterable[Cut]) -> int:
    return sum(cut.freed_tokens for cut in cuts)


class Finding(NamedTuple):
    """What layer 1 makes of one result."""

    reason: str
    worth: float  # the needs that hiding all of it is expected to cost
    risk: float = 0  # and that this trim is
    trimmed: Message | None = None
    kept_lines: tuple[range, ...] = ()


class _Scored(NamedTuple):
    scores: Scores
    visible: list[bool] | None  # None if the host has shortened it
    facts: set[str]  # of the version in view


class Draft:
    """Scores each result once, however many prices are tried."""

    def __init__(
        self, ledger: ResultIndex, holdings: FactCounts, situation: PruneInput, settings: PruningSettings
    ) -> None:
        self.ledger, self.situation, self.settings = ledger, situation, settings
        self._log, self._holdings = ledger.log, holdings
        self.size = prompt_size(ledger.log, situation.incoming_tokens)
        self._scored: dict[str, _Scored] = {}
        last_ids = [message.id for message in self._log.surface.messages[-1:]]
        self.batch = short_id("prune", *last_ids, str(len(self._log.changes)))
        self.blockers: dict[str, str | None] = {}  # what kept a result out of a receipt, by origin
        tool = situation.capabilities.restore_tool
        self._note = "original intact" + (f", {tool} returns it" if tool else "")

    def guard(self, result: Message, strain: GuardOverride = GuardOverride.NONE) -> str | None:
        return guard(result, self.ledger, self.situation, self.settings, strain)

    def blocker(self, result: Message) -> str | None:
        """Why a result that no guard protects cannot go into a receipt, whatever its rank."""
        if reason := receipts.blocker(result, self.ledger, self.settings):
            return reason
        if (effect := self.effect(result.origin)) and effect >= self.settings.compact_threshold:
            return "has_effect"
        limit = self.settings.compact_soft_limit.in_tokens(self.situation.model.window_tokens)
        is_pressed = self.situation.forced or (limit is not None and self.size.used_tokens > limit)
        return None if is_pressed or self.settings.compact_on == "always" else "receipts_off"

    def is_candidate(self, message: Message, strain: GuardOverride = GuardOverride.NONE) -> bool:
        return message.role is Role.TOOL and not self._is_small(message, strain) and not self.guard(message, strain)

    def candidates(self, strain: GuardOverride = GuardOverride.NONE) -> Iterator[tuple[Message, Message]]:
        """Each result that a trim may cut, with its original."""
        return ((result, self._log.whole(result)) for result in self._log.surface if self.is_candidate(result, strain))

    def cuts(
        self, start: int, price: float, strain: GuardOverride = GuardOverride.NONE, bare: bool = False
    ) -> list[Cut]:
        """From this position on. A `bare` trim may lose its head and tail.

        The oldest results go first, so of two copies of a fact it is the later one that stays.
        """
        gone, findings, cuts = Counter[str](), dict[str, Finding](), dict[int, Cut]()
        for at, result in enumerate(self._log.surface.messages[start:], start):
            if result.role is Role.TOOL and not self.guard(result, strain):
                findings[result.origin] = finding = self.find(result, price, gone, strain, bare)
                if finding.trimmed:
                    cuts[at] = Cut(at, (result,), finding.trimmed, Reason.TRIM, finding.risk)
                    gone.update(self._score(result).facts - facts(finding.trimmed.text))
        for receipt in self._receipts(start, findings, price):
            span = range(receipt.start, receipt.start + len(receipt.hidden))
            if receipt.freed_tokens > freed_tokens(cuts[at] for at in span if at in cuts) - MIN_FREED_TOKENS:
                for at in span:
                    cuts.pop(at, None)
                cuts[receipt.start] = receipt
        return [cuts[at] for at in sorted(cuts)]

    def find(
        self,
        result: Message,
        price: float,
        gone: Counter[str],
        strain: GuardOverride = GuardOverride.NONE,
        bare: bool = False,
    ) -> Finding:
        """`gone` counts the copies of facts that this batch has hidden already."""
        scores, visible, own = self._score(result)
        if visible is None:
            return Finding("host_shortened", math.inf)
        shown, weight = self._holdings.shown, self._weight(result.origin)
        worth = trims.worths(scores, visible, lambda fact: shown[fact] - gone.get(fact, 0) > (fact in own))
        total = sum(worth) * weight
        if self._is_small(result, strain):
            return Finding("small", total)
        if self.ledger.twin(result):
            reason, note, kept = "duplicate", f"a later result is identical; {self._note}", [False] * len(visible)
        else:
            is_superseded = sum(worth) < SUPERSEDED_SHARE * (sum(scores.lines) + sum(scores.names.values()))
            reason, note = "superseded" if is_superseded and all(visible) else "low_value", self._note
            fixed = set() if bare else trims.ends(scores.pieces, self.settings)
            kept = trims.choose(scores.pieces, worth, visible, fixed, price / weight)
        trimmed = self._with_text(result, trims.render(scores.pieces, kept, result.origin, note))
        if result.tokens - trimmed.tokens < (1 if strain else max(MIN_FREED_TOKENS, MIN_FREED_SHARE * result.tokens)):
            return Finding("needed", total)
        risk = weight * sum(value for value, stays in zip(worth, kept, strict=True) if not stays)
        return Finding(reason, total, risk, trimmed, trims.kept_lines(scores.pieces, kept))

    def effect(self, origin: str) -> float | None:
        """How likely it is that the call changed something."""
        reads_only = self.ledger.outputs[origin].action.reads_only
        remote = self.situation.verdicts.get(origin, Verdict()).effect
        return remote if remote is not None or reads_only is None else float(not reads_only)

    def _is_small(self, result: Message, strain: GuardOverride) -> bool:
        return len(result.text) < max(0 if strain else self.settings.min_chars_to_prune, 1)

    def _with_text(self, result: Message, text: str) -> Message:
        return result.with_text(text, id=f"{self.batch}.{result.origin}")

    @cached_property
    def _focus(self) -> Focus:
        return focus_of(self.ledger)

    @cached_property
    def _remote_scores(self) -> list[float]:
        return sorted(verdict.needed for verdict in self.situation.verdicts.values() if verdict.needed is not None)

    def _weight(self, origin: str) -> float:
        if self.ledger.age(self.ledger.outputs[origin]) == 0:
            return UNSEEN_WEIGHT
        if (needed := self.situation.verdicts.get(origin, Verdict()).needed) is None:
            return 1
        # A remote judge's scores crowd together, so only their order is used.
        ranked = self._remote_scores
        return math.pow(VERDICT_SWING, (bisect_left(ranked, needed) + bisect_right(ranked, needed)) / len(ranked) - 1)

    def _score(self, result: Message) -> _Scored:
        if result.id not in self._scored:
            self._holdings.follow()
            output, whole = self.ledger.outputs[result.origin], self._log.whole(result)
            sheet = ResultFeatures(output, whole.text, self.ledger, self._holdings, self._focus)
            scores = local_judge().score(sheet, output.action.kind)
            everything = [True] * len(scores.pieces)
            visible = everything if whole is result else trims.read_back(scores.pieces, result.text, result.origin)
            in_view = self._log.surface.current(result.origin)
            self._scored[result.id] = _Scored(scores, visible, facts(in_view.text) if in_view else set())
        return self._scored[result.id]

    def _receipts(self, start: int, findings: dict[str, Finding], price: float) -> Iterator[Cut]:
        log, messages = self._log, self._log.surface.messages
        steps = list(receipts.steps_in(messages, start))
        chosen = self._choose(steps, findings, price)
        unpinned = [step for step in steps if step.head.origin not in self.situation.pins]
        for run in receipts.runs_of(unpinned, chosen, messages):
            results = [result for step in run for result in step.results]
            receipt = receipts.for_run(run, short_id(self.batch, run[0].head.origin), self._note, log, self.settings)
            risk = sum(chosen.pop(result.origin) for result in results)
            cut = Cut(run[0].start, tuple(messages[run[0].start : run[-1].stop]), receipt, Reason.RECEIPT, risk)
            yield from self._if_worthwhile(cut, results)
        for step in steps:
            singles = {at: result for at, result in enumerate(step.results, step.start + 1) if result.origin in chosen}
            for at, result in singles.items():
                shown = self._with_text(result, receipts.for_result(log.whole(result), self._note))
                cut = Cut(at, (result,), shown, Reason.RECEIPT, chosen[result.origin])
                yield from self._if_worthwhile(cut, singles.values())

    def _choose(self, steps: Sequence[receipts.Step], findings: dict[str, Finding], price: float) -> dict[str, float]:
        """The results that may go into a receipt, each with its worth."""
        settings, eligible = self.settings, list[Message]()
        for step in steps:
            too_long = "long_step" if receipts.is_long(step.head, settings) else None
            for result in step.results:
                if result.origin in findings and findings[result.origin].worth < math.inf:
                    self.blockers[result.origin] = reason = self.blocker(result) or too_long
                    eligible += [] if reason else [result]
        needs = {result.origin: findings[result.origin].worth / self._log.whole(result).tokens for result in eligible}
        effects = {origin: self.effect(origin) or 0 for origin in needs}
        low = receipts.lowest(needs, settings.compact_quantile) & receipts.lowest(effects, settings.compact_quantile)
        chosen = {}
        for result in eligible:
            finding = findings[result.origin]
            kept_price = price * (finding.trimmed or result).tokens
            if result.origin in low and finding.worth - finding.risk <= RECEIPT_MARKUP * kept_price:
                chosen[result.origin] = finding.worth
            else:
                self.blockers[result.origin] = "ranked_high"
        return chosen

    def _if_worthwhile(self, cut: Cut, results: Iterable[Message]) -> Iterator[Cut]:
        chars = sum(len(self._log.whole(result).text) for result in results)
        most_tokens = self.settings.receipt_max_ratio * sum(message.tokens for message in cut.hidden)
        if chars >= self.settings.compact_min_chars and cut.shown.tokens <= most_tokens and cut.freed_tokens > 0:
            yield cut
        else:
            self.blockers.update((m.origin, "too_little_output") for m in cut.hidden if m.role is Role.TOOL)
