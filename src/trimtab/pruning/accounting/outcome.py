"""Whether a measured request missed the cache because of pruning, or would have missed it anyway."""

from typing import NamedTuple

from trimtab.context.usage import Usage
from trimtab.pruning.accounting.effects import PredictedRequest
from trimtab.pruning.accounting.evidence import MISS_SHARE, SHORTEST_TTL_S, has_kept_own_part, has_lost_own_part

START_MISS_SHARE = 0.8  # The size of the fixed start is known more exactly than that of the history.


class CacheOutcome(NamedTuple):
    is_lost_anyway: bool  # The agent alone would have missed too.
    resent_tokens: int = 0  # These would have been read from the cache, but for a rewrite.
    has_kept_prefix: bool = False  # The request carried a rewrite, and hit what stood before that.


def of_continuation(usage: Usage, previous_tokens: int, start_tokens: int) -> CacheOutcome:
    """For a request that only adds to the one before it."""
    hit = usage.cache_read
    return CacheOutcome(hit < MISS_SHARE * previous_tokens or has_lost_own_part(hit, previous_tokens, start_tokens))


def of_rewrite(prediction: PredictedRequest, usage: Usage, start_tokens: int, *, keeps_prefix: bool) -> CacheOutcome:
    """`keeps_prefix` says that an earlier rewrite of this session has hit what stood before it."""
    hit, has_paused = usage.cache_read, prediction.pause_s >= SHORTEST_TTL_S
    unchanged_tokens = usage.prompt - prediction.new_tokens - (prediction.resent_tokens or 0)
    # No rewrite touches the fixed start, so where that has missed, the provider had lost the cache. Without any hit
    # and without a pause, the client may simply have put no mark on that start.
    has_lost_start = hit < START_MISS_SHARE * start_tokens and (hit > 0 or has_paused)
    # Some providers lose all of their cache to any rewrite, so a miss ahead of one needs another explanation.
    has_lost_prefix = has_lost_own_part(hit, unchanged_tokens, start_tokens) and (has_paused or keeps_prefix)
    if prediction.is_cold or has_lost_start or has_lost_prefix:
        return CacheOutcome(True)
    resent_tokens = max(usage.prompt - hit - prediction.new_tokens, 0)
    return CacheOutcome(False, resent_tokens, has_kept_own_part(hit, unchanged_tokens, start_tokens))
