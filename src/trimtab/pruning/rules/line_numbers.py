"""A trim of a numbered read gives the file's line number once for each run of lines, and not before every line.

The numbers take a sixth of such a read, and all but the first of a run can be counted from that one.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from trimtab.pruning.index import Span
from trimtab.pruning.judge import lines
from trimtab.pruning.judge.scores import is_within

TEXT_SHARE = 0.85  # This share of a numbered read's tokens is left without the numbers.
MARKER_CHARS = 24  # The marker before a run costs about as much as this many characters.
HEAD_CHARS = 2000  # A read's numbers start within this many characters.

# The keys recognise a form from the start of a read, and the values match one line's number. A table's first column
# must not pass for line numbers, so the plain forms count only in the place where a client puts them.
_FORMS = {
    re.compile(r"(?m)^ *+\d+→"): re.compile(r" *(\d{1,9})→"),  # Earlier versions of Claude Code write this form.
    re.compile(r"\A\d+\t"): re.compile(r"(\d{1,9})\t"),  # Claude Code writes this one.
    re.compile(r"(?m)^ [ \d]{4}\d\t"): re.compile(r"(?=[ \d]{6}\t) *(\d+)\t"),  # `cat -n` and `nl` write this one.
    re.compile(r"<content>\n\d+: "): re.compile(r"(\d{1,9}): "),  # DSH and OpenCode write this one.
}


class NumberedRead(NamedTuple):
    text: str
    number: re.Pattern[str]
    carried: Sequence[Span]  # What the result carries besides the file stays as it is, whatever it looks like.

    def number_at(self, start: int) -> re.Match[str] | None:
        """The number of the line that starts here, if one does and it has a number."""
        starts_line = start == 0 or self.text[start - 1] == "\n"
        match = self.number.match(self.text, start) if starts_line else None
        return match if match and not is_within(match.span(), self.carried) else None

    def excerpt(self, start: int, stop: int, gap_sign: str = "") -> str:
        """A part of the text, with a marker before each run of numbered lines. The first opens with `gap_sign`."""
        parts, expected = [], None
        while start < stop:
            line_stop = self.text.find("\n", start, stop) + 1 or stop
            if match := self.number_at(start):
                if int(match[1]) != expected:
                    parts.append(f"[{gap_sign}line {match[1]}]\n")
                start = match.end()
            parts.append(self.text[start:line_stop])
            start, expected, gap_sign = line_stop, int(match[1]) + 1 if match else None, ""
        return "".join(parts)


def numbered_read(text: str, carried: Sequence[Span] = ()) -> NumberedRead | None:
    number = next((number for sign, number in _FORMS.items() if sign.search(text, 0, HEAD_CHARS)), None)
    return NumberedRead(text, number, carried) if number else None


def as_in_file(piece: str, read: NumberedRead | None) -> str:
    """A piece without its line end. Later edits move a file's lines, so its number in the `read` is left out too."""
    text = lines.unescaped(piece).removesuffix("\n")
    number = read.number.match(text) if read else None
    return text[number.end() :] if number else text
