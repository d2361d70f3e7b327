"""From a log's bytes, as they arrive, to its JSON values."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import msgspec
from stringzilla import count  # It is several times as quick as `bytes.count`.

from trimtab.formats.logs.unreadable import (
    MAX_LOG_LINES,
    MAX_NESTING_LEVELS,
    MAX_RECORD_BYTES,
    MAX_RECORD_VALUES,
    ZSTD_MAGIC,
    PastLimit,
    check_size,
)

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PIECE_BYTES = 1 << 18
TAIL_BYTES = 256  # These last bytes are compared, to tell a file that grew from one that was written anew.
# After a crash, a whole record may follow a cut-off one on the same line. These patterns find where it may start.
# The first is the likelier: it finds an object that does not stand inside another value.
_RECORD_STARTS = (re.compile(rb'(?<![:,\[])(?<![:,] )\{"'), re.compile(rb'\{"'))
_VALUE_START = re.compile(r"\S")


class Frames:
    """Decompresses concatenated zstd frames. A frame that is still being written gives what it has so far."""

    def __init__(self) -> None:
        self._frame: zstd.ZstdDecompressor | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data or (self._frame and not self._frame.needs_input):
            if self._frame is None:
                self._frame = zstd.ZstdDecompressor()
            try:
                yield self._frame.decompress(data, PIECE_BYTES)
            except zstd.ZstdError:
                # Frames are independent, so the next one can be read. This one counts as a damaged line.
                yield b"(damaged frame)\n"
                start = data.find(ZSTD_MAGIC, 1)
                self._frame, data = None, data[start:] if start > 0 else b""
                continue
            self._frame, data = (None, self._frame.unused_data) if self._frame.eof else (self._frame, b"")


class Extent:
    """Counts what has passed, and refuses once that is too much."""

    def __init__(self) -> None:
        self._size_bytes = self._lines = self._line_bytes = 0

    def add(self, piece: bytes) -> None:
        self._size_bytes += len(piece)
        check_size(self._size_bytes)
        first_end = piece.find(b"\n")
        self._line_bytes += len(piece) if first_end < 0 else first_end
        if self._line_bytes > MAX_RECORD_BYTES:
            raise PastLimit(f"line {self._lines + 1} is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB")
        if first_end >= 0:
            self._line_bytes = len(piece) - piece.rfind(b"\n") - 1
            self._lines += count(piece, b"\n")
        if self._lines > MAX_LOG_LINES:
            raise PastLimit(f"it has more lines than the limit of {MAX_LOG_LINES:,}")


def check_extent(pieces: Iterable[bytes], is_compressed: bool) -> None:
    """A pass that keeps nothing, so that a file past a limit is refused before it has filled the memory."""
    extent, frames = Extent(), Frames()
    for data in pieces:
        for piece in frames.feed(data) if is_compressed else (data,):
            extent.add(piece)


class Lines:
    """JSON Lines. A damaged line yields None, and then what can be saved of it. `number` is the latest line's."""

    def __init__(self) -> None:
        self.number = 0
        self._unfinished: list[bytes] = []
        self._taken_early = False

    def feed(self, piece: bytes) -> Iterator[object]:
        *lines, rest = piece.split(b"\n")
        if lines:
            lines[0] = b"".join((*self._unfinished, lines[0]))
            self._unfinished = []
        self._unfinished.append(rest)
        for line in lines:
            self.number += not self._taken_early
            self._taken_early = False
            if line and not line.isspace():
                try:
                    yield decode_record(line, f"line {self.number}", msgspec.json.decode)
                except ValueError:
                    yield from self._salvage(line)

    def rest(self) -> Iterator[object]:
        """The last line, if all that it lacks is its newline."""
        line, number = b"".join(self._unfinished), self.number
        self.number += not self._taken_early
        try:
            value = self._decode(line)
        except ValueError:
            self.number = number
        else:
            self._unfinished, self._taken_early = [], True
            yield value

    def _salvage(self, line: bytes) -> Iterator[object]:
        with suppress(ValueError):
            yield from document_values(line)  # It may only be unusual, or lack a newline between several values.
            return
        yield None
        with suppress(ValueError):  # Its only fault may be bytes that are not UTF-8, which the skimmers pass over.
            yield self._decode(line.decode(errors="replace").encode())
            return
        for start in chain.from_iterable(islice(pattern.finditer(line, 1), 8) for pattern in _RECORD_STARTS):
            with suppress(ValueError):
                yield self._decode(line[start.start() :])
                return

    def _decode(self, line: bytes) -> object:
        return decode_record(line, f"line {self.number}")


def decode_record(data: bytes, what: str, decode: Callable[[bytes], object] = json.loads) -> object:
    """Raises `ValueError`, or `PastLimit` with `what` as its subject.

    Only the standard decoder takes a byte-order mark, and the lone surrogates that JavaScript writes.
    """
    _check_values(data, what)
    try:
        value = decode(data)
    except RecursionError:
        raise _too_deep(what) from None
    if count(data, b"{") + count(data, b"[") > MAX_NESTING_LEVELS and _nests_too_deep(value):
        raise _too_deep(what)
    return value


def document_values(data: bytes) -> list[object]:
    """The values of a text that is not one to a line: most often, one indented document. Raises `ValueError`."""
    _check_values(data, "it")
    text, decoder, values, end = data.decode(json.detect_encoding(data), "surrogatepass"), json.JSONDecoder(), [], 0
    while start := _VALUE_START.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except RecursionError:
            raise _too_deep("it") from None
        if _nests_too_deep(value):
            raise _too_deep("it")
        values.append(value)
    return values


def _check_values(data: bytes, what: str) -> None:
    if len(data) > MAX_RECORD_VALUES and sum(map(data.count, (b",", b"[", b"{"))) > MAX_RECORD_VALUES:
        raise PastLimit(f"{what} holds more values than the limit of {MAX_RECORD_VALUES:,}")


def _nests_too_deep(value: object) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING_LEVELS):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def _too_deep(what: str) -> PastLimit:
    return PastLimit(f"{what} is nested deeper than the limit of {MAX_NESTING_LEVELS} levels")
