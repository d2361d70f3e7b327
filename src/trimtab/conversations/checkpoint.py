"""Taking a request out of the store again, once the provider has refused its key.

A batch is stored with its originals before its markers are sent, and only then does the provider judge the key.
"""

from contextlib import suppress

from msgspec import structs

from trimtab.context.entries import Measurement, Request
from trimtab.context.log import Log
from trimtab.editing.state import EditState
from trimtab.matching.client_history import ClientHistory
from trimtab.matching.traces import traces_of
from trimtab.sessions.session import Session
from trimtab.store.database import StoreError, Superseded
from trimtab.store.records import Commit


class Checkpoint:
    """A conversation as it stood before it took in a request."""

    def __init__(self, session: Session) -> None:
        self._session, self._cursor = session, session.cursor
        self._profile, self._edit_state = session.profile, session.edit_state
        self.is_of_new_conversation = is_new = not session.cursor.revision
        self._is_usable = is_new or not (session.storage.is_ahead_of_store or session.storage.has_unsaved_edits)
        self._start = len(session.log.entries) if is_new else session.cursor.entries  # A fork has inherited some.
        self._sent: tuple[Log, int, EditState] | None = None

    def sent(self) -> "Checkpoint":
        """Call it as the request goes out. Whatever changes after that is somebody else's work."""
        self._sent = self._state()
        return self

    def restore(self) -> bool:
        """Bring the store back to the checkpoint, unless the conversation was used since. Say whether it was not."""
        session, known = self._session, self._session.cursor
        is_paid = any(isinstance(entry, Request | Measurement) for entry in session.log.entries[self._start :])
        is_same = self._state() == self._sent and known.redactions_version == self._cursor.redactions_version
        if is_paid or not (is_same and self._is_usable):
            return False
        if added := session.log.entries[self._cursor.entries : known.entries]:
            with suppress(StoreError, Superseded):
                session.store.take_back(session.key, known, added, self._kept())
        return True

    def _state(self) -> tuple[Log, int, EditState]:
        return self._session.log, len(self._session.log.entries), self._session.edit_state

    def _kept(self) -> Commit | None:
        if self.is_of_new_conversation:
            return None
        session, profile, edit_state = self._session, self._profile, self._edit_state
        entries, nodes = session.log.entries[: self._cursor.entries], session.client_history.nodes[: self._cursor.nodes]
        has_changed = edit_state != session.edit_state  # A request applies edits, and its rewind shortens them.
        return Commit(
            edit_state=edit_state if has_changed else None,
            profile=structs.replace(profile, take_backs=profile.take_backs + 1),
            entries=entries,
            nodes=nodes,
            traces=traces_of(Log(entries), ClientHistory(nodes), edit_state) if has_changed else None,
            thread=profile.thread,
        )
