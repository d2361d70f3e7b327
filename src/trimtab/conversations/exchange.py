"""One request of a client that resends its history, from the body that came in to the provider's reply."""

import logging
import math
import secrets
from contextlib import suppress
from functools import partial

from trimtab.context.change import Change
from trimtab.context.check import HostCapabilities
from trimtab.context.message import short_id
from trimtab.context.redaction import Redactor
from trimtab.context.turns import is_answer
from trimtab.context.usage import Usage
from trimtab.conversations.checkpoint import Checkpoint
from trimtab.conversations.conversations import Conversations
from trimtab.conversations.describing import Incoming, describe, share_compaction, with_model_rules
from trimtab.conversations.following import Follower
from trimtab.conversations.hidden_tools import choose_hidden_tools
from trimtab.conversations.intake import Intake
from trimtab.conversations.metering import follow_meter, record_reading, renew_fit
from trimtab.conversations.outages import MayResendRemoved
from trimtab.conversations.outgoing import Outgoing, Written
from trimtab.conversations.placing import Placer
from trimtab.conversations.recording import Recorder, only_calls_agent
from trimtab.conversations.refusals import Remedies, may_prune
from trimtab.conversations.removals import all_removals, may_have_edits, wording_of
from trimtab.conversations.step import apply_edits, take_step
from trimtab.conversations.text_compaction import edited_text_compaction, is_text_compaction
from trimtab.formats.wire.content import Object
from trimtab.formats.wire.dialect import Dialect, output_limit
from trimtab.formats.wire.errors import is_about_key
from trimtab.formats.wire.history import TooDeep, TooLarge
from trimtab.formats.wire.overflow import overflow_in
from trimtab.formats.wire.replies import Reply, error_text, stream_error
from trimtab.matching.comparison import Comparison
from trimtab.matching.match import Threads
from trimtab.matching.recognition import Removal
from trimtab.pruning.accounting.prompt_size import prompt_size
from trimtab.quota.readings import Metered
from trimtab.sessions.facts import Caller
from trimtab.sessions.session import Session
from trimtab.store.database import StoreError, Superseded
from trimtab.store.records import RequestRecord

MAX_RACES = 8  # A request is given up after it has lost to other processes this many times in a row.
UNLOCKED_ATTEMPTS = 2  # Later attempts plan under the lock, so that two requests cannot keep undoing each other.
MAX_OVERFLOWS = 8
NOT_SENT = "This request failed, and was not sent as it came, since it may hold text that you removed."

logger = logging.getLogger(__name__)


class Exchange:
    """A host calls `begin` and sends `body`. While `refused` returns True, it sends `body` again.

    Then it calls `finish`. A `body` of None means the client's own, byte for byte. Threads may run several at once.
    """

    def __init__(
        self, conversations: Conversations, dialect: Dialect, body: Object, caller: Caller, *, in_threads: bool = False
    ) -> None:
        """With `in_threads`, planning lets other threads go on, at the price of a second copy of the log.

        An ordinary request is then also stored only once it is on its way, by `while_answering` or whatever follows.
        """
        self.conversations, self._in_threads = conversations, in_threads
        self.caller, self._threads = caller, Threads(caller.thread, caller.parent_thread)
        self._placer, items = Placer(conversations, self._threads), dialect.items(body)
        history = conversations.read(dialect, items[dialect.head_size(items) :])
        self._request = Incoming(dialect, body, caller, history, dialect.tool_definitions(body))
        self.body: Object | None = None
        self.session: Session | None = None  # It stays None for a request that is no step of a conversation.
        self.usage: Usage | None = None
        self.metered: Metered | None = None  # A host that sees the reply's headers sets this.
        self.request_id = short_id(secrets.token_hex())
        self.is_trial = False  # It goes without changes that a refusal has put under suspicion.
        self._tip = b""  # The reply follows this node.
        self._recorder: Recorder | None = None
        self._overflows = 0  # The provider has refused it for its size this often.
        self._written = Written(None)
        self._checkpoint: Checkpoint | None = None

    @property
    def was_accepted(self) -> bool:
        return self._recorder is not None

    @property
    def is_conversation_in_use(self) -> bool:
        return self.session is not None and self.conversations.locks.is_taken(self.session.key)

    @property
    def withholds_text(self) -> bool:
        """Whether the client's own body may hold text that a person has removed from `body`."""
        state = self.session.edit_state if self.session else None
        return self.body is not None and (state is None or state.removes_text or bool(state.redactions))

    @property
    def awaits_person(self) -> bool:
        """Whether the conversation's last message is an answer. `while_answering` can then prepare a fold."""
        return self.session is not None and any(map(is_answer, self.session.log.surface.messages[-1:]))

    def begin(self, now: float, *, is_side_request: bool = False) -> "Exchange":
        """A side request, such as a count of tokens, carries the conversation's changes but is not logged."""
        with self.conversations.working(self.session):
            try:
                if not self._request.history:
                    self._redact_only(self.conversations.redactor())
                elif is_side_request:
                    self._preview(now)
                else:
                    self._prepare(now)
            except (TooDeep, TooLarge, MayResendRemoved):
                raise
            except Exception as error:
                logger.exception("A request could not be prepared")
                self._recover(now, error)
        return self

    def while_answering(self, now: float) -> None:
        """Use the time while the model answers to store the request, and to make the next one's plan cheap."""
        with self.conversations.working(self.session):
            if (session := self.session) is None:
                return
            if self.was_accepted or not self.caller.is_key_unchecked:
                session.save_despite_races()
            if session.storage.is_forgotten:
                return
            planning = session.start_planning(now, on_copy=True)
        planning.prepare()
        renew_fit(session, self.metered)

    def refused(self, now: float, status: int, data: bytes) -> bool:
        """The provider has answered with an error. True means that `body` has changed, and is worth sending again."""
        with self.conversations.working(self.session):
            if (session := self.session) is None:
                return False
            session.refresh()  # A person may have removed something since the request went out.
            checkpoint, self._checkpoint = self._checkpoint, None  # It does not cover what a remedy changes.
            if self.caller.is_key_unchecked and is_about_key(status, error_text(data)):
                self._discard(session, checkpoint)
                return False
            try:
                is_current = session.client_history.tip == self._tip and session.capabilities.writable
                if is_current and self._try_again(session, now, status, data):
                    Intake(session, now).follow_redactions(self._request)
                    apply_edits(session, now)
                    session.save()
                    self._write(session, now)
                    return True
            except Superseded:
                session.refresh()
            record_reading(session, self.metered, now)
            session.storage.unsaved_requests.append(
                RequestRecord(self.request_id, now, self._request.model or "", True)
            )
            session.save_despite_races()
            return False

    def accepted(self, now: float) -> None:
        """The provider has begun to answer. A request that failed is not logged, since no model or cache saw it."""
        with self.conversations.working(self.session):
            if self.session and self._recorder_at(now):
                self.session.save_despite_races()

    def may_store_later(self, reply: Reply) -> bool:
        """Whether the client may have the whole reply before `finish` has stored it.

        It may if its next request brings the reply again, so that a crash in between loses no message.
        """
        request = self._request
        is_sent_back = only_calls_agent(reply) and not request.dialect.may_keep_reply(request.body)
        return is_sent_back and not self.conversations.has_replicas and not self.is_conversation_in_use

    def finish(self, now: float, reply: Reply, accepted_at: float | None = None, *, shares_later: bool = False) -> None:
        """With `shares_later`, the host calls `share_size` itself, once the client has its reply."""
        self.usage = reply.usage
        with self.conversations.working(self.session):
            if recorder := self._recorder_at(now if accepted_at is None else accepted_at):
                recorder.finish(now, reply)
        if not shares_later:
            self.share_size()

    def share_size(self) -> None:
        """Let the owner's other conversations know that the model takes a prompt of this size."""
        if self._recorder and self.usage:
            self._recorder.share_size(self.usage)

    def _prepare(self, now: float) -> None:
        request = self._request
        if earlier_reply := request.dialect.server_history(request.body):
            self._watch(earlier_reply, now)
        elif is_text_compaction(request.history.messages) and not request.tools:
            self.body = edited_text_compaction(self.conversations, request)
        elif output_limit(request.body) in (0, 1) and self._is_cache_warming():
            self._preview(now)
        else:
            self._step(now)

    def _step(self, now: float) -> None:
        for attempt in range(MAX_RACES):
            self.session = session = self._placer.place(self._request.history)
            removals = self._removals(session)
            checkpoint = Checkpoint(session) if self.caller.is_key_unchecked else None
            intake = self._take_in(session, now, removals)
            self._tip = session.client_history.tip
            self.conversations.memory.keep(session).history = self._request.history
            share_compaction(session, self._request)
            # A retry or a rewind starts as an earlier request did, and a batch would lose that one's cache.
            repeats = intake.has_gone_back and prompt_size(session.log).used_tokens < (
                session.model.limit_tokens or math.inf
            )
            is_paused = len(session.log.requests) < session.profile.pruning_resumes_at
            try:
                batch = self._batch(session, now, attempt, may_prune(session) and not repeats and not is_paused)
                if batch and Remedies(session, self._request, now).take_in_others(one.reason for one in batch):
                    session.save()
            except Superseded:
                session.refresh()
                continue
            if batch is not None and not session.storage.is_forgotten:
                self._write(session, now)
                self._checkpoint = checkpoint and checkpoint.sent()
                return
        raise Superseded

    def _batch(self, session: Session, now: float, attempt: int, prunes: bool) -> tuple[Change, ...] | None:
        """While its key may be refused, a new conversation is stored only for a batch. A new owner gets none."""
        waits = self.caller.is_key_unchecked and not session.cursor.revision
        if waits:
            prunes = prunes and len(self._request.history) > 1 and self.conversations.has_stored_any()
        elif not session.cursor.revision:  # The commit fails if a redaction has come since the session began.
            session.save()
        keeps_lock = attempt >= UNLOCKED_ATTEMPTS
        return take_step(
            session, now, may_prune=prunes, in_threads=self._in_threads, keeps_lock=keeps_lock, waits=waits
        )

    def _preview(self, now: float) -> None:
        copy = self._placer.place(self._request.history, as_copy=True)
        removals, state = self._removals(copy), copy.edit_state
        if copy.log.changes or state.edits or state.redactions or removals or copy.profile.hidden_tools:
            self._take_in(copy, now, removals)
            apply_edits(copy, now)
            self.body = Outgoing().write(copy, self._request, now, may_mark=False).body

    def _watch(self, earlier_reply: str, now: float) -> None:
        """The provider holds the history, so the session only shows what passes."""
        self.session = session = self._placer.place_by_reply(earlier_reply)
        session.capabilities = HostCapabilities(writable=False)
        describe(session, self._request)
        for message in self._request.history.messages:
            Intake(session, now).append(message)
        session.report("server_history")
        self.conversations.memory.keep(session)
        self._tip = session.client_history.tip
        self._redact_only(session.edit_state.redactor)

    def _redact_only(self, redactor: Redactor) -> None:
        body = redactor.json(self._request.body)
        self.body = None if body is self._request.body else body

    def _recover(self, now: float, error: Exception) -> None:
        """Go on with the changes that are stored. The client's own body goes out only if nothing in it was edited."""
        session, self.session, self.body = self.session, None, None
        try:
            if session:
                self.conversations.discard_unsaved(session)
                session.report("proxy_failed", repr(error))
            self._preview(now)
        except Exception:
            logger.exception("The stored changes could not be applied either")
            if may_have_edits(self.conversations, self._request.history, self._threads):
                raise MayResendRemoved(NOT_SENT) from error

    def _discard(self, session: Session, checkpoint: Checkpoint | None) -> None:
        """The provider has refused the request's key, so nothing of that request is kept."""
        if checkpoint and checkpoint.restore() and checkpoint.is_of_new_conversation:
            self.conversations.memory.drop(session)
        elif not session.storage.is_ahead_of_store:
            with suppress(StoreError):
                self.conversations.discard_unsaved(session)

    def _removals(self, session: Session) -> list[Removal]:
        """The ordinary next request adds only messages that are new, so it is spared the question to the store."""
        if session.cursor.revision and Comparison(session, self._request.history).is_next_request:
            return []
        return all_removals(self.conversations, self._request.history, self._threads, session)

    def _take_in(self, session: Session, now: float, removals: list[Removal]) -> Intake:
        request, intake, is_new = self._request, Intake(session, now), not session.cursor.revision
        describe(session, request)
        if is_new and request.caller.parent_thread:
            with suppress(StoreError):
                parents = self.conversations.index.of_thread(request.caller.parent_thread, 1)
                session.describe(parent_id=parents[0].id if parents else session.profile.parent_id, is_fork=False)
        session.capabilities = with_model_rules(session, HostCapabilities(restore_tool=request.caller.restore_tool))
        session.resolve("server_history")
        wording = partial(wording_of, self.conversations)
        follower = Follower(session, removals, self._threads, wording) if removals else None
        intake.receive(
            request.dialect.prompt(request.body), request.history, has_replicas=self.conversations.has_replicas
        )
        if follower:
            follower.follow(request.history.messages, now)
        if choose_hidden_tools(session, now):
            intake.drop_bound_reasoning()
        intake.follow_redactions(request)
        return intake

    def _is_cache_warming(self) -> bool:
        """Some clients repeat their last request for a single token, to keep the cache warm."""
        known = self._placer.source(self._request.history)
        before_last = [node.hash for node in known.client_history.path[-2:-1]] if known else []
        return before_last == self._request.history.nodes[-1:]

    def _try_again(self, session: Session, now: float, status: int, data: bytes) -> bool:
        remedies = Remedies(session, self._request, now, is_logged=self.was_accepted)
        if (overflow := overflow_in(status, data)) is None:
            text = error_text(data) if status >= 400 else stream_error(data)
            return remedies.for_error(status, text, has_own_marks=self._written.has_own_marks)
        self._overflows += 1
        return remedies.for_overflow(
            overflow,
            lambda: (
                self._overflows <= MAX_OVERFLOWS
                and take_step(session, now, in_threads=self._in_threads, keeps_lock=True)
            ),
        )

    def _recorder_at(self, now: float) -> Recorder | None:
        """The first call logs the request as accepted."""
        session = self.session
        if session is None or session.storage.is_forgotten:
            return None
        if self._recorder is None:
            if self.is_trial:
                Remedies(session, self._request, now).settle()
            follow_meter(session, self.metered)
            marks = self._written.marks
            self._recorder = Recorder(session, self._request, self.request_id, self._tip, marks, self.metered, now)
            session.resolve("edit_refused")
        return self._recorder

    def _write(self, session: Session, now: float) -> None:
        self._written = self.conversations.memory.keep(session).outgoing.write(session, self._request, now)
        self.body, self.is_trial = self._written.body, bool(session.profile.model_facts.suspected_changes)
