"""What a rewrite costs and what it is likely to save, in uncached input tokens.

A rewrite from some position on makes the provider write the rest of the prompt to its cache again, at a premium over
reading it. In return, each token that it frees is not read in any of the requests to come, whose number is the
*horizon*. Each cut also risks needs. The best rewrite starts where the sum of these is highest.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from trimtab.context.compaction import output_price
from trimtab.context.message import Role
from trimtab.pruning.rules import reasoning
from trimtab.pruning.situation import Situation

MIN_HIT_PRICE = 0.02  # A token takes up room even where the cache is free.
QUICKLY_SCORED_MESSAGES = 24  # To score the results among so many of the newest messages takes little time.


class Effect(NamedTuple):
    freed_tokens: float = 0
    risk: float = 0  # The cut is expected to cost this many needs.


class Rewrite(NamedTuple):
    start: int
    gain_tokens: float


class RewriteCosts:
    def __init__(self, situation: Situation) -> None:
        self._situation, self._policy = situation, situation.policy
        cache, policy = situation.index.cache, situation.policy
        self.prices = prices = cache.prices(situation.input.model)
        self.is_cold = cache.is_cold(situation.input.now, situation.input.model)
        hit = max(prices.hit, MIN_HIT_PRICE)
        self._write_cost, self._premium = prices.write, max(prices.write - prices.hit, 0)
        # Freeing a token for so many requests repays rewriting one.
        self.repayment_requests = repayment_requests = self._premium / hit
        # Where hits are very cheap, only a long session repays a rewrite, and the usual cap would rule that out.
        longest = max(policy.horizon_most, policy.repayment_horizons * repayment_requests)
        horizon = min(policy.horizon_base + policy.horizon_per_step * situation.step, longest)
        self._fold_read_cost = horizon * prices.hit
        if cache.longest_pause_s > prices.ttl_s:
            horizon *= policy.pausing_share
        self._read_cost = _before_limit(horizon, situation) * prices.hit
        is_quick = repayment_requests < policy.quick_repayment_requests
        self._margin = policy.quick_cost_margin if is_quick else policy.cost_margin
        self.need_cost = policy.need_written_tokens * prices.write + policy.need_cached_tokens * hit
        if prices.write > 1:
            line_horizon = min(policy.line_horizon, policy.line_repayments * repayment_requests)
            share = 1 if situation.settings.fold_when == "pays" else policy.lasting_trim_price_share
        else:
            line_horizon, share = max(policy.short_line_horizon, policy.short_line_repayments * repayment_requests), 1
        # This is what keeping one token costs, as a share of the cost of one need.
        self.price = share * (prices.write + line_horizon * hit) / self.need_cost

    def fold_pays(self, freed_tokens: float, rewritten_tokens: float) -> bool:
        """`rewritten_tokens` were in the cache or are new, and must be written."""
        policy, prices, lost_cache = self._policy, self.prices, rewritten_tokens * self._premium
        saved = freed_tokens * (self._fold_read_cost + (prices.write if self.is_cold else prices.hit))
        cost = policy.fold_cost_margin * lost_cache + policy.fold_risk_tokens
        if freed_tokens < policy.min_fold_tokens or saved < cost:
            return False
        return lost_cache - freed_tokens * prices.hit <= policy.fold_stake_share * self._bill

    def tokens_lost_ahead(self, fold_start: int) -> int:
        """What a fold loses of the cache ahead of itself, because it moves a system message."""
        situation = self._situation
        cache, model = situation.index.cache, situation.input.model
        start = cache.unmoved_length(fold_start, model)
        # An earlier fold has moved it already, and has a cache mark of its own.
        if start < fold_start and situation.messages[fold_start].role is Role.ASSISTANT:
            start = next(hit for hit in cache.hits(situation.input.now, model) if hit <= start)
        return situation.sizes.total(situation.messages[start:fold_start])

    def best_rewrite(self, earliest: int, effects: Mapping[int, Effect], *, is_guess: bool = False) -> Rewrite | None:
        """The rewrite that pays best, if any does, given the effects of the cuts of text by position.

        The reasoning of finished turns that would go with those cuts is counted here.
        """
        situation, policy, sizes, messages = (
            self._situation,
            self._policy,
            self._situation.sizes,
            self._situation.messages,
        )
        old_reasoning = set(reasoning.droppable(situation, earliest, situation.turn_start))
        if not effects and not old_reasoning:
            return None
        cache, model = situation.index.cache, situation.input.model
        hits = cache.hits(situation.input.now, model)
        # Before the first request nothing is known of the cache, so it counts as warm, and as lost in whole.
        cached = hit = next(hits) if situation.log.requests else len(messages)
        is_bound = situation.input.capabilities.binds_reasoning
        reasoned = (
            [at for at, one in enumerate(messages[: situation.turn_start]) if one.has_reasoning] if is_bound else []
        )
        best, gain, stake = None, 0.0, 0.0
        for at in reversed(range(earliest, len(messages))):
            message, (freed, risk) = messages[at], effects.get(at, Effect())
            if at in old_reasoning:
                freed += sizes.reasoning_tokens(message)
            premium = self._premium if at < cached else 0
            gain += freed * (self._write_cost + self._read_cost) - risk * self.need_cost
            gain -= premium * (self._margin * (sizes.tokens(message) - freed) + freed)
            stake += premium * sizes.tokens(message) - freed * self._write_cost
            least_gain = best.gain_tokens if best else policy.min_gain_tokens
            # Bound reasoning cannot be left out in the middle, so a rewrite that takes any starts before all of it.
            if gain > least_gain and not (reasoned and reasoned[0] < at <= reasoned[-1]):
                is_receipt = at in effects and message.role is Role.ASSISTANT
                while hit > (cache.unmoved_length(at, model) if is_receipt else at):
                    hit = next(hits, 0)
                resent = sizes.total(messages[hit : min(at, cached)])
                net = gain - resent * self._margin * self._premium
                if net > least_gain and stake + resent * self._premium <= self._largest_stake(at, is_guess=is_guess):
                    best = Rewrite(at, net)
        return best

    def _largest_stake(self, start: int, *, is_guess: bool) -> float:
        """The most that a rewrite from `start` may lose if the session ends right after it.

        A guess is rough, so it is held to that only where finding out would mean scoring many results.
        """
        situation = self._situation
        if is_guess and len(situation.messages) - start <= QUICKLY_SCORED_MESSAGES:
            return math.inf
        # What the next request may cut must be scored by then. By then the bill has one more request, and with a
        # growing prompt the last request costs about twice the mean.
        growth = 1 + 2 / (len(situation.log.requests) + 1) if situation.is_preparing else 1
        return self._policy.stake_share * self._bill * growth

    @cached_property
    def _bill(self) -> float:
        """About what the session has cost so far."""
        log, prices = self._situation.log, self.prices
        prompts = sum(sent.request.usage.prompt if sent.request.usage else sent.surface_tokens for sent in log.requests)
        written = (
            sum(arrival.message.tokens for arrival in self._situation.index.arrivals) * self._situation.sizes.scale
        )
        output = log.usage.output * output_price(self._situation.input.model)
        return prompts * prices.hit + written * self._premium + output


def _before_limit(horizon: float, situation: Situation) -> float:
    """The horizon of a shallow cut, which may only put off the deep cut that comes at the limit.

    Then the freed room is filled by further requests of the present size, and those are dear if that size is above the
    mean of the climb. A turn is taken to last as long again as it has, or any multiple with a chance in proportion.
    """
    limit_tokens, growth = situation.input.model.limit_tokens, max(situation.growth_tokens, 1)
    if limit_tokens is None or situation.starts_turn:
        return horizon
    used_tokens, steps = situation.size.used_tokens, situation.step
    if situation.settings.fold_when == "pays" and situation.turn_start:
        steps = situation.age(situation.messages[situation.turn_start - 1])
    chance = steps / max(steps + max(limit_tokens - used_tokens, 0) / growth, 1)
    if_reached = min((situation.policy.mean_climb_share * limit_tokens - used_tokens) / growth, horizon)
    return max((1 - chance) * horizon + chance * if_reached, 0)
