"""What pruning has saved, net of the cache that its rewrites lost and of what the model fetched back."""

from dataclasses import dataclass

from trimtab.context.calls import is_restore
from trimtab.context.change import PRUNING, Change, Reason
from trimtab.context.log import Log, Request
from trimtab.context.message import Message
from trimtab.context.prices import Model
from trimtab.pruning.accounting.cache import PromptCache

MIN_TELLING_TOKENS = 1000  # a smaller batch is lost in the error of the estimates


@dataclass(frozen=True)
class RequestSaving:
    tokens: int  # by which the prompt was smaller than without pruning
    resent_tokens: int  # were cached, and had to be written again
    net_tokens: float  # the price of the difference, in uncached input tokens
    missed: bool = False  # the measured prompt shows that a logged batch was not in it


@dataclass(frozen=True)
class Savings:
    """Estimates, summed over the requests so far. The net figures may be negative."""

    requests: tuple[RequestSaving, ...]  # one for each of `Log.requests`
    tokens: int
    resent_tokens: int
    net_tokens: float
    net_usd: float | None
    hidden_tokens: int  # out of view now
    rewrites: int
    missed: bool  # the last batch that could be checked did not reach the model


def savings(log: Log, model: Model) -> Savings:
    return SavingsTracker(log, model).savings()


class SavingsTracker:
    """Keep one to follow a growing log: `savings` then reads only the new entries."""

    def __init__(self, log: Log, model: Model) -> None:
        self._log, self.model = log, model
        self._cache, self._position = PromptCache(), 0
        self._hides: dict[tuple[str, str], int] = {}  # tokens that a version hides, by origin and text
        self._restores: set[str | None] = set()
        self._hidden = 0
        self._freed = self._fetched = 0  # since the last request
        self._rewritten = False
        self._rows: list[RequestSaving] = []
        self._batches: dict[int, int] = {}  # tokens freed, by the index of the first request after

    def savings(self) -> Savings:
        for entry in self._log.entries[self._position :]:
            if isinstance(entry, Request):
                self._rows.append(self._price(entry))
            hidden = self._cache.follow(entry)
            if isinstance(entry, Message):
                self._add(entry)
            elif isinstance(entry, Change):
                self._change(entry, hidden)
        self._position = len(self._log.entries)
        rows, missed = [], False
        for index, row in enumerate(self._rows):
            if index in self._batches and (verdict := self._has_missed(index)) is not None:
                missed = verdict
            rows.append(RequestSaving(0, 0, 0, missed=True) if missed else row)
        net = sum(row.net_tokens for row in rows)
        return Savings(
            requests=tuple(rows),
            tokens=sum(row.tokens for row in rows),
            resent_tokens=sum(row.resent_tokens for row in rows),
            net_tokens=net,
            net_usd=self.model.usd(net),
            hidden_tokens=0 if missed else self._hidden,
            rewrites=len(self._batches),
            missed=missed,
        )

    def _add(self, message: Message) -> None:
        self._restores.update(call.id for call in message.calls if is_restore(call))
        if message.call_id in self._restores:
            self._restores.remove(message.call_id)
            self._hides[message.origin, message.text] = -message.tokens
            self._fetched += message.tokens
        self._hidden += self._hidden_by(message)

    def _change(self, change: Change, hidden: tuple[Message, ...]) -> None:
        before = sum(map(self._hidden_by, hidden))
        if change.reason in PRUNING and change.messages:
            freed = sum(message.tokens for message in hidden) - sum(message.tokens for message in change.messages)
            self._hides[change.messages[0].origin, change.messages[0].text] = before + freed
            self._freed += freed
        difference = sum(map(self._hidden_by, change.messages)) - before
        self._hidden += difference
        if change.reason in PRUNING or change.reason is Reason.BRING_BACK:
            self._rewritten = True
        elif change.reason is Reason.HOST and difference < 0 and self._freed:
            self._freed = max(self._freed + difference, 0)  # the host took a batch back before it was sent
            self._rewritten = self._freed > 0

    def _hidden_by(self, message: Message) -> int:
        return self._hides.get((message.origin, message.text), 0)

    def _price(self, request: Request) -> RequestSaving:
        cache, prices = self._cache, self.model.cache
        # Where the cache was lost anyway, every hidden token would have been written again.
        lost_anyway = cache.is_cold(request.time, self.model) or not self._rows
        resent = 0
        if self._rewritten and not lost_anyway:
            hit = next(cache.hits(request.time, self.model))
            resent = sum(message.tokens for message in cache.surface.messages[hit : cache.sent])
        net = self._hidden * (prices.write if lost_anyway else prices.hit) - resent * (prices.write - prices.hit)
        net -= self._fetched * (0 if lost_anyway else prices.write - prices.hit)
        if self._freed:
            self._batches[len(self._rows)] = self._freed
        self._freed, self._fetched, self._rewritten = 0, 0, False
        return RequestSaving(self._hidden, resent, net)

    def _has_missed(self, index: int) -> bool | None:
        """None where the measurements cannot tell."""
        if index == 0:
            return None
        before, after, freed = self._log.requests[index - 1], self._log.requests[index], self._batches[index]
        measured_before, measured_after = map(self._log.sizes.prompt_tokens, (index - 1, index))
        expected_growth = after.surface_tokens - before.surface_tokens
        if not measured_before or not measured_after or freed < max(MIN_TELLING_TOKENS, expected_growth + freed):
            return None
        tools_growth = after.request.tools_tokens - before.request.tools_tokens
        return measured_after - measured_before > expected_growth + tools_growth + 0.8 * freed
