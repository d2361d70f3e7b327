"""What differs between two versions of a text, line by line and, within a reworded line, word by word."""

import functools
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal, NamedTuple

# The comparison is quadratic at worst. Past these sizes the old text is shown as removed, and the new as added.
MAX_COMPARED_LINES = 3_000
MAX_COMPARED_WORDS = 1_000

_WORD = re.compile(r"[A-Za-z0-9_]+|.", re.DOTALL)


class TextRun(NamedTuple):
    text: str
    stressed: bool = False


class Hunk(NamedTuple):
    kind: Literal["same", "removed", "added"]
    pieces: tuple[TextRun, ...]
    first_line: int  # The line's number in the original, counted from 1.
    line_count: int


@functools.lru_cache(maxsize=64)
def diff(old: str, new: str) -> list[Hunk]:
    before, after = old.split("\n"), new.split("\n")
    hunks = []
    for same, was, now in _runs(before, after, MAX_COMPARED_LINES):
        removed, added = "\n".join(before[was]), "\n".join(after[now])
        if same:
            hunks.append(Hunk("same", (TextRun(removed),), was.start + 1, len(before[was])))
            continue
        old_pieces, new_pieces = _reworded(removed, added)
        hunks.append(Hunk("removed", old_pieces, was.start + 1, len(before[was])))
        hunks.append(Hunk("added", new_pieces, was.start + 1, len(after[now])))
    return [hunk for hunk in hunks if hunk.line_count]


def cut(text: str, kept_lines: Sequence[range]) -> list[Hunk]:
    """The hunks of a trim that has not been made yet."""
    kept = {number for run in kept_lines for number in run}
    hunks = []
    for stays, run in groupby(enumerate(text.split("\n")), lambda line: line[0] in kept):
        numbers, lines = zip(*run, strict=True)
        hunks.append(Hunk("same" if stays else "removed", (TextRun("\n".join(lines)),), numbers[0] + 1, len(lines)))
    return hunks


def _runs(before: Sequence[str], after: Sequence[str], limit: int) -> Iterator[tuple[bool, slice, slice]]:
    if len(before) * len(after) > limit**2:
        yield False, slice(0, len(before)), slice(0, len(after))
        return
    for tag, old_start, old_stop, new_start, new_stop in SequenceMatcher(None, before, after).get_opcodes():
        yield tag == "equal", slice(old_start, old_stop), slice(new_start, new_stop)


def _reworded(old: str, new: str) -> tuple[tuple[TextRun, ...], tuple[TextRun, ...]]:
    """Words are stressed only where most of the text has stayed, since otherwise they are noise."""
    if len(old) < 2 * len(new) < 4 * len(old):
        before, after = _WORD.findall(old), _WORD.findall(new)
        runs = list(_runs(before, after, MAX_COMPARED_WORDS))
        if sum(len(before[was]) for same, was, _ in runs if same) > len(before) / 2:
            return (
                tuple(TextRun("".join(before[was]), not same) for same, was, _ in runs if before[was]),
                tuple(TextRun("".join(after[now]), not same) for same, _, now in runs if after[now]),
            )
    return (TextRun(old),), (TextRun(new),)
