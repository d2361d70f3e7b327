"""Which session an export is of."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, tee
from pathlib import Path
from typing import NamedTuple

from trimtab.context.message import Message
from trimtab.errors import TrimtabError
from trimtab.formats.logs.unreadable import Unreadable
from trimtab.past.discovery import Candidate, Places, candidates
from trimtab.past.file_states import file_state_of
from trimtab.past.log_file import LogFile
from trimtab.past.sessions import SessionNames
from trimtab.past.skimming import read_bills
from trimtab.past.stored import StoredConversations, log_id_of, without_side_requests
from trimtab.settings.schema import Settings
from trimtab.store.archive import SessionSummary

LISTED_IDS = 5

OnFailure = Callable[[Path, Unreadable], None]


class Choice(NamedTuple):
    """A session in a log or in the store."""

    id: str
    source: LogFile | SessionSummary  # Of a log, only the start may have been read.
    time: float
    project: str | None
    is_subagent: bool
    position: int = 0  # So many sessions come before it in its log.


class Chooser:
    """Each method raises `TrimtabError` if no session fits, or several."""

    def __init__(
        self, places: Places, environ: Mapping[str, str], store: StoredConversations | None, on_failure: OnFailure
    ) -> None:
        self._logs = candidates(places.paths, environ) if places.has_logs else []
        self._on_failure = on_failure
        stored = without_side_requests(store.conversations) if store and places.lists_store else []
        self._stored = [
            Choice(one.key.id, one, one.updated, one.profile.project, bool(one.profile.started_by)) for one in stored
        ]

    def only(self) -> Choice:
        """The main session of a log, or the only one in a folder or a store."""
        found, mains = [], set()
        for one in chain(self._stored, self._in_logs(self._logs, is_whole=False)):
            found.append(one)
            mains |= set() if one.is_subagent else {id(one.source)}
            if len(mains) > 1:
                raise TrimtabError(
                    "There are several logs or sessions. Name one log, or give --last or --session with an id."
                )
        return _first(sorted(found, key=lambda one: one.is_subagent), "There is no session there.")

    def last(self, folder: Path | None) -> Choice:
        """The main session that was used last. One whose project holds `folder` comes before any other."""
        found = [one for one in self._stored if not one.is_subagent]
        newest_first = sorted(self._logs, key=lambda log: -(file_state_of(log.path) or (0, 0))[1])
        mains, same = tee(one for one in self._in_logs(newest_first, is_whole=False) if not one.is_subagent)
        own = _last_used(one for one in same if _holds(one.project, folder)) if folder else None
        found += filter(None, [own or _last_used(mains)])
        # The agent's own log may go on after the store's record of the session ends, so the log is exported.
        logged = {one.id for one in found if isinstance(one.source, LogFile)}
        found = [one for one in found if _log_id(one) not in logged]
        found.sort(key=lambda one: (folder is not None and _holds(one.project, folder), one.time), reverse=True)
        return _first(found, "There is no session there.")

    def named(self, start: str) -> Choice:
        """A whole id, or a start that only one session has. Its subagents' ids start like its own, and do not count."""
        if exact := [one for one in self._stored if one.id == start]:
            return exact[0]
        # Agents put a session's id into the path of its log, so that is where to look first.
        likely = [log for log in self._logs if start.partition(".")[0][:8] in "/".join(log.path.parts[-3:])]
        found = self._starting(start, likely) if "~" not in start else []
        if not found and ("~" in start or len(likely) < len(self._logs)):
            found = self._starting(start, self._logs)
        logged = {one.id for one in found}
        for one in self._stored:
            log_id = _log_id(one) or one.id
            if log_id not in logged and (one.id.startswith(start) or log_id.startswith(start)):
                found.append(one._replace(id=log_id if log_id.startswith(start) else one.id))
                logged.add(log_id)
        found = [one for one in found if one.id == start] or [one for one in found if not one.is_subagent] or found
        if len(ids := sorted({one.id.partition("~")[0] for one in found})) > 1:
            listed = ", ".join(ids[:LISTED_IDS]) + (", …" if len(ids) > LISTED_IDS else "")
            raise TrimtabError(f"{len(ids):,} sessions' ids start with {start!r}: {listed}. Give more of the id.")
        return _first(found, f"There is no session {start!r} there. `trimtab stats --json` prints the ids.")

    def _starting(self, start: str, logs: Sequence[Candidate]) -> list[Choice]:
        found = self._in_logs(logs, is_whole="." in start or "~" in start)
        return [one for one in found if one.id.startswith(start)]

    def _in_logs(self, logs: Sequence[Candidate], *, is_whole: bool) -> Iterator[Choice]:
        """A log's start tells its main session. Only the whole of it tells the subagents inside."""
        names = SessionNames()
        for log in logs:
            file = LogFile(log.path)
            try:
                (file.read if is_whole else file.read_start)()
            except Unreadable as error:
                if log.is_worth_telling(error):
                    self._on_failure(log.path, error)
                continue
            time = (file.file_state or (0, 0))[1] / 1e9
            for position, (name, one) in enumerate(names.assign(log.path, file.reader.transcripts).items()):
                yield Choice(name, file, time, one.project, bool(one.parent_id), position)


def _last_used(newest_file_first: Iterable[Choice]) -> Choice | None:
    """A file that was copied or restored is newer than its session. None is older, so few need to be read as a rule."""
    last = None
    for one in newest_file_first:
        if last and one.time <= last.time:
            break
        time = min(one.time, _logged_time(one) or one.time)
        if last is None or time > last.time:
            last = one._replace(time=time)
    return last


def _logged_time(choice: Choice) -> float | None:
    """That of the log's last request, which is quick to find, or else of its last message."""
    file = choice.source
    assert isinstance(file, LogFile)
    with suppress(Unreadable):
        bills = [] if file.path.is_fifo() else read_bills(file.path, b"", Settings()).bills
        if times := [request.time for bill in bills for request in bill.requests if request.time]:
            return max(times)
        file.read_rest()
    entries = (entry for transcript in file.reader.transcripts for entry in transcript.entries)
    return max((entry.time for entry in entries if isinstance(entry, Message) and entry.time), default=None)


def _first(found: Sequence[Choice], failure: str) -> Choice:
    if not found:
        raise TrimtabError(failure)
    return found[0]


def _log_id(choice: Choice) -> str | None:
    return log_id_of(choice.source) if isinstance(choice.source, SessionSummary) else None


def _holds(project: str | None, folder: Path) -> bool:
    """A session that was started in the home folder or above it is of no project."""
    return bool(project) and folder.is_relative_to(str(project)) and not Path.home().is_relative_to(str(project))
