"""What a batch of changes takes along, frees and costs, for a person to see before they confirm it."""

from collections.abc import Sequence
from dataclasses import dataclass

from trimtab.context.change import Change, Reason
from trimtab.context.log import Log
from trimtab.context.message import Message, Source
from trimtab.context.prices import Model
from trimtab.context.surface import Surface
from trimtab.editing.view import View
from trimtab.pruning.accounting.cache import PromptCache


@dataclass(frozen=True)
class Impact:
    hidden: tuple[Message, ...]  # These leave the model's view, or change.
    shown: tuple[Message, ...]
    freed_tokens: int  # This is negative when the context grows.
    resent_tokens: int  # These were cached, and will be written again.
    cost_tokens: float  # This is the extra price of writing them, in uncached input tokens.
    cost_usd: float | None


def impact(changes: Sequence[Change], surface: Surface, log: Log, model: Model, now: float) -> Impact:
    """`surface` may hold edits that are not logged yet. The cache that those lose is not charged again."""
    cache, sizes = PromptCache.of(log), log.sizes
    prices = cache.prices(model)
    after, hidden, shown = Surface(surface), list[Message](), list[Message]()
    hit_before, freed_from_hit = _hit_length(surface, cache, model, now), 0
    for change in changes:
        before = after.apply(change)
        hidden += [message for message in before if message not in change.messages]
        shown += [message for message in change.messages if message not in before]
        if (surface.position(change.span[0]) or 0) < hit_before:
            freed_from_hit += sizes.total(before) - sizes.total(change.messages)
    lost = surface.messages[_hit_length(after, cache, model, now) : hit_before]
    resent = max(sizes.total(lost) - freed_from_hit, 0)
    cost = resent * max(prices.write - prices.hit, 0)
    return Impact(tuple(hidden), tuple(shown), sizes.total(hidden) - sizes.total(shown), resent, cost, model.usd(cost))


def with_prompt_change(
    changes: tuple[Change, ...], surface: Surface, before: View, after: View
) -> tuple[tuple[Change, ...], Surface]:
    """An override of the system prompt is no change to the log, yet it costs as one does."""
    prompts = [message for message in surface if message.source is Source.PROMPT]
    if not prompts:
        return changes, surface
    logged = prompts[-1]
    old, new = (
        logged if (text := view.rows[0].message.text) == logged.text else logged.with_text(text, id=logged.id)
        for view in (before, after)
    )
    overridden = Surface(old if message is logged else message for message in surface)
    return (*changes, Change(batch="", reason=Reason.EDIT, span=(logged.id,), messages=(new,))), overridden


def _hit_length(surface: Surface, cache: PromptCache, model: Model, now: float) -> int:
    differences = (at for at, (old, new) in enumerate(zip(cache.surface, surface, strict=False)) if old != new)
    shared = next(differences, len(surface))
    return next(length for length in cache.hits(now, model) if length <= shared)
