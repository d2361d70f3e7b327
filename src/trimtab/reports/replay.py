"""What pruning would have done to a past session. The engine is real, the replies recorded, the cache modelled."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from msgspec import structs

from trimtab.analysis.waste import call_label
from trimtab.context.change import PRUNING, Change, Reason
from trimtab.context.check import HostCapabilities
from trimtab.context.log import Log, Request, Sent
from trimtab.context.message import Message
from trimtab.context.pairing import pairs
from trimtab.context.prices import Model
from trimtab.context.usage import Usage
from trimtab.formats.wire import MESSAGES
from trimtab.pruning.accounting.cache import PromptCache
from trimtab.pruning.accounting.savings import RequestSaving
from trimtab.sessions.session import HostFacts, Session
from trimtab.store.sessions import SessionKey, Store


@dataclass(frozen=True)
class Bill:
    tokens: int  # of the prompt
    input_cost: float  # the prompt's price, in uncached input tokens
    usd: float | None  # with the output


@dataclass(frozen=True)
class Step:
    """One request."""

    plain: Bill
    pruned: Bill


@dataclass(frozen=True)
class Cut:
    origin: str
    kind: Reason  # a trim or a receipt
    tool: str
    label: str  # the start of the call's arguments
    freed_tokens: int


@dataclass(frozen=True)
class Rewrite:
    request: int  # index into `Log.requests` of the first request that carried it
    reason: str  # a code of `pruning.reasons.SCHEDULE`
    cuts: tuple[Cut, ...]

    @property
    def freed_tokens(self) -> int:
        return sum(cut.freed_tokens for cut in self.cuts)


@dataclass(frozen=True)
class Replay:
    steps: tuple[Step, ...]  # one for each of `Log.requests`
    rewrites: tuple[Rewrite, ...]
    is_estimated: bool  # the log holds little or no usage, so even the figures without pruning are estimates

    @property
    def plain(self) -> Bill:
        return total(step.plain for step in self.steps)

    @property
    def pruned(self) -> Bill:
        return total(step.pruned for step in self.steps)


def total(bills: Iterable[Bill]) -> Bill:
    """One request without a price leaves the whole without one."""
    paid = [bill for bill in bills if bill.tokens]
    prices = [bill.usd for bill in paid if bill.usd is not None]
    usd = sum(prices) if paid and len(prices) == len(paid) else None
    return Bill(sum(bill.tokens for bill in paid), sum(bill.input_cost for bill in paid), usd)


def replay(session: Session, on_request: Callable[[], object] = lambda: None) -> Replay:
    """It changes nothing and asks no remote judge. It may run in a thread while the session's log grows."""
    log = session.log
    entries, requests = list(log.entries), iter(log.requests)
    twin, cache, usual = _Twin(session), PromptCache(), session.model
    # Among measured requests, one without usage was cut short, and nobody knows its price.
    is_estimated = 2 * sum(sent.request.usage is None for sent in log.requests) > len(log.requests)
    plain: list[tuple[Sent, Usage, Model]] = []
    for entry in entries:
        if isinstance(entry, Request):
            sent = next(requests)  # with the usage that came later
            model = session.model_named(sent.request.model) if sent.request.model else usual
            unmeasured = _estimated_usage(sent, cache, model) if is_estimated else Usage()
            plain.append((sent, sent.request.usage or unmeasured, model))
            twin.send(sent, model)
            on_request()
        elif isinstance(entry, Change):
            twin.follow(entry, log)
        elif isinstance(entry, Message):
            twin.session.extend([entry])
        cache.follow(entry)
    twin.session.store.close()
    steps = (_step(*one, saved) for one, saved in zip(plain, twin.session.savings().requests, strict=True))
    return Replay(tuple(steps), tuple(twin.rewrites), is_estimated)


def _step(sent: Sent, usage: Usage, model: Model, saved: RequestSaving) -> Step:
    cost = usage.uncached + usage.cache_read * model.cache.hit + usage.cache_write * model.cache.write
    # Savings are estimates, so they shrink with a prompt that was smaller than estimated.
    scale = min(usage.prompt / max(sent.surface_tokens, 1), 1)
    tokens, net = int(saved.tokens * scale), min(saved.net_tokens * scale, cost)
    usd = model.cost_usd(usage)
    pruned_usd = None if usd is None else usd - (model.usd(net) or 0)
    return Step(Bill(usage.prompt, cost, usd), Bill(usage.prompt - tokens, cost - net, pruned_usd))


def _estimated_usage(sent: Sent, cache: PromptCache, model: Model) -> Usage:
    hit = next(cache.hits(sent.request.time, model))
    prompt = sent.surface_tokens + sent.request.tools_tokens
    written = sum(message.tokens for message in cache.surface.messages[hit:]) if hit else prompt
    return Usage(cache_read=prompt - written, cache_write=written)


class _Twin:
    """The same session, with pruning."""

    def __init__(self, original: Session) -> None:
        settings = structs.replace(original.settings, enabled=True, dry_run=False, judge="local", heartbeat_file="")
        binds_reasoning = MESSAGES.binds_reasoning(original.model.name or "")
        capabilities = HostCapabilities(restore_tool="context_restore", binds_reasoning=binds_reasoning)
        self.session = Session(SessionKey("replay", original.id), capabilities, settings, Store(None))
        self.session.facts = HostFacts(window_tokens=original.facts.window_tokens, cache=original.facts.cache)
        self.rewrites: list[Rewrite] = []
        self._now = 0.0
        self._stands_for: dict[str, tuple[str, ...]] = {}  # ids in the original log, by the id of pruning's message

    def send(self, sent: Sent, model: Model) -> None:
        session, request = self.session, sent.request
        session.facts.model, self._now = model.name or "unknown", request.time or self._now
        if changes := session.due_pruning(self._now):
            reason = session.last_plan.reason if session.last_plan else ""
            self.rewrites.append(Rewrite(len(session.log.requests), reason, tuple(self._prune(changes))))
        usage = request.usage
        if usage and usage.prompt:
            usage = Usage(uncached=max(usage.prompt - sent.surface_tokens + session.log.surface.tokens, 1))
        session.extend([structs.replace(request, usage=usage)])

    def follow(self, change: Change, original: Log) -> None:
        """Make the host's change. Where it cuts through a receipt, the rest of that comes back whole."""
        span, behind = set(change.span), self._behind
        touched = [message for message in self.session.log.surface if not span.isdisjoint(behind(message))]
        ids = list(dict.fromkeys(old for message in touched for old in behind(message)))
        before = [original.messages[old] for old in ids[: ids.index(change.span[0])]] if span else []
        after = [original.messages[old] for old in ids[len(before) :] if old not in span]
        # Pruning that the log holds already is part of the session as it ran.
        reason = Reason.COMPACTION if change.reason in PRUNING else change.reason
        messages = (*before, *change.messages, *after)
        self.session.extend([structs.replace(change, reason=reason, span=_ids(touched), messages=messages)])

    def _behind(self, message: Message) -> tuple[str, ...]:
        return self._stands_for.get(message.id, (message.id,))

    def _prune(self, changes: Iterable[Change]) -> Iterator[Cut]:
        log = self.session.log
        calls = {log.surface.messages[result].id: call for _, result, call in pairs(log.surface.messages)}
        for change in changes:
            self.session.extend([change])
            hidden = log.changes[-1].hidden
            self._join(hidden, change.messages)
            cut = [calls[message.id] for message in hidden if message.id in calls and message not in change.messages]
            freed = sum(message.tokens for message in hidden) - sum(message.tokens for message in change.messages)
            tools = ", ".join(dict.fromkeys(call.name for call in cut))
            yield Cut(change.messages[-1].origin, change.reason, tools, call_label(cut[0]) if cut else "", freed)

    def _join(self, hidden: Iterable[Message], shown: Iterable[Message]) -> None:
        """All that one change shows stands for all that it hid, and so does whatever shares a part of that."""
        ids = tuple(dict.fromkeys(old for message in hidden for old in self._behind(message)))
        self._stands_for.update(dict.fromkeys(_ids(shown), ids))


def _ids(messages: Iterable[Message]) -> tuple[str, ...]:
    return tuple(message.id for message in messages)
