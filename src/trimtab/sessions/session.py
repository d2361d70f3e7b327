"""One session: its log, what a person has asked for, and the changes that are due before the next request."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TypeVar

from msgspec import structs

from trimtab.analysis.impact import Impact
from trimtab.context.change import Change, Refusal
from trimtab.context.check import HostCapabilities, check
from trimtab.context.entries import Entry
from trimtab.context.log import Log
from trimtab.context.prices import Model
from trimtab.editing.due import next_edit
from trimtab.editing.editor import Outcome
from trimtab.editing.operations import AnyOperation, GetState, Notice, Redact
from trimtab.editing.state import EditState
from trimtab.editing.view import View
from trimtab.formats.wire.overflow import Overflow
from trimtab.judges.jev.judge import RemoteJudge
from trimtab.matching.client_history import ClientHistory
from trimtab.models.observed import ObservedLimits, last_request
from trimtab.models.pricing import PriceList
from trimtab.models.refusals import limits_to_fit, without_changes
from trimtab.models.resolve import resolve_model
from trimtab.pruning.accounting.savings import Savings, SavingsTracker
from trimtab.pruning.plan import Assessment, Plan, PruneInput
from trimtab.sessions.facts import HostFacts
from trimtab.sessions.outcomes import impact_of, outcome_of
from trimtab.sessions.planning import Planner, Planning
from trimtab.sessions.redacting import add_redaction, clean_store
from trimtab.sessions.state import SessionState
from trimtab.sessions.storage import NeverStored, Storage
from trimtab.settings.schema import Settings
from trimtab.store.database import StoreError, Superseded
from trimtab.store.records import Cursor, Profile, SessionKey
from trimtab.store.sessions import Store

MAX_RACES = 20  # A save is given up after it has lost to other processes this many times in a row.
LONG_PLAN_S = 0.05  # After a longer plan the store is asked again, since a person may have removed something meanwhile.

Result = TypeVar("Result")


class Session:
    """It holds its parts: the `SessionState` in memory, the `Storage` that saves that, and the `Planner` of batches.

    A host that keeps the log calls `due_edit` before a request until that is empty, and then plans a batch. It logs
    each batch in its own way, or calls `fail`, and gives what it logged to `extend` before it goes on. Where the client
    resends its history, the session `stores_log` itself, and `conversations/step.py` does all of that.
    """

    def __init__(
        self,
        key: SessionKey,
        capabilities: HostCapabilities,
        settings: Settings,
        store: Store,
        log: Log | None = None,
        *,
        stores_log: bool = False,
    ) -> None:
        self.key, self.id, self.store = key, key.id, store
        self.capabilities, self.settings, self.facts = capabilities, settings, HostFacts()
        self.state = state = SessionState(Log() if log is None else log)
        self.problems, self.report, self.resolve = state.problems, state.report, state.resolve
        self.watchers, self.notify, self.reload = state.watchers, state.notify, state.reload
        self.storage = storage = Storage(key, store, state, stores_log=stores_log)
        self.set_edit_state, self.use_redactions = storage.set_edit_state, storage.use_redactions
        # A host whose threads share a lock sets this, so that slow work does not hold them up.
        self.unlocked: Callable[[], AbstractContextManager[None]] = nullcontext
        self.prices = PriceList(settings)
        self.last_plan: Plan | None = None
        self.judge = RemoteJudge(key, settings, store) if settings.judge == "jev" else None
        self._refused_tokens: int | None = None
        # These are caches. Each is made anew when what it was made from has changed.
        self._observed = ObservedLimits(state.log)
        self._model: tuple[tuple[object, ...], Model] | None = None
        self._planners: dict[bool, Planner] = {}  # The key says whether it has a copy of the log.
        self._savings: tuple[Log, SavingsTracker] | None = None
        self._view: tuple[tuple[object, ...], View] | None = None

    @property
    def log(self) -> Log:
        return self.state.log

    @property
    def edit_state(self) -> EditState:
        return self.state.edit_state

    @property
    def profile(self) -> Profile:
        return self.state.profile

    @property
    def client_history(self) -> ClientHistory:
        return self.state.client_history

    @property
    def thread(self) -> str | None:
        return self.profile.thread

    @property
    def cursor(self) -> Cursor:
        return self.storage.cursor

    @property
    def version(self) -> int:
        cursor = self.cursor
        return cursor.edit_version + cursor.redactions_version + self.state.earlier_versions + len(self.log.entries)

    @property
    def realtime(self) -> bool:
        default = self.settings.apply_for_real and self.capabilities.writable
        return default if self.edit_state.realtime is None else self.edit_state.realtime

    @property
    def view(self) -> View:
        state = (self.log, len(self.log.entries), self.capabilities)
        view = self._view[1] if self._view and self._view[0] == state else None
        if view is None or view.edit_state != self.edit_state:
            view = View(self.log, self.edit_state, self.capabilities, earlier=view)
            self._view = (state, view)
        return view

    # The model, and what the session has cost.

    @property
    def model(self) -> Model:
        return self.model_named(None)

    @property
    def model_settings(self) -> Settings:
        """The settings, with those that the present model has of its own, and less the cuts that it refuses."""
        return without_changes(self.settings.for_model(self._model_name()), self.facts.model_facts.refused_changes)

    @property
    def accepted_tokens(self) -> int:
        """The longest prompt that the present model has accepted in this session."""
        return self._observed_limits().accepted_tokens(self._model_name())

    def model_named(self, name: str | None) -> Model:
        """A session may change its model. None means the present one."""
        name, facts = name or self._model_name(), self.facts
        observed = self._observed_limits().added_to(facts.model_facts, name)
        inputs = name, self.settings, observed, facts.cache, facts.compaction_style
        if self._model is None or self._model[0] != inputs:  # A request asks for it several times.
            self._model = inputs, resolve_model(*inputs)
        return self._model[1]

    def savings(self) -> Savings:
        model = self.model
        tracker = self._savings[1] if self._savings and self._savings[0] is self.log else None
        if tracker is None or _terms_of(tracker.model) != _terms_of(model):
            tracker = SavingsTracker(self.log, model, self.model_named)
            self._savings = self.log, tracker
        return tracker.savings()

    # The store.

    def load(self) -> None:
        """Take in what other processes have changed. It raises `StoreError`."""
        if self.storage.load():
            self._follow_profile()

    def start_over(self) -> None:
        """Drop what is only in memory. It raises `StoreError`."""
        self.storage.start_over()
        self._follow_profile()

    def refresh(self) -> None:
        """This is `load`, but if the store fails, the session says so and goes on."""
        try:
            self.load()
        except StoreError as error:
            if not self.capabilities.writable:  # It can be shown without the store, but never with a secret.
                self.use_redactions(self.store.redactions.copied(self.key.owner, error))
            self.report("store_unavailable", str(error))
        if self.judge and self.judge.failure:
            self.report("judge_failed", f"The local judge answers in place of Jev, because {self.judge.failure}.")
        else:
            self.resolve("judge_failed")

    def save(self, batch: Sequence[Change] = ()) -> bool:
        """Say whether it worked. It raises `Superseded` if another process has committed first."""
        try:
            self.storage.save(batch=batch)
        except StoreError as error:
            if not isinstance(error, NeverStored):
                self.report("store_unavailable", str(error))
            return False
        return True

    def save_despite_races(self, change: Callable[[], Result] | None = None) -> Result | None:
        """Make a change in memory and save. If another process was first, take its commit in and do both again."""
        for _ in range(MAX_RACES):
            result = change() if change else None
            try:
                self.save()
                break
            except Superseded:
                self.refresh()
        return result

    # The page calls these.

    def perform(self, operation: AnyOperation, *, cleans_store: bool = True, for_real: bool = False) -> Notice | None:
        """Once this returns an `ok` notice, the operation is on disk. `for_real` makes it no mere preview.

        After a redaction the store is cleaned, which is slow. Without `cleans_store`, the caller runs `clean_store`
        itself, and then calls `note_cleaning`.
        """
        if isinstance(operation, GetState):
            self.refresh()
            return None
        for _ in range(MAX_RACES):
            try:
                self.load()
                if operation.expected_version not in (None, self.version):
                    return Notice("error", "stale_version")
                outcome = self._outcome(operation, for_real)
                if isinstance(operation, Redact):
                    if outcome.notice and outcome.notice.kind == "ok":
                        self._redact(operation.text, cleans_store)
                elif outcome.edit_state != self.edit_state:
                    self.storage.save(outcome.edit_state)
            except Superseded:
                continue
            except StoreError as error:
                self.report("store_unavailable", str(error))
                break
            return outcome.notice
        return Notice("error", "store_unavailable")

    def note_cleaning(self, warnings: Sequence[str]) -> None:
        self.refresh()
        if warnings:
            self.report("text_may_remain", " ".join(warnings))
        else:
            self.resolve("text_may_remain")

    def preview(self, operation: AnyOperation, *, for_real: bool = False) -> tuple[Notice | None, Impact]:
        """What an operation would answer and do. Nothing changes."""
        outcome = self._outcome(operation, for_real)
        return outcome.notice, impact_of(outcome, self.view, self.capabilities, self.model)

    def dry_run(self) -> Plan:
        """The batch that `pruneNow` would make."""
        pruner = self._planner().pruner
        plan = pruner.plan(self.prune_input(time.time(), forced=True))
        pruner.remember(plan)
        return plan

    def assessments(self) -> Mapping[str, Assessment]:
        """They are keyed by origin, and each is worked out when it is looked up."""
        return self._planner().pruner.assess(self.prune_input(time.time()))

    # The host calls these.

    def extend(self, entries: Iterable[Entry]) -> None:
        """Log the entries in memory. A stored log leaves them to the next `save`."""
        (self.storage.stored_log or self.state).extend(entries)

    def describe(self, **changes: object) -> None:
        """Change fields of the profile. The facts follow, so that every process comes to the same limits."""
        self.state.profile = profile = structs.replace(self.profile, **changes)
        facts = self.facts
        facts.agent, facts.parent_id = profile.agent or facts.agent, profile.parent_id
        facts.inherited_requests = profile.inherited_requests
        facts.model, facts.model_facts = profile.model or facts.model, profile.model_facts

    def learn(self, **changes: object) -> None:
        """Change fields of the model's facts in the profile."""
        self.describe(model_facts=structs.replace(self.profile.model_facts, **changes))

    def next_edit(self) -> tuple[Change, ...]:
        """The changes of the first edit that waits. The edit state changes with it, but only in memory."""
        edit_state, changes = next_edit(self.edit_state, self.log, self.capabilities)
        if edit_state is not self.edit_state:
            self.set_edit_state(edit_state)
        return changes

    def due_edit(self) -> tuple[Change, ...]:
        """The edit is stored before the host logs it, or a crash between the two would leave it without an undo."""
        self.refresh()
        return self.save_despite_races(self.next_edit) or ()

    def fail(self, batch: str, code: str) -> None:
        """The host could not log a batch. An edit is then dropped, and the page says why."""
        self.save_despite_races(lambda: self.set_edit_state(self.edit_state.with_dropped(batch, code)))

    def start_planning(self, now: float, incoming_tokens: int = 0, *, on_copy: bool = False) -> Planning:
        forced = self.edit_state.prune_requested
        prune_input = self.prune_input(now, incoming_tokens, forced=forced)
        reason = self.why_not_prune(forced=forced)
        plan = Plan((), reason) if reason else None
        return Planning(self._planner(on_copy), prune_input, len(self.log.entries), self.edit_state, plan)

    def finish_planning(self, planning: Planning) -> tuple[Change, ...] | None:
        """The planned batch, once it has passed the check. None means that the session has changed meanwhile."""
        if planning.planner.has_copy and planning.duration_s > LONG_PLAN_S:
            self.refresh()
        plan, prune_input = planning.plan, planning.prune_input
        if (
            not (plan and planning.holds_for(self.log, self.edit_state))
            or prune_input.capabilities != self.capabilities
        ):
            return None
        self.last_plan = plan
        if self.why_not_prune(forced=prune_input.forced):
            return ()
        self._planner().pruner.remember(plan)
        self._refused_tokens = None
        if self.judge:  # Its answers serve a later step.
            self.judge.consult(self.log, self.edit_state.spared, self.edit_state.redactor)
        if prune_input.forced and plan.reason != "turn_running":
            self.set_edit_state(structs.replace(self.edit_state, prune_requested=False))
        if not plan.changes or self.settings.dry_run:
            return ()
        try:
            check(plan.changes, self.log.surface, self.capabilities, self.edit_state.spared)
        except Refusal as refusal:
            self.report("pruning_refused", refusal.code)
            return ()
        self.resolve("pruning_refused")
        return plan.changes

    def learn_refusal(self, overflow: Overflow, accepted_tokens: int = 0) -> None:
        """The provider has refused the present request as too large, so the next batch must make it fit.

        `accepted_tokens` is the longest prompt that the model has accepted in other sessions.
        """
        facts, accepted_tokens = self.facts, max(accepted_tokens, self.accepted_tokens)
        facts.model_facts, self._refused_tokens = limits_to_fit(facts.model_facts, overflow, self.log, accepted_tokens)

    def why_not_prune(self, *, forced: bool = False) -> str | None:
        if not self.capabilities.writable:
            return "not_live"
        if forced:
            return None
        if not self.settings.enabled:
            return "disabled"
        if self.edit_state.paused:
            return "paused"
        return "held_out" if self.profile.group == "held_out" else None

    def prune_input(self, now: float, incoming_tokens: int = 0, *, forced: bool = False) -> PruneInput:
        return PruneInput(
            now=now,
            model=self.model,
            capabilities=self.capabilities,
            pins=self.edit_state.spared,
            verdicts=self.judge.verdicts(self.log) if self.judge else {},
            incoming_tokens=incoming_tokens,
            forced=forced,
            refused_tokens=self._refused_tokens,
        )

    def _outcome(self, operation: AnyOperation, for_real: bool) -> Outcome:
        return outcome_of(operation, self.view, self.capabilities, self.model, realtime=for_real or self.realtime)

    def _redact(self, text: str, cleans_store: bool) -> None:
        add_redaction(self.store, self.key.owner, text)
        self.load()
        if cleans_store:
            with self.unlocked():
                cleaning = clean_store(self.store, self.key.owner)
            self.note_cleaning(cleaning.warnings)

    def _follow_profile(self) -> None:
        """A stored log's profile has come from the store, where another process may have changed it."""
        if self.storage.stored_log is None:
            return
        self.describe()
        restore_tool, reason = self.profile.restore_tool or self.capabilities.restore_tool, self.profile.plan_reason
        self.capabilities = replace(self.capabilities, restore_tool=restore_tool)
        if reason and (self.last_plan is None or self.last_plan.reason != reason):
            self.last_plan = Plan((), reason)

    def _model_name(self) -> str | None:
        last = last_request(self.log)
        return self.facts.model or (last.model if last else None)

    def _observed_limits(self) -> ObservedLimits:
        if self._observed.log is not self.log:
            self._observed = ObservedLimits(self.log)
        return self._observed

    def _planner(self, has_copy: bool = False) -> Planner:
        planner, settings = self._planners.get(has_copy), self.model_settings
        if planner is None or planner.source is not self.log or planner.settings != settings:
            planner = self._planners[has_copy] = Planner(self.log, settings, has_copy=has_copy)
        return planner


def _terms_of(model: Model) -> tuple[object, ...]:
    return model.name, model.cache, model.input_usd_per_mtok, model.limit_tokens, model.compaction_style
