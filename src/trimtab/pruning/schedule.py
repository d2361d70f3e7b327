"""Decides whether a batch is due, and why. The decision rests on the situation alone, and never on an earlier call."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from trimtab.pruning import folding, pressure
from trimtab.pruning.costs import Effect, RewriteCosts
from trimtab.pruning.planner import CutPlanner
from trimtab.pruning.rules.cut import Cut, freed_tokens
from trimtab.pruning.situation import Situation

LOOK_BACK_MESSAGES = 600  # A rewrite of a warm cache starts no further back than this.
LOOK_GROWTH = 1.15
SLOW_REPAYMENT_REQUESTS = 25  # A rewrite is slow to repay if it takes more requests than this, as on DeepSeek.


class Decision(NamedTuple):
    cuts: Sequence[Cut]
    reason: str


def soft_limit_tokens(situation: Situation) -> int | None:
    return situation.settings.soft_limit.in_tokens(situation.input.model.limit_tokens)


def decide(planner: CutPlanner, added_tokens: int = 0) -> Decision:
    """`added_tokens` will be in the prompt besides what the situation holds."""
    situation, costs = planner.situation, RewriteCosts(planner.situation)
    used = max(situation.size.used_tokens + added_tokens, situation.input.refused_tokens or 0)
    limit, ceiling = soft_limit_tokens(situation), pressure.ceiling_tokens(situation)
    # An expired cache is a rare chance. Without any cache there is no hurry, and scoring at each step would be slow.
    has_expired = costs.is_cold and not situation.index.cache.evidence.never_caches
    may_fold = has_expired or (situation.starts_turn and not situation.index.has_fresh_edit)
    may_fold &= not situation.input.refused_tokens
    cuts = folding.profitable_fold(planner, costs) if may_fold else ()
    if cuts and used - freed_tokens(cuts) + situation.size.margin_tokens <= (ceiling or math.inf):
        return Decision(cuts, "cache_cold" if costs.is_cold else "turn_ended")
    if may_fold and (cuts := folding.overdue_fold(planner, costs, used)):
        return Decision(cuts, "over_window")
    is_full = ceiling is not None and used + situation.size.margin_tokens > ceiling
    if is_full or situation.input.refused_tokens:
        if cuts := cuts_at_limit(planner, costs, used):
            return Decision(cuts, "over_window")
        if not situation.input.forced and not has_expired:
            return Decision((), _why_not(situation, used, limit, is_full))
    if situation.input.forced:
        cuts = requested_cuts(planner, costs, used, limit)
        return Decision(cuts, "forced" if cuts else "turn_running" if planner.first_changeable else "nothing_to_prune")
    rewrite_step, least_steps = situation.index.rewrite_step, situation.policy.steps_between_rewrites
    if not has_expired and rewrite_step is not None and situation.step - rewrite_step < least_steps:
        return Decision((), "too_soon")
    if limit is not None and used > limit and not is_full and (cuts := cuts_over_limit(planner, costs, used, limit)):
        return Decision(cuts, "over_limit")
    if (has_expired or _is_worth_a_look(situation, costs)) and (cuts := profitable_cuts(planner, costs)):
        return Decision(cuts, "cache_cold" if costs.is_cold else "pays")
    return Decision((), "turn_running" if planner.first_changeable else _why_not(situation, used, limit, is_full))


def requested_cuts(planner: CutPlanner, costs: RewriteCosts, used: int, limit: int | None) -> Sequence[Cut]:
    """The batch that a person has asked for: a fold, unless it is small or trims free more in a running turn."""
    situation, fold = planner.situation, folding.requested_fold(planner)
    is_large = freed_tokens(fold) >= max(situation.policy.min_fold_tokens, 1)
    if is_large and situation.starts_turn:
        return fold
    trims = pressure.to_free(planner, costs.price, pressure.limit_goal(planner, used, min(limit or used, used)))
    return max(trims, fold, key=freed_tokens) if is_large else trims or fold


def cuts_at_limit(planner: CutPlanner, costs: RewriteCosts, used: int) -> Sequence[Cut]:
    """One deep batch. If there is none, an agent that compacts is left to it, since shallow ones only put that off."""
    situation, model = planner.situation, planner.situation.input.model
    if situation.awaits_reply and situation.settings.fold_when != "never":
        return ()  # Where that fold ends depends on the step that is still to come, so it cannot be prepared.
    ceiling = min(pressure.ceiling_tokens(situation) or used, used)
    goal = pressure.lasting_goal(situation, used, ceiling)
    if cuts := folding.fold_to_free(planner, costs, goal):
        return cuts
    pressed, window = planner.pressed(), model.window_tokens or math.inf
    if used + situation.size.margin_tokens > window or situation.input.refused_tokens:
        cuts = pressure.to_fit(pressed, costs.price, used)
        if not cuts or used - freed_tokens(cuts) > window:
            folded = folding.last_resort_fold(planner)
            is_better = freed_tokens(folded) > freed_tokens(cuts)
            if is_better and (situation.input.refused_tokens or used - freed_tokens(folded) <= window):
                return folded
        return cuts
    cuts = pressure.to_free(pressed, costs.price, goal) if pressure.limit_goal(pressed, used, 0) >= goal else ()
    return cuts if freed_tokens(cuts) >= goal else ()


def _why_not(situation: Situation, used: int, limit: int | None, is_full: bool) -> str:
    model = situation.input.model
    if limit is None:
        return "window_unknown"
    if model.window_tokens is not None and used > model.window_tokens and not model.is_window_confirmed:
        return "window_unconfirmed"
    if is_full:
        return "agent_compacts" if model.limit_tokens == model.compacts_at_tokens else "nothing_to_prune"
    if used > limit:
        return "frees_too_little"
    return "would_not_pay" if _settled_output_tokens(situation, situation.step) else "too_early"


def _is_worth_a_look(situation: Situation, costs: RewriteCosts) -> bool:
    """Scoring is costly, and a batch that did not pay a step ago seldom pays now.

    So trimtab looks again only when the steps since the last rewrite, or the output in them, have grown by a share.
    Where a rewrite takes long to repay, a short delay costs little, so it looks only every few steps.
    """
    if not situation.is_ordinary_step:
        return True
    last_rewrite, first_look = situation.index.rewrite_step or 0, situation.policy.steps_between_rewrites
    steps, before = situation.step - last_rewrite, _settled_output_tokens(situation, last_rewrite)
    stride = max(first_look, 1) if costs.repayment_requests > SLOW_REPAYMENT_REQUESTS else 1
    if (steps - first_look) % stride:
        return False
    tokens, earlier = (_settled_output_tokens(situation, situation.step - back) - before for back in (0, stride))
    return _level(steps) > _level(steps - stride) or _level(tokens) > _level(earlier) or steps == first_look


def _settled_output_tokens(situation: Situation, step: int) -> int:
    """The size of all results that were old enough to be cut at a step."""
    return situation.index.output_tokens(step - max(situation.settings.preserve_recent, 1))


def _level(amount: int) -> int:
    return int(math.log(max(amount, 1), LOOK_GROWTH))


def cuts_over_limit(planner: CutPlanner, costs: RewriteCosts, used: int, limit: int) -> Sequence[Cut]:
    """For a limit that the user has lowered: trims if they get below it, and else a fold if that does.

    A batch that frees too little to last is not made, since the next would follow at once.
    """
    situation, pressed = planner.situation, planner.pressed()
    least, goal = situation.policy.lasting_share * used, pressure.limit_goal(pressed, used, limit)
    needs_fold = situation.settings.fold_when == "pays" and goal < max(least, used - limit)
    fold_goal = max(pressure.lasting_goal(situation, used, limit), least)
    if needs_fold and (cuts := folding.fold_to_free(planner, costs, fold_goal)):
        return cuts
    trimmer = planner if pressure.limit_goal(planner, used, limit) >= goal else pressed
    cuts = pressure.to_free(trimmer, costs.price, goal) if goal >= least else ()
    return cuts if freed_tokens(cuts) >= least else ()


def profitable_cuts(planner: CutPlanner, costs: RewriteCosts) -> Sequence[Cut]:
    """Lines are scored only once a guess says that a rewrite may pay."""
    situation = planner.situation
    earliest = max(len(situation.messages) - LOOK_BACK_MESSAGES, 0)
    if costs.is_cold:
        # Any position is free now, but further back only what was never cut is worth the time that it takes.
        reasoned = (at for at, message in enumerate(situation.messages) if message.has_reasoning)
        messages, guessed_places = situation.messages, planner.guesses(0, costs.price)
        uncut = (at for at in guessed_places if situation.log.whole(messages[at]) is messages[at])
        start = earliest = min([earliest, next(reasoned, earliest), *uncut])
    else:
        guessed = costs.best_rewrite(earliest, planner.guesses(earliest, costs.price), is_guess=True)
        start = guessed.start if guessed else len(situation.messages)
    cuts, rewrite = list[Cut](), None
    if start < len(situation.messages):
        cuts = planner.cuts_of_text(start, costs.price)
        rewrite = costs.best_rewrite(start, {cut.start: _effect(cut, situation) for cut in cuts})
    if rewrite is None:
        return ()
    return planner.with_reasoning([cut for cut in cuts if cut.start >= rewrite.start], rewrite.start)


def _effect(cut: Cut, situation: Situation) -> Effect:
    """`best_rewrite` counts reasoning by itself, so what a receipt takes along must not count twice."""
    return Effect(cut.freed_tokens - sum(map(situation.sizes.reasoning_tokens, cut.hidden)), cut.risk)
