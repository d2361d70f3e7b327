"""Agents read the same rules again and again, often in part or together with other output. A fold quotes them once."""

from collections.abc import Iterator
from itertools import groupby

from trimtab.pruning.judge import lines
from trimtab.pruning.rules.line_numbers import as_in_file, numbered_read

MIN_PASSAGE_LINES = 6
FENCE_CHARS = 3  # A line that is no longer than this, such as "---", occurs in any file.


class QuotedPassages:
    """Remembers every run of `MIN_PASSAGE_LINES` lines that it was given, whatever numbers stood before them."""

    def __init__(self) -> None:
        self._runs: set[tuple[str, ...]] = set()

    def without_repeats(self, text: str) -> str:
        """A repeated passage keeps its first and its last line, which shows where a line has left a file."""
        pieces = lines.split(text)
        read = numbered_read(text)
        contents = [as_in_file(piece, read) for piece in pieces]
        runs = [tuple(contents[at : at + MIN_PASSAGE_LINES]) for at in range(len(pieces) - MIN_PASSAGE_LINES + 1)]
        parts, position = [], 0
        for first, last in self._passages(runs):
            if (start := max(first, position) + 1) < last:
                parts += [*pieces[position:start], f"[{last - start} lines as quoted above]\n"]
                position = last
        # A passage that has changed is forgotten, so that a change back is quoted too.
        changed = {line for run in runs if run not in self._runs for line in run if len(line.strip()) > FENCE_CHARS}
        self._runs = {*runs, *filter(changed.isdisjoint, self._runs)}
        return "".join([*parts, *pieces[position:]])

    def _passages(self, runs: list[tuple[str, ...]]) -> Iterator[tuple[int, int]]:
        """The places of the first and the last line of each passage that was given before."""
        for is_known, group in groupby(range(len(runs)), lambda at: runs[at] in self._runs):
            if is_known:
                starts = list(group)
                yield starts[0], starts[-1] + MIN_PASSAGE_LINES - 1
