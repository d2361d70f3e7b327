"""Knowing, while the database is away, which requests cannot hold deleted text.

A person may delete something through any replica. So each replica keeps asking for the edit versions of all edited
sessions, and the page acknowledges an edit only once every replica has had time to see it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from trimtab.sessions.outages import Outage, Standing
from trimtab.store.archive import Archive, EditedSession
from trimtab.store.database import StoreError
from trimtab.store.encoding import column_text
from trimtab.store.sessions import Store

POLL_S = 0.25
SEEN_EVERYWHERE_S = 1.0  # This covers a poll, and the pause that a replica makes after the database has failed it.


class EditWatch:
    def __init__(self, store: Store) -> None:
        self._archive = Archive(store.database)
        self._edited: list[EditedSession] | None = None
        self.is_store_reachable = False

    @property
    def has_read_store(self) -> bool:
        return self._edited is not None

    def allows(self, outage: Outage) -> bool:
        """This is an `OutagePolicy`. Every edited session that the request may belong to must be current in memory."""
        if (edited := self._edited) is None:
            return False
        threads = {column_text(thread) for thread in outage.threads if thread}
        # A history without a thread may be a fork of any conversation, and so may one that memory does not know.
        is_placed = outage.standing is Standing.OPENS or (outage.standing is Standing.CONTINUES and bool(threads))
        known = {session.key: session.cursor.edit_version for session in outage.in_memory}
        return all(
            known.get(session.key, 0) >= session.edit_version
            for session in edited
            if session.key.owner == outage.owner and (session.thread in threads or not is_placed)
        )

    def poll(self) -> None:
        try:
            self._edited, self.is_store_reachable = self._archive.edited_sessions(), True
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
