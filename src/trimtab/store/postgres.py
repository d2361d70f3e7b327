"""The store in PostgreSQL, which the replicas of `trimtab serve` share."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from trimtab.errors import TrimtabError
from trimtab.store.database import Database, StoreBusy, Superseded, Write, check_format, migrations, placeholders

MAX_CONNECTIONS = 10
CONNECT_TIMEOUT_S = 2
STATEMENT_TIMEOUT_MS = 3000  # A slower database counts as one that is away.
RETRY_AFTER_S = 0.4  # For this long after a failure every call fails at once, so that no request waits for a timeout.
MAX_BOUND_VALUES = 1000
MIGRATION_LOCK = 0x74726D74


class Postgres(Database):
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # Its message may quote the password.
            raise TrimtabError("The store's address must look like postgresql://USER:PASSWORD@HOST/DATABASE.") from None
        self.name = f"postgresql://{given.get('host', '')}/{given.get('dbname', '')}"
        self._url = url
        self._options: dict[str, Any] = {
            "autocommit": True,
            "connect_timeout": CONNECT_TIMEOUT_S,
            "tcp_user_timeout": STATEMENT_TIMEOUT_MS,
        }
        self._pool = ConnectionPool(
            url,
            kwargs=self._options,
            min_size=1,
            max_size=MAX_CONNECTIONS,
            timeout=CONNECT_TIMEOUT_S,
            reconnect_timeout=RETRY_AFTER_S,
            configure=_configure,
            open=False,
        )
        self._is_migrated = False
        self._failure: tuple[float, str] | None = None

    def read(self, sql: str, *values: object) -> list[Any]:
        with self._connected() as connection:
            return _execute(connection, sql, values).fetchall()

    def write(self, first: Write, *others: Write, durable: bool = False, patient: bool = False) -> int:
        # One statement is atomic and costs one round trip. PostgreSQL runs its main part before the `WITH` parts.
        others = tuple(write for write in others if write.rows)
        parts = ", ".join(f"part{number} AS ({_with_all_rows(write)})" for number, write in enumerate(others))
        sql = f"WITH {parts} {_with_all_rows(first)}" if parts else _with_all_rows(first)
        values = [value for write in (*others, first) for row in write.rows for value in row]
        with self._connected() as connection, connection.transaction() if patient else nullcontext():
            if patient:
                connection.execute("SET LOCAL statement_timeout = 0")
            return _execute(connection, sql, values).rowcount

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def _connected(self) -> Iterator[psycopg.Connection[Any]]:
        if (failure := self._failure) and time.monotonic() < failure[0]:
            raise StoreBusy(failure[1])
        if failure:  # One caller finds out whether the database is back, and the others do not wait with it.
            self._failure = (time.monotonic() + CONNECT_TIMEOUT_S + STATEMENT_TIMEOUT_MS / 1000, failure[1])
        started = time.monotonic()
        try:
            if not self._is_migrated:
                self._migrate()
                self._pool.open()
                self._is_migrated = True
            elif failure:
                self._pool.check()  # After a restart of the server, every connection in the pool is dead.
            with self._pool.connection() as connection:
                yield connection
        except (psycopg.IntegrityError, psycopg.errors.DeadlockDetected) as error:
            raise Superseded from error
        except psycopg.Error as error:
            # Only the first line is kept, since the details may quote a statement's values.
            message = f"The store {self.name} cannot be used: {str(error).partition(chr(10))[0]}."
            if isinstance(error, psycopg.OperationalError):
                self.last_outage = time.monotonic()
                self._failure = (self.last_outage + RETRY_AFTER_S, message)
            raise StoreBusy(message) from None
        finally:
            if failure and self.last_outage < started:
                self._failure = None

    def _migrate(self) -> None:
        scripts = migrations("postgres")
        with psycopg.connect(self._url, **self._options) as connection, connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [MIGRATION_LOCK])  # Replicas start together.
            connection.execute("CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY)")
            ((version,),) = connection.execute("SELECT count(*) FROM migrations").fetchall()
            check_format(self.name, version, len(scripts))
            for number, script in enumerate(scripts[version:], version + 1):
                connection.execute(script)
                connection.execute("INSERT INTO migrations VALUES (%s)", [number])


def _configure(connection: psycopg.Connection[Any]) -> None:
    connection.execute(f"SET statement_timeout = {STATEMENT_TIMEOUT_MS}")


def _execute(connection: psycopg.Connection[Any], sql: str, values: Sequence[object]) -> psycopg.Cursor[Any]:
    """A statement with bound values is planned only once. They are limited in number, so a large one is spelt out."""
    cursor = connection.cursor() if len(values) <= MAX_BOUND_VALUES else psycopg.ClientCursor(connection)
    return cursor.execute(sql.replace("?", "%s"), values)


def _with_all_rows(write: Write) -> str:
    return write.sql.replace("{rows}", ", ".join([placeholders(write.rows[0])] * len(write.rows)))
