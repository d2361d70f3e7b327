"""The ledger's file, an SQLite database in the data folder.

Its bills outlast the logs that they came from. It holds counts, times, ids, paths and the names of tools, and no text
of any conversation. Every value is JSON, so that a redaction can reach a secret in a path.
"""

import json
import os
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from trimtab.context.redaction import Redactor
from trimtab.errors import TrimtabError
from trimtab.formats.logs.bills import SessionBill

FILE_NAME = "ledger.db"
OLD_INDEX_NAME = "report-index.json"  # An earlier release left this cache, whose paths may hold a secret.
FORMAT = 1
BUSY_TIMEOUT_S = 30
SCHEMA = (
    "CREATE TABLE IF NOT EXISTS sources (key TEXT PRIMARY KEY, place BLOB NOT NULL, bills BLOB NOT NULL)",
    "CREATE TABLE IF NOT EXISTS derived (source TEXT NOT NULL REFERENCES sources ON DELETE CASCADE, "
    "name TEXT NOT NULL, basis TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (source, name))",
)


class LedgerError(TrimtabError):
    pass


@dataclass(eq=False)
class LedgerRecord:
    """What the file holds of one log or one stored conversation."""

    key: str
    place: str  # This is a log's path, or the name of a store.
    bills: bytes = b"[]"  # This is a list of `SessionBill`. Its format is kept from release to release.
    # These were worked out from the source. Each has a basis, which stands for all else that it depends on.
    derived: dict[str, tuple[str, bytes]] = field(default_factory=dict)
    is_new: bool = True  # It replaces all that the file has under its key.
    unsaved: set[str] = field(default_factory=set)
    copied_from: str | None = None  # Its bills come from the record with this key, and are not saved if that has gone.

    def get(self, name: str, basis: str = "") -> bytes | None:
        known = self.derived.get(name)
        return known[1] if known and known[0] == basis else None

    def put(self, name: str, basis: str, value: bytes) -> None:
        self.derived[name] = (basis, value)
        self.unsaved.add(name)


class LedgerFile:
    """Every method may raise `LedgerError`."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME

    @property
    def exists(self) -> bool:
        return any(map(os.path.exists, (self.path, self.path.with_name(OLD_INDEX_NAME))))

    def load(self) -> dict[str, LedgerRecord]:
        if not os.path.exists(self.path):  # noqa: PTH110 (`Path.exists` raises for a folder that is off limits.)
            return {}
        with self._transaction(writes=False) as database:
            if not _format_of(database):
                return {}
            records = {
                key: LedgerRecord(key, json.loads(place), bills, is_new=False)
                for key, place, bills in database.execute("SELECT key, place, bills FROM sources")
            }
            for key, name, basis, value in database.execute("SELECT source, name, basis, value FROM derived"):
                records[key].derived[name] = (basis, value)
            return records

    def save(self, records: Sequence[LedgerRecord], removed: Collection[str], redactor: Callable[[], Redactor]) -> None:
        """The redactions are read once the file is locked, so that none can come between that and the writing."""
        with self._transaction(writes=True) as database:
            clean = _cleaner(redactor())
            new = [record for record in records if record.is_new and not _is_forgotten(record, database)]
            replaced = [*removed, *(record.key for record in new)]
            database.executemany("DELETE FROM sources WHERE key = ?", zip(replaced))
            for record in new:
                row = (record.key, clean(json.dumps(record.place).encode()), clean(record.bills))
                database.execute("INSERT INTO sources VALUES (?, ?, ?)", row)
            for record in records:
                for name in record.unsaved:
                    basis, value = record.derived[name]
                    database.execute(  # A source that was forgotten meanwhile stays forgotten.
                        "INSERT OR REPLACE INTO derived SELECT key, ?, ?, ? FROM sources WHERE key = ?",
                        (name, basis, clean(value), record.key),
                    )
        for record in records:
            record.is_new, record.unsaved = False, set()

    def bills(self) -> dict[str, list[SessionBill]]:
        """The bills of each source, by its key."""
        try:
            return {key: decode_bills(record.bills) for key, record in self.load().items()}
        except ValueError as error:
            raise self._error(error) from None

    def forget(self, keys: Collection[str]) -> None:
        if keys or self._old_index.exists():
            self.save([], keys, Redactor)

    def erase(self) -> None:
        """This works on a damaged file too."""
        try:
            for path in (self.path, self.path.with_name(f"{FILE_NAME}-journal"), self._old_index):
                path.unlink(missing_ok=True)
        except OSError as error:
            raise self._error(error) from None

    def redact(self, redactor: Redactor) -> None:
        if not self.exists:
            return
        with self._transaction(writes=True) as database:
            database.create_function("clean", 1, _cleaner(redactor))
            for table, column in (("sources", "place"), ("sources", "bills"), ("derived", "value")):
                database.execute(f"UPDATE {table} SET {column} = clean({column}) WHERE {column} != clean({column})")

    @property
    def _old_index(self) -> Path:
        return self.path.with_name(OLD_INDEX_NAME)

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[sqlite3.Connection]:
        try:
            if writes:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._old_index.unlink(missing_ok=True)
                if not self.path.exists():
                    self.path.touch(0o600)
            with closing(sqlite3.connect(self.path, BUSY_TIMEOUT_S, isolation_level=None)) as database:
                database.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
                database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                if _format_of(database) > FORMAT:
                    raise LedgerError(f"The ledger {self.path} is from a newer trimtab. Upgrade this one.")
                if writes and not _format_of(database):
                    for statement in (*SCHEMA, f"PRAGMA user_version = {FORMAT}"):
                        database.execute(statement)
                yield database
                database.execute("COMMIT")
        except (OSError, sqlite3.Error, ValueError, KeyError) as error:
            raise self._error(error) from None

    def _error(self, cause: Exception) -> LedgerError:
        return LedgerError(f"The ledger {self.path} cannot be used: {cause}. If it is damaged, move it aside.")


def decode_bills(data: bytes) -> list[SessionBill]:
    return msgspec.json.decode(data, type=list[SessionBill])


def _is_forgotten(record: LedgerRecord, database: sqlite3.Connection) -> bool:
    query = "SELECT 1 FROM sources WHERE key = ?"
    return record.copied_from is not None and not database.execute(query, [record.copied_from]).fetchone()


def _format_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _cleaner(redactor: Redactor) -> Callable[[bytes], bytes]:
    def clean(data: bytes) -> bytes:
        if not redactor or not redactor.found(data.decode()):
            return data
        return json.dumps(redactor.json(json.loads(data))).encode()

    return clean
