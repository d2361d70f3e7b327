"""One log on disk, read in pieces, and again from where it stopped when it grows."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from trimtab.formats.logs.reader import LogReader
from trimtab.formats.logs.rows import PIECE_BYTES, TAIL_BYTES, check_extent
from trimtab.formats.logs.unreadable import ZSTD_MAGIC, NoMessages, Unreadable, check_size
from trimtab.past import opencode_database
from trimtab.past.file_states import FileState, file_state_of
from trimtab.past.neighbours import add_from_neighbours

PEEK_PIECE_BYTES = 4 << 10
SMALL_FILE_BYTES = 16 << 20
LISTED_DAMAGED_LINES = 20


def line_list(numbers: Sequence[int]) -> str:
    more = len(numbers) - LISTED_DAMAGED_LINES
    return ", ".join(map(str, numbers[:LISTED_DAMAGED_LINES])) + (f" and {more:,} more" if more > 0 else "")


class LogFile:
    def __init__(self, path: Path, *, only_figures: bool = False) -> None:
        """With `only_figures` it needs less memory, and the text of results cannot be shown."""
        self.path, self._only_figures = path, only_figures
        self.reader = LogReader(only_figures=only_figures)
        self.size_bytes = 0  # So much has been read.
        self.file_state: FileState | None = None  # The file had this mark when the last reading began.
        self._tail = b""

    def read(self) -> None:
        for _ in self.pieces():
            pass

    def read_start(self) -> None:
        """Read until the log's first session has its id and its project. Raises `Unreadable`."""
        is_file = self.path.is_file()  # A pipe can be read only once.
        for _ in self.pieces(peeking=True):
            transcripts = self.reader.transcripts
            if (
                is_file
                and self.reader.can_go_on
                and transcripts
                and transcripts[0].has_own_id
                and transcripts[0].project
            ):
                add_from_neighbours(transcripts[0], self.path)
                return

    def read_rest(self) -> None:
        """Go on after `read_start`. Raises `Unreadable`."""
        if self.path.is_file() or opencode_database.is_session(self.path):
            self._start_over()  # A whole reading first checks the limits.
            self.read()

    def pieces(self, *, peeking: bool = False) -> Iterator[int]:
        """Read what is new, and yield the size of each piece. Raises `Unreadable`."""
        try:
            self.file_state = file_state_of(self.path)
            if opencode_database.is_session(self.path):
                yield self._read_session_in_database(peeking)
            else:
                yield from self._read_file(peeking)
        except (OSError, MemoryError, Unreadable) as error:
            self._start_over()
            if isinstance(error, OSError):
                raise Unreadable(f"it cannot be read ({error.strerror})") from error
            if isinstance(error, MemoryError):
                raise Unreadable("it does not fit in memory") from None
            raise

    def _read_session_in_database(self, peeking: bool) -> int:
        self._start_over()
        document, self.size_bytes = opencode_database.exported(self.path, only_start=peeking)
        self.reader.read_document(document)
        return self.file_state[0] if self.file_state else 0

    def _read_file(self, peeking: bool) -> Iterator[int]:
        if opencode_database.is_database(self.path):  # `candidates` gives one as a whole only if it has no sessions.
            opencode_database.session_states(self.path)
            raise NoMessages("it holds no messages")
        with self.path.open("rb", buffering=0) as file:
            if stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
                check_size(status.st_size)
                self._seek(file, status.st_size)
                if not self.size_bytes and not peeking:
                    _check_whole(file, status.st_size)
            while piece := file.read(PEEK_PIECE_BYTES if peeking else PIECE_BYTES):
                self.size_bytes, self._tail = self.size_bytes + len(piece), (self._tail + piece)[-TAIL_BYTES:]
                self.reader.feed(piece)
                yield len(piece)
        self.reader.pause()
        for transcript in self.reader.transcripts:
            add_from_neighbours(transcript, self.path)

    def _start_over(self) -> None:
        self.reader, self.size_bytes, self._tail = LogReader(only_figures=self._only_figures), 0, b""

    def _seek(self, file: BinaryIO, size_bytes: int) -> None:
        if not self.size_bytes:
            return
        file.seek(self.size_bytes - len(self._tail))
        if not self.reader.can_go_on or size_bytes <= self.size_bytes or file.read(len(self._tail)) != self._tail:
            self._start_over()
            file.seek(0)


def _check_whole(file: BinaryIO, size_bytes: int) -> None:
    start = file.read(PIECE_BYTES)
    is_compressed = start.startswith(ZSTD_MAGIC)
    # A folder may hold large files of any kind, and the reader gives up on those by itself.
    if is_compressed or (size_bytes > SMALL_FILE_BYTES and b"{" in start[:8]):
        file.seek(0)
        check_extent(iter(lambda: file.read(PIECE_BYTES), b""), is_compressed)
    file.seek(0)
