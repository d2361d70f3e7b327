"""What a provider's prompt cache still holds, by the providers' published rules."""

from collections.abc import Iterator
from typing import NamedTuple

from trimtab.context.change import Change
from trimtab.context.log import Entry, Request
from trimtab.context.message import Message, Role
from trimtab.context.prices import Model
from trimtab.context.surface import Surface


class Prefix(NamedTuple):
    """A request that the surface still starts with."""

    length: int  # in messages
    used_at: float | None


class PromptCache:
    """Follows a log entry by entry. Lengths count messages of `surface`."""

    def __init__(self) -> None:
        self.surface = Surface()
        self.sent = 0  # this many messages stood in the last request, or stand for some that did
        self.unchanged = 0  # and this many are as they were then
        self.longest_pause_s = 0.0  # between two requests
        self._used_at: float | None = None
        self._prefixes: list[Prefix] = []

    def follow(self, entry: Entry) -> tuple[Message, ...]:
        """Return the messages that the entry hid."""
        if isinstance(entry, Message):
            self.surface.append(entry)
        elif isinstance(entry, Request):
            if self._prefixes:  # a hit renews what it hit
                self._prefixes[-1] = self._prefixes[-1]._replace(used_at=entry.time)
            self.sent = self.unchanged = len(self.surface)
            self._prefixes.append(Prefix(self.sent, entry.time))
            if entry.time is not None and self._used_at is not None:
                self.longest_pause_s = max(self.longest_pause_s, entry.time - self._used_at)
            self._used_at = entry.time
        elif isinstance(entry, Change):
            where = self.surface.locate(entry.span)
            if where.start < self.sent:
                self.sent = max(self.sent, where.stop) + len(entry.messages) - len(entry.span)
            self.unchanged = min(self.unchanged, where.start)
            while self._prefixes and self._prefixes[-1].length > where.start:
                self._prefixes.pop()
            return self.surface.apply(entry)
        return ()

    def is_cold(self, now: float | None, model: Model) -> bool:
        """Without times the cache counts as warm, which is the cautious guess."""
        return _expired(self._used_at, now, model)

    def hits(self, now: float | None, model: Model) -> Iterator[int]:
        """The lengths at which the next request could hit, longest first. The last one is 0."""
        if not self.is_cold(now, model):
            if model.caches_any_prefix:
                yield from range(self.unchanged, 0, -1)
            else:
                for prefix in reversed(self._prefixes):
                    if _expired(prefix.used_at, now, model):
                        break
                    yield prefix.length
                if self.unchanged and self.surface.messages[0].role is Role.SYSTEM:
                    yield 1  # clients give the system prompt a breakpoint of its own
        yield 0


def _expired(used_at: float | None, now: float | None, model: Model) -> bool:
    return used_at is not None and now is not None and now - used_at > model.cache.ttl_s
