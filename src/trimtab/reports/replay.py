"""What pruning would have done to a past session, and what that would have cost.

The engine is the real one, and the replies are the recorded ones. Without pruning, a request costs what was recorded.
With pruning, its prompt is smaller by what the twin session hides, measured with the sizes that the whole log shows.
Its cache hit follows the recorded one, so a cache that was lost stays lost; after a rewrite it is the longest entry
that the provider's rules leave. A reply that misses a fact pays for one more request that fetches the fact's message,
and later prompts carry that message.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec import structs

from trimtab.context.change import Change
from trimtab.context.log import Applied, Log, Request, Sent
from trimtab.context.message import Message, Role
from trimtab.context.usage import Usage
from trimtab.models.pricing import PriceList
from trimtab.pruning.accounting.cache import PromptCache
from trimtab.reports.replay_bill import Bill, bill_of, resized, total
from trimtab.reports.replay_facts import FactIndex, MissedFact
from trimtab.reports.replay_twin import ReplayedRewrite, Twin
from trimtab.sessions.session import Session
from trimtab.settings.schema import Settings

FETCH_OUTPUT_TOKENS = 80  # This is the size of a reply that only calls the restore tool.
# It is assumed that a model thinks again a share of the recent reasoning that it loses, and none of the older.
RECENT_REPLIES, RETHOUGHT_SHARE = 10, 0.25


@dataclass(frozen=True)
class RequestBills:
    plain: Bill
    pruned: Bill  # Its prices include any fetch that the reply needed. Its tokens are those of the pruned prompt alone.


@dataclass(frozen=True)
class Replay:
    steps: tuple[RequestBills, ...]  # There is one for each of `Log.requests`.
    rewrites: tuple[ReplayedRewrite, ...]
    is_estimated: bool  # The log holds little or no usage, so even the figures without pruning are estimates.
    dependent_replies: int  # So many replies used a fact that only tool output held, or missed one.
    misses: tuple[MissedFact, ...]
    fetches: Bill  # This is the part of `pruned` that paid for the requests that fetched what was missed.

    @property
    def plain(self) -> Bill:
        return total(step.plain for step in self.steps)

    @property
    def pruned(self) -> Bill:
        return total(step.pruned for step in self.steps)

    @property
    def intact_replies(self) -> int:
        """How many of the dependent replies still had all that they used."""
        return self.dependent_replies - len({miss.request for miss in self.misses})

    @property
    def intact_share(self) -> float | None:
        return self.intact_replies / self.dependent_replies if self.dependent_replies else None

    @property
    def saved_tokens(self) -> int:
        return self.plain.tokens - self.pruned.tokens

    @property
    def saved_usd(self) -> float | None:
        plain, pruned = self.plain.usd, self.pruned.usd
        return None if plain is None or pruned is None else plain - pruned


def replay(
    session: Session, on_request: Callable[[], object] = lambda: None, settings: Settings | None = None
) -> Replay:
    """It changes nothing and asks no remote judge. It may run in a thread while the session's log grows."""
    return replays(session, [settings or session.settings], on_request)[0]


def replays(session: Session, variants: Sequence[Settings], on_request: Callable[[], object]) -> list[Replay]:
    """One replay with each of several settings."""
    recorded = Log(list(session.log.entries))
    facts = FactIndex(recorded)
    return [_Run(session, recorded, facts, settings).play(on_request) for settings in variants]


class _Run:
    def __init__(self, session: Session, recorded: Log, facts: FactIndex, settings: Settings) -> None:
        self._recorded, self._sizes, self._facts = recorded, recorded.sizes, facts
        self._twin, self._prices = Twin(session, recorded, settings), PriceList(settings)
        self._plain_cache, self._twin_cache, self._followed = PromptCache(recorded), PromptCache(recorded), 0
        # Among measured requests, one without usage was cut short, and nobody knows its price.
        self._is_estimated = 2 * sum(sent.request.usage is None for sent in recorded.requests) > len(recorded.requests)
        self._writes = Usage(cache_write=1) if self._is_estimated else recorded.usage
        self._hidden_tokens, self._has_changed = 0, False
        self._last_plain = self._last_pruned = Usage()
        self._last_request = Request()
        self._steps: list[RequestBills] = []
        self._dependent_replies = 0
        self._misses: list[MissedFact] = []
        self._fetched: list[Message] = []  # The model has fetched these back, and its context carries them.
        self._fetches: list[Bill] = []

    def play(self, on_request: Callable[[], object]) -> Replay:
        awaits_reply = False
        for entry in self._recorded.entries:
            if isinstance(entry, Request):
                self._send(self._recorded.requests[len(self._steps)])  # That one has the usage that came later.
                awaits_reply = True
                on_request()
            elif isinstance(entry, Change):
                self._twin.follow(entry)
                self._has_changed = True
            elif isinstance(entry, Message):
                if awaits_reply and entry.role is Role.ASSISTANT:
                    self._check(entry)
                    awaits_reply = False
                self._twin.add(entry)
            self._plain_cache.follow(entry)
        self._twin.session.store.close()
        return Replay(
            steps=tuple(self._steps),
            rewrites=tuple(self._twin.rewrites),
            is_estimated=self._is_estimated,
            dependent_replies=self._dependent_replies,
            misses=tuple(self._misses),
            fetches=total(self._fetches),
        )

    def _send(self, sent: Sent) -> None:
        index, twin, whole = len(self._steps), self._twin, self._plain_cache.surface
        changes = twin.step(sent.request)
        for entry in twin.log.entries[self._followed :]:
            self._twin_cache.follow(entry)
        self._followed = len(twin.log.entries)
        if twin.rewrites and (changes or self._has_changed or self._sizes.has_forgotten_at(index)):
            self._hidden_tokens = self._sizes.total(whole, index) - self._sizes.total(twin.log.surface, index)
            self._fetched = [message for message in self._fetched if whole.current(message.origin)]
        self._has_changed = False

        plain = sent.request.usage or (self._estimated_usage(sent) if self._is_estimated else Usage())
        pruned = self._pruned_usage(plain, sent, is_rewritten=bool(changes))
        twin.send(structs.replace(sent.request, usage=sent.request.usage and pruned))
        self._last_request = structs.replace(sent.request, model=sent.request.model or twin.session.facts.model)
        paid = pruned
        if plain.prompt:
            self._last_plain, self._last_pruned = plain, pruned
            paid = structs.replace(pruned, output=pruned.output + self._rethought_tokens(changes))
            if carried := self._sizes.total(self._fetched, index):
                hit = carried if pruned.cache_read > pruned.prompt / 2 else 0
                paid = resized(paid, pruned.prompt + carried, pruned.cache_read + hit, self._writes)
        bill = self._bill(paid)
        self._steps.append(RequestBills(self._bill(plain), Bill(pruned.prompt, bill.input_cost, bill.usd, bill.cost)))

    def _bill(self, usage: Usage) -> Bill:
        return bill_of(structs.replace(self._last_request, usage=usage), self._prices, self._twin.session.model.cache)

    def _estimated_usage(self, sent: Sent) -> Usage:
        cache = self._plain_cache
        hit = next(cache.hits(sent.request.time, self._twin.session.model))
        prompt = sent.surface_tokens + sent.request.tools_tokens
        written = sum(message.tokens for message in cache.surface.messages[hit:]) if hit else prompt
        return Usage(cache_read=prompt - written, cache_write=written)

    def _pruned_usage(self, plain: Usage, sent: Sent, *, is_rewritten: bool) -> Usage:
        if not plain.prompt or not (self._hidden_tokens or is_rewritten):
            return plain
        index, cache = len(self._steps), self._twin_cache
        # Sizes are estimates, so the hidden part shrinks with a prompt that was smaller than estimated.
        hidden = int(self._hidden_tokens * min(plain.prompt / max(sent.surface_tokens, 1), 1))
        prompt = max(plain.prompt - hidden, min(self._sizes.fixed_tokens(index), plain.prompt), 1)
        hit = self._recorded_hit(plain, index)
        if cache.unchanged < cache.sent:
            length = next(cache.hits(sent.request.time, self._twin.session.model))
            kept = prompt - self._sizes.total(cache.surface.messages[length:], index)
            hit = min(hit, max(kept, self._sizes.fixed_tokens(index)))
        return resized(plain, prompt, hit, self._writes)

    def _recorded_hit(self, plain: Usage, index: int) -> int:
        """The recorded hit, less what pruning had hidden of it. That is taken to be spread evenly over the history."""
        read = min(plain.cache_read, plain.prompt)
        fixed = min(self._sizes.fixed_tokens(index), read)
        history, hidden = self._last_plain.prompt - fixed, self._last_plain.prompt - self._last_pruned.prompt
        return read - round(hidden * min((read - fixed) / history, 1)) if history > 0 else read

    def _rethought_tokens(self, changes: Sequence[Applied]) -> int:
        if not changes:
            return 0
        replies = [message for message in self._plain_cache.surface if message.role is Role.ASSISTANT]
        recent, index = {reply.origin for reply in replies[-RECENT_REPLIES:]}, len(self._steps)

        def reasoning(messages: Sequence[Message]) -> int:
            return sum(self._sizes.reasoning_tokens(message, index) for message in messages if message.origin in recent)

        lost = sum(reasoning(applied.hidden) - reasoning(applied.change.messages) for applied in changes)
        return round(RETHOUGHT_SHARE * lost)

    def _check(self, reply: Message) -> None:
        index = len(self._steps) - 1
        check = self._facts.check(reply, index, self._plain_cache.surface, self._twin.log.surface)
        self._dependent_replies += check.is_dependent
        self._misses += check.misses
        known = len(self._fetched)
        for miss in check.misses:
            if not any(self._facts.holds(message, miss.fact) for message in self._fetched):
                self._fetched.append(miss.source)
        step = self._steps[index]
        if len(self._fetched) > known and step.pruned.tokens:
            cached = step.pruned.tokens + self._sizes.total(self._fetched[:known], index)
            prompt = cached + self._sizes.total(self._fetched[known:], index)
            hit = cached if self._is_estimated or self._writes.cache_read else 0
            fetch = self._bill(resized(Usage(output=FETCH_OUTPUT_TOKENS), prompt, hit, self._writes))
            self._fetches.append(fetch)
            both = total([step.pruned, fetch])
            self._steps[index] = RequestBills(
                step.plain, Bill(step.pruned.tokens, both.input_cost, both.usd, both.cost)
            )
