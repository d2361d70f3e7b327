"""The store as a whole: what it holds, whether it is sound, and removing sessions for good."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from trimtab.editing.state import EditState
from trimtab.store.conversations import Profile
from trimtab.store.database import StoreError
from trimtab.store.sessions import SessionKey, Store

PATIENCE_MS = 30_000  # with other processes, since no agent waits for this one


@dataclass(frozen=True)
class Holding:
    """What the store has of one session."""

    key: SessionKey
    updated: float
    first_prompt: str
    message_count: int  # 0 where the host keeps the log
    marker_count: int
    edit_state: EditState


class Archive(Store):
    def holdings(self) -> list[Holding]:
        """Newest first. A damaged record does not hide its session, which must stay removable."""
        with self.reading() as db:
            rows = db.execute(
                "SELECT host, id, updated, coalesce(profile, '{}'), coalesce(length, 0), "
                "(SELECT count(*) FROM markers WHERE session = key), desk "
                "FROM sessions LEFT JOIN conversations ON session = key ORDER BY updated DESC"
            ).fetchall()
        holdings = []
        for host, id, updated, profile, length, markers, edit_state in rows:
            try:
                first_prompt, edit_state = (
                    self._decode(profile, Profile).first_prompt,
                    self._decode(edit_state, EditState),
                )
            except StoreError:
                first_prompt, edit_state = "(damaged)", EditState()
            holdings.append(Holding(SessionKey(host, id), updated, first_prompt, length, markers, edit_state))
        return holdings

    def sharers(self, keys: Collection[SessionKey]) -> list[SessionKey]:
        """The other sessions, such as forks, that hold some of the same messages."""
        with self.reading() as db:
            rows = db.execute(
                f"WITH going AS ({_CHOSEN}) SELECT host, id FROM sessions WHERE key NOT IN going AND key IN ("
                "  SELECT session FROM links WHERE node IN (SELECT node FROM links WHERE session IN going))",
                (json.dumps(list(keys)),),
            ).fetchall()
        return [SessionKey(*row) for row in rows]

    def forget(self, keys: Collection[SessionKey]) -> None:
        self.patience_ms = PATIENCE_MS
        with self.writing(durable=True) as db:
            db.execute(f"DELETE FROM sessions WHERE key IN ({_CHOSEN})", (json.dumps(list(keys)),))
            db.execute("DELETE FROM bodies WHERE NOT EXISTS (SELECT 1 FROM entries WHERE body = bodies.key)")
        with self.reading() as db:
            # Deleted rows leave copies in the slack of pages, and in the write-ahead log.
            db.execute("VACUUM")
            is_blocked, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if is_blocked:
            raise StoreError(
                f"The sessions were removed, but their text may stay in {self.path}-wal "
                "until the program that is reading the store has exited."
            )

    def verify(self) -> None:
        """Raise `StoreError` unless the store is whole and takes writes. Nothing changes."""
        with self.reading() as db:
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise StoreError(f"The store {self.path} is damaged: {' '.join(verdict.split())}.")
        with self.writing() as db:
            db.execute("DELETE FROM sessions WHERE 0")


_CHOSEN = (
    "SELECT sessions.key FROM sessions JOIN json_each(?) "
    "ON host = json_extract(value, '$[0]') AND sessions.id = json_extract(value, '$[1]')"
)
