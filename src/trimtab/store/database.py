"""The SQLite file: opening, migrating, and turning its failures into one kind of error."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path

from trimtab.errors import TrimtabError

APPLICATION_ID = 0x74726D74  # "trmt"
SHORT_PATIENCE_MS = 20  # after a failure, so that a store that stays locked does not slow every request


class StoreError(TrimtabError):
    pass


class Database:
    """Connects on first use, and again after a failure to connect, so that a mended store needs no restart."""

    patience_ms = 1000  # with another process's lock, while an agent's request may be waiting

    def __init__(self, path: Path | None) -> None:
        self.path = path  # None keeps everything in memory
        self._connection: sqlite3.Connection | None = None
        self._is_failing = False

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        try:
            patience_ms = SHORT_PATIENCE_MS if self._is_failing else self.patience_ms
            self._connection = self._connection or self._connect(patience_ms)
            self._connection.execute(f"PRAGMA busy_timeout = {patience_ms}")
            yield self._connection
        except (sqlite3.Error, OSError) as error:
            self._is_failing = True
            raise StoreError(f"The store {self.path} cannot be used: {error}.") from error

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction. Any commit survives a killed process; a durable one survives a power cut too."""
        self._is_failing &= not durable  # a person's edit is worth the wait
        with self.reading() as connection:
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield connection
        self._is_failing = False

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _connect(self, patience_ms: int) -> sqlite3.Connection:
        if self.path is not None and not self.path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)  # SQLite gives its side files the same mode
        connection = sqlite3.connect(
            self.path or ":memory:", timeout=patience_ms / 1000, isolation_level=None, check_same_thread=False
        )
        try:
            self._migrate(connection)
            for pragma in ("journal_mode = WAL", "foreign_keys = ON", "secure_delete = ON"):
                connection.execute(f"PRAGMA {pragma}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        scripts = migrations()
        if self._format_version(connection, len(scripts)) == len(scripts):
            return
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            # Read again under the lock: another process may have migrated first.
            for script in scripts[self._format_version(connection, len(scripts)) :]:
                for statement in script.split(";\n"):
                    connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {len(scripts)}")

    def _format_version(self, connection: sqlite3.Connection, newest: int) -> int:
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database. It was left untouched.")
        if version > newest:
            raise StoreError(
                f"The store {self.path} has format {version}, and this trimtab reads up to {newest}. "
                "It was left untouched: upgrade trimtab."
            )
        return int(version)


def migrations() -> list[str]:
    """A store's format version is the number of these that it has run. Never edit one that was released."""
    files = sorted(resources.files("trimtab.store").joinpath("migrations").iterdir(), key=lambda file: file.name)
    return [file.read_text(encoding="utf-8") for file in files]
