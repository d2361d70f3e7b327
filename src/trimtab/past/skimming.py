"""Reads the bills of one log as quickly as its format allows, and goes on from there when the log has grown."""

import hashlib
import json
import time
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import msgspec
from msgspec import Struct

from trimtab.context.change import PRUNING, Change
from trimtab.formats.logs import claude_code, codex
from trimtab.formats.logs.bills import SessionBill, bill_of
from trimtab.formats.logs.rows import PIECE_BYTES, TAIL_BYTES, Lines
from trimtab.formats.logs.skimmers import ClaudeCodeSkimmer, CodexSkimmer, Skimmer
from trimtab.formats.logs.transcript import Transcript, is_usable_id
from trimtab.formats.logs.unreadable import MAX_DAMAGED_LINES, MAX_LOG_BYTES, MAX_RECORD_VALUES, Unreadable
from trimtab.past.file_states import FileState, file_state_of
from trimtab.settings.schema import Settings

if TYPE_CHECKING:
    from trimtab.past.log_file import LogFile

OPENING_ROWS = 20
# A bookmark takes room in the ledger. A small log, or one that has long rested, is read from its start if it grows.
BOOKMARK_FROM_BYTES = 4 << 20
MAY_GROW_FOR_S = 7 * 86_400


class Bookmark(Struct):
    """Where a skimmer stopped."""

    skimmer: Skimmer
    offset: int = 0
    counted_bytes: int = 0  # This much of the file has `counted_lines` lines.
    counted_lines: int = 0
    damaged_lines: list[int] = []
    digest: str = ""  # It covers the file's start and the bytes before `offset`, and tells a grown file from a new one.


class FileBills(Struct, omit_defaults=True):
    file_state: FileState | None
    bills: list[SessionBill] = []
    damaged_lines: list[int] = []
    bookmark: bytes = b""  # It stays encoded, because few files grow between two runs.

    @property
    def session_ids(self) -> list[str]:
        return [bill.session_id for bill in self.bills]


class _NeedsFullReader(Exception):
    """The file is unusual, and the full reader knows what to make of it or what to say."""


def read_bills(path: Path, earlier: bytes, settings: Settings) -> FileBills:
    """`earlier` is the bookmark of the last reading, if that left one. Raises `Unreadable`."""
    file_state = file_state_of(path)
    try:
        if file_state is None or file_state[0] > MAX_LOG_BYTES or not path.is_file():
            raise _NeedsFullReader
        with path.open("rb") as file:
            return _skim(file, file_state, _resume(file, file_state, earlier) or Bookmark(_skimmer_for(file)))
    except (_NeedsFullReader, OSError, Unreadable, msgspec.ValidationError):
        from trimtab.past.log_file import LogFile  # It imports the reader of every format.

        log = LogFile(path, only_figures=True)
        log.read()
        bills = [bill_with_savings(log, transcript, settings) for transcript in log.reader.transcripts]
        return FileBills(file_state, bills, log.reader.damaged_lines)


def bill_with_savings(file: "LogFile", transcript: Transcript, settings: Settings) -> SessionBill:
    """DSH's log holds trimtab's pruning itself. That of other agents is in the store."""
    if not any(isinstance(entry, Change) and entry.reason in PRUNING for entry in transcript.entries):
        return bill_of(transcript)
    from trimtab.past.sessions import FileSession  # The engine is slow to import, and most logs need none.
    from trimtab.store.sessions import Store

    return bill_of(transcript, FileSession(transcript.id, file, transcript, settings, Store(None)).savings().requests)


def encode(value: object) -> bytes:
    """Encode as JSON. A lone surrogate in a name, which msgspec refuses, becomes a question mark."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False).encode(errors="replace")


def _resume(file: BinaryIO, file_state: FileState, earlier: bytes) -> Bookmark | None:
    if not earlier:
        return None
    bookmark = msgspec.json.decode(earlier, type=Bookmark)
    return bookmark if bookmark.offset < file_state[0] and bookmark.digest == _digest(file, bookmark.offset) else None


def _digest(file: BinaryIO, offset: int) -> str:
    file.seek(0)
    start = file.read(min(offset, TAIL_BYTES))
    file.seek(max(offset - TAIL_BYTES, 0))
    return hashlib.blake2b(start + file.read(min(offset, TAIL_BYTES)), digest_size=8).hexdigest()


def _skimmer_for(file: BinaryIO) -> Skimmer:
    file.seek(0)
    for _ in range(OPENING_ROWS):
        try:
            row = json.loads(file.readline(MAX_RECORD_VALUES))
        except (ValueError, RecursionError):
            break
        if not isinstance(row, dict):
            break
        if row.get("type") == "session_meta" and codex.recognises(row):
            return CodexSkimmer()
        if claude_code.recognises(row):
            return ClaudeCodeSkimmer()
        if "sessionId" not in row and row.get("type") not in claude_code.BOOKKEEPING:
            break
    raise _NeedsFullReader


def _skim(file: BinaryIO, file_state: FileState, bookmark: Bookmark) -> FileBills:
    skimmer, start = bookmark.skimmer, file.seek(bookmark.offset)
    while piece := _whole_lines(file):
        try:
            rows, bookmark.offset = skimmer.decoder.decode_lines(piece), start + len(piece)
        except (ValueError, RecursionError):
            rows = list(_rows_line_by_line(file, bytes(piece), start, bookmark))
        skimmer.read(rows)
        start = file.seek(start + len(piece))
        if piece[-1] != ord("\n"):  # The agent may have written more of this line by now.
            break
    bookmark.digest = _digest(file, bookmark.offset)
    bills = bookmark.skimmer.bills()
    if not bills or not all(is_usable_id(bill.session_id) for bill in bills):
        raise _NeedsFullReader
    is_worth_marking = file_state[0] >= BOOKMARK_FROM_BYTES and time.time() - file_state[1] / 1e9 < MAY_GROW_FOR_S
    return FileBills(file_state, bills, bookmark.damaged_lines, encode(bookmark) if is_worth_marking else b"")


def _whole_lines(file: BinaryIO) -> memoryview:
    """The next few lines. The file's position is left behind them, or further on."""
    data = file.read(PIECE_BYTES)
    if end := data.rfind(b"\n") + 1:
        return memoryview(data)[:end]
    data += file.readline(MAX_RECORD_VALUES)
    if len(data) >= MAX_RECORD_VALUES:  # Only a line of this length can pass one of the limits on a line.
        raise _NeedsFullReader
    return memoryview(data)


def _rows_line_by_line(file: BinaryIO, piece: bytes, start: int, bookmark: Bookmark) -> Iterator[Any]:
    """Some line of the piece is damaged or unfinished, or holds a lone surrogate."""
    decoder = bookmark.skimmer.decoder
    for number, line in enumerate(BytesIO(piece), _lines_before(file, start, bookmark) + 1):
        try:
            rows = [decoder.decode(line)]
        except (ValueError, RecursionError):
            rows = [msgspec.convert(value, decoder.type) for value in _values_of_unusual_line(line, number, bookmark)]
        yield from rows
        start += len(line)
        if rows or line.endswith(b"\n"):  # The rest of a line that lacks its end is still to come.
            bookmark.offset = start


def _lines_before(file: BinaryIO, offset: int, bookmark: Bookmark) -> int:
    """Lines are counted only when one needs its number, since that takes as long as to decode them."""
    file.seek(bookmark.counted_bytes)
    while data := file.read(min(offset - bookmark.counted_bytes, PIECE_BYTES)):
        bookmark.counted_bytes += len(data)
        bookmark.counted_lines += data.count(b"\n")
    return bookmark.counted_lines


def _values_of_unusual_line(line: bytes, number: int, bookmark: Bookmark) -> Iterator[dict[str, object]]:
    lines = Lines()
    for value in (*lines.feed(line), *lines.rest()):
        if isinstance(value, dict):
            yield value
        elif bookmark.damaged_lines[-1:] != [number]:
            bookmark.damaged_lines.append(number)
    if len(bookmark.damaged_lines) > MAX_DAMAGED_LINES:
        raise _NeedsFullReader
