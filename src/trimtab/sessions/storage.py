"""Keeping one session in memory in step with the store, which other processes may change at any time."""

from collections.abc import Sequence

from msgspec import structs

from trimtab.context.change import Change
from trimtab.editing.state import EditState
from trimtab.sessions.state import SessionState
from trimtab.sessions.stored_log import StoredLog
from trimtab.store.database import StoreError, Superseded
from trimtab.store.records import Commit, Cursor, RequestRecord, SessionKey, StoredUpdate
from trimtab.store.redactions import Redactions
from trimtab.store.sessions import Store

STORE_REPLACED = (
    "The store was removed or replaced while trimtab ran. The sessions in memory were written to the new one."
)
NOT_MATCHED = "The store could not be read when this request came, so the conversation is kept in memory only."


class NeverStored(StoreError):
    """The session is provisional or was forgotten. The store itself may be sound."""


class Storage:
    """It stores the edit state, and the log too if it has a `stored_log`. Its methods may raise `StoreError`."""

    def __init__(self, key: SessionKey, store: Store, state: SessionState, *, stores_log: bool) -> None:
        self._key, self._store, self._state = key, store, state
        self.stored_log = StoredLog(state) if stores_log else None
        self.unsaved_requests: list[RequestRecord] = []
        self.is_forgotten = False
        self.is_provisional = False  # It was made without sight of the store, so it is never stored.
        self.cursor = Cursor()
        self._stored_edit_state = state.edit_state
        self._redactions = Redactions()
        self._generation = store.database.generation()

    @property
    def has_unsaved_edits(self) -> bool:
        return self._state.edit_state is not self._stored_edit_state

    @property
    def is_stored(self) -> bool:
        return not self.has_unsaved_edits and (self.stored_log is None or self.stored_log.ends_at(self.cursor))

    @property
    def is_ahead_of_store(self) -> bool:
        """Whether a failure has left something in memory alone. What another thread is about to save does not count."""
        has_failed = self.is_provisional or "store_unavailable" in self._state.problems
        return has_failed and not self.is_stored

    @property
    def lacks_only_messages(self) -> bool:
        """Whether the store has everything but the newest messages of a stored log."""
        log = self.stored_log
        return not self.has_unsaved_edits and log is not None and log.has_only_messages_after(self.cursor)

    def load(self) -> bool:
        """Take in what other processes have changed, and say whether there was any such change."""
        store, known = self._store, self.cursor.revision
        generation = store.database.generation()
        if was_replaced := generation != self._generation:
            store.redactions.change(self._key.owner, lambda old: dict.fromkeys((*old, *self._redactions.items)))
        update = self._read(self.cursor)
        revision = update.cursor.revision if update else 0
        if was_replaced and revision < known and store.database.was_held(self._key.row_key):
            self._store_again()
        elif update and revision > known and not was_replaced and not self._conflicts_with(update):
            self._take(update)
        elif revision != known:
            self.start_over()
        self._generation = generation
        return revision != known

    def start_over(self) -> None:
        """Drop what is only in memory. If the session was forgotten, that is everything."""
        update, stored_log = self._read(Cursor()), self.stored_log
        self.is_forgotten = stored_log is not None and update is None
        paid = stored_log.clear(self.cursor) if stored_log else []
        self._state.earlier_versions += self.cursor.edit_version + 1
        self.cursor = Cursor(redactions_version=self._redactions.version)
        self._set_stored_edit_state(EditState())
        if update:
            self._take(update)
        if stored_log:
            stored_log.keep_paid(paid)

    def use_redactions(self, redactions: Redactions) -> None:
        """They are the owner's, so they change without a commit to this session."""
        if redactions == self._redactions:
            return
        self._redactions, self.cursor = redactions, self.cursor._replace(redactions_version=redactions.version)
        was_stored = not self.has_unsaved_edits
        self.set_edit_state(self._state.edit_state)
        if was_stored:
            self._stored_edit_state = self._state.edit_state
        if self.stored_log:
            self.stored_log.redact()

    def set_edit_state(self, edit_state: EditState) -> None:
        """The change is in memory only, until the next `save`."""
        if edit_state.redactions != self._redactions.items:
            edit_state = structs.replace(edit_state, redactions=self._redactions.items).redacted()
        self._state.edit_state = edit_state
        self._state.notify()

    def save(self, edit_state: EditState | None = None, batch: Sequence[Change] = ()) -> None:
        """Store all that is unsaved. The edit state and the batch take effect only if they are stored with it.

        It raises `Superseded` if another process has committed first.
        """
        if self.is_forgotten or self.is_provisional:
            cause = "The session was forgotten." if self.is_forgotten else NOT_MATCHED
            raise NeverStored(self._state.problems.get("store_unavailable", cause))
        is_durable = edit_state is not None or self.stored_log is None
        if edit_state is None and self.has_unsaved_edits:
            edit_state = self._state.edit_state
        # Where the host keeps the log there are no traces, but the store still notes that something was removed.
        touches_removals = edit_state is not None and (edit_state.removes_text or self._stored_edit_state.removes_text)
        commit = Commit(edit_state, requests=self.unsaved_requests, traces=() if touches_removals else None)
        if self.stored_log:
            commit = self.stored_log.added_to(commit, self.cursor, batch)
        has_new_profile = self.cursor.revision > 0 and commit.profile is not None
        if commit.entries or commit.nodes or commit.requests or edit_state is not None or has_new_profile:
            self.commit(commit, durable=is_durable)
            self.unsaved_requests = []
            if self.stored_log:
                self.stored_log.note_saved(batch)

    def commit(self, commit: Commit, *, durable: bool) -> None:
        if self._store.database.generation() != self._generation:
            raise Superseded
        self.cursor = self._store.commit(self._key, self.cursor, commit, durable=durable)
        if commit.edit_state is not None:
            self._set_stored_edit_state(commit.edit_state)
        self._state.resolve("store_unavailable")

    def _read(self, known: Cursor) -> StoredUpdate | None:
        update = self._store.load(self._key, known)
        self.use_redactions(update.redactions if update else self._store.redactions(self._key.owner))
        return update

    def _set_stored_edit_state(self, edit_state: EditState) -> None:
        self.set_edit_state(edit_state)
        self._stored_edit_state = self._state.edit_state

    def _conflicts_with(self, update: StoredUpdate) -> bool:
        """Two processes cannot both have added to the log, or both have changed the edit state."""
        if self.stored_log and self.cursor.revision and update.profile.take_backs != self._state.profile.take_backs:
            return True
        has_other_edits = self.has_unsaved_edits and update.edit_state is not None
        return not self.is_stored and bool(update.entries or update.nodes or has_other_edits)

    def _take(self, update: StoredUpdate) -> None:
        was_stored, self.cursor = self.is_stored, update.cursor
        if update.edit_state is not None:
            self._set_stored_edit_state(update.edit_state)
        if self.stored_log:
            self.stored_log.take(update, keeps_profile=not was_stored)

    def _store_again(self) -> None:
        """A new store lacks this session, or has an older copy. Its deletes must hold there too."""
        self._store.remove([self._key])
        self.cursor = Cursor(edit_version=self.cursor.edit_version, redactions_version=self._redactions.version)
        self._generation = self._store.database.generation()
        self._state.report("store_replaced", STORE_REPLACED)
        try:
            self.save(self._state.edit_state)
        except Superseded:  # Another process has stored its own copy first.
            self.start_over()
