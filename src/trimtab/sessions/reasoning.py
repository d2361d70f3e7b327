"""Some providers bind a reply's reasoning to all that stood before it, and refuse it once any of that has changed."""

from collections.abc import Iterable, Sequence

from msgspec import structs

from trimtab.context.change import Change, Reason
from trimtab.context.message import Message, Reasoning, short_id
from trimtab.context.surface import Surface


def has_reasoning(message: Message) -> bool:
    return any(type(block) is Reasoning for block in message.blocks)


def drop_reasoning(messages: Iterable[Message], batch: str, now: float) -> list[Change]:
    """Take out all reasoning so far, because the provider lets the oldest go but none from the middle."""
    changes = []
    for message in filter(has_reasoning, messages):
        blocks = tuple(block for block in message.blocks if type(block) is not Reasoning)
        bare = structs.replace(message, id=short_id(message.id, "unbound"), blocks=blocks)
        changes.append(Change(batch=batch, reason=Reason.HOST, span=(message.id,), messages=(bare,), time=now))
    return changes


def drop_invalidated_reasoning(changes: Sequence[Change], surface: Surface, now: float) -> list[Change]:
    """What must go along with a batch that leaves reasoning behind a changed message."""
    # Leaving out the oldest reasoning changes nothing that later reasoning is bound to.
    starts = [surface.locate(change.span).start for change in changes if change.reason is not Reason.OLD_REASONING]
    if not starts:
        return []
    after = Surface(surface)
    for change in changes:
        after.apply(change)
    is_invalid = any(map(has_reasoning, after.messages[min(starts) :]))
    return drop_reasoning(after.messages, changes[0].batch, now) if is_invalid else []
