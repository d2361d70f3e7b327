"""What an owner has removed in any conversation, as far as the store and memory can tell."""

from contextlib import suppress

from trimtab.conversations.conversations import Conversations
from trimtab.conversations.following import removals_in_memory
from trimtab.conversations.outages import Standing, standing_alone
from trimtab.formats.wire.history import History
from trimtab.matching.match import Threads, first_reply_position
from trimtab.matching.recognition import Removal
from trimtab.matching.traces import Trace
from trimtab.sessions.session import Session
from trimtab.store.database import StoreError


def all_removals(conversations: Conversations, history: History, threads: Threads, session: Session) -> list[Removal]:
    """The traces of all that the owner has removed, for a history that was placed in the session."""
    try:
        stored, others = (
            conversations.traces.all(),
            [one for one in conversations.in_memory() if one.storage.is_ahead_of_store],
        )
    except StoreError as error:
        is_known = session.cursor.revision and not session.storage.is_provisional
        conversations.require_permission(error, threads, Standing.CONTINUES if is_known else standing_alone(history))
        stored, others = [], conversations.in_memory()
    edited = conversations.locked([one for one in others if one.edit_state.removes_text])
    return [*stored, *(removal for one in edited for removal in removals_in_memory(one))]


def forgotten_traces(conversations: Conversations, thread: str | None) -> list[Trace]:
    """The traces that the thread's forgotten sessions have left. If the thread is not known, all that any has."""
    try:
        removals = conversations.traces.of_forgotten()
        own = [one for one in removals if thread and one.thread == thread]
        is_known = bool(own) or (thread is not None and bool(conversations.index.of_thread(thread, 1)))
    except StoreError as error:
        conversations.require_permission(error, Threads(thread))
        return []
    return [one.trace for one in (own if is_known else removals)]


def wording_of(conversations: Conversations, removal: Removal) -> str | None:
    """The person's own words for a message that they reworded, unless those were forgotten."""
    sessions = conversations.in_memory()
    with suppress(StoreError):
        if (wording := conversations.traces.wording(removal)) is not None:
            return wording
        sessions = [
            session for session in sessions if session.storage.is_ahead_of_store
        ]  # The others may be forgotten.
    edits = (edit for session in sessions for edit in session.edit_state.edits)
    return next((edit.content for edit in edits if edit.id == removal.trace.edit), None)


def edited_conversations(conversations: Conversations, thread: str | None) -> list[Session]:
    """The thread's conversations that have edits. If the thread is not known, all that have any."""
    try:
        conversations.follow_replaced_store()
        is_known = thread is not None and bool(conversations.index.of_thread(thread, 1))
        stored = conversations.load(conversations.index.edited(thread if is_known else None))
        others = conversations.locked(
            [session for session in conversations.in_memory() if session.storage.is_ahead_of_store]
        )
    except StoreError as error:
        conversations.require_permission(error, Threads(thread))
        is_known, stored, others = False, [], conversations.locked(conversations.in_memory())
    return list(dict.fromkeys([*stored, *(one for one in others if not is_known or one.thread == thread)]))


def may_have_edits(conversations: Conversations, history: History | None, threads: Threads) -> bool:
    """A cautious answer that needs neither a log nor matching, for when those have failed."""
    try:
        if conversations.store.redactions(conversations.owner).items:
            return True
        if history is None:
            return bool(conversations.index.edited(threads.own) or conversations.traces.of_forgotten())
        opening = history.nodes[min(first_reply_position(history), len(history) - 1)]
        if conversations.index.edit_states(opening, list(filter(None, threads))):
            return True
        return any(one.thread in threads or threads.own is None for one in conversations.traces.of_forgotten())
    except StoreError as error:
        return conversations.store.database.may_hold_removals(error)
