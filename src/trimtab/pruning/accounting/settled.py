"""Where trimtab wants cache marks of its own.

Claude, and GPT from 5.6 on, keep a cache entry only where a request had a mark. After a batch of pruning, the old part
of the history is settled: the next batch will hardly change it. With a mark kept at its end, the next rewrite pays only
for what follows. The request that carries a rewrite also needs a mark on the entry that it can still hit, since the
provider looks back only a short way from each mark.
"""

from typing import NamedTuple

from trimtab.context.change import PRUNING, Reason
from trimtab.context.log import Applied, Log
from trimtab.context.message import Message, Role
from trimtab.context.prices import Model
from trimtab.pruning.accounting.cache import PromptCache


class WantedMarks(NamedTuple):
    """Each mark is given as a number of messages of the surface, and a reply comes right after that many."""

    hit: int | None = None  # This is the longest cached prefix of a request that carries a rewrite.
    settled: tuple[int, ...] = ()  # The more useful one comes first.


def wanted_marks(log: Log, model: Model, now: float) -> WantedMarks:
    """The marks for the request that sends the surface as it stands."""
    return WantedMarks(_hit_after_rewrite(log, model, now), _settled_lengths(log))


def _hit_after_rewrite(log: Log, model: Model, now: float) -> int | None:
    if not log.requests or not log.changes or log.changes[-1].position < log.requests[-1].position:
        return None
    cache = PromptCache.of(log)
    if cache.unchanged >= cache.sent:
        return None
    messages = log.surface.messages
    lengths = (length for length in cache.hits(now, model) if 0 < length < len(messages))
    return next((length for length in lengths if messages[length].role is Role.ASSISTANT), None)


def _settled_lengths(log: Log) -> tuple[int, ...]:
    """The next batch starts at the oldest reasoning that is left, or else after the last message that was pruned."""
    batch = _last_batch_in_view(log)
    if not batch:
        return ()
    messages = log.surface.messages
    last_pruned = max(_position(log, applied) for applied in batch)
    replies = [at for at, message in enumerate(messages) if message.role is Role.ASSISTANT and at]
    lengths = [at for at in replies if at > last_pruned][:1]
    if any(applied.change.reason is Reason.OLD_REASONING for applied in batch):
        lengths += [at for at in replies if at <= last_pruned and _may_lose_reasoning(log, messages[at])][:1]
    return tuple(sorted(lengths))


def _last_batch_in_view(log: Log) -> list[Applied]:
    """A batch that was taken back, or that the agent's compaction has hidden, settles nothing."""
    batch: list[Applied] = []
    for applied in reversed(log.changes):
        if batch and applied.change.batch != batch[0].change.batch:
            break
        if applied.change.reason in PRUNING and _position(log, applied) >= 0:
            batch.append(applied)
    return batch


def _position(log: Log, applied: Applied) -> int:
    """Where the last message that a change showed stands now, or -1 if it has gone."""
    position = log.surface.position(applied.change.messages[-1].id) if applied.change.messages else None
    return -1 if position is None else position


def _may_lose_reasoning(log: Log, reply: Message) -> bool:
    """Reasoning that the provider no longer renders is not worth dropping."""
    return reply.has_reasoning and log.sizes.reasoning_tokens(reply) > 0
