"""One session: its log, what a person has asked for, and the step that turns both into changes."""

import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from msgspec import structs

from trimtab.analysis.impact import Impact, impact, with_prompt_change
from trimtab.context.change import Change, Refusal
from trimtab.context.check import HostCapabilities, check
from trimtab.context.log import Entry, Log, total_by_model
from trimtab.context.message import short_id
from trimtab.context.prices import CachePrices, Model
from trimtab.context.usage import Usage
from trimtab.editing.editor import Editor, Outcome
from trimtab.editing.operations import AnyOperation, GetState, Notice
from trimtab.editing.planning import prepare
from trimtab.editing.state import EditState, Kind, Stage
from trimtab.editing.view import View
from trimtab.judges.jev.judge import RemoteJudge
from trimtab.models.facts import ModelFacts
from trimtab.models.observed import ObservedLimits, last_request
from trimtab.models.resolve import resolve_model
from trimtab.pruning.accounting.savings import Savings, SavingsTracker
from trimtab.pruning.plan import Assessment, Plan, PruneInput
from trimtab.pruning.pruner import Pruner
from trimtab.settings.schema import Settings
from trimtab.store.database import StoreError
from trimtab.store.sessions import SessionKey, Store, Superseded


@dataclass
class HostFacts:
    """What a host knows beyond the log. It may set these at any time; None means that it does not know."""

    agent: str = ""
    parent_id: str | None = None
    model: str | None = None  # of the next request; otherwise the last one's is used
    window_tokens: int | None = None  # what a prompt may use
    compacts_at_tokens: int | None = None  # the agent's settings make it compact at this size
    learned: ModelFacts = field(default_factory=ModelFacts)  # what requests and replies have shown
    cache: CachePrices | None = None
    usage: Usage | None = None  # the host's own total
    prompt_tokens: int | None = None  # the host's own measure of the context now
    uploads_log: bool = False  # the host sends its raw log out, deleted text included


class Session:
    """For a host that holds the log. The host calls `due_edit` until it is empty, then `due_pruning`.

    It logs each batch in its own way, or reports `fail`, and hands what it logged to `extend` before it asks again.
    """

    def __init__(
        self, key: SessionKey, capabilities: HostCapabilities, settings: Settings, store: Store, log: Log | None = None
    ) -> None:
        self.key, self.capabilities, self.settings, self.store = key, capabilities, settings, store
        self.log = Log() if log is None else log
        self.facts = HostFacts()
        self.edit_state = EditState()
        self.last_plan: Plan | None = None
        self.problems: dict[str, str] = {}  # what the page shows on top: a code, and the detail in English
        self.watchers: set[Callable[[], None]] = set()
        self.judge = RemoteJudge(key, settings, store) if settings.judge == "jev" else None
        self._edit_state_version = 0
        self._earlier_entries = 0  # of logs that `reload` replaced, so that the version never falls
        self._pruner, self._observed = Pruner(self.log, settings), ObservedLimits(self.log)
        self._account: SavingsTracker | None = None
        self._view: tuple[tuple[object, ...], View] | None = None

    @property
    def id(self) -> str:
        return self.key.id

    @property
    def version(self) -> int:
        return self._edit_state_version + self._earlier_entries + len(self.log.entries)

    @property
    def realtime(self) -> bool:
        default = self.settings.apply_for_real and self.capabilities.writable
        return default if self.edit_state.realtime is None else self.edit_state.realtime

    @property
    def model(self) -> Model:
        return self.model_named(None)

    @property
    def cost_usd(self) -> float | None:
        """At list prices. None without usage, or if any of it was on a model with no known price."""
        costs = [self.model_named(name).cost_usd(usage) for name, usage in self.usage_by_model().items()]
        return None if not costs or None in costs else sum(filter(None, costs))

    def model_named(self, name: str | None) -> Model:
        """A session may change its model. None means the present one."""
        facts, last = self.facts, last_request(self.log)
        name = name or facts.model or (last.model if last else None)
        compacts_at_tokens = facts.compacts_at_tokens or facts.learned.compacts_at_tokens
        compacted_at_tokens = self._observed.compacted_at_tokens(name, only_mid_turn=bool(compacts_at_tokens))
        known = structs.replace(
            facts.learned,
            window_tokens=facts.window_tokens or facts.learned.window_tokens,
            compacts_at_tokens=compacts_at_tokens,
            compacted_at_tokens=compacted_at_tokens or facts.learned.compacted_at_tokens,
            accepted_tokens=self._observed.accepted_tokens(name),
            cache_ttl_s=facts.learned.cache_ttl_s or (last.cache_ttl_s if last else None),
        )
        return resolve_model(name, self.settings, known, facts.cache)

    def usage_by_model(self) -> dict[str | None, Usage]:
        totals = total_by_model(sent.request for sent in self.log.requests)
        # The host's own total may hold requests that its log does not show, but it names no model.
        return {next(iter(totals), None): self.facts.usage} if self.facts.usage and len(totals) < 2 else totals

    @property
    def view(self) -> View:
        state = (len(self.log.entries), self.capabilities)
        view = self._view[1] if self._view and self._view[0] == state else None
        if view is None or view.edit_state != self.edit_state:
            view = View(self.log, self.edit_state, self.capabilities, earlier=view)
            self._view = (state, view)
        return view

    # For the page.

    def perform(self, operation: AnyOperation) -> Notice | None:
        """Once this returns an `ok` notice, the operation is on disk."""
        while True:
            self.refresh()
            if not isinstance(operation, GetState) and operation.expected_version not in (None, self.version):
                return Notice("error", "stale_version")
            outcome = self._outcome(operation)
            try:
                self._save(outcome.edit_state)
            except Superseded:
                if self._take_stored_edit_state():
                    continue
                return Notice("error", "store_unavailable")
            except StoreError as error:
                self.report("store_unavailable", str(error))
                return Notice("error", "store_unavailable")
            return outcome.notice

    def rehearse(self, operation: AnyOperation) -> tuple[Notice | None, Impact]:
        """What an operation would answer and do. Nothing changes."""
        outcome = self._outcome(operation)
        surface = self.view.surface
        if any(surface.position(change.span[0]) is None for change in outcome.changes):
            surface = self.log.surface  # a restore is planned without the previews
        changes = outcome.changes
        if any(edit.kind is Kind.PROMPT for edit in (*self.edit_state.edits, *outcome.edit_state.edits)):
            after = View(self.log, outcome.edit_state, self.capabilities)
            changes, surface = with_prompt_change(changes, surface, self.view, after)
        return outcome.notice, impact(changes, surface, self.log, self.model, time.time())

    def dry_run(self) -> Plan:
        """The batch that `pruneNow` would make."""
        return self._pruner.plan(self._situation(time.time(), forced=True))

    def assessments(self) -> Mapping[str, Assessment]:
        """By origin. Each is worked out when it is looked up."""
        return self._pruner.assess(self._situation(time.time()))

    def savings(self) -> Savings:
        if self._account is None or self._account.model != self.model:
            self._account = SavingsTracker(self.log, self.model)
        return self._account.savings()

    def refresh(self) -> None:
        """Take in what another process has changed, and how the remote judge has fared."""
        self._take_stored_edit_state()
        if self.judge and self.judge.failure:
            self.report("judge_failed", f"The local judge answers in place of Jev, because {self.judge.failure}.")
        else:
            self.resolve("judge_failed")

    # For the host.

    def extend(self, entries: Iterable[Entry]) -> None:
        size = len(self.log.entries)
        for entry in entries:
            self.log.append(entry)
        if len(self.log.entries) > size:
            self.notify()

    def reload(self, log: Log) -> None:
        """For a log file that was revised, and not only extended."""
        self._earlier_entries += len(self.log.entries) + 1
        self.log, self._pruner, self._account, self._view = log, Pruner(log, self.settings), None, None
        self._observed = ObservedLimits(log)
        self.notify()

    def due_edit(self) -> tuple[Change, ...]:
        """The changes of the oldest queued edit that the log does not show yet."""
        self.refresh()
        for edit in self.edit_state.real_edits if self.capabilities.writable else ():
            if edit.kind is Kind.PROMPT or edit.stage(self.log) is Stage.APPLIED:
                continue
            try:
                sent, changes = prepare(edit, self.edit_state, self.log, self.capabilities)
            except Refusal as refusal:
                self.fail(edit.id, refusal.code)
                continue
            # Stored first: a crash between the two must not leave a logged edit that cannot be undone.
            if not self._update(self.edit_state.with_edit(sent)):
                return self.due_edit()
            if changes:
                return changes
        return ()

    def due_pruning(self, now: float, incoming_tokens: int = 0) -> tuple[Change, ...]:
        """The batch that this request should carry. Most often there is none."""
        forced = self.edit_state.prune_requested
        if reason := self._why_not_prune(forced):
            self.last_plan = Plan((), reason)
            return ()
        self.last_plan = plan = self._pruner.plan(self._situation(now, incoming_tokens, forced))
        if self.judge:
            self.judge.consult(self.log, self.edit_state.spared)  # its answers serve a later step
        if forced:
            self._update(structs.replace(self.edit_state, prune_requested=False))
        if not plan.changes or self.settings.dry_run:
            return ()
        try:
            check(plan.changes, self.log.surface, self.capabilities, self.edit_state.spared)
        except Refusal as refusal:
            self.report("pruning_refused", refusal.code)
            return ()
        self.resolve("pruning_refused")
        return plan.changes

    def fail(self, batch: str, code: str) -> None:
        """The host could not log a batch. An edit is dropped, and the page says why."""
        while not self._update(structs.replace(self.edit_state.without_edit(batch), apply_error=code)):
            pass

    def report(self, code: str, detail: str = "") -> None:
        if self.problems.get(code) != detail:
            self.problems[code] = detail
            self.notify()

    def resolve(self, code: str) -> None:
        if self.problems.pop(code, None) is not None:
            self.notify()

    def notify(self) -> None:
        for watcher in tuple(self.watchers):
            watcher()

    def _why_not_prune(self, forced: bool) -> str | None:
        if not self.capabilities.writable:
            return "not_live"
        if forced:
            return None
        return "disabled" if not self.settings.enabled else "paused" if self.edit_state.paused else None

    def _situation(self, now: float, incoming_tokens: int = 0, forced: bool = False) -> PruneInput:
        verdicts = self.judge.verdicts(self.log) if self.judge else {}
        return PruneInput(now, self.model, self.capabilities, self.edit_state.spared, verdicts, incoming_tokens, forced)

    def _outcome(self, operation: AnyOperation) -> Outcome:
        new_id = short_id(secrets.token_hex())
        editor = Editor(self.view, self.capabilities, realtime=self.realtime, now=time.time(), new_id=new_id)
        return editor.perform(operation)

    def _take_stored_edit_state(self) -> bool:
        """Whether the store had a newer desk that could be read."""
        try:
            stored = self.store.edit_state(self.key, self._edit_state_version)
        except StoreError as error:
            self.report("store_unavailable", str(error))
            return False
        if stored:
            self._edit_state_version, self.edit_state = stored
            self.notify()
        return stored is not None

    def _save(self, edit_state: EditState) -> None:
        if edit_state != self.edit_state:
            self.store.save_edit_state(self.key, self._edit_state_version, edit_state)
            self._edit_state_version, self.edit_state = self._edit_state_version + 1, edit_state
            self.resolve("store_unavailable")
            self.notify()

    def _update(self, edit_state: EditState) -> bool:
        """Save in a step, which goes on without the store. False if another process has changed the desk first."""
        try:
            self._save(edit_state)
        except Superseded:
            if self._take_stored_edit_state():
                return False
            self.edit_state = edit_state  # the newer one cannot be read
        except StoreError as error:
            self.edit_state = edit_state
            self.report("store_unavailable", str(error))
        return True
