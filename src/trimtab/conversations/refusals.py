"""Answering a provider's refusal, so that a request which would have passed without trimtab passes with it.

Every remedy is stored with the conversation. So it also serves a host that cannot send a request again, where the next
attempt is the client's own, and may come to another process.
"""

from collections.abc import Callable, Iterable
from itertools import takewhile

from trimtab.context.change import MANUAL, PRUNING, Reason
from trimtab.context.entries import Applied
from trimtab.context.message import Source
from trimtab.conversations.describing import Incoming, upstream_memory, with_model_rules
from trimtab.conversations.intake import Intake
from trimtab.formats.wire import errors
from trimtab.formats.wire.overflow import Overflow
from trimtab.models.facts import AHEAD_OF_REASONING, CACHE_MARKS, EARLIER_PRUNING, HIDDEN_TOOLS, NEWEST_BATCH
from trimtab.models.refusals import stated_limits
from trimtab.sessions.session import Session

PAUSE_REQUESTS = 20  # Pruning pauses for this many requests after a refusal for which no kind of change is to blame.
# These only alter a text. They are blamed only where a refused request had no other new kind of change.
TEXT_CHANGES = frozenset({Reason.TRIM, Reason.REREAD, Reason.OLD_REMINDER})
CHANGE_NAMES: dict[str, str] = {
    Reason.TRIM: "trims",
    Reason.REREAD: "returned reads",
    Reason.RECEIPT: "receipts",
    Reason.FOLD: "folds",
    Reason.OLD_REASONING: "dropped reasoning",
    Reason.OLD_IMAGE: "dropped images",
    Reason.OLD_REMINDER: "dropped reminders",
    CACHE_MARKS: "cache marks",
    HIDDEN_TOOLS: "hidden tools",
}


class Remedies:
    """Those for one request. Each says whether it has changed the session, so that another attempt is worth making."""

    def __init__(self, session: Session, request: Incoming, now: float, *, is_logged: bool = False) -> None:
        """A request `is_logged` already where the host has taken it for accepted, since it may never hear more."""
        self._session, self._request = session, request
        self._accepted = session.log.requests[:-1] if is_logged else session.log.requests[:]
        self._since = self._accepted[-1].position if self._accepted else 0
        self._intake, self._memory = Intake(session, now), upstream_memory(session, request)

    @property
    def _suspects(self) -> frozenset[str]:
        return self._session.profile.model_facts.suspected_changes

    def for_overflow(self, overflow: Overflow, prune: Callable[[], object]) -> bool:
        """`prune` makes the batch that is due, and returns it."""
        session, was_unpruned = self._session, EARLIER_PRUNING in self._suspects
        session.learn(suspected_changes=frozenset())
        if was_unpruned:  # The provider takes the history neither pruned nor whole, so the agent must compact it.
            return False
        accepted_tokens = max(self._memory.accepted_tokens(), session.accepted_tokens)
        self._memory.note_overflow(overflow, accepted_tokens)
        session.learn_refusal(overflow, accepted_tokens)
        session.describe(model_facts=session.facts.model_facts)
        if may_prune(session) and prune():
            return True
        # Nothing more can go. What was cut in vain comes back, and a limit that was only guessed is forgotten.
        self._intake.withdraw_pruning(self._since)
        session.describe(model_facts=stated_limits(session.facts.model_facts, overflow, accepted_tokens))
        return False

    def for_error(self, status: int, text: str, *, has_own_marks: bool) -> bool:
        session = self._session
        has_reasoning = any(message.has_reasoning for message in session.log.surface)
        if errors.BOUND_ELSEWHERE in text and has_reasoning:
            if not session.capabilities.binds_reasoning:  # A gateway's alias does not show which model it stands for.
                self._stop(frozenset({AHEAD_OF_REASONING}))
                session.capabilities = with_model_rules(session, session.capabilities)
            # The log need not show all that the reasoning is bound to: another process may have answered while the
            # store failed, the session may have been forgotten since, or a redaction lifted.
            self._intake.drop_bound_reasoning()
            return EARLIER_PRUNING not in self._suspects or self._acquit()
        if has_own_marks and errors.is_about_cache_marks(status, text):
            self._stop(frozenset({CACHE_MARKS}))
            return True
        if not errors.may_be_about_change(status, text):
            return False
        if suspects := self._further_suspects(has_own_marks):
            session.learn(suspected_changes=suspects)
            session.report("provider_refused", session.edit_state.redactor.text(text))
            return True
        if errors.may_be_about_edit(status, text) and any(one.change.reason in MANUAL for one in self._unsent()):
            session.report("edit_refused", text)
        return self._acquit()

    def take_in_others(self, batch_reasons: Iterable[str]) -> bool:
        """Learn what other conversations have had refused. If a new batch holds any of that, it is taken back."""
        known = self._session.profile.model_facts.refused_changes
        if new := self._memory.facts().refused_changes - known:
            self._session.learn(refused_changes=known | new)
        return not new.isdisjoint(batch_reasons) and self._intake.withdraw_pruning(self._since)

    def settle(self) -> None:
        """The provider has accepted a request. If that went without the suspected changes, they were the cause."""
        session = self._session
        if not (suspects := self._suspects):
            return
        new = suspects - {NEWEST_BATCH, EARLIER_PRUNING}
        if EARLIER_PRUNING in suspects:
            self._intake.withdraw_all_pruning()
        if HIDDEN_TOOLS in suspects:
            session.describe(hidden_tools=frozenset())
        session.learn(suspected_changes=frozenset())
        if blamed := (new - TEXT_CHANGES) or new:
            self._stop(blamed)
            names = ", ".join(sorted(CHANGE_NAMES.get(one, one) for one in blamed))
            scope = "this conversation goes" if blamed <= TEXT_CHANGES else "requests to this model go"
            outcome = f"From now on, {scope} without {names}. `trimtab doctor --live` tries each change by itself."
        else:
            session.describe(pruning_resumes_at=len(session.log.requests) + PAUSE_REQUESTS)
            outcome = f"Pruning pauses for {PAUSE_REQUESTS} requests."
        session.report("provider_refused", f"{outcome} {session.problems.get('provider_refused', '')}".rstrip())

    def _further_suspects(self, has_own_marks: bool) -> frozenset[str]:
        """First what is new in this request. Then all pruning, which is dearer to lose, as the cache goes with it."""
        session, accepted = self._session, self._accepted_changes()
        others = {CACHE_MARKS: has_own_marks, HIDDEN_TOOLS: bool(session.profile.hidden_tools)}
        if not self._suspects:
            batch = self._cuts_in_view(self._unsent())
            if (new := batch.union(filter(others.get, others)) - accepted) or batch:
                self._intake.withdraw_pruning(self._since)
                return new | {NEWEST_BATCH}
        cuts = self._cuts_in_view(session.log.changes)
        if any(message.source is Source.FOLD for message in session.log.surface):  # An edit may have opened a part.
            cuts |= {Reason.FOLD.value}
        tools = {HIDDEN_TOOLS} if others[HIDDEN_TOOLS] else set()
        if EARLIER_PRUNING not in self._suspects and (cuts or tools - self._suspects):
            return (cuts - accepted) | tools | {EARLIER_PRUNING}
        return frozenset()

    def _acquit(self) -> bool:
        """The request fails without trimtab's changes too, so the client gets the provider's own error."""
        if self._suspects:
            self._session.learn(suspected_changes=frozenset())
            self._session.resolve("provider_refused")
        return False

    def _stop(self, changes: frozenset[str]) -> None:
        self._session.learn(refused_changes=self._session.profile.model_facts.refused_changes | changes)
        # No provider is known to refuse a changed text as such, so this conversation's text was the likelier cause.
        if shared := changes - TEXT_CHANGES:
            self._memory.note_refused(shared)

    def _unsent(self) -> list[Applied]:
        """The changes since the last request that the provider accepted."""
        return self._session.log.changes_between(self._since, len(self._session.log.entries))

    def _accepted_changes(self) -> frozenset[str]:
        """The kinds of change that this model has taken in this conversation."""
        log, request = self._session.log, self._request
        own = list(takewhile(lambda sent: sent.request.model == request.model, reversed(self._accepted)))
        if not own:
            return frozenset()
        others = {
            CACHE_MARKS: any(sent.request.marks for sent in own),
            HIDDEN_TOOLS: own[0].request.tools_tokens < sum(tool.tokens for tool in request.tools),
        }
        return self._cuts_in_view(log.changes_between(0, own[0].position)).union(filter(others.get, others))

    def _cuts_in_view(self, changes: Iterable[Applied]) -> frozenset[str]:
        surface, cuts = self._session.log.surface, (one.change for one in changes if one.change.reason in PRUNING)
        return frozenset(cut.reason.value for cut in cuts if surface.position(cut.messages[0].id) is not None)


def may_prune(session: Session) -> bool:
    """Whether the provider's refusals allow a new batch."""
    facts = session.profile.model_facts
    return not facts.suspected_changes and facts.refused_changes.isdisjoint({Reason.TRIM, Reason.REREAD})
