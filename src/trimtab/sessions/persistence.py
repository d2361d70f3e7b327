"""Keeping one session in memory in step with the store, which other processes may change at any time."""

from collections.abc import Callable

from trimtab.editing.state import EditState
from trimtab.store.database import StoreError, Superseded
from trimtab.store.records import Commit, Cursor, SessionKey, StoredUpdate
from trimtab.store.sessions import Store

STORE_REPLACED = (
    "The store was removed or replaced while trimtab ran. The sessions in memory were written to the new one."
)


class Persistent:
    """A session's edit state, its problems and its watchers. A subclass may store more with each commit."""

    def __init__(self, key: SessionKey, store: Store) -> None:
        self.key, self.store = key, store
        self.cursor = Cursor()
        self.edit_state = EditState()
        self.problems: dict[str, str] = {}  # The page shows these on top. Each is a code, and a detail in English.
        self.watchers: set[Callable[[], None]] = set()
        self._stored_edit_state = self.edit_state
        self._generation = store.database.generation()

    def refresh(self) -> None:
        """Take in what other processes have changed. If the store fails, the session says so and goes on."""
        try:
            self.load()
        except StoreError as error:
            self.report("store_unavailable", str(error))

    def load(self) -> None:
        """This is `refresh`, but it raises `StoreError`."""
        generation = self.store.database.generation()
        update = self.store.load(self.key, self.cursor)
        revision, was_replaced = update.cursor.revision if update else 0, generation != self._generation
        if was_replaced and revision < self.cursor.revision and self.store.database.was_held(self.key.row_key):
            self._store_again()
        elif update and revision > self.cursor.revision and not was_replaced and self._can_take(update):
            self._take(update)
        elif revision != self.cursor.revision:
            self.start_over()
        self._generation = generation

    def start_over(self) -> None:
        """Drop what is only in memory. If the session was forgotten, that is everything."""
        update = self.store.load(self.key, Cursor())
        self._clear(is_gone=update is None)
        if update:
            self._take(update)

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

    def _commit(self, commit: Commit, *, durable: bool = False) -> None:
        """Raises `Superseded` or `StoreError`, and then nothing has changed."""
        if self.store.database.generation() != self._generation:
            raise Superseded
        self.cursor = self.store.commit(self.key, self.cursor, commit, durable=durable)
        if commit.edit_state is not None:
            self._stored_edit_state = commit.edit_state
            self._set_edit_state(commit.edit_state)
        self.resolve("store_unavailable")

    def _save_edit_state(self, edit_state: EditState) -> None:
        self._commit(Commit(edit_state), durable=True)

    def _set_edit_state(self, edit_state: EditState) -> None:
        self.edit_state = edit_state
        self.notify()

    def _can_take(self, update: StoredUpdate) -> bool:
        return True

    def _take(self, update: StoredUpdate) -> None:
        self.cursor = update.cursor
        if update.edit_state is not None:
            self._stored_edit_state = update.edit_state
            self._set_edit_state(update.edit_state)

    def _clear(self, *, is_gone: bool) -> None:
        self.cursor, self._stored_edit_state = Cursor(), EditState()
        self._set_edit_state(self._stored_edit_state)

    def _store_again(self) -> None:
        """A new store lacks this session, or has an older copy. Its deletes must hold there too."""
        self.store.remove([self.key])
        self.cursor = Cursor(edit_version=self.cursor.edit_version)
        self._generation = self.store.database.generation()
        self.report("store_replaced", STORE_REPLACED)
        try:
            self._save_edit_state(self.edit_state)
        except Superseded:  # Another process has stored its own copy first.
            self.start_over()
