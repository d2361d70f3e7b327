"""Reads as much of a log as a search needs. Each function may raise `Unreadable`."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

from trimtab.formats.logs import claude_code_rows, codex_usage
from trimtab.formats.logs.reader import LogReader
from trimtab.formats.logs.transcript import Transcript
from trimtab.formats.logs.unreadable import Unreadable
from trimtab.past.log_file import LogFile
from trimtab.reports.search.query import Query
from trimtab.reports.search.scanning import OPENING_LINES, Unscannable, excerpt

# These agents write by far the largest logs, and each of their rows can be read without those before it.
READ_IN_PART = (claude_code_rows.FORMAT, codex_usage.FORMAT)


def read_whole(path: Path) -> list[Transcript]:
    file = LogFile(path)
    file.read()
    return file.reader.transcripts


def read_matching_rows(path: Path, query: Query) -> list[Transcript]:
    """Transcripts with at least the messages that match. Their origins are not those of the whole log."""
    reader, lines = LogReader(), excerpt(path, query.terms)
    with suppress(Unreadable, Unscannable):
        reader.feed(b"".join(islice(lines, OPENING_LINES)))
        if any(one.format in READ_IN_PART and one.has_own_id for one in reader.transcripts):
            for line in lines:
                reader.feed(line)
            reader.pause()
            if len(reader.transcripts) == 1:  # A subagent inside its parent's log may be known only by earlier rows.
                return reader.transcripts
    return read_whole(path)


def check_is_log(path: Path) -> None:
    """A person who names a file must not hear that it lacks the text, when it could not be searched."""
    file = LogFile(path)
    any(file.reader.transcripts for _ in file.pieces(peeking=True))
