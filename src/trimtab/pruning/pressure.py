"""Batches that are due whether they pay or not. The price of a token rises until enough is freed."""

import functools
import statistics
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import pairwise

from trimtab.context.log import Log
from trimtab.pruning.draft import Cut, Draft, freed_tokens
from trimtab.pruning.guards import GuardOverride

PRICE_STEP, RUNGS = 1.5, 23
CAUTION = 0.2  # of the price: what is cut for room, and not for money, starts with the safest lines
GENTLE_RUNGS = 3

LIMIT_GOAL = 0.6  # a batch above the soft limit aims for this share of it,
LIMIT_DEPTH = 0.67  # but for no more than this share of the output that it may cut
NEAR_WINDOW_SHARE = 0.7  # above a limit this high, valuable lines stay until the window itself demands them

# A batch at the window makes room for this many ordinary steps.
GENTLE_ROOM_STEPS = 15  # if that is cheap
FIRM_ROOM_STEPS = 5
FIRM_DEPTH = 0.8  # of what could go besides the excess
GROWTH_REQUESTS = 12
# What may give way, and the share of the doubt about the prompt's size that is allowed for, in the order tried.
ATTEMPTS = (
    *((GuardOverride.NONE, 1), (GuardOverride.NONE, 0.4), (GuardOverride.SEEN, 0.4), (GuardOverride.SEEN, 0)),
    *((GuardOverride.UNSEEN, 0.4), (GuardOverride.UNSEEN, 0)),
)


def limit_goal(draft: Draft, limit_tokens: int) -> float:
    """The estimated tokens that a batch should free."""
    spare = sum(max(result.tokens - (1 - LIMIT_DEPTH) * whole.tokens, 0) for result, whole in draft.candidates())
    return min((draft.size.used_tokens - LIMIT_GOAL * limit_tokens) / draft.size.scale, spare)


def to_free(draft: Draft, price: float, goal_tokens: float) -> Sequence[Cut]:
    return _cheapest(lambda rung: draft.cuts(0, price * PRICE_STEP**rung), lambda _: goal_tokens)


def to_limit(draft: Draft, price: float, goal_tokens: float, limit_tokens: int) -> Sequence[Cut]:
    window = draft.situation.model.window_tokens
    if window is not None and limit_tokens >= NEAR_WINDOW_SHARE * window:
        return draft.cuts(0, price * CAUTION)
    return to_free(draft, price, goal_tokens)


def to_fit(draft: Draft, price: float, window_tokens: int) -> Sequence[Cut]:
    """A guard gives way only if the prompt cannot fit with it. Nothing is cut if the prompt cannot fit at all."""
    size, price = draft.size, price * CAUTION

    @functools.cache
    def most_freed(strain: GuardOverride) -> int:
        return freed_tokens(draft.cuts(0, price * PRICE_STEP**RUNGS, strain, bare=True))

    for strain, doubt_share in ATTEMPTS:
        excess = (size.used_tokens + doubt_share * size.margin_tokens - window_tokens) / size.scale
        if strain is GuardOverride.UNSEEN and size.used_tokens <= window_tokens:
            return ()
        if 0 < excess <= sum(result.tokens for result, _ in draft.candidates(strain)) and most_freed(strain) >= excess:
            break
    else:
        return ()
    growth = 0 if strain is GuardOverride.UNSEEN else _growth_tokens(draft.ledger.log)

    def goal(rung: int) -> float:
        steps = GENTLE_ROOM_STEPS if rung < GENTLE_RUNGS else FIRM_ROOM_STEPS
        return excess + min(steps * growth, FIRM_DEPTH * (most_freed(strain) - excess))

    return _cheapest(lambda rung: draft.cuts(0, price * PRICE_STEP**rung, strain, rung >= GENTLE_RUNGS), goal)


def _cheapest(attempt: Callable[[int], Sequence[Cut]], goal: Callable[[int], float]) -> Sequence[Cut]:
    attempt = functools.cache(attempt)

    def suffices(rung: int) -> bool:
        return freed_tokens(attempt(rung)) >= goal(rung)

    # Most batches need no high price, so the gentle ones are searched first.
    low, high = (0, GENTLE_RUNGS) if suffices(GENTLE_RUNGS) else (GENTLE_RUNGS, RUNGS)
    return attempt(bisect_left(range(RUNGS), True, low, high, key=suffices))


def _growth_tokens(log: Log) -> float:
    sizes = [*(sent.surface_tokens for sent in log.requests[-GROWTH_REQUESTS:]), log.surface.tokens]
    growths = [after - before for before, after in pairwise(sizes) if after > before]
    return statistics.median(growths) if len(growths) > 1 else log.surface.tokens / len(log.surface)
