"""Which logs to try, under a path or in the agents' usual folders."""

# ruff: noqa: PTH112, PTH118 (unlike `Path`'s, these functions are quick, and do not raise for a folder that is off limits)

import os
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from trimtab.errors import TrimtabError
from trimtab.formats.logs.unreadable import NoMessages, NotALog, OtherJson, Unreadable
from trimtab.past import opencode_database
from trimtab.past.agent_folders import LOG_PATTERNS, opencode_databases, usual_folders
from trimtab.settings.folders import removals_path, store_path

# In `tool-results`, Claude Code keeps large outputs of tools. They may be any text, even another agent's log.
SKIPPED_FOLDERS = frozenset({".git", "node_modules", "__pycache__", ".venv", "tool-results"})
LOG_ENDINGS = (".jsonl", ".jsonl.zstd", ".jsonl.zst", ".traj", ".traj.json")

_DSH_LOG = re.compile(r"session(?:\.v(\d{1,9}))?\.jsonl(?:\.zstd)?")


class Candidate(NamedTuple):
    path: Path
    is_named: bool  # The user named the file itself, and not its folder.
    is_expected: bool  # Its name promises a log, so the user should hear if it is none.
    is_certain: bool = False  # An agent keeps only logs at such a path, so other JSON there is a format that is new.

    def is_worth_telling(self, error: Unreadable) -> bool:
        if isinstance(error, OtherJson) and self.is_certain:
            return True
        if isinstance(error, NoMessages | OtherJson):
            return self.is_named
        return self.is_expected or not isinstance(error, NotALog)


class Places(NamedTuple):
    """Where a command looks for sessions."""

    paths: Sequence[Path]  # These are logs and folders of logs. If there are none, the usual folders are meant.
    has_logs: bool
    named_store: Path | str | None
    environ: Mapping[str, str]

    @classmethod
    def of_store(cls, store: Path) -> "Places":
        return cls((), False, store, {})

    @classmethod
    def of(cls, paths: Sequence[Path], environ: Mapping[str, str], store: str | None = None) -> "Places":
        """A store may be named among the paths, or as `store`, which may also be the address of a database."""
        stores = [path for path in paths if _is_store(path)]
        if len(stores) + bool(store) > 1:
            raise TrimtabError("Name only one store.")
        if store and "://" not in store and not _is_store(Path(store)):
            raise TrimtabError(f"There is no store at {store!r}.")
        logs, named = [path for path in paths if path not in stores], store or next(iter(stores), None)
        return cls(logs, bool(logs) or not named, named, environ)

    @property
    def store(self) -> Path | str:
        return self.named_store or store_path(self.environ)

    @property
    def lists_store(self) -> bool:
        """Otherwise the store only adds to what the logs say of their own sessions."""
        return bool(self.named_store) or not self.paths

    @property
    def has_store(self) -> bool:
        """A store that was moved away still counts while its removals are there."""
        return isinstance(self.store, str) or any(map(os.path.lexists, (self.store, removals_path(self.store))))


def _is_store(path: Path) -> bool:
    return opencode_database.is_sqlite(path) and not opencode_database.is_database(path)


def candidates(paths: Sequence[Path], environ: Mapping[str, str]) -> list[Candidate]:
    """Each log once, in an order that depends only on the paths. Without paths, from the usual folders."""
    walk = _Walk()
    found = _under(paths, walk) if paths else _in_usual_folders(environ, walk)
    unique: dict[str, Candidate] = {}
    for candidate in found:
        unique.setdefault(walk.real_path(candidate.path), candidate)
    return [log for candidate in unique.values() for log in _logs_in(candidate)]


def _under(paths: Sequence[Path], walk: "_Walk") -> Iterator[Candidate]:
    for path in paths:
        if os.path.isdir(path):
            yield from (Candidate(file, False, file.name.endswith(LOG_ENDINGS)) for file in walk.files(path))
        else:
            yield Candidate(path, True, True)


def _in_usual_folders(environ: Mapping[str, str], walk: "_Walk") -> Iterator[Candidate]:
    for agent, folders in usual_folders(environ).items():
        files = (file for folder in folders for file in walk.files(folder))
        if agent == "opencode":
            yield from (Candidate(database, False, True) for database in opencode_databases(environ))
        elif patterns := LOG_PATTERNS.get(agent):
            yield from (Candidate(file, False, False, True) for file in files if any(map(file.match, patterns)))
        else:
            yield from (Candidate(file, False, False) for file in files if file.name.endswith(LOG_ENDINGS))


def _logs_in(candidate: Candidate) -> list[Candidate]:
    """A database whose sessions cannot be listed stays whole, and to read it then gives the reason."""
    path = candidate.path
    if (candidate.is_named or path.name.endswith(opencode_database.SUFFIXES)) and opencode_database.is_database(path):
        with suppress(Unreadable):
            sessions = [Candidate(session, False, True) for session in opencode_database.session_states(path)]
            return sessions or [candidate]
    return [candidate]


class _Walk:
    """It follows links, and enters each folder only once."""

    def __init__(self) -> None:
        self._entered: set[str] = set()
        self._real_paths: dict[Path, str] = {}  # To resolve each file by itself would take most of a walk's time.

    def real_path(self, path: Path) -> str:
        return self._real_paths.get(path) or os.path.realpath(path)

    def files(self, top: Path) -> Iterator[Path]:
        """Linked folders come last, so that a log which is also in the tree itself keeps that path."""
        pending, linked = [top], deque[Path]()
        while pending or linked:
            folder = pending.pop() if pending else linked.popleft()
            if (real := os.path.realpath(folder)) in self._entered:
                continue
            self._entered.add(real)
            entries = _entries(folder)
            superseded, inner = _superseded(entries), list[Path]()
            for name, entry in sorted(entries.items()):
                with suppress(OSError):
                    if entry.is_dir() and name not in SKIPPED_FOLDERS:
                        (linked if entry.is_symlink() else inner).append(folder / name)
                    elif entry.is_file() and name not in superseded:  # To open a pipe would wait for ever.
                        file = folder / name
                        if not entry.is_symlink():
                            self._real_paths[file] = os.path.join(real, name)
                        yield file
            pending += reversed(inner)


def _entries(folder: Path) -> dict[str, os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return {entry.name: entry for entry in entries}
    return {}


def _superseded(names: Collection[str]) -> set[str]:
    """DSH and Gemini CLI leave a log's old format beside the migrated one. A database's side files are no logs."""
    versions = {name: int(found[1] or 0) for name in names if (found := _DSH_LOG.fullmatch(name))}
    newest = max(versions.values(), default=0)
    old = {name for name in names if name.startswith("session-") and f"{name}l" in names}
    sides = {name for name in names if name.endswith(("-wal", "-shm")) and name[:-4] in names}
    return {name for name, version in versions.items() if version < newest} | old | sides
