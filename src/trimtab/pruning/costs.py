"""What a rewrite costs and what it is likely to save, in uncached input tokens.

A rewrite from some position on makes the provider write the rest of the prompt to its cache again, at a premium over
reading it. In return, each token that it frees is not read in any of the requests to come, whose number is the
*horizon*. Each cut also risks needs. The best rewrite starts where the sum of these is highest.
"""

from collections.abc import Mapping
from typing import NamedTuple

from trimtab.pruning.rules import reasoning
from trimtab.pruning.snapshot import Snapshot

MIN_HIT_PRICE = 0.02  # A token takes up room even where the cache is free.


class Effect(NamedTuple):
    freed_tokens: float = 0
    risk: float = 0  # The cut is expected to cost this many needs.


class Rewrite(NamedTuple):
    start: int
    gain_tokens: float


class RewriteCosts:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._policy = snapshot, snapshot.policy
        cache, policy = snapshot.index.cache, snapshot.policy
        prices = cache.prices(snapshot.input.model)
        self.is_cold = cache.is_cold(snapshot.input.now, snapshot.input.model)
        hit = max(prices.hit, MIN_HIT_PRICE)
        self._write_cost, self._premium = prices.write, max(prices.write - prices.hit, 0)
        repayment_requests = self._premium / hit  # Freeing a token for so many requests repays rewriting one.
        # Where hits are very cheap, only a long session repays a rewrite, and the usual cap would rule that out.
        longest = max(policy.horizon_most, policy.repayment_horizons * repayment_requests)
        horizon = min(policy.horizon_base + policy.horizon_per_step * snapshot.step, longest)
        if cache.longest_pause_s > prices.ttl_s:
            horizon *= policy.pausing_share
        self._read_cost = horizon * prices.hit
        self._need_cost = policy.need_written_tokens * prices.write + policy.need_cached_tokens * hit
        if prices.write > 1:
            line_horizon = min(policy.line_horizon, policy.line_repayments * repayment_requests)
        else:
            line_horizon = max(policy.short_line_horizon, policy.short_line_repayments * repayment_requests)
        # This is what keeping one token costs, as a share of the cost of one need.
        self.price = (prices.write + line_horizon * hit) / self._need_cost

    def best_rewrite(self, earliest: int, effects: Mapping[int, Effect], keeps_recent: bool = False) -> Rewrite | None:
        """The rewrite that pays best, if any does, given the effects of the cuts of text by position.

        The reasoning that would go with those cuts is counted here. Where reasoning is bound that is all of it, unless
        `keeps_recent` says that no text is cut.
        """
        snapshot, policy, sizes, messages = self._snapshot, self._policy, self._snapshot.sizes, self._snapshot.messages
        hits = snapshot.index.cache.hits(snapshot.input.now, snapshot.input.model)
        # Before the first request nothing is known of the cache, so it counts as warm, and as lost in whole.
        cached = hit = next(hits) if snapshot.log.requests else len(messages)
        is_bound = snapshot.input.capabilities.binds_reasoning
        first_reasoned = next((at for at, m in enumerate(messages) if m.has_reasoning), 0) if is_bound else 0
        old_reasoning, may_drop_reasoning = set(reasoning.old(snapshot, earliest)), reasoning.may_drop(snapshot)
        best, gain, passed_bound_reasoning = None, 0.0, False
        for at in reversed(range(earliest, len(messages))):
            message, (freed, risk) = messages[at], effects.get(at, Effect())
            if at in old_reasoning or (is_bound and message.has_reasoning and not keeps_recent):
                thought = sizes.reasoning_tokens(message)
                passed_bound_reasoning = is_bound
                freed += thought if may_drop_reasoning else 0  # A user who wants it kept sees no gain in its going.
                gain -= 0 if at in old_reasoning else thought * policy.reasoning_price
            premium = self._premium if at < cached else 0
            gain += freed * (self._write_cost + self._read_cost) - risk * self._need_cost
            gain -= premium * (policy.cost_margin * (sizes.tokens(message) - freed) + freed)
            if message.has_reasoning and may_drop_reasoning and not freed:
                surcharge = policy.recent_reasoning_margin - policy.cost_margin
                gain -= premium * surcharge * sizes.reasoning_tokens(message)
            least_gain = best.gain_tokens if best else policy.min_gain_tokens
            # Bound reasoning cannot be left out in the middle, so a rewrite that takes any starts before all of it.
            if gain > least_gain and not (passed_bound_reasoning and at > first_reasoned):
                while hit > at:
                    hit = next(hits, 0)
                resent = sizes.total(messages[hit : min(at, cached)])
                if (net := gain - resent * policy.cost_margin * self._premium) > least_gain:
                    best = Rewrite(at, net)
        return best
