"""What trimtab keeps about sessions: each one's desk, and the log where no host holds it."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from trimtab.context.log import Entry
from trimtab.editing.state import EditState
from trimtab.store.database import Database, StoreError


class SessionKey(NamedTuple):
    host: str  # "dsh", "proxy", "file", ...: the same id under two hosts is two sessions
    id: str


class Superseded(Exception):
    """Another process wrote first. Nothing was stored."""


class Store(Database):
    """Every method may raise `StoreError`."""

    def edit_state(self, key: SessionKey, known_version: int) -> tuple[int, EditState] | None:
        """The desk and its version, unless that is the one known."""
        with self.reading() as db:
            query = "SELECT version, desk FROM sessions WHERE host = ? AND id = ? AND version != ?"
            row = db.execute(query, (*key, known_version)).fetchone()
        return None if row is None else (row[0], self._decode(row[1], EditState))

    def save_edit_state(self, key: SessionKey, version: int, edit_state: EditState) -> None:
        """Make `desk` the version after `version`, unless another process has made one."""
        with self.writing(durable=True) as db:
            query = "UPDATE sessions SET version = ?, desk = ? WHERE key = ? AND version <= ?"
            if not db.execute(query, (version + 1, _encode(edit_state), touch(db, key), version)).rowcount:
                raise Superseded

    def entries(self, key: SessionKey, start: int = 0) -> list[Entry]:
        with self.reading() as db:
            rows = db.execute(
                "SELECT json FROM sessions JOIN entries ON session = sessions.key JOIN bodies ON body = bodies.key "
                "WHERE host = ? AND id = ? AND position >= ? ORDER BY position",
                (*key, start),
            ).fetchall()
        return [self._decode(text, Entry) for (text,) in rows]

    def append(self, key: SessionKey, start: int, entries: Sequence[Entry]) -> None:
        """Store the entries from position `start`, all or none."""
        with self.writing() as db:
            insert_entries(db, touch(db, key), start, entries)

    def _decode(self, text: str, kind: Any) -> Any:
        try:
            return msgspec.convert(json.loads(text), kind)
        except ValueError as error:
            raise StoreError(f"The store {self.path} holds a damaged record: {error}.") from error


def touch(db: sqlite3.Connection, key: SessionKey) -> int:
    """Note that the session was written to, and return its row's key."""
    row = db.execute(
        "INSERT INTO sessions (host, id, updated) VALUES (?, ?, ?) "
        "ON CONFLICT (host, id) DO UPDATE SET updated = excluded.updated RETURNING key",
        (*key, time.time()),
    ).fetchone()
    return int(row[0])


def insert_entries(db: sqlite3.Connection, session: int, start: int, entries: Sequence[Entry]) -> None:
    (stored,) = db.execute("SELECT max(position) + 1 FROM entries WHERE session = ?", (session,)).fetchone()
    if (stored or 0) != start:
        raise Superseded
    for position, entry in enumerate(entries, start):
        text = _encode(entry)
        digest = hashlib.sha256(text.encode()).digest()
        db.execute("INSERT OR IGNORE INTO bodies (digest, json) VALUES (?, ?)", (digest, text))
        db.execute("INSERT INTO entries SELECT ?, ?, key FROM bodies WHERE digest = ?", (session, position, digest))


def _encode(value: object) -> str:
    # The standard library's codec, because msgspec's refuses the lone surrogates that JavaScript agents write.
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":"))
