"""Decides before each request whether a batch is due, and which."""

from collections.abc import Mapping, Sequence

from trimtab.context.change import Change
from trimtab.context.log import Log
from trimtab.pruning import pressure
from trimtab.pruning.assessments import Assessments, Memory
from trimtab.pruning.draft import Cut, Draft, freed_tokens
from trimtab.pruning.holdings import FactCounts
from trimtab.pruning.ledger import ResultIndex
from trimtab.pruning.plan import Assessment, Plan, PruneInput
from trimtab.pruning.schedule import Effect, RewriteCosts
from trimtab.settings.pruning import PruningSettings

CALM_STEPS = 5  # between rewrites, unless the cache is cold or the window is full
LASTING_SHARE = 0.15  # of the prompt: a batch above the soft limit that frees less is not made
LOOK_BACK_MESSAGES = 64
GUESSED_SHARE = 0.75  # of a result that has not been scored yet, a trim is taken to free this much
GUESSED_RISK = 0.15  # and to risk this share of what it saves


class Pruner:
    """Follows one log as it grows, and proposes batches. It never appends: the host may drop a batch."""

    def __init__(self, log: Log, settings: PruningSettings) -> None:
        self._log, self._settings = log, settings
        self._ledger, self._holdings, self._memory = ResultIndex(log), FactCounts(log), Memory()
        self._effects: dict[str, Effect] = {}  # of the last trim that was drafted, by message id
        self._futile_below = 0.0  # until there is this much output, no batch above the limit would last

    def plan(self, situation: PruneInput) -> Plan:
        draft = self._draft(situation)
        size = draft.size
        limit = self._settings.soft_limit.in_tokens(situation.model.window_tokens)
        cuts, reason = self._decide(draft, limit)
        self._memory.blockers.update(draft.blockers)
        changes = tuple(
            Change(
                batch=draft.batch,
                reason=cut.reason,
                span=tuple(message.id for message in cut.hidden),
                messages=(cut.shown,),
                time=situation.now,
            )
            for cut in cuts
        )
        return Plan(changes, reason, size.used_tokens, limit, round(freed_tokens(cuts) * size.scale))

    def prepare(self, situation: PruneInput) -> None:
        """Do ahead of time, while the model is answering, what makes the next `plan` cheap."""
        self._ledger.follow()
        self._holdings.follow()

    def assess(self, situation: PruneInput) -> Mapping[str, Assessment]:
        """By origin, for each result that is in view or behind a receipt. Each is worked out when it is looked up."""
        draft = self._draft(situation)
        return Assessments(draft, RewriteCosts(self._ledger, situation).price, self._memory)

    def _draft(self, situation: PruneInput) -> Draft:
        self._ledger.follow()
        return Draft(self._ledger, self._holdings, situation, self._settings)

    def _decide(self, draft: Draft, limit: int | None) -> tuple[Sequence[Cut], str]:
        situation, size = draft.situation, draft.size
        ledger, window, used = self._ledger, situation.model.window_tokens, size.used_tokens
        economy = RewriteCosts(ledger, situation)
        is_full = window is not None and used + size.margin_tokens > window
        if window and is_full and (cuts := pressure.to_fit(draft, economy.price, window)):
            return cuts, "over_window"
        if situation.forced:
            cuts = pressure.to_free(draft, economy.price, pressure.limit_goal(draft, min(limit or used, used)))
            return cuts, "forced" if cuts else "nothing_to_prune"
        if not economy.is_cold and ledger.rewrite_step is not None and ledger.step - ledger.rewrite_step < CALM_STEPS:
            return (), "too_soon"
        if limit is not None and used > limit and (cuts := self._that_last(draft, economy, limit)):
            return cuts, "over_limit"
        if cuts := self._that_pay(draft, economy):
            return cuts, "cache_cold" if economy.is_cold else "pays"
        if limit is None:
            return (), "window_unknown"
        return (), "nothing_to_prune" if is_full else "frees_too_little" if used > limit else "would_not_pay"

    def _that_last(self, draft: Draft, economy: RewriteCosts, limit: int) -> Sequence[Cut]:
        ledger, size = self._ledger, draft.size
        settled_tokens = ledger.output_tokens - ledger.recent_output_tokens(self._settings.preserve_recent)
        if settled_tokens < self._futile_below:
            return ()
        least, goal = LASTING_SHARE * size.used_tokens / size.scale, pressure.limit_goal(draft, limit)
        cuts = pressure.to_limit(draft, economy.price, goal, limit) if goal >= least else ()
        if shortfall := max(least - (freed_tokens(cuts) if goal >= least else goal), 0):
            self._futile_below = settled_tokens + shortfall
            return ()
        return cuts

    def _that_pay(self, draft: Draft, economy: RewriteCosts) -> Sequence[Cut]:
        """Lines are scored only once a guess says that a rewrite may pay."""
        messages, step = self._log.surface.messages, self._ledger.step

        def guess(at: int) -> Effect:
            message = messages[at]
            if self._log.whole(message) is not message or not draft.is_candidate(message):
                return Effect()
            freed = GUESSED_SHARE * message.tokens
            return self._effects.get(message.id, Effect(freed, GUESSED_RISK * freed * economy.price))

        # Twice as far back at every second step, four times at every fourth, and so on.
        earliest = max(len(messages) - LOOK_BACK_MESSAGES * (step & -step), 0)
        start = 0 if economy.is_cold else economy.best_start(earliest, guess)
        if start is None:
            return ()
        cuts = draft.cuts(start, economy.price)
        effects = {cut.start: Effect(cut.freed_tokens, cut.risk) for cut in cuts}
        for at in range(start, len(messages)):
            if draft.is_candidate(messages[at]):
                self._effects[messages[at].id] = effects.get(at, Effect())
        start = economy.best_start(start, lambda at: effects.get(at, Effect()))
        return [cut for cut in cuts if start is not None and cut.start >= start]
