"""What a session holds in memory, and who is told when that changes."""

from collections.abc import Callable, Iterable

from trimtab.context.entries import Entry
from trimtab.context.log import Log
from trimtab.editing.state import EditState
from trimtab.matching.client_history import ClientHistory
from trimtab.store.records import Profile


class SessionState:
    def __init__(self, log: Log) -> None:
        self.log, self.edit_state = log, EditState()
        self.profile, self.client_history = Profile(), ClientHistory()  # Both stay empty where a host keeps the log.
        self.problems: dict[str, str] = {}  # The page shows these on top. Each is a code, and a detail in English.
        self.watchers: set[Callable[[], None]] = set()
        self.earlier_versions = 0  # This keeps the session's version from falling when a part of it is replaced.

    def extend(self, entries: Iterable[Entry]) -> None:
        size = len(self.log.entries)
        for entry in entries:
            self.log.append(entry)
        if len(self.log.entries) > size:
            self.notify()

    def reload(self, log: Log) -> None:
        """Replace a log that was revised, and not only extended."""
        self.earlier_versions += len(self.log.entries) + 1
        self.log = log
        self.notify()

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
