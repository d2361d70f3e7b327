"""What pruning has saved against the same agent alone, which compacts by itself. A loss is a negative saving.

Each request is compared with the one that the agent alone would have sent. The difference in size would have been read
from the cache, or written to it where it was lost anyway, and each compaction has its price. Against that stand the
tokens that a rewrite had to write again, and each fetch with its extra request. Where the provider reports its cache
hits, those are used in place of the predicted ones.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from msgspec import structs

from trimtab.context.log import Log
from trimtab.context.money import Saving, summed
from trimtab.context.prices import Model
from trimtab.context.sizes import Sizes
from trimtab.context.turns import is_answer
from trimtab.pruning.accounting.alone import AgentAlone, SentPrompt
from trimtab.pruning.accounting.effects import PredictedRequest, PruningEffects
from trimtab.pruning.accounting.harm import Harm
from trimtab.pruning.accounting.outcome import CacheOutcome, of_continuation, of_rewrite

NO_SAVING = Saving()
MIN_TELLING_TOKENS = 1000  # A smaller batch is lost in the error of the estimates.
MAX_SCALE_DRIFT = 0.03  # Within a turn, the log is read again once the learned scale has moved by this share.


class Savings(Saving, frozen=True):
    """The sum over a log's requests so far, with how the session stands now."""

    requests: tuple[Saving, ...] = ()  # There is one for each of `Log.requests`.
    hidden_tokens: int = 0  # These are out of view now.
    missed: bool = False  # The last batch that could be checked did not reach the model.


def savings(log: Log, model: Model) -> Savings:
    return SavingsTracker(log, model).savings()


class _Progress(NamedTuple):
    """How the reading stands after the first requests of a log."""

    requests: tuple[Saving, ...] = ()
    missed: bool = False
    alone: AgentAlone = AgentAlone()
    keeps_prefix: bool = False  # A rewrite was seen to keep the cache of all that stood before it.
    failed: PredictedRequest | None = None  # The requests since the last paid one failed, and this stands for them.


class SavingsTracker:
    """Keep one to follow a growing log: `savings` then mostly reads only the new entries.

    `model` is the present one. With `model_named`, a request that went to another model is priced by that one.
    """

    def __init__(self, log: Log, model: Model, model_named: Callable[[str], Model] | None = None) -> None:
        self._log, self.model = log, model
        self._model_named = functools.cache(model_named) if model_named else lambda name: model
        self._effects = PruningEffects(log, model)
        self._read_at = len(log.entries)  # The log had this length when it was last read from its start.
        self._final = _Progress()  # These are the requests whose usage can no longer come.
        self._basis: tuple[object, ...] = ()  # Their prices hold for as long as this does.

    def savings(self) -> Savings:
        sizes = self._log.sizes
        # Each request refines the sizes of all before it. Between turns there is time to take that in exactly.
        is_at_rest = any(map(is_answer, self._log.surface.messages[-1:])) and self._read_at != len(self._log.entries)
        if is_at_rest or abs(sizes.scale / self._effects.scale - 1) > MAX_SCALE_DRIFT:
            self._effects, self._read_at = PruningEffects(self._log, self.model), len(self._log.entries)
        effects = self._effects
        effects.catch_up()
        is_measured = any(sent.request.usage for sent in self._log.requests)
        basis = (sizes, effects, is_measured, effects.cache.evidence.has_cached, effects.cache.evidence.never_caches)
        if basis != self._basis:
            self._final, self._basis = _Progress(), basis
        settled = min(sizes.requests_read, len(effects.predictions))
        self._final = self._extended(self._final, sizes, settled, is_measured)
        progress = self._extended(self._final, sizes, len(effects.predictions), is_measured)
        return Savings(
            **structs.asdict(summed(Saving, progress.requests)) | {"rewrites": len(effects.batches)},
            requests=progress.requests,
            hidden_tokens=0 if progress.missed else sum(effects.hidden) - effects.carried_tokens,
            missed=progress.missed,
        )

    def _extended(self, progress: _Progress, sizes: Sizes, stop: int, is_measured: bool) -> _Progress:
        """`progress` with the requests up to `stop`. Among measured requests, one without usage was not paid for."""
        fixed_tokens, savings = sizes.fixed_tokens(0), []
        _, missed, alone, keeps_prefix, failed = progress
        for index in range(len(progress.requests), stop):
            if index in self._effects.batches and (verdict := self._has_missed(index)) is not None:
                missed = verdict
            request, prediction = self._log.requests[index].request, self._effects.predictions[index].after(failed)
            failed = prediction if is_measured and request.usage is None else None
            saving = NO_SAVING
            if not missed and not failed:
                model = self._model_named(request.model) if request.model else self.model
                start_tokens = fixed_tokens + self._shown_start_tokens(index, sizes)
                outcome = self._cache_outcome(index, prediction, sizes, start_tokens, keeps_prefix=keeps_prefix)
                keeps_prefix |= outcome.has_kept_prefix
                saving, alone = self._price(index, prediction, model, sizes, alone, start_tokens, outcome)
            savings.append(saving)
        return _Progress((*progress.requests, *savings), missed, alone, keeps_prefix, failed)

    def _shown_start_tokens(self, index: int, sizes: Sizes) -> int:
        tools_tokens = self._log.requests[index].request.tools_tokens
        return round((tools_tokens + sum(one.tokens for one in self._log.prompts[:1])) * sizes.scale)

    def _cache_outcome(
        self, index: int, prediction: PredictedRequest, sizes: Sizes, start_tokens: int, *, keeps_prefix: bool
    ) -> CacheOutcome:
        evidence, usage = self._effects.cache.evidence, self._log.requests[index].request.usage
        is_cold = prediction.is_cold or evidence.never_caches
        if evidence.has_cached and usage and usage.paid_input == sizes.prompt_tokens(index):
            if prediction.resent_tokens is not None:
                return of_rewrite(prediction, usage, start_tokens, keeps_prefix=keeps_prefix)
            if prediction.extends_last and index and (before := sizes.prompt_tokens(index - 1)):
                return of_continuation(usage, before, start_tokens)
        return CacheOutcome(is_cold, 0 if is_cold else prediction.resent_tokens or 0)

    def _price(
        self,
        index: int,
        prediction: PredictedRequest,
        model: Model,
        sizes: Sizes,
        alone: AgentAlone,
        fixed_tokens: int,
        outcome: CacheOutcome,
    ) -> tuple[Saving, AgentAlone]:
        """Return the request's saving, and the agent alone after it."""
        prices, tokens = self._effects.cache.prices(model), sizes.estimated_prompt_tokens(index)
        is_lost_anyway, resent = outcome.is_lost_anyway, outcome.resent_tokens
        price = prices.write if is_lost_anyway else prices.hit
        harm = prediction.carried_tokens * price + prediction.fetched_tokens * (prices.write - price)
        harm += prediction.extra_requests * (tokens - prediction.fetched_tokens) * prices.hit
        sent = SentPrompt(
            tokens=tokens,
            unpruned_tokens=tokens + prediction.hidden_tokens - prediction.carried_tokens,
            fixed_tokens=fixed_tokens,
            kept_tokens=round(model.compaction_style.kept_tokens * sizes.scale),
            overlong_tokens=prediction.overlong_tokens,
            follows_compaction=prediction.follows_compaction,
            is_cold=is_lost_anyway,
        )
        alone = alone.after(sent, model, prices)
        own_tokens = max(alone.prompt_tokens - fixed_tokens - prediction.new_tokens, 0)
        resent_alone = 0 if is_lost_anyway or alone.extra.cost else min(prediction.forgotten_tokens, own_tokens)
        net = (prediction.hidden_tokens - alone.gone_tokens) * price - harm
        net -= (resent - resent_alone) * (prices.write - prices.hit)
        saving = Saving(
            tokens=alone.prompt_tokens - tokens + alone.extra.tokens,
            resent_tokens=resent,
            net_tokens=net + alone.extra.cost,
            harm_tokens=harm,
            compaction_tokens=alone.extra.tokens,
            compactions_avoided=alone.extra.compactions,
            rewrites=prediction.rewrites,
            restores=prediction.harms.count(Harm.RESTORE),
            repeats=prediction.harms.count(Harm.REPEAT),
        )
        return saving, alone

    def _has_missed(self, index: int) -> bool | None:
        """None means that the measurements cannot tell."""
        if index == 0:
            return None
        sizes, freed = self._log.sizes, self._effects.batches[index]
        before, after = self._log.requests[index - 1], self._log.requests[index]
        measured_before, measured_after = sizes.prompt_tokens(index - 1), sizes.prompt_tokens(index)
        new_tokens = self._effects.predictions[index].new_tokens
        if not measured_before or not measured_after or freed < max(MIN_TELLING_TOKENS, new_tokens):
            return None
        tools_growth = (after.request.tools_tokens - before.request.tools_tokens) * sizes.scale
        return measured_after - measured_before > new_tokens + tools_growth - 0.2 * freed
