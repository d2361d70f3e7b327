"""OpenCode's database, which trimtab only reads.

One database holds all of a person's sessions and may run to gigabytes. So each session counts as a log of its own,
whose path is the database's with the session's id behind it, as in `opencode.db/ses_123`.
"""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from trimtab.formats.logs.unreadable import Unreadable, check_size

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

SQLITE_MAGIC = b"SQLite format 3\0"
SUFFIXES = (".db", ".sqlite", ".sqlite3")
SESSION_PREFIX = "ses_"
TABLES = {"session", "message", "part"}
ATTEMPTS = 3
OPENING_MESSAGES = 6
USUAL_PART_BYTES = 2000

# Each of these reads only indexes and the starts of rows. The parts that still change are those of the last message.
_MARKS = """
    SELECT id, (SELECT count(*) FROM part WHERE session_id = session.id), max(
        time_updated,
        (SELECT coalesce(max(time_updated), 0) FROM message WHERE session_id = session.id),
        (SELECT coalesce(max(time_updated), 0) FROM part WHERE message_id =
            (SELECT id FROM message WHERE session_id = session.id ORDER BY time_created DESC, id DESC LIMIT 1))
    ) FROM session ORDER BY time_created, id
"""

Result = TypeVar("Result")


def is_sqlite(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC
    return False


def is_database(path: Path) -> bool:
    """One that has OpenCode's name counts even if it cannot be read, so that the person hears why."""
    if path.name.startswith("opencode") and path.suffix == ".db":
        return True
    with suppress(Unreadable):
        return is_sqlite(path) and _read(path, _tables) >= TABLES
    return False


def is_session(path: Path) -> bool:
    return path.name.startswith(SESSION_PREFIX) and os.path.isfile(path.parent)  # noqa: PTH113 (it never raises)


def database_state(database: Path) -> tuple[int, int] | None:
    """The latest changes are only in the write-ahead log, so its size and time count too."""
    found = []
    with suppress(OSError):
        found.append(database.stat())
        found.append(Path(f"{os.path.realpath(database)}-wal").stat())
    return (sum(one.st_size for one in found), max(one.st_mtime_ns for one in found)) if found else None


def session_states(database: Path) -> dict[Path, tuple[int, int]]:
    """The sessions, oldest first. A state's size is only a guess. Raises `Unreadable`."""
    return _session_states(database, database_state(database))


def session_texts(session: Path) -> bytes:
    """The JSON of all that was said, with one part on each line. Raises `Unreadable`."""
    query = "SELECT CAST(data AS BLOB) FROM part WHERE session_id = ?"
    return _read(session.parent, lambda db: b"\n".join(data or b"" for (data,) in db.execute(query, [session.name])))


def exported(session: Path, *, only_start: bool = False) -> tuple[dict[str, Any], int]:
    """What `opencode export` would print, and about its size in bytes. Raises `Unreadable`."""
    return _read(session.parent, lambda db: _exported(db, session.name, OPENING_MESSAGES if only_start else -1))


@lru_cache(maxsize=8)
def _session_states(database: Path, _: tuple[int, int] | None) -> dict[Path, tuple[int, int]]:
    def file_states(db: sqlite3.Connection) -> dict[Path, tuple[int, int]]:
        tables = _tables(db)
        if not tables >= TABLES:
            raise Unreadable("OpenCode's database has other tables than this version of trimtab knows")
        rows = db.execute(_MARKS).fetchall()
        if "session_message" in tables and not any(parts for _, parts, _ in rows):  # noqa: SIM102
            if db.execute("SELECT 1 FROM session_message WHERE type = 'assistant'").fetchone():
                raise Unreadable("OpenCode keeps its messages in a newer form than this version of trimtab knows")
        return {
            database / name: (parts * USUAL_PART_BYTES, time_ms * 10**6)
            for name, parts, time_ms in rows
            if parts and isinstance(time_ms, int) and str(name).startswith(SESSION_PREFIX) and Path(name).name == name
        }

    return _read(database, file_states)


def _tables(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def _exported(db: sqlite3.Connection, session_id: str, most_messages: int) -> tuple[dict[str, Any], int]:
    query = "SELECT directory, parent_id, CAST(revert AS BLOB) FROM session WHERE id = ?"
    if not (session := db.execute(query, [session_id]).fetchone()):
        raise Unreadable("OpenCode's database has no such session")
    info = {"id": session_id, "directory": session[0], "parentID": session[1], "revert": _decoded(session[2] or b"{}")}
    query = "SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id LIMIT ?"
    messages, size_bytes = [], 0
    for name, data in db.execute(query, [session_id, most_messages]):
        parts = db.execute("SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id", [name]).fetchall()
        check_size(size_bytes := size_bytes + sum(len(part or b"") for (part,) in parts))
        messages.append({"info": _decoded(data) | {"id": name}, "parts": [_decoded(part) for (part,) in parts]})
    return {"info": info, "messages": messages}, size_bytes


def _decoded(data: bytes | None) -> dict[str, Any]:
    """The reader counts a damaged row among the types that it does not know."""
    from trimtab.formats.logs.rows import decode_record  # A search starts its scan before the decoder has loaded.

    with suppress(ValueError):
        if isinstance(value := decode_record(data or b"", "a row"), dict):
            return value
    return dict.fromkeys(("type", "role"), "(damaged row)")


def _read(database: Path, query: Callable[[sqlite3.Connection], Result]) -> Result:
    """Run a query on one state of the database, and leave every file as it was.

    Even a read-only connection makes SQLite create a write-ahead log and its index. So a database without such a log
    is opened as immutable. That takes no lock, and the result is thrown away if OpenCode has written meanwhile.
    """
    failure = "it keeps changing"
    for _ in range(ATTEMPTS):
        file_state = database_state(database)
        try:
            address, is_locked = _address(database.resolve(), file_state)
            with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as db:
                db.text_factory = lambda data: data.decode(errors="replace")
                db.execute("BEGIN")
                found = query(db)
            if is_locked or file_state == database_state(database):
                return found
        except (sqlite3.Error, OSError) as error:
            failure = str(error)
    raise Unreadable(f"OpenCode's database cannot be read ({failure})")


def _address(database: Path, file_state: tuple[int, int] | None) -> tuple[str, bool]:
    """The address to open, and whether SQLite itself then keeps the reader's view whole."""
    if not Path(f"{database}-wal").exists():
        return f"{database.as_uri()}?mode=ro&immutable=1", False
    if Path(f"{database}-shm").exists():
        return f"{database.as_uri()}?mode=ro&readonly_shm=1", True
    return f"{Path(_copy(database, file_state).name, database.name).as_uri()}?mode=ro", False


@lru_cache(maxsize=8)  # Forked workers use the copies that were made to list the sessions, and must delete none.
def _copy(database: Path, _: tuple[int, int] | None) -> "TemporaryDirectory[str]":
    """A backup may hold the write-ahead log without its index, which SQLite must then build. It does so in a copy."""
    from shutil import copyfile  # Few databases need these, and every search would wait for them.
    from tempfile import TemporaryDirectory

    folder = TemporaryDirectory()
    for name in (database.name, f"{database.name}-wal"):
        copyfile(database.with_name(name), Path(folder.name, name))
    return folder
