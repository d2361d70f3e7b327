"""Decides whether a fold is due, how far it reaches, and how much it may carry."""

from collections.abc import Sequence

from trimtab.context.compaction import KEPT_TOKENS, SUMMARY_TOKENS, output_price
from trimtab.context.message import Message, Role, Source
from trimtab.pruning import pressure
from trimtab.pruning.costs import RewriteCosts
from trimtab.pruning.planner import CutPlanner
from trimtab.pruning.rules import reasoning
from trimtab.pruning.rules.cut import Cut, freed_tokens
from trimtab.pruning.rules.folds import Fold
from trimtab.pruning.situation import Situation

MAX_KEPT_STEPS = 12
KEPT_SHARE = 0.1  # A fold in the middle of a turn leaves no more than this share of the limit as whole steps.


def profitable_fold(planner: CutPlanner, costs: RewriteCosts) -> Sequence[Cut]:
    """The fold of the finished turns, if it pays. Lines are scored only once a guess says that it does."""
    situation = planner.situation
    if situation.settings.fold_when != "pays" or (fold := _of_finished_turns(planner)) is None:
        return ()
    budget_tokens = _budget_tokens(situation)
    later_tokens = situation.sizes.total(situation.messages[fold.stop : situation.index.cache.sent])
    other_tokens = costs.tokens_lost_ahead(fold.start) + later_tokens

    def pays(size_tokens: float) -> bool:
        rewritten = 0 if costs.is_cold else size_tokens - fold.cached_tokens + other_tokens
        return costs.fold_pays(fold.hidden_tokens - size_tokens, rewritten)

    # Each test is dearer than the one before it. The judge may want to keep more than was guessed.
    excerpts_tokens = fold.guessed_excerpts_tokens(budget_tokens)
    if not pays(fold.cached_tokens + excerpts_tokens) or not pays(fold.record_tokens + excerpts_tokens):
        return ()
    cut = fold.cut(budget_tokens)
    return _batch(planner, cut) if cut and pays(fold.hidden_tokens - cut.freed_tokens) else ()


def overdue_fold(planner: CutPlanner, costs: RewriteCosts, used_tokens: int) -> Sequence[Cut]:
    """With `full`, the fold of the finished turns once only the shallow cuts keep the agent from compacting.

    The agent alone would have a small prompt by now, so each further request near the limit would be a loss.
    """
    situation, threshold = planner.situation, planner.situation.input.model.compacts_at_tokens
    if situation.settings.fold_when != "full" or not situation.starts_turn or threshold is None:
        return ()
    if used_tokens + _shallowly_cut_tokens(situation) < threshold:
        return ()
    return fold_to_free(planner, costs, pressure.lasting_goal(situation, used_tokens, min(used_tokens, threshold)))


def requested_fold(planner: CutPlanner) -> Sequence[Cut]:
    """The fold of the finished turns, whether it pays or not."""
    fold = _of_finished_turns(planner) if planner.situation.settings.fold_when == "pays" else None
    return _batch(planner, fold.cut(_budget_tokens(planner.situation))) if fold else ()


def fold_to_free(planner: CutPlanner, costs: RewriteCosts, goal_tokens: float) -> Sequence[Cut]:
    """The fold that frees so much: of the finished turns if that is enough, and else of all but the newest steps."""
    situation = planner.situation
    if situation.settings.fold_when == "never":
        return ()
    for folder, fold in (planner, _of_finished_turns(planner)), (planner.pressed(), _of_all_but_newest(situation)):
        if fold is None or fold.hidden_tokens < goal_tokens:
            continue
        spare_tokens = fold.hidden_tokens - goal_tokens - fold.record_tokens
        budget_tokens = _budget_tokens(situation)
        if folder is planner and not situation.starts_turn and spare_tokens < budget_tokens:
            continue
        budget_tokens = min(budget_tokens, spare_tokens, _largest_cheap_fold(situation, costs) - fold.record_tokens)
        if budget_tokens >= 0 and (cuts := _batch(folder, fold.cut(budget_tokens))):
            return cuts
    return ()


def last_resort_fold(planner: CutPlanner) -> Sequence[Cut]:
    """The smallest fold that there is, for a prompt that no other batch makes fit."""
    fold = None if planner.situation.settings.fold_when == "never" else _of_all_but_newest(planner.situation)
    return _batch(planner.pressed(), fold.cut(0)) if fold else ()


def _batch(planner: CutPlanner, cut: Cut | None) -> Sequence[Cut]:
    cuts = planner.with_reasoning([cut], cut.start) if cut else ()
    return cuts if freed_tokens(cuts) > 0 else ()


def _shallowly_cut_tokens(situation: Situation) -> int:
    """What trims, receipts and dropped reasoning have freed outside the folds."""
    log, sizes = situation.log, situation.sizes
    shown = [message for message in situation.messages if message.source is not Source.FOLD]
    uncut = (log.versions[one.origin][0] if one.source is Source.MODEL else one for one in log.originals(shown))
    return sizes.total(uncut) - sizes.total(shown)


def _budget_tokens(situation: Situation) -> float:
    return min(situation.policy.excerpts_tokens, situation.share_of_limit(situation.policy.excerpts_share))


def _of_finished_turns(planner: CutPlanner) -> Fold | None:
    """The last answer stays a reply of its own, since the person's next words often refer to it."""
    situation = planner.situation
    if not situation.turn_start or planner.first_changeable:
        return None
    return Fold.before(_reply_start(situation.messages, situation.turn_start - 1), situation)


def _of_all_but_newest(situation: Situation) -> Fold | None:
    messages, most_tokens = situation.messages, min(KEPT_TOKENS, situation.share_of_limit(KEPT_SHARE))
    replies = (at for at in reversed(range(len(messages))) if messages[at].role is Role.ASSISTANT)
    stop = None
    for _, at in zip(range(MAX_KEPT_STEPS), replies, strict=False):
        if stop is not None and situation.sizes.total(messages[at:]) > most_tokens:
            break
        stop = _reply_start(messages, at)
    fold = None if stop is None else Fold.before(stop, situation)
    # Behind a fold, those steps would lose bound reasoning, and a provider wants that back with a call that is open.
    is_bound = situation.input.capabilities.binds_reasoning and reasoning.last_in_running_turn(situation) is not None
    return fold.with_newest_steps() if fold and is_bound else fold


def _reply_start(messages: Sequence[Message], at: int) -> int:
    """A host may log one reply as several messages."""
    while at and messages[at - 1].role is Role.ASSISTANT:
        at -= 1
    return at


def _largest_cheap_fold(situation: Situation, costs: RewriteCosts) -> float:
    """A larger fold at the limit would cost more than the agent's own compaction, over the requests up to the next.

    Either way the prompt climbs from a floor to a top, so the requests read the mean of the two.
    """
    model, prices = situation.input.model, costs.prices
    threshold, ceiling = model.compacts_at_tokens, pressure.ceiling_tokens(situation)
    if threshold is None or ceiling is None or situation.share_of_limit(1) < ceiling or threshold != model.limit_tokens:
        return float("inf")
    left_tokens = SUMMARY_TOKENS + model.compaction_style.kept_tokens * situation.sizes.scale
    climb_tokens = max(threshold - pressure.opening_tokens(situation) - left_tokens, 1)
    requests = climb_tokens / max(situation.growth_tokens, 1)
    read_cost = prices.hit * requests / 2
    compaction = threshold * prices.hit + SUMMARY_TOKENS * output_price(model) + left_tokens * prices.write
    if requests > situation.policy.horizon_most:  # Excerpts spare few needs if the next fold soon replaces them.
        compaction += situation.policy.compaction_needs * costs.need_cost
    # The fold comes at the ceiling, and the agent only at its threshold. That leaves so much to spend on the floor.
    return (compaction + read_cost * (left_tokens + threshold - ceiling)) / (prices.write + read_cost)
