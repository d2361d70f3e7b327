"""What a provider's prompt cache still holds.

The model starts from the providers' published rules: an entry is a prefix of the prompt, it lasts for a lifetime after
its last use, and on some providers it exists only where a request ended or had a mark. The hits that come back are
compared with the predicted ones, and `CacheEvidence` corrects the belief.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trimtab.context.change import Change
from trimtab.context.entries import Entry, Measurement, Request
from trimtab.context.families import forgets_reasoning, moves_system_messages
from trimtab.context.log import Log
from trimtab.context.message import Message, Role, Source
from trimtab.context.prices import CachePrices, Model
from trimtab.context.surface import Surface
from trimtab.pruning.accounting.evidence import CacheEvidence


class Prefix(NamedTuple):
    """A cache entry that the surface still starts with."""

    length: int
    used_at: float | None
    ttl_s: float | None  # This is the lifetime that its request asked for.


class PromptCache:
    """Follows a log entry by entry. Lengths count messages of `surface`.

    Given the `log`, it also knows whether the usage has shown the provider to forget reasoning.
    """

    def __init__(self, log: Log | None = None) -> None:
        self.surface = Surface()
        self.sent = 0  # This many messages stood in the last request, or stand for some that did.
        self.unchanged = 0  # This many messages are as they were in the last request.
        self.longest_pause_s = 0.0  # between two requests
        self.evidence = CacheEvidence()
        self._log = log
        self._prefixes: list[Prefix] = []  # shortest first
        self._last: Request | None = None
        self._request_count = 0
        self._asked_ttls_s: set[float] = set()
        self._turn_reasoning: int | None = None  # This is where the last request's last turn had its first reasoning.

    @classmethod
    def of(cls, log: Log) -> "PromptCache":
        cache = cls(log)
        for entry in log.entries:
            cache.follow(entry)
        return cache

    def follow(self, entry: Entry) -> tuple[Message, ...]:
        """Return the messages that the entry hid."""
        if isinstance(entry, Message):
            self.surface.append(entry)
        elif isinstance(entry, Request):
            self._send(entry)
        elif isinstance(entry, Change):
            where = self.surface.locate(entry.span)
            if where.start < self.sent:
                self.sent = max(self.sent, where.stop) + len(entry.messages) - len(entry.span)
            self.unchanged = min(self.unchanged, where.start)
            while self._prefixes and self._prefixes[-1].length > where.start:
                self._prefixes.pop()
            return self.surface.apply(entry)
        elif self._is_of_last_request(entry):
            self.evidence.measure(entry.usage)
        return ()

    def prices(self, model: Model) -> CachePrices:
        """The model's cache, as the reported hits have corrected it."""
        return self.evidence.corrected(model.cache)

    def is_cold(self, now: float | None, model: Model) -> bool:
        """Without times the cache counts as warm, which is the cautious guess."""
        if self.evidence.never_caches:
            return True
        return self._last is not None and self._has_expired(self._last.time, self._last.cache_ttl_s, now, model)

    def hits(self, now: float | None, model: Model, edited: Surface | None = None) -> Iterator[int]:
        """The lengths at which the next request could hit, longest first. The last one is 0.

        If that request will send an `edited` surface, the caller skips the lengths that hold an edit.
        """
        messages = (self.surface if edited is None else edited).messages
        for length in () if self.is_cold(now, model) else self._entry_lengths(now, model):
            is_before_reply = length >= len(messages) or messages[length].role is Role.ASSISTANT
            if is_before_reply or _unmoved_length(messages, length, model) == length:
                yield length
        yield 0

    def unmoved_length(self, position: int, model: Model) -> int:
        """How many messages keep their place in the request if a receipt or a fold is put at `position`."""
        return _unmoved_length(self.surface.messages, position, model)

    def lost_from(self, position: int, model: Model) -> int:
        """Where the cache is lost from if a user's message, such as a receipt, is put at `position`.

        That message ends a turn, and some providers then stop rendering the turn's reasoning.
        """
        start = self._forgettable_from(model)
        return position if start is None else min(start, position)

    def _entry_lengths(self, now: float | None, model: Model) -> Iterator[int]:
        longest = self.unchanged
        if (start := self._forgettable_from(model)) is not None and start < longest:
            ends_turn = any(message.role is Role.USER for message in self.surface.messages[start:])
            longest = start if ends_turn else longest
        if model.rewrites_lose_cache:
            yield from [longest] if longest >= self.sent else []
        elif model.caches_any_prefix:
            yield from range(longest, 0, -1)
        else:
            for prefix in reversed(self._prefixes):
                if prefix.length <= longest and not self._has_expired(prefix.used_at, prefix.ttl_s, now, model):
                    yield prefix.length
            if longest and self.surface.messages[0].role is Role.SYSTEM:
                yield 1  # Clients give the system prompt a mark of its own.

    def _forgettable_from(self, model: Model) -> int | None:
        if self._turn_reasoning is None:
            return None
        forgets = forgets_reasoning(model.name or "") or (self._log is not None and self._log.sizes.forgets_reasoning)
        return self._turn_reasoning if forgets else None

    def _send(self, request: Request) -> None:
        last, pause_s = self._last, None
        if last is not None and last.time is not None and request.time is not None:
            pause_s = request.time - last.time
            self.longest_pause_s = max(self.longest_pause_s, pause_s)
        ends_turn = self._follow_turn()
        starts_alike = last is not None and (last.model, last.tools_tokens) == (request.model, request.tools_tokens)
        self.evidence.send(pause_s, extends_last=starts_alike and self.unchanged >= self.sent and not ends_turn)
        if request.usage:
            self.evidence.measure(request.usage)
        if last is not None and last.model and request.model and last.model != request.model:
            self._prefixes.clear()  # Each model has a cache of its own.
        if self._prefixes:  # A hit renews the entry that it hit.
            self._prefixes[-1] = self._prefixes[-1]._replace(used_at=request.time)
        self.sent = self.unchanged = len(self.surface)
        marked = (
            self.surface.position(message.id) for message in filter(None, map(self.surface.current, request.marks))
        )
        for length in (*(at + 1 for at in marked if at is not None), self.sent):
            at = bisect_left(self._prefixes, length, key=lambda prefix: prefix.length)
            is_known = at < len(self._prefixes) and self._prefixes[at].length == length
            self._prefixes[at : at + is_known] = [Prefix(length, request.time, request.cache_ttl_s)]
        if request.cache_ttl_s is not None:
            self._asked_ttls_s.add(request.cache_ttl_s)
        self._last = request
        self._request_count += 1

    def _follow_turn(self) -> bool:
        """Find the first reasoning of the last turn. Return whether a turn with reasoning has just ended."""
        if self._turn_reasoning is not None and self._turn_reasoning >= self.unchanged:
            self._turn_reasoning = None
        has_ended = False
        for at, message in enumerate(self.surface.messages[self.unchanged :], self.unchanged):
            if message.role is Role.USER:
                has_ended |= self._turn_reasoning is not None
                self._turn_reasoning = None
            elif self._turn_reasoning is None and message.role is Role.ASSISTANT and message.has_reasoning:
                self._turn_reasoning = at
        return has_ended

    def _is_of_last_request(self, measurement: Measurement) -> bool:
        return self._last is not None and measurement.request in (self._request_count - 1, self._last.id)

    def _has_expired(self, used_at: float | None, asked_ttl_s: float | None, now: float | None, model: Model) -> bool:
        if used_at is None or now is None:
            return False
        # The model's lifetime is one that the requests ask for, unless a person has set another, which then holds.
        ttl_s = asked_ttl_s if asked_ttl_s and model.cache.ttl_s in self._asked_ttls_s else model.cache.ttl_s
        return now - used_at > self.evidence.corrected_ttl_s(ttl_s)


def _unmoved_length(messages: Sequence[Message], position: int, model: Model) -> int:
    """A system message that must stand right before a reply is sent behind a user's message at `position`."""
    length = position
    for at in reversed(range(position)) if moves_system_messages(model.name or "") else ():
        if messages[at].role is Role.ASSISTANT:
            break
        if messages[at].role is Role.SYSTEM and messages[at].source is not Source.PROMPT:
            length = at
    return length
