"""The conversations that stay in memory. This is only a cache: the store decides where a request belongs."""

import threading
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from trimtab.conversations.outgoing import Outgoing
from trimtab.formats.wire.history import History
from trimtab.sessions.session import Session
from trimtab.store.records import SessionKey

MAX_CONVERSATIONS = 64
MAX_MESSAGES = 10_000
ALWAYS_KEPT = 4  # This many stay whatever their size, or a single huge conversation would be read for each request.


@dataclass
class Resident:
    """A conversation in memory, with the work from its last request that the next one can reuse."""

    session: Session
    history: History | None = None
    outgoing: Outgoing = field(default_factory=Outgoing)
    inherited_messages: int = 0  # A fork shares these with its parent, so they take no memory of their own.


class Memory:
    """All owners share it."""

    def __init__(self, max_conversations: int = MAX_CONVERSATIONS, max_messages: int = MAX_MESSAGES) -> None:
        self._max_conversations, self._max_messages = max_conversations, max_messages
        self._lock = threading.Lock()
        self._residents: dict[SessionKey, Resident] = {}  # The least recently used comes first.
        self._in_use: WeakValueDictionary[SessionKey, Session] = WeakValueDictionary()

    def session(self, key: SessionKey) -> Session | None:
        """One that has left the cache is still found while a request or a page holds it."""
        with self._lock:
            return self._in_use.get(key)

    def of_owner(self, owner: str) -> list[Resident]:
        """The most recently used comes first."""
        with self._lock:
            return [resident for key, resident in reversed(self._residents.items()) if key.owner == owner]

    def keep(self, session: Session, inherited_messages: int = 0) -> Resident:
        with self._lock:
            resident = self._residents.pop(session.key, None) or Resident(
                session, inherited_messages=inherited_messages
            )
            self._residents[session.key], self._in_use[session.key] = resident, session
            self._evict()
            return resident

    def drop(self, session: Session) -> None:
        with self._lock:
            self._residents.pop(session.key, None)
            self._in_use.pop(session.key, None)

    def _evict(self) -> None:
        sizes = {key: len(one.session.log.messages) - one.inherited_messages for key, one in self._residents.items()}
        messages = sum(sizes.values())
        for key, resident in list(self._residents.items()):
            count = len(self._residents)
            if count <= self._max_conversations and (messages <= self._max_messages or count <= ALWAYS_KEPT):
                break
            # While the store fails, memory is all that keeps a deleted text out.
            if resident.session.storage.is_stored or not resident.session.edit_state.edits:
                del self._residents[key]
                messages -= sizes[key]
