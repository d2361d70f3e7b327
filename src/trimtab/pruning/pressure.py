"""Batches that are due whether they pay or not. The price of a token rises, rung by rung, until enough is freed."""

import functools
import statistics
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import pairwise

from trimtab.pruning.guards import GuardOverride
from trimtab.pruning.planner import CutPlanner
from trimtab.pruning.rules.cut import Cut, freed_tokens
from trimtab.pruning.snapshot import Snapshot

PRICE_STEP, RUNGS = 1.5, 23  # Each rung multiplies the price by the step, and on the last nearly nothing stays.
GENTLE_RUNGS = 3

LIMIT_GOAL = 0.6  # A batch above the soft limit aims for this share of that limit.
LIMIT_DEPTH = 0.67  # It hides no more than this share of the output that it may cut.
NEAR_WINDOW_SHARE = 0.7  # Above a soft limit this high, valuable lines stay until the window itself demands them.

# An agent compacts when the last prompt and the step that followed it reach its threshold. So the prompt stays below
# that by the largest recent step, but at least and at most by these shares of the threshold.
MIN_SPARE_SHARE, MAX_SPARE_SHARE = 0.08, 0.25
FIRM_DEPTH = 0.8  # Room for further steps takes no more than this share of what could go besides the excess.
GROWTH_REQUESTS = 12
DOUBTFUL_SHARE = 0.4  # Before a guard gives way, only this share of the margin of error is allowed for.


def ceiling_tokens(snapshot: Snapshot) -> int | None:
    """The size that the next prompt must not exceed: the window, or less if the agent would compact before that."""
    model = snapshot.input.model
    if (threshold := model.compacts_at_tokens) is None:
        return model.window_tokens
    spare = min(max(MIN_SPARE_SHARE * threshold, *_growths(snapshot), 0), MAX_SPARE_SHARE * threshold)
    return min(round(threshold - spare), model.window_tokens or threshold)


def limit_goal(planner: CutPlanner, used_tokens: int, limit_tokens: int) -> float:
    """The tokens that a batch above the soft limit should free."""
    sizes, log = planner.snapshot.sizes, planner.snapshot.log
    spare = float(planner.tokens_besides_results())
    for _, result in planner.candidates():
        spare += max(
            sizes.tokens(result) - (1 - LIMIT_DEPTH) * sizes.tokens(log.whole(result)) - result.image_tokens, 0
        )
    return min(used_tokens - LIMIT_GOAL * limit_tokens, spare)


def to_free(planner: CutPlanner, price: float, goal_tokens: float) -> Sequence[Cut]:
    return _cheapest(lambda rung: planner.cuts(0, price * PRICE_STEP**rung), lambda _: goal_tokens)


def is_gentle(snapshot: Snapshot, limit_tokens: int) -> bool:
    """Whether a batch above this soft limit cuts only the safest lines."""
    hard_limit = snapshot.input.model.limit_tokens
    return hard_limit is not None and limit_tokens >= NEAR_WINDOW_SHARE * hard_limit


def to_limit(planner: CutPlanner, price: float, goal_tokens: float, limit_tokens: int) -> Sequence[Cut]:
    if is_gentle(planner.snapshot, limit_tokens):
        return planner.cuts(0, price * planner.snapshot.policy.caution)
    return to_free(planner, price, goal_tokens)


def to_fit(planner: CutPlanner, price: float, used_tokens: int) -> Sequence[Cut]:
    """A guard gives way only if the prompt cannot fit with it.

    If the prompt cannot fit at all, nothing is cut, unless the provider has refused it and so nothing is left to lose.
    """
    snapshot, policy = planner.snapshot, planner.snapshot.policy
    price *= policy.caution

    @functools.cache
    def cuts_at(rung: int, override: GuardOverride) -> Sequence[Cut]:
        return planner.cuts(0, price * PRICE_STEP**rung, override, bare=rung >= GENTLE_RUNGS)

    growth = typical_growth_tokens(snapshot)
    for override, excess in _attempts(snapshot, used_tokens):
        available = snapshot.sizes.total(result for _, result in planner.candidates(0, override))
        if excess > available + planner.tokens_besides_results(override):
            continue
        if freed_tokens(cuts_at(0, override)) >= excess + policy.room_steps * growth:
            return cuts_at(0, override)  # The search below would end here too, after several more passes.
        if freed_tokens(cuts_at(RUNGS, override)) >= excess:
            break
    else:
        return cuts_at(RUNGS, GuardOverride.UNSEEN) if snapshot.input.refused_tokens else ()
    if override is GuardOverride.UNSEEN:
        growth = 0  # What the model has not seen is never cut for the sake of later steps.
    most_room = FIRM_DEPTH * (freed_tokens(cuts_at(RUNGS, override)) - excess)

    def goal(rung: int) -> float:
        steps = policy.room_steps * policy.room_decay ** max(rung + 1 - GENTLE_RUNGS, 0)
        return excess + min(max(steps, policy.least_room_steps) * growth, most_room)

    return _cheapest(lambda rung: cuts_at(rung, override), goal)


def _attempts(snapshot: Snapshot, used_tokens: int) -> list[tuple[GuardOverride, float]]:
    """Which guards give way and how many tokens must go, from the most careful attempt to the most desperate."""
    model, margin = snapshot.input.model, snapshot.size.margin_tokens
    is_refused = snapshot.input.refused_tokens is not None
    ceiling, window = ceiling_tokens(snapshot) or used_tokens, model.window_tokens or used_tokens
    if is_refused:
        # Whatever the figures say, this prompt did not fit.
        ceiling, window = (min(size, used_tokens - 1) for size in (ceiling, window))
    doubt = DOUBTFUL_SHARE * margin
    targets = [(GuardOverride.NONE, ceiling - margin), (GuardOverride.NONE, ceiling - doubt)]
    targets += [(GuardOverride.SEEN, size) for size in (ceiling - doubt, ceiling, window - doubt, window)]
    # A table of models may be wrong, and the provider's refusal will tell. The agent's compaction loses no request.
    if used_tokens > window and (model.is_window_confirmed or is_refused):
        targets += [(GuardOverride.UNSEEN, window - doubt), (GuardOverride.UNSEEN, window)]
    return [(override, used_tokens - target) for override, target in targets if used_tokens > target]


def _cheapest(attempt: Callable[[int], Sequence[Cut]], goal: Callable[[int], float]) -> Sequence[Cut]:
    """The cuts of the lowest rung that meets its goal, or else those of the highest."""
    attempt = functools.cache(attempt)

    def suffices(rung: int) -> bool:
        return freed_tokens(attempt(rung)) >= goal(rung)

    # Most batches need no high price, so the gentle rungs are searched first.
    low, high = (0, GENTLE_RUNGS) if suffices(GENTLE_RUNGS) else (GENTLE_RUNGS, RUNGS)
    return attempt(bisect_left(range(RUNGS), True, low, high, key=suffices))


def typical_growth_tokens(snapshot: Snapshot) -> float:
    """By how much the prompt grows in an ordinary step."""
    growths, surface = _growths(snapshot), snapshot.log.surface
    return (
        statistics.median(growths) if len(growths) > 1 else snapshot.sizes.scale * surface.tokens / (len(surface) or 1)
    )


def _growths(snapshot: Snapshot) -> list[float]:
    log = snapshot.log
    estimates = [*(sent.surface_tokens for sent in log.requests[-GROWTH_REQUESTS:]), log.surface.tokens]
    return [(after - before) * snapshot.sizes.scale for before, after in pairwise(estimates) if after > before]
