"""A log's size and time, by which a change of it is noticed."""

from pathlib import Path

from trimtab.formats.logs.unreadable import Unreadable
from trimtab.past import opencode_database

FileState = tuple[int, int]  # These are the size in bytes and the time of the last change in nanoseconds.


def file_state_of(path: Path) -> FileState | None:
    """The log is a file, a database or a session in one. None means that it has gone."""
    try:
        if opencode_database.is_session(path):
            return opencode_database.session_states(path.parent).get(path)
        if path.name.endswith(opencode_database.SUFFIXES):
            return opencode_database.database_state(path)
        status = path.stat()
    except (OSError, Unreadable):
        return None
    return status.st_size, status.st_mtime_ns
