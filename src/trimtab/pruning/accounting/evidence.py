"""What the reported cache hits say about a provider's cache.

Only a request that extends the one before it is evidence: a working cache would then hit all of that earlier prompt.
"""

from bisect import bisect_right, insort

from trimtab.context.prices import CachePrices
from trimtab.context.usage import Usage

MIN_CACHED_TOKENS = 4096  # Some providers cache no shorter prompt.
SHORTEST_TTL_S = 300.0  # No provider's cache lasts less, so a miss after a shorter pause has another cause.
MISSES_OF_NO_CACHE = 4  # After so many misses in quick succession, and never a hit, there is no cache.
MISSES_OF_SHORT_LIFE = 2  # A single miss after a pause may be chance.
WHOLE_HIT_SHARE, MISS_SHARE = 0.9, 0.5  # These are shares of the conversation's part of the earlier prompt.


def has_lost_own_part(hit_tokens: int, expected_tokens: int, start_tokens: int) -> bool:
    """Other conversations may keep the fixed start warm, so only the part beyond it says whether this one's is gone."""
    own_tokens = expected_tokens - start_tokens
    return own_tokens >= MIN_CACHED_TOKENS and hit_tokens - start_tokens < MISS_SHARE * own_tokens


def has_kept_own_part(hit_tokens: int, expected_tokens: int, start_tokens: int) -> bool:
    own_tokens = expected_tokens - start_tokens
    return own_tokens >= MIN_CACHED_TOKENS and hit_tokens - start_tokens >= WHOLE_HIT_SHARE * own_tokens


class CacheEvidence:
    """Call `send` for each request, and then `measure` if its usage is known."""

    def __init__(self) -> None:
        self.has_cached = False  # The provider has reported a read from its cache, or a write to it.
        self._quick_misses = 0
        self._longest_survived_s = 0.0
        self._missed_pauses_s: list[float] = []  # shortest first
        self._first_tokens = self._last_tokens = 0
        self._expected_tokens = 0
        self._pause_s: float | None = None

    @property
    def never_caches(self) -> bool:
        return not self.has_cached and self._quick_misses >= MISSES_OF_NO_CACHE

    def send(self, pause_s: float | None, extends_last: bool) -> None:
        self._expected_tokens = self._last_tokens if extends_last else 0
        self._pause_s, self._last_tokens = pause_s, 0

    def measure(self, usage: Usage) -> None:
        if not (usage.output or usage.cache_read or usage.cache_write):  # The host knew only the size of the prompt.
            return
        expected, self._expected_tokens = self._expected_tokens, 0
        self._last_tokens = usage.prompt
        self._first_tokens = min(self._first_tokens or usage.prompt, usage.prompt)
        self.has_cached |= bool(usage.cache_read or usage.cache_write)
        if expected < MIN_CACHED_TOKENS or usage.prompt != usage.paid_input:
            return
        pause_s = self._pause_s or 0
        if pause_s < SHORTEST_TTL_S:
            self._quick_misses += not usage.cache_read
        if has_kept_own_part(usage.cache_read, expected, self._first_tokens):
            self._longest_survived_s = max(self._longest_survived_s, pause_s)
        elif has_lost_own_part(usage.cache_read, expected, self._first_tokens) and pause_s >= SHORTEST_TTL_S:
            insort(self._missed_pauses_s, pause_s)

    def corrected(self, prices: CachePrices) -> CachePrices:
        if self.never_caches:
            return CachePrices(hit=1, write=1, ttl_s=prices.ttl_s)
        return CachePrices(prices.hit, prices.write, self.corrected_ttl_s(prices.ttl_s))

    def corrected_ttl_s(self, believed_s: float) -> float:
        """A cache that outlived the belief is taken to last twice that pause, unless it has been seen to end sooner."""
        survived_s = self._longest_survived_s
        ttl_s = 2 * survived_s if survived_s > max(believed_s, SHORTEST_TTL_S) else believed_s
        missed_at = bisect_right(self._missed_pauses_s, survived_s) + MISSES_OF_SHORT_LIFE - 1
        return min(ttl_s, self._missed_pauses_s[missed_at]) if missed_at < len(self._missed_pauses_s) else ttl_s
