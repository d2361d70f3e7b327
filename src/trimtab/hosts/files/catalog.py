"""The page's catalog of log files. A file's start is enough to list it; the rest is read in idle moments."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from trimtab.analysis.title import first_prompt, is_plain
from trimtab.context.entries import Request
from trimtab.errors import TrimtabError
from trimtab.formats.logs.transcript import Transcript
from trimtab.formats.logs.unreadable import Unreadable
from trimtab.past.discovery import Candidate, candidates
from trimtab.past.file_states import FileState, file_state_of
from trimtab.past.log_file import LogFile
from trimtab.past.sessions import (
    FileSession,
    SessionNames,
    full_listing,
    listing_of,
)
from trimtab.sessions.catalog import Catalog, Listing
from trimtab.sessions.session import Session
from trimtab.settings.schema import Settings
from trimtab.store.sessions import Store

PEEK_BYTES = 1 << 20
FOLLOW_INTERVAL_S = 0.25
RESCAN_INTERVAL_S = 1.0
WORK_SLICE_S, WORK_PAUSE_S = 0.02, 0.002  # The page's requests are served in the pauses.
IDLE_FILES_KEPT = 4
FEW_FILES = 500
HEAD_START_S = 1.0

OnFailure = Callable[[Path, Unreadable], None]


@dataclass
class _FileInfo:
    file_state: FileState | None
    listings: dict[str, Listing] = field(default_factory=dict)
    child_ids: dict[str, str] = field(default_factory=dict)  # Each maps to the id of the parent that names it.
    is_whole: bool = False


class FileCatalog(Catalog):
    def __init__(self, paths: Sequence[Path], environ: Mapping[str, str], settings: Settings, store: Store) -> None:
        self._paths, self._environ, self._settings, self._store = paths, environ, settings, store
        self._names = SessionNames()
        self._known: dict[Path, _FileInfo] = {}
        self._homes: dict[str, Path] = {}  # The file of each session, by its id.
        self._open: dict[Path, tuple[LogFile, dict[str, FileSession]]] = {}  # The file that was used last comes last.
        self._scanned_at = 0.0
        self._has_backlog = False  # More files wait than `_backlog` set out to read.
        self._backlog: Iterator[None] = iter(())

    def start(self, on_failure: OnFailure, on_file: Callable[[int, int], None]) -> None:
        """List the files. A short list gets its costs before it is first shown, as far as a moment allows."""
        self._scan(on_failure, on_file)
        if len(self._known) <= FEW_FILES:
            self._work(HEAD_START_S)

    def listings(self) -> Sequence[Listing]:
        if time.monotonic() - self._scanned_at > RESCAN_INTERVAL_S:
            self._scan()
        parents = {child: parent for known in self._known.values() for child, parent in known.child_ids.items()}
        found = (listing for known in self._known.values() for listing in known.listings.values())
        linked = (replace(one, parent_id=parents[one.id]) if one.id in parents else one for one in found)
        return sorted(linked, key=lambda listing: -(listing.time or 0))

    def session(self, session_id: str) -> Session | None:
        if self._home(session_id) is None:
            self._scan()
        path = self._home(session_id)
        if path is None:
            return None
        file, sessions = self._open.pop(path, (LogFile(path), {}))
        self._open[path] = (file, sessions)
        self._close_idle()
        failure = self._catch_up(file, sessions)
        if failure and session_id not in sessions:
            raise TrimtabError(f"{path}: {failure}.")
        return sessions.get(session_id)

    async def keep_up(self) -> None:
        """Follow the open files, and read the others for their cost, newest first. It runs until it is cancelled."""
        is_busy = False
        while True:
            await asyncio.sleep(WORK_PAUSE_S if is_busy else FOLLOW_INTERVAL_S)
            for file, sessions in list(self._open.values()):
                if any(session.watchers for session in sessions.values()):
                    self._catch_up(file, sessions)
            is_busy = self._work(WORK_SLICE_S)

    def _scan(
        self,
        on_failure: OnFailure = lambda path, error: None,
        on_file: Callable[[int, int], None] = lambda done, total: None,
    ) -> None:
        """Find the files that are new, changed or gone."""
        found = candidates(self._paths, self._environ)
        for done, candidate in enumerate(found, 1):
            known = self._known.get(candidate.path)
            if known is None or (not known.listings and known.file_state != file_state_of(candidate.path)):
                self._peek(candidate, on_failure)
            elif known.file_state != file_state_of(candidate.path):
                known.is_whole, self._has_backlog = False, True
            on_file(done, len(found))
        for path in self._known.keys() - {candidate.path for candidate in found}:
            del self._known[path]
        self._scanned_at = time.monotonic()

    def _work(self, for_s: float) -> bool:
        """Read files for so many seconds. Return whether any are left."""
        end = time.monotonic() + for_s
        while not any(time.monotonic() > end for _ in self._backlog):
            if not self._has_backlog:
                return False
            self._backlog, self._has_backlog = self._read_backlog(), False
        return True

    def _home(self, session_id: str) -> Path | None:
        """A subagent that is inside its parent's file is not known until all of that was read."""
        return self._homes.get(session_id) or self._homes.get(session_id.partition(".")[0])

    def _peek(self, candidate: Candidate, on_failure: OnFailure) -> None:
        file, will_open = LogFile(candidate.path), candidate.is_named and len(self._open) < IDLE_FILES_KEPT
        try:
            for _ in file.pieces(peeking=not will_open):
                if not will_open and _tells_enough(file):
                    break
        except Unreadable as error:
            self._known[file.path] = _FileInfo(file.file_state, is_whole=True)
            if candidate.is_worth_telling(error):
                on_failure(file.path, error)
            return
        named = self._names.assign(file.path, file.reader.transcripts)
        if will_open:
            self._open[file.path] = (file, sessions := self._sessions(file, named))
            self._note_whole(file, sessions)
        else:
            self._note(file, named, [listing_of(name, file, transcript) for name, transcript in named.items()])
            self._has_backlog = True

    def _read_backlog(self) -> Iterator[None]:
        waiting = [(known.file_state or (0, 0), path) for path, known in self._known.items() if not known.is_whole]
        for _, path in sorted(waiting, key=lambda pair: -pair[0][1]):
            if path in self._open:
                self._catch_up(*self._open[path])
                yield
                continue
            file = LogFile(path, only_figures=True)
            try:
                yield from (None for _ in file.pieces())
            except Unreadable:
                with suppress(KeyError):  # The file stays listed, and the page says why when it is opened.
                    self._known[path].file_state, self._known[path].is_whole = file.file_state, True
            else:
                self._note_whole(file, self._sessions(file, self._names.assign(path, file.reader.transcripts)))

    def _catch_up(self, file: LogFile, sessions: dict[str, FileSession]) -> Unreadable | None:
        if sessions and file.file_state == file_state_of(file.path):
            return None
        try:
            file.read()
        except Unreadable as error:
            for session in sessions.values():
                session.report("log_unreadable", str(error))
            return error
        named = self._names.assign(file.path, file.reader.transcripts)
        for name, session in sessions.items():
            if name in named:
                session.follow(named[name])
                session.resolve("log_unreadable")
            else:
                session.report("log_unreadable", "the file now holds another session")
        sessions |= self._sessions(file, {name: found for name, found in named.items() if name not in sessions})
        self._note_whole(file, {name: sessions[name] for name in named})
        return None

    def _sessions(self, file: LogFile, named: Mapping[str, Transcript]) -> dict[str, FileSession]:
        return {name: FileSession(name, file, found, self._settings, self._store) for name, found in named.items()}

    def _note_whole(self, file: LogFile, sessions: Mapping[str, FileSession]) -> None:
        named = {name: session.transcript for name, session in sessions.items()}
        self._note(file, named, list(map(full_listing, sessions.values()))).is_whole = True

    def _note(self, file: LogFile, named: Mapping[str, Transcript], listings: Sequence[Listing]) -> _FileInfo:
        children = {child: name for name, transcript in named.items() for child in transcript.child_ids}
        known = self._known[file.path] = _FileInfo(
            file.file_state, {listing.id: listing for listing in listings}, children
        )
        self._homes.update(dict.fromkeys(named, file.path))
        return known

    def _close_idle(self) -> None:
        idle = [path for path, (_, sessions) in self._open.items() if not any(s.watchers for s in sessions.values())]
        for path in idle[:-IDLE_FILES_KEPT]:
            del self._open[path]


def _tells_enough(file: LogFile) -> bool:
    """Whether the part that has been read gives the session's id and title."""
    transcripts = file.reader.transcripts
    if not transcripts or not transcripts[0].has_own_id or not file.reader.can_go_on:
        return False
    has_replied = any(isinstance(entry, Request) for entry in transcripts[0].entries)
    return has_replied or file.size_bytes > PEEK_BYTES or is_plain(first_prompt(transcripts[0].entries))
