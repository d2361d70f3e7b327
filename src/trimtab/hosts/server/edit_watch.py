"""Knowing, while the database is away, which requests cannot hold deleted text.

A person may delete something through any replica. So each replica keeps asking for the edit versions of all edited
sessions, and the page acknowledges an edit only once every replica has had time to see it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from trimtab.sessions.stored_session import StoredSession
from trimtab.store.archive import Archive
from trimtab.store.database import StoreError
from trimtab.store.records import SessionKey
from trimtab.store.sessions import Store

POLL_S = 0.25
SEEN_EVERYWHERE_S = 3 * POLL_S


class EditWatch:
    def __init__(self, store: Store) -> None:
        self._archive = Archive(store.database)
        self._versions: dict[SessionKey, int] | None = None
        self.is_store_reachable = False

    @property
    def has_read_store(self) -> bool:
        return self._versions is not None

    def allows(self, owner: str, continued: StoredSession | None, error: StoreError) -> bool:
        """This is an `OutagePolicy`."""
        if (versions := self._versions) is None:
            return False
        if continued:
            return continued.cursor.edit_version >= versions.get(continued.key, 0)
        return all(key.owner != owner for key in versions)

    def poll(self) -> None:
        try:
            self._versions, self.is_store_reachable = self._archive.edit_versions(), True
        except StoreError:
            self.is_store_reachable = False

    @contextmanager
    def running(self) -> Iterator[None]:
        stopped = threading.Event()

        def run() -> None:
            while not stopped.wait(POLL_S):
                self.poll()

        self.poll()
        threading.Thread(target=run, daemon=True).start()
        try:
            yield
        finally:
            stopped.set()
