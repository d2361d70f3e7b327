"""The proxies that are running, so that `trimtab open` can find their pages. Each note holds a token."""

import json
import os
import socket
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

PROBE_TIMEOUT_S = 5
SERVICE = (
    "service"  # Its note only tells the other proxies its port. Its token lasts, so no unproven port is sent that.
)

_own_notes: set[Path] = set()


class Running(NamedTuple):
    address: str  # This is the page's address, with its token.
    command: str
    folder: str
    started: float


@contextmanager
def announced(home: Path, address: str, command: str) -> Iterator[None]:
    note = home / "running" / f"{SERVICE if command == SERVICE else os.getpid()}.json"
    with suppress(OSError):  # The agent must start anyway, and the address is printed too.
        _remove_abandoned(home)
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        note.parent.mkdir(mode=0o700, exist_ok=True)
        note.touch(mode=0o600)
        note.write_text(json.dumps(Running(address, command, str(Path.cwd()), time.time())), encoding="utf-8")
        _own_notes.add(note)
    try:
        yield
    finally:
        _own_notes.discard(note)
        with suppress(OSError):
            note.unlink()


def is_only_proxy(home: Path) -> bool:
    """Whether this process has left a note, and no other has."""
    with suppress(OSError):
        notes = set((home / "running").iterdir())
        return bool(notes) and notes <= _own_notes
    return False


def running(home: Path) -> list[Running]:
    """Those started in this folder come first, then the newest."""
    _remove_abandoned(home)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    found = []
    for _, entry in _notes(home):
        with suppress(OSError, ValueError):
            opener.open(entry.address, timeout=PROBE_TIMEOUT_S).close()
            found.append(entry)
    return sorted(found, key=lambda entry: (entry.folder != str(Path.cwd()), -entry.started))


def _remove_abandoned(home: Path) -> None:
    """A process that was killed leaves its note behind, and nothing listens at that port any more."""
    for note, entry in _notes(home):
        with suppress(OSError, ValueError):
            address = urlsplit(entry.address)
            try:
                socket.create_connection((address.hostname, address.port or 0), PROBE_TIMEOUT_S).close()
            except ConnectionRefusedError:
                note.unlink(missing_ok=True)


def _notes(home: Path) -> Iterator[tuple[Path, Running]]:
    """The service's note is not among them."""
    for note in (home / "running").glob("[0-9]*.json"):
        with suppress(OSError, ValueError, TypeError):
            yield note, Running(*json.loads(note.read_text(encoding="utf-8")))
