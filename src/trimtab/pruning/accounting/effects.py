"""How much pruning hid from each request of a log, and what the cache model predicts that this cost."""

from typing import NamedTuple

from trimtab.context.change import PRUNING, Change, Reason
from trimtab.context.compaction import new_summary
from trimtab.context.entries import Request
from trimtab.context.families import forgets_reasoning
from trimtab.context.log import Log
from trimtab.context.message import Message, Role, Source
from trimtab.context.prices import Model
from trimtab.pruning.accounting.cache import PromptCache
from trimtab.pruning.accounting.harm import Harm, HarmDetector


class _Hidden(NamedTuple):
    """Reasoning is counted apart, since some providers would have stopped rendering it anyway."""

    text_tokens: int = 0
    reasoning_tokens: int = 0


class PredictedRequest(NamedTuple):
    """One request, as far as it is known before its usage."""

    hidden_tokens: int
    carried_tokens: int  # The prompt holds this much that the model fetched back.
    fetched_tokens: int  # This is the part of those that is new.
    extra_requests: float  # This is the share of the last reply's calls that only fetched something back.
    is_cold: bool
    pause_s: float
    resent_tokens: int | None  # None means that the request carried no rewrite.
    new_tokens: int  # These follow the last request's messages. They are only counted for a rewrite.
    # A provider that forgets reasoning at a user's message loses the cache of the turn before. This is the size of that
    # turn without pruning, and it too is only counted for a rewrite.
    forgotten_tokens: int
    extends_last: bool
    follows_compaction: bool
    overlong_tokens: int  # See `SentPrompt`.
    rewrites: int
    harms: tuple[Harm, ...]  # These came since the request before.

    def after(self, failed: "PredictedRequest | None") -> "PredictedRequest":
        """No cache saw a request that failed, so the next one pays for what that one carried."""
        if failed is None:
            return self
        rewritten = self if self.resent_tokens is not None else failed
        return self._replace(
            fetched_tokens=failed.fetched_tokens + self.fetched_tokens,
            extra_requests=failed.extra_requests + self.extra_requests,
            is_cold=failed.is_cold or self.is_cold,
            pause_s=failed.pause_s + self.pause_s,
            resent_tokens=rewritten.resent_tokens,
            new_tokens=rewritten.new_tokens,
            forgotten_tokens=rewritten.forgotten_tokens,
            extends_last=failed.extends_last and self.extends_last,
            follows_compaction=failed.follows_compaction or self.follows_compaction,
            rewrites=failed.rewrites + self.rewrites,
            harms=failed.harms + self.harms,
        )


class PruningEffects:
    """Follows the log, and notes for each request how much pruning hid from it and what that cost in cache."""

    def __init__(self, log: Log, model: Model) -> None:
        self._log, self._model, self._position = log, model, 0
        self.scale = log.sizes.scale
        self.cache = PromptCache(log)
        self.predictions: list[PredictedRequest] = []
        # Each batch freed so many tokens that had been sent before. The key is the index of the first request after it.
        self.batches: dict[int, int] = {}
        self.hidden = _Hidden()
        self.carried_tokens = 0
        self._detector = HarmDetector(log)
        self._hides: dict[tuple[str, str, bool], _Hidden] = {}  # What each pruned version hides, by `_version`.
        self._fetched: set[str] = set()  # These are the origins of the results that fetched something back.
        self._pruning_batch: str | None = None
        self._last_reply_calls = self._overlong_tokens = 0
        # These count the text from the running turn's first reasoning on, and the part of it that has been sent.
        self._turn_tokens = self._sent_turn_tokens = 0
        self._start_request()

    def _start_request(self) -> None:
        self._freed_tokens = self._unsent_tokens = self._fetched_tokens = 0
        self._ended_turn_tokens = 0  # A turn has ended since the last request, and so much of it had been sent.
        self._harms: list[Harm] = []
        self._is_rewritten = self._has_compacted = False

    def catch_up(self) -> None:
        self._sizes = self._log.sizes
        for entry in self._log.entries[self._position :]:
            if isinstance(entry, Request):
                self._predict(entry)
            hidden = self.cache.follow(entry)
            if isinstance(entry, Message):
                self._add(entry)
            elif isinstance(entry, Change):
                self._change(entry, hidden)
            self._position += 1

    def _size(self, *messages: Message) -> _Hidden:
        request = len(self.predictions) if len(self.predictions) < len(self._log.requests) else None
        reasoning = sum(self._sizes.reasoning_tokens(message, request) for message in messages)
        return _Hidden(self._sizes.total(messages, request) - reasoning, reasoning)

    def _hidden_by(self, *messages: Message) -> _Hidden:
        found = [self._hides[version] for version in map(_version, messages) if version in self._hides]
        return _Hidden(sum(one.text_tokens for one in found), sum(one.reasoning_tokens for one in found))

    def _add(self, message: Message) -> None:
        if message.role is Role.USER:
            self._ended_turn_tokens += self._sent_turn_tokens
            self._turn_tokens = self._sent_turn_tokens = 0
        elif self._turn_tokens or message.has_reasoning:
            self._turn_tokens += round((message.tokens - message.reasoning_tokens) * self.scale)
        if message.role is Role.ASSISTANT:
            self._last_reply_calls = len(message.calls)
        elif message.role is Role.TOOL and (share := self._model.compaction_style.overlong_share(len(message.text))):
            self._overlong_tokens += round(share * sum(self._size(message)))
        if harm := self._detector.add(message):
            self._harms.append(harm)
            self._fetched.add(message.origin)
            self._fetched_tokens += (tokens := sum(self._size(message)))
            self.carried_tokens += tokens
        if self._hides:
            self.hidden = _moved(self.hidden, self._hidden_by(message), _Hidden())

    def _change(self, change: Change, hidden: tuple[Message, ...]) -> None:
        self._detector.change(change, hidden)
        self._has_compacted |= change.reason is Reason.COMPACTION and new_summary(change, hidden) is not None
        before = self._hidden_by(*hidden)
        if change.reason in PRUNING:
            self._pruning_batch = change.batch
        # Where reasoning is bound to the history, a batch of pruning also holds the changes that drop it.
        is_pruning = change.batch == self._pruning_batch
        if is_pruning and change.messages:
            old, new = self._size(*hidden), self._size(*change.messages)
            for message in change.messages[1:]:
                self._hides.pop(_version(message), None)
            self._hides[_version(change.messages[0])] = _moved(before, old, new)
            self._freed_tokens += sum(old) - sum(new)
            if self._log.first_request_with(hidden[0].origin) >= len(self.predictions):
                self._unsent_tokens += sum(old) - sum(new)
        elif self._fetched:
            old, new = (
                self._size(*(m for m in side if m.origin in self._fetched)) for side in (hidden, change.messages)
            )
            self.carried_tokens = max(self.carried_tokens + sum(new) - sum(old), 0)
        for fold in (one for one in change.messages if one.source is Source.FOLD and _version(one) not in self._hides):
            covered = self._log.covers[fold.origin]  # This fold is what is left of one that was opened in part.
            self._hides[_version(fold)] = _moved(self._hidden_by(*covered), self._size(*covered), self._size(fold))
        after = self._hidden_by(*change.messages)
        self.hidden = _moved(self.hidden, after, before)
        if is_pruning or change.reason in (Reason.BRING_BACK, Reason.UNFOLD):
            self._is_rewritten = True
        elif change.reason is Reason.HOST and sum(after) < sum(before) and self._freed_tokens:
            # The host took a batch back before it was sent.
            self._freed_tokens = max(self._freed_tokens + sum(after) - sum(before), 0)
            self._is_rewritten = self._freed_tokens > 0

    def _predict(self, request: Request) -> None:
        cache, index = self.cache, len(self.predictions)
        if self.hidden.reasoning_tokens and self._sizes.has_forgotten_at(index):
            self._hides = {version: hidden._replace(reasoning_tokens=0) for version, hidden in self._hides.items()}
            self.hidden = self.hidden._replace(reasoning_tokens=0)
        is_cold = cache.is_cold(request.time, self._model) or index == 0
        resent, new_tokens, forgotten_tokens = None, 0, 0
        last_time = self._log.requests[max(index - 1, 0)].request.time
        if self._is_rewritten:
            messages, hit = cache.surface.messages, next(cache.hits(request.time, self._model))
            resent, new_tokens = sum(self._size(*messages[hit : cache.sent])), sum(self._size(*messages[cache.sent :]))
            if forgets_reasoning(request.model or self._model.name or "") or self._sizes.forgets_reasoning:
                forgotten_tokens = self._ended_turn_tokens
        self._sent_turn_tokens = self._turn_tokens
        if self._freed_tokens:
            self.batches[index] = self._freed_tokens - self._unsent_tokens
        prediction = PredictedRequest(
            hidden_tokens=sum(self.hidden),
            carried_tokens=self.carried_tokens,
            fetched_tokens=self._fetched_tokens,
            extra_requests=len(self._harms) / max(self._last_reply_calls, len(self._harms), 1),
            is_cold=is_cold,
            pause_s=request.time - last_time if request.time and last_time else 0,
            resent_tokens=resent,
            new_tokens=new_tokens,
            forgotten_tokens=forgotten_tokens,
            extends_last=cache.unchanged >= cache.sent,
            follows_compaction=self._has_compacted,
            overlong_tokens=self._overlong_tokens,
            rewrites=int(index in self.batches),
            harms=tuple(self._harms),
        )
        self.predictions.append(prediction)
        self._start_request()


def _version(message: Message) -> tuple[str, str, bool]:
    """A host may log a version again under a new id, so its content tells which one it is."""
    return message.origin, message.text, message.has_reasoning


def _moved(start: _Hidden, added: _Hidden, removed: _Hidden) -> _Hidden:
    return _Hidden(*(a + b - c for a, b, c in zip(start, added, removed, strict=True)))
