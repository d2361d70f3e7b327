"""What a rewrite costs and what it is likely to save, in uncached input tokens."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from trimtab.context.message import Message, Reasoning, block_tokens
from trimtab.pruning.ledger import ResultIndex
from trimtab.pruning.plan import PruneInput

# The requests still to come. A session that has lasted long is likely to last longer.
HORIZON_BASE, HORIZON_SLOPE, HORIZON_MOST = 15, 0.7, 80
PAUSING_SHARE = 0.6  # a cache that has gone cold once will soon offer another free rewrite, so waiting costs less
# What it costs when the model misses something. A fetch and one more request cost less: the rest is for quality.
NEED_WRITTEN_TOKENS, NEED_CACHED_TOKENS = 8_000, 170_000
MIN_HIT = 0.02  # a token takes up room even where the cache is free
REASONING_PRICE = 2  # output costs about five times as much as input, and not all of it is thought again
MARGIN = 1.3  # the saving is a guess and the cost is certain
MIN_GAIN_TOKENS = 1000


class Effect(NamedTuple):
    freed_tokens: float = 0
    risk: float = 0  # the needs that it is expected to cost


class RewriteCosts:
    def __init__(self, ledger: ResultIndex, situation: PruneInput) -> None:
        self._ledger, self._situation, self._messages = ledger, situation, ledger.log.surface.messages
        prices = situation.model.cache
        self.is_cold = ledger.cache.is_cold(situation.now, situation.model)
        horizon = min(HORIZON_BASE + HORIZON_SLOPE * ledger.step, HORIZON_MOST)
        horizon *= PAUSING_SHARE if ledger.cache.longest_pause_s > prices.ttl_s else 1
        hit = max(prices.hit, MIN_HIT)
        self._token_cost = prices.write + horizon * prices.hit  # of one that a rewrite keeps
        self._need_cost = NEED_WRITTEN_TOKENS * prices.write + NEED_CACHED_TOKENS * hit
        self._premium = max(prices.write - prices.hit, 0)
        self.price = (prices.write + horizon * hit) / self._need_cost  # of a token, in needs

    def best_start(self, earliest: int, effect_at: Callable[[int], Effect]) -> int | None:
        """The position from which cutting pays best, if it pays at all. A later start keeps more of the cache."""
        messages, situation = self._messages, self._situation
        hits = self._ledger.cache.hits(situation.now, situation.model)
        # Before the first request nothing is known of the cache, so it counts as warm, and as lost in whole.
        cached = hit = next(hits) if self._ledger.log.requests else len(messages)
        best, best_gain, gain, loses_reasoning = None, float(MIN_GAIN_TOKENS), 0.0, False
        for at in reversed(range(earliest, len(messages))):
            freed, risk = effect_at(at)
            premium = self._premium if at < cached else 0
            gain += freed * (self._token_cost + (MARGIN - 1) * premium) - risk * self._need_cost
            gain -= messages[at].tokens * MARGIN * premium
            if situation.capabilities.binds_reasoning and (reasoning := _reasoning_tokens(messages[at])):
                gain, loses_reasoning = gain - reasoning * REASONING_PRICE, True
            # Reasoning cannot be left out in the middle, so all of it goes, and the cache from its start.
            if gain > best_gain and not (loses_reasoning and at > self._first_reasoning):
                while hit > at:
                    hit = next(hits, 0)
                resent = sum(message.tokens for message in messages[hit : min(at, cached)])
                if (net := gain - resent * MARGIN * self._premium) > best_gain:
                    best, best_gain = at, net
        return best

    @cached_property
    def _first_reasoning(self) -> int:
        return next(at for at, message in enumerate(self._messages) if _reasoning_tokens(message))


def _reasoning_tokens(message: Message) -> int:
    return sum(block_tokens(block) + 1 for block in message.blocks if type(block) is Reasoning)
