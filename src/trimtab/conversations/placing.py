"""Finding the conversation that a request goes on with, or starting one for it."""

import secrets
from contextlib import suppress
from itertools import islice

from trimtab.context.message import Role, short_id
from trimtab.conversations.conversations import Conversations
from trimtab.conversations.forks import inherit
from trimtab.conversations.outages import Standing, standing_alone
from trimtab.editing.state import EditState
from trimtab.formats.wire.history import History
from trimtab.matching.match import (
    Match,
    Relation,
    Threads,
    first_reply_position,
    match,
    match_next,
    newest_reply_positions,
    summary_in,
)
from trimtab.sessions.session import Session
from trimtab.store.conversations import Found
from trimtab.store.database import StoreError
from trimtab.store.redactions import Redactions

# Each query loads at most this many conversations, the likeliest first. No delete depends on that order, because a
# fork also takes the removals of every conversation that shares its start.
CANDIDATES = 4
MAX_NEW_MESSAGES = 200  # A request that adds more is still matched, but not by the one quick query.


class Placer:
    """It serves one request, and is used within `Conversations.working`."""

    def __init__(self, conversations: Conversations, threads: Threads) -> None:
        self._conversations, self._threads = conversations, threads

    def place(self, history: History, *, as_copy: bool = False) -> Session:
        """The conversation that a history goes on with, which may be new. A copy is new, and is never stored."""
        conversations, threads, store = self._conversations, self._threads, self._conversations.store
        # Without this lock, a request that is sent twice at once would start two conversations.
        conversations.locks.take((threads.own, history.nodes[0]))
        try:
            found, failure = self._match(history), None
        except StoreError as error:
            found, failure = self._match_in_memory(history, error), error
        if found and found.relation is Relation.CONTINUES and not as_copy:
            session = found.conversation
        else:
            try:
                relatives = self._relatives(found, ask_store=failure is None)
                redactions = conversations.last_redactions() if failure else store.redactions(conversations.owner)
            except StoreError as error:
                conversations.require_permission(error, threads, standing_alone(history))
                relatives, failure = self._relatives(found, ask_store=False), error
                redactions = conversations.last_redactions()
            session = self._start(redactions)
            inherit(session, found, relatives)
            session.storage.is_provisional = as_copy or failure is not None
        if failure:
            session.use_redactions(conversations.last_redactions())
            session.report("store_unavailable", str(failure))
        if not as_copy:
            conversations.memory.keep(session, inherited_messages=len(session.log.messages))
        return session

    def place_by_reply(self, reply_id: str) -> Session:
        """This is `place` for a request whose history the provider holds, under the id of an earlier reply."""
        conversations, threads = self._conversations, self._threads
        try:
            if known := conversations.load(conversations.index.with_reply(reply_id)):
                return known[0]
            return self._start(conversations.store.redactions(conversations.owner))
        except StoreError as error:
            conversations.require_permission(error, threads, Standing.WITHOUT_HISTORY)
        session = self._start(conversations.last_redactions())
        session.storage.is_provisional = True
        return session

    def source(self, history: History) -> Session | None:
        """The conversation that a history comes from, if the store can say."""
        with suppress(StoreError):
            if found := self._match(history):
                return found.conversation
        return None

    def _start(self, redactions: Redactions) -> Session:
        session = self._conversations.open(short_id(secrets.token_hex()))
        session.describe(thread=self._threads.own)
        session.use_redactions(redactions)
        return session

    def _match(self, history: History) -> Match[Session] | None:
        conversations, threads = self._conversations, self._threads
        conversations.follow_replaced_store()
        found = conversations.index.ending_at(_possible_tips(history), threads.own, CANDIDATES)
        unsaved = self._unsaved(history)
        if next_request := match_next(history, threads.own, [*unsaved, *conversations.load(found[:1])]):
            return next_request
        candidates = list(dict.fromkeys([*unsaved, *conversations.load([*found, *self._likely_sources(history)])]))
        return match_next(history, threads.own, candidates) or match(history, threads, candidates)

    def _likely_sources(self, history: History) -> list[Found]:
        threads = self._threads
        index, first_reply, found = self._conversations.index, first_reply_position(history), list[Found]()
        depth = index.deepest_known(history.nodes, threads.own) if threads.own else None
        if depth is not None:
            found += index.knowing(history.nodes[depth], threads.own, None, CANDIDATES)
        if (depth is None or depth < first_reply) and (
            anywhere := index.deepest_known(history.nodes, None)
        ) is not None:
            # Many conversations open alike. An opening leads only to those that have got no further than a reply to it.
            max_length = anywhere + 2 if anywhere < first_reply else None
            found += index.knowing(history.nodes[anywhere], threads.own, max_length, CANDIDATES)
            depth = anywhere if depth is None else depth
        if threads.parent:
            found += index.of_thread(threads.parent, 1)
        shared = 0 if depth is None or depth < first_reply else depth + 1
        for at in newest_reply_positions(history, shared):
            found += index.with_message(history.digests[at], threads.own, CANDIDATES)
        if summary_in(history, shared):
            found += index.of_thread(threads.own, CANDIDATES if threads.own else 4 * CANDIDATES)
        return found

    def _match_in_memory(self, history: History, error: StoreError) -> Match[Session] | None:
        conversations, threads = self._conversations, self._threads
        candidates = conversations.locked(conversations.in_memory())
        found = match_next(history, threads.own, candidates) or match(history, threads, candidates)
        if found and found.relation is Relation.CONTINUES and not found.conversation.storage.is_provisional:
            conversations.require_permission(error, threads, Standing.CONTINUES)
        else:
            conversations.require_permission(error, threads, standing_alone(history))
        return found

    def _relatives(self, found: Match[Session] | None, *, ask_store: bool) -> list[EditState]:
        node, names = found.comparison.last_shared_hash if found else None, list(filter(None, self._threads))
        states = self._conversations.index.edit_states(node, names) if ask_store else {}
        for session in self._conversations.in_memory():
            is_related = session.thread in names or (node is not None and node in session.client_history)
            if is_related and not (ask_store and session.storage.is_stored):
                states[session.id] = session.edit_state
        return list(states.values())

    def _unsaved(self, history: History) -> list[Session]:
        """Those that the store does not show as they are. The store can be read again, so the provisional ones go."""

        def is_unsaved(one: Session) -> bool:  # A new one may be waiting for the provider to accept its key.
            return one.storage.is_ahead_of_store or (not one.cursor.revision and history.nodes[0] in one.client_history)

        unsaved = self._conversations.locked(list(filter(is_unsaved, self._conversations.in_memory())))
        for session in unsaved:
            if session.storage.is_provisional:
                self._conversations.memory.drop(session)
            else:
                session.load()
        return [session for session in unsaved if not session.storage.is_provisional and session.client_history.path]


def _possible_tips(history: History) -> list[bytes]:
    """Where the last request, or its reply, may have left the conversation."""
    newest_first = (at for at in reversed(range(len(history))) if history.pieces[at].message.role is Role.ASSISTANT)
    replies = list(islice(newest_first, 2))
    return history.nodes[replies[1] if len(replies) == 2 else 0 :][-MAX_NEW_MESSAGES:]
