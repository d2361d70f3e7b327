"""Finds the lines of a log that may hold a text, at the speed at which the file can be read."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path

from stringzilla import find, utf8_uncased_search

from trimtab.formats.logs.unreadable import MAX_LOG_BYTES, MAX_RECORD_BYTES, ZSTD_MAGIC, Unreadable
from trimtab.past import opencode_database
from trimtab.reports.search.query import MAX_SPELLING_BYTES, Spellings

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BUFFER_BYTES = 1 << 19  # It stays in the processor's cache between the reading and the search.
CHINESE_LEAD_BYTES = range(0xE3, 0xEA)  # In UTF-8, these begin U+3000 to U+9FFF, which also hold the Japanese kana.
OPENING_LINES = 30  # These tell a log's format, and as a rule its id and its first prompt.


class Unscannable(Exception):
    """The file is unusual, and the full reader knows what to make of it or what to say."""


class Scanner:
    """It serves one search, in one thread."""

    def __init__(self, terms: Sequence[Spellings]) -> None:
        self._terms, self._buffer = terms, bytearray(MAX_SPELLING_BYTES + BUFFER_BYTES)
        self._rarest = _with_joined_escapes(terms[0]) if terms else ()

    def verdict(self, path: Path) -> bytes:
        """It is empty if the log surely lacks the text. A worker process can send back only bytes."""
        return b"maybe" if self._may_hold(path) else b""

    def _may_hold(self, path: Path) -> bool:
        """A log that cannot be scanned may hold anything."""
        with suppress(Unscannable, Unreadable):
            if opencode_database.is_session(path):
                texts = opencode_database.session_texts(path)
                return any(_matching_lines(texts, len(texts), self._terms))
            return (not self._terms or self._may_hold_rarest_term(path)) and any(_scan(path, self._terms))
        return True

    def _may_hold_rarest_term(self, path: Path) -> bool:
        """Most files lack even this one term, and that is quicker to tell without looking for lines."""
        buffer, term, total_bytes = self._buffer, self._rarest, 0
        fresh = memoryview(buffer)[MAX_SPELLING_BYTES:]  # The end of the piece before stands in front of it.
        with _opened(path) as file:
            while size_bytes := file.readinto(fresh):
                total_bytes += size_bytes
                if total_bytes > MAX_LOG_BYTES or _has(buffer, term, 0, MAX_SPELLING_BYTES + size_bytes):
                    return True
                buffer[:MAX_SPELLING_BYTES] = buffer[size_bytes : size_bytes + MAX_SPELLING_BYTES]
        return False


def excerpt(path: Path, terms: Sequence[Spellings]) -> Iterator[bytes]:
    """The file's opening, and then the later lines that may hold the text. Raises `Unscannable`."""
    return _scan(path, terms, OPENING_LINES)


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    try:
        if not path.is_file():  # A pipe can be read only once.
            raise Unscannable
        with path.open("rb") as file:
            start = file.peek(len(ZSTD_MAGIC))[: len(ZSTD_MAGIC)]
            if not json.detect_encoding(start).startswith("utf-8") or path.name.endswith(opencode_database.SUFFIXES):
                raise Unscannable
            yield zstd.ZstdFile(file) if start == ZSTD_MAGIC else file
    except (OSError, EOFError, zstd.ZstdError):
        raise Unscannable from None


def _with_joined_escapes(term: Spellings) -> Spellings:
    """Logs hold few escapes of any script, so a start that they share will do, and takes only one search."""
    start = os.path.commonprefix([one for one in term if one.startswith(b"\\")]) or b""  # noqa: RUF071
    if not start.removeprefix(b"\\u").strip(b"0"):  # The escapes of control characters start like this, and are common.
        return term
    return *(one for one in term if not one.startswith(start)), start


def _scan(path: Path, terms: Sequence[Spellings], opening_lines: int = 0) -> Iterator[bytes]:
    with _opened(path) as file:
        yield from (file.readline(MAX_RECORD_BYTES) for _ in range(opening_lines))
        for buffer, size_bytes in _whole_lines(file):
            yield from _matching_lines(buffer, size_bytes, terms)


def _whole_lines(file: BufferedIOBase) -> Iterator[tuple[bytearray, int]]:
    """A buffer, again and again, with the number of bytes at its start that are whole lines."""
    buffer, filled, total_bytes = bytearray(BUFFER_BYTES), 0, 0
    while new := file.readinto(memoryview(buffer)[filled : filled + BUFFER_BYTES]):
        end = buffer.rfind(b"\n", filled, filled + new) + 1
        filled, total_bytes = filled + new, total_bytes + new
        if end:
            yield buffer, end
            buffer[: filled - end], filled = buffer[end:filled], filled - end
        if filled > MAX_RECORD_BYTES or total_bytes > MAX_LOG_BYTES:
            raise Unscannable
        if filled == len(buffer):
            buffer = buffer + bytes(len(buffer))
    yield buffer, filled


def _matching_lines(data: bytes | bytearray, size_bytes: int, terms: Sequence[Spellings]) -> Iterator[bytes]:
    if not terms:
        yield bytes(data[:size_bytes])
        return
    spans = set()
    for spelling in terms[0]:
        stop = 0
        while stop < size_bytes and (at := _position(data, spelling, stop, size_bytes)) >= 0:
            stop = data.find(b"\n", at, size_bytes) + 1 or size_bytes
            spans.add((data.rfind(b"\n", 0, at) + 1, stop))
    for start, stop in sorted(spans):
        if all(_has(data, term, start, stop) for term in terms[1:]):
            yield bytes(data[start:stop])


def _has(data: bytes | bytearray, term: Spellings, start: int, stop: int) -> bool:
    return any(_position(data, spelling, start, stop) >= 0 for spelling in term)


def _position(data: bytes | bytearray, spelling: bytes, start: int, stop: int) -> int:
    """An escape is listed in both cases, since an exact search is much the quicker among JSON's backslashes."""
    search = find if spelling.startswith(b"\\") else utf8_uncased_search
    # Chinese has no case, and one byte is much quicker to find than a text. Most pieces of most logs lack that byte.
    if spelling[0] in CHINESE_LEAD_BYTES and (start := data.find(spelling[0], start, stop)) < 0:
        return -1
    position: int = search(data, spelling, start, stop)
    return position
