"""One owner's conversations on one host: listing them, and loading them from the store into memory.

Threads share them. Each conversation has a lock of its own, which a thread takes by opening it within `working`.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, suppress

from trimtab.context.check import HostCapabilities
from trimtab.context.redaction import Redactor
from trimtab.conversations.branches import is_branch, later_branch
from trimtab.conversations.describing import with_model_rules
from trimtab.conversations.locks import Locks
from trimtab.conversations.memory import Memory
from trimtab.conversations.outages import MayResendRemoved, Outage, OutagePolicy, Standing, local_outage_policy
from trimtab.formats.wire.content import Json
from trimtab.formats.wire.dialect import Dialect
from trimtab.formats.wire.history import History, read_history
from trimtab.matching.match import (
    Threads,
)
from trimtab.sessions.catalog import Catalog, Listing, Result
from trimtab.sessions.session import Session
from trimtab.settings.schema import Settings
from trimtab.store.conversations import ConversationIndex, ConversationSummary, Found
from trimtab.store.database import StoreError
from trimtab.store.records import LOCAL_OWNER, SessionKey
from trimtab.store.redactions import Redactions
from trimtab.store.sessions import Store
from trimtab.store.traces import OwnerTraces

REPLY_WAIT_S = 2  # This is longer than a commit waits for a store that another process has locked.


class Conversations(Catalog):
    def __init__(
        self,
        host: str,
        settings: Settings,
        store: Store,
        *,
        owner: str = LOCAL_OWNER,
        memory: Memory | None = None,
        executor: Executor | None = None,
        outage_policy: OutagePolicy = local_outage_policy,
    ) -> None:
        self.host, self.settings, self.store, self.owner = host, settings, store, owner
        self.memory, self.index = memory or Memory(), ConversationIndex(store, host, owner)
        self.locks, self.traces = Locks(), OwnerTraces(store, owner)
        self._executor, self._outage_policy = executor, outage_policy
        self._generation = store.database.generation()
        self._unstored_replies: set[Future[None]] = set()

    @property
    def has_replicas(self) -> bool:
        """Whether other processes may serve a conversation while the store is away, each with what it last knew."""
        return self._outage_policy is not local_outage_policy

    def working(self, *sessions: Session | None) -> AbstractContextManager[None]:
        """In this block, no other thread uses these sessions, or any that this thread opens."""
        return self.locks.holding(*(session.key for session in sessions if session))

    async def call(self, work: Callable[[], Result], session: Session | None = None) -> Result:
        def with_lock() -> Result:
            with self.working(session):
                return work()

        await self.replies_stored()
        return await asyncio.get_running_loop().run_in_executor(self._executor, with_lock)

    def note_unstored_reply(self, storing: Future[None]) -> None:
        """Make `replies_stored` wait for this reply, which its client has already."""
        self._unstored_replies.add(storing)
        storing.add_done_callback(self._unstored_replies.discard)

    async def replies_stored(self) -> None:
        """The store decides where a request belongs, so it must first have the replies that have gone out."""
        if storing := self._unstored_replies.copy():
            await asyncio.wait(map(asyncio.wrap_future, storing), timeout=REPLY_WAIT_S)

    def listings(self) -> list[Listing]:
        summaries: dict[str, ConversationSummary] = {}
        with suppress(StoreError):  # Each session's own page reports it.
            self.follow_replaced_store()
            summaries = {summary.id: summary for summary in self.index.summaries()}
        for session in self.in_memory():
            if session.storage.is_ahead_of_store:
                self.locks.take(session.key)
                if path := session.client_history.path:
                    time = session.log.messages[path[-1].origin].time or 0
                    summaries[session.id] = ConversationSummary(session.id, time, len(path), session.profile)
        # An agent's side requests, such as for a title, have its thread but none of its tools. They are not listed.
        agent_threads = {profile.thread for *_, profile in summaries.values() if profile.has_tools} - {None}
        return [
            Listing(
                id,
                p.agent or self.host,
                p.first_prompt,
                p.project,
                p.model,
                time,
                None,
                p.cost,
                p.parent_id if is_branch(p, summaries) else p.started_by,
                is_branch(p, summaries),
            )
            for id, time, _, p in sorted(summaries.values(), key=lambda summary: -summary.updated)
            if p.has_tools or p.thread not in agent_threads
        ]

    def session(self, session_id: str) -> Session | None:
        session = self.open(session_id)
        session.refresh()
        # This process may have seen none of its requests, and what an edit or a fold costs depends on the model.
        session.capabilities = with_model_rules(session, session.capabilities)
        return self._kept(session)

    def continuation(self, session: Session) -> str | None:
        return later_branch(session, self.index, self.session)

    def load(self, found: Iterable[Found]) -> list[Session]:
        """The conversations that a query has found, each once and up to date. It raises `StoreError`."""
        sessions = []
        for session_id, revision, redactions_version in {one.id: one for one in found}.values():
            session = self.open(session_id)
            if (session.cursor.revision, session.cursor.redactions_version) != (revision, redactions_version):
                session.load()
            sessions.append(self._kept(session))
        return list(filter(None, sessions))

    def read(self, dialect: Dialect, items: Sequence[Json]) -> History:
        """Comparing with an earlier history is far cheaper than reading, so the likeliest one is looked for first."""
        earlier = [one.history for one in self.memory.of_owner(self.owner) if one.history and one.history.items]
        return read_history(dialect, items, [max(earlier, key=lambda one: _likeness(one, items))] if earlier else [])

    def redactor(self) -> Redactor:
        """For a request that belongs to no conversation. It raises `MayResendRemoved`."""
        try:
            return self.store.redactions(self.owner).redactor
        except StoreError as error:
            self.require_permission(error, Threads(), Standing.WITHOUT_HISTORY)
            return self.store.redactions.last_read(self.owner).redactor

    def discard_unsaved(self, session: Session) -> None:
        """Use it after a fault, which may have left the session half changed."""
        session.start_over()
        self._kept(session)

    def has_stored_any(self) -> bool:
        with suppress(StoreError):
            return bool(self.store.keys(self.owner))
        return False

    def last_redactions(self) -> Redactions:
        """The owner's redactions as they were last read, for when the store fails."""
        return self.store.redactions.last_read(self.owner)

    def require_permission(self, error: StoreError, threads: Threads, standing: Standing = Standing.UNKNOWN) -> None:
        """The store has failed. This raises `MayResendRemoved`, unless the request may go on without it."""
        database, version = self.store.database, self.last_redactions().version
        if (removals := database.copied_removals(error)) is None and not database.folder:
            removals = self.traces.last_rows
        if not self._outage_policy(Outage(error, self.owner, threads, standing, self.in_memory(), version, removals)):
            reason = "The request was not sent, since it may hold text that was removed."
            raise MayResendRemoved(f"{error} {reason} {database.way_out}")

    def follow_replaced_store(self) -> None:
        if (generation := self.store.database.generation()) != self._generation:
            for session in self.locked(self.in_memory()):
                session.load()
            self._generation = generation

    def in_memory(self) -> list[Session]:
        return [resident.session for resident in self.memory.of_owner(self.owner)]

    def locked(self, sessions: list[Session]) -> list[Session]:
        """The same sessions, once this thread holds their locks."""
        self.locks.take(*(session.key for session in sessions))
        return sessions

    def open(self, session_id: str) -> Session:
        """The session in memory, or else an empty one. It is locked, and the store is not asked."""
        key = SessionKey(self.host, session_id, self.owner)
        self.locks.take(key)
        session = self.memory.session(key) or Session(
            key, HostCapabilities(), self.settings, self.store, stores_log=True
        )
        session.unlocked = self._let_go  # Through this, a session in memory also keeps its owner's locks alive.
        return session

    def _let_go(self) -> AbstractContextManager[None]:
        return self.locks.let_go()

    def _kept(self, session: Session) -> Session | None:
        if not session.client_history.path:
            self.memory.drop(session)
            return None
        if self.memory.session(session.key) is None:
            self.memory.keep(session)
        return session


def _likeness(earlier: History, items: Sequence[Json]) -> int:
    """A guess at how many items two histories share. The very last ones are skipped, since their cache marks move."""
    at = min(len(earlier.items), len(items)) - 3
    while at > 0 and earlier.items[at] != items[at]:
        at = at * 7 // 8 - 1
    return at if earlier.items[:1] == items[:1] else -3
