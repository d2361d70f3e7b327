"""From a log's bytes to its sessions. The format is recognised from the content."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Protocol

from trimtab.context.message import Message
from trimtab.formats.logs import (
    atif,
    claude_code,
    codex,
    copilot_cli,
    dsh,
    gemini_cli,
    mini_swe_agent,
    opencode,
    pi,
    qwen_code,
    saved,
)
from trimtab.formats.logs.rows import Extent, Frames, Lines, document_values
from trimtab.formats.logs.transcript import NO_TYPE, Transcript
from trimtab.formats.logs.unreadable import (
    MAX_DAMAGED_LINES,
    MAX_RECORD_BYTES,
    ZSTD_MAGIC,
    DamagedRow,
    NoMessages,
    NotALog,
    OtherJson,
    PastLimit,
    Unreadable,
)
from trimtab.formats.wire.content import Object, string

MAX_FILE_SESSIONS = 100_000
ROWS_TO_RECOGNISE = 1000
DOCUMENT_FORMATS = (opencode, atif, mini_swe_agent, saved)
ARCHIVES = {b"\x1f\x8b": "gzip", b"PK\x03\x04": "zip", b"\xfd7zXZ": "xz", b"BZh": "bzip2"}

_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*+([^\n]*+)(\n)?")


class RowReader(Protocol):
    transcripts: list[Transcript]

    def read(self, row: Object) -> None: ...


class Documents:
    """Each value is a whole session."""

    def __init__(self) -> None:
        self.transcripts: list[Transcript] = []

    @staticmethod
    def recognises(row: Object) -> bool:
        return any(module.recognises(row) for module in DOCUMENT_FORMATS)

    def read(self, row: Object) -> None:
        for module in DOCUMENT_FORMATS:
            if module.recognises(row):
                self.transcripts += module.read(row)
                return
        raise DamagedRow


class MessageList:
    def __init__(self) -> None:
        self._items: list[Object] = []
        self.transcripts: list[Transcript] = []

    def read(self, row: Object) -> None:
        self._items.append(row)

    def finish(self) -> None:
        self.transcripts = list(saved.read({"messages": self._items}))


FORMATS: tuple[tuple[Callable[[Object], bool], Callable[[], RowReader]], ...] = (
    (dsh.recognises, dsh.Dsh),
    (codex.recognises, codex.Codex),
    (copilot_cli.recognises, copilot_cli.CopilotCli),
    (gemini_cli.recognises, gemini_cli.GeminiCli),
    (qwen_code.recognises, qwen_code.QwenCode),
    (claude_code.recognises, claude_code.ClaudeCode),
    (pi.recognises, pi.Pi),
    (Documents.recognises, Documents),
    (saved.is_message, MessageList),
)


class LogReader:
    """Give `feed` the file in pieces, and call `pause` at its end. Both raise `Unreadable`.

    If the file then grows and `can_go_on`, feed it the rest.
    """

    def __init__(self, *, only_figures: bool = False) -> None:
        self._only_figures = only_figures
        self.damaged_lines: list[int] = []
        self._frames: Frames | None = None
        self._extent, self._lines = Extent(), Lines()
        self._reader: RowReader | None = None
        self._tried = 0
        self._early_types: Counter[str] = Counter()  # It counts the rows before the format is known.
        self._start = b""  # The file's first bytes, which tell whether it is compressed.
        self._held: bytearray | None = bytearray()  # The text waits here until it proves to be JSON Lines.
        self._is_document = False
        self._syntax_error: ValueError | None = None

    @property
    def transcripts(self) -> list[Transcript]:
        found = self._reader.transcripts if self._reader else []
        return [transcript for transcript in found if any(isinstance(entry, Message) for entry in transcript.entries)]

    @property
    def can_go_on(self) -> bool:
        return self._held is None and not isinstance(self._reader, Documents | MessageList | None)

    def feed(self, data: bytes) -> None:
        if len(self._start) < len(ZSTD_MAGIC):
            data = self._start = self._start + data
            if len(data) < len(ZSTD_MAGIC):
                return
            self._start = data[:8]
            self._frames = Frames() if data.startswith(ZSTD_MAGIC) else None
            if archive := next((name for magic, name in ARCHIVES.items() if data.startswith(magic)), None):
                raise NotALog(f"it is compressed with {archive}, so unpack it first")
        for piece in self._frames.feed(data) if self._frames else (data,):
            self._extent.add(piece)
            if self._held is None:
                self._take(self._lines.feed(piece))
            else:
                self._hold(self._held, piece)

    def read_document(self, document: Object) -> None:
        """In place of `feed` and `pause`, for a log that is no file."""
        self._take([document])
        if not self.transcripts:
            raise NoMessages("it holds no messages")

    def pause(self) -> None:
        if self._held is not None:
            self._read_held_text(bytes(self._held) if self._frames or len(self._start) >= 4 else self._start)
        if self._held is None:
            self._take(self._lines.rest())
        if isinstance(self._reader, MessageList):
            self._reader.finish()
        if self._reader is None or (self._syntax_error and not self.can_go_on):
            raise self._no_log()
        if not self.transcripts:
            raise NoMessages("it holds no messages")

    def _hold(self, held: bytearray, piece: bytes) -> None:
        """The first line tells a log with one value a line, which is read as it comes, from a single document."""
        held += piece
        if len(held) > MAX_RECORD_BYTES:
            raise PastLimit(f"it is one JSON document, larger than the limit of {MAX_RECORD_BYTES >> 20} MiB")
        if self._is_document or b"\n" not in piece:
            return
        opening = _OPENING.match(held)
        if opening and opening[2]:
            first = bytes(opening[1]).rstrip()
            is_wide = not json.detect_encoding(held).startswith("utf-8") and held[:2] != b"\0\0"
            opens_longer_value = first.startswith((b"{", b"[")) and not first.endswith(b"}")
            self._is_document = is_wide or opens_longer_value
            if not self._is_document:
                self._release(bytes(held))

    def _release(self, text: bytes) -> None:
        self._held = None
        self._take(self._lines.feed(text))

    def _read_held_text(self, text: bytes) -> None:
        try:
            values = document_values(text)
        except ValueError as error:
            self._syntax_error = error  # It may still be a log whose first line is damaged.
            self._release(text)
        else:
            if not values:
                raise NotALog("it is empty")
            rows = (row for value in values for row in (value if isinstance(value, list) else [value]))
            self._take(row for row in rows if isinstance(row, dict))

    def _take(self, values: Iterable[object]) -> None:
        for value in values:
            self._reader = self._reader or self._recognise(value)
            try:
                if not isinstance(value, dict):
                    raise DamagedRow
                if self._reader:
                    self._reader.read(value)
            except DamagedRow:
                self._note_damage()
            if self._only_figures and self._reader and self._reader.transcripts:
                # A row adds at most one transcript, so this reaches them all.
                self._reader.transcripts[0].packs_results = self._reader.transcripts[-1].packs_results = True
            if self._reader and len(self._reader.transcripts) > MAX_FILE_SESSIONS:
                raise PastLimit(f"it holds more sessions than the limit of {MAX_FILE_SESSIONS:,}")

    def _recognise(self, value: object) -> RowReader | None:
        self._tried += 1
        if self._tried > ROWS_TO_RECOGNISE:
            raise self._no_log()
        if not isinstance(value, dict):
            return None
        reader = next((make() for recognises, make in FORMATS if recognises(value)), None)
        if reader is None:
            self._early_types[string(value, "type") or NO_TYPE] += 1
        elif reader.transcripts:
            reader.transcripts[0].unknown += self._early_types
        return reader

    def _note_damage(self) -> None:
        if self.damaged_lines[-1:] != [self._lines.number]:
            self.damaged_lines.append(self._lines.number)
        if len(self.damaged_lines) > MAX_DAMAGED_LINES:
            raise PastLimit(f"it has more damaged lines than the limit of {MAX_DAMAGED_LINES:,}")

    def _no_log(self) -> Unreadable:
        error = self._syntax_error
        if isinstance(error, json.JSONDecodeError) and error.doc.lstrip().startswith(("{", "[")):
            if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
                return Unreadable(f"its JSON is cut off at line {error.lineno}")
            return Unreadable(f"its JSON is damaged at line {error.lineno}, column {error.colno}")
        if isinstance(error, UnicodeDecodeError) and error.object.lstrip().startswith((b"{", b"[")):
            line = error.object.count(b"\n", 0, error.start) + 1
            return Unreadable(f"line {line} is not UTF-8")
        if self._early_types or (self._held is not None and error is None):
            return OtherJson("it is JSON, but no agent's log that trimtab knows")
        return NotALog("it is not JSON, so it is no agent's log")
