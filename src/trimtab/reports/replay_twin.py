"""A recorded session run again with pruning. It is the twin of the original: the same messages, and its own changes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from trimtab.analysis.waste import call_label
from trimtab.context.change import PRUNING, Change, Reason
from trimtab.context.check import HostCapabilities
from trimtab.context.families import binds_reasoning, can_drop_reasoning
from trimtab.context.log import Applied, Log, Request
from trimtab.context.message import Call, Message, Source
from trimtab.context.pairing import pairs
from trimtab.pruning.accounting.settled import wanted_marks
from trimtab.sessions.session import Session
from trimtab.sessions.stored_session import StoredSession
from trimtab.settings.schema import Settings
from trimtab.store.records import SessionKey
from trimtab.store.sessions import Store


@dataclass(frozen=True)
class ReplayedCut:
    origin: str
    kind: Reason
    tool: str  # This and the label are empty for a cut that belongs to no call, such as one of reasoning.
    label: str  # This is the start of the call's arguments.
    freed_tokens: int


@dataclass(frozen=True)
class ReplayedRewrite:
    request: int  # This is the index in `Log.requests` of the first request that carried it.
    reason: str  # This is a code of `pruning.reasons.SCHEDULE`.
    cuts: tuple[ReplayedCut, ...]

    @property
    def freed_tokens(self) -> int:
        return sum(cut.freed_tokens for cut in self.cuts)


class Twin:
    """Give it the original's entries in order. For a request, call `step` and then `send`."""

    def __init__(self, original: Session, recorded: Log, settings: Settings) -> None:
        settings = structs.replace(
            settings, enabled=True, dry_run=False, judge="local", heartbeat_file="", holdout="0%"
        )
        capabilities = HostCapabilities(restore_tool="context_restore")
        self.session = StoredSession(SessionKey("replay", original.id), capabilities, settings, Store(None))
        self.session.facts = replace(original.facts, usage=None, prompt_tokens=None)
        self.rewrites: list[ReplayedRewrite] = []
        self._recorded = recorded
        self._now = 0.0
        self._stands_for: dict[str, tuple[str, ...]] = {}  # Ids in the recorded log, by the id of pruning's message.

    @property
    def log(self) -> Log:
        return self.session.log

    def step(self, request: Request) -> list[Applied]:
        """Run the step that the proxy runs before a request, and return the changes that it made."""
        session, log = self.session, self.log
        self._now = request.time or self._now
        session.facts.model = request.model or session.facts.model
        name = session.model.name or ""
        session.capabilities = replace(
            session.capabilities, binds_reasoning=binds_reasoning(name), can_drop_reasoning=can_drop_reasoning(name)
        )
        before, count = list(log.surface), len(log.changes)
        session.step(self._now)
        changes = log.changes[count:]
        if changes:
            calls = {before[result].id: call for _, result, call in pairs(before)}
            cuts = tuple(self._cut(applied, calls) for applied in changes)
            reason = session.last_plan.reason if session.last_plan else ""
            self.rewrites.append(ReplayedRewrite(len(log.requests), reason, cuts))
        for applied in changes:
            self._join(applied.hidden, applied.change.messages)
        return changes

    def send(self, request: Request) -> None:
        """Log the request with the one cache mark for which Claude Code leaves room."""
        model = self.session.model
        marks: tuple[str, ...] = ()
        if self.rewrites and not model.caches_any_prefix:
            wanted = wanted_marks(self.log, model, self._now)
            lengths = wanted.settled[:1] if wanted.hit is None else (wanted.hit,)
            marks = tuple(self.log.surface.messages[length - 1].origin for length in lengths)
        self.session.buffer([structs.replace(request, marks=marks)])

    def add(self, message: Message) -> None:
        self.session.buffer([message])

    def follow(self, change: Change) -> None:
        """Make the host's change. Where it cuts through a receipt, the rest of that comes back whole."""
        span, recorded = set(change.span), self._recorded.messages
        touched = [message for message in self.log.surface if not span.isdisjoint(self._behind(message))]
        ids = list(dict.fromkeys(old for message in touched for old in self._behind(message)))
        before = [recorded[old] for old in ids[: ids.index(change.span[0])]] if span else []
        after = [recorded[old] for old in ids[len(before) :] if old not in span]
        # Pruning that the log holds already is part of the session as it ran.
        reason = Reason.COMPACTION if change.reason in PRUNING else change.reason
        if any(message.source is Source.SUMMARY for message in change.messages):
            # The agent compacted at the unpruned size. The twin must not take its own smaller size for the limit.
            reason = Reason.HOST
        messages = (*before, *change.messages, *after)
        self.session.buffer([structs.replace(change, reason=reason, span=_ids(touched), messages=messages)])

    def _cut(self, applied: Applied, calls: dict[str, Call]) -> ReplayedCut:
        change, sizes, request = applied.change, self._recorded.sizes, len(self.log.requests)
        cut = [calls[old.id] for old in applied.hidden if old.id in calls and old not in change.messages]
        return ReplayedCut(
            origin=change.messages[-1].origin,
            kind=change.reason if change.reason in PRUNING else Reason.OLD_REASONING,  # Bound reasoning had to go.
            tool=", ".join(dict.fromkeys(call.name for call in cut)),
            label=call_label(cut[0]) if cut else "",
            freed_tokens=sizes.total(applied.hidden, request) - sizes.total(change.messages, request),
        )

    def _behind(self, message: Message) -> tuple[str, ...]:
        return self._stands_for.get(message.id, (message.id,))

    def _join(self, hidden: Sequence[Message], shown: Sequence[Message]) -> None:
        """All that one change shows stands for all that it hid, and so does whatever shares a part of that."""
        ids = tuple(dict.fromkeys(old for message in hidden for old in self._behind(message)))
        self._stands_for.update(dict.fromkeys(_ids(shown), ids))


def _ids(messages: Iterable[Message]) -> tuple[str, ...]:
    return tuple(message.id for message in messages)
