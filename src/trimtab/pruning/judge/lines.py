"""A text as the pieces that a trim keeps or hides, and the facts that a model could take from them.

A piece is usually a line. In a long line of JSON it is a line of the text inside, and any other long line is cut into
parts. Nothing here runs one regular expression over more than `MAX_SCORED_CHARS`, since that would hold up the threads
that serve other requests.
"""

import re
from collections.abc import Iterator

from trimtab.pruning.index import Span

MAX_SCORED_CHARS = 150_000  # Beyond this much of one text, only errors and definitions are looked for.
LONG_LINE_CHARS = 1000
PART_CHARS = 300
MIN_QUOTE_CHARS = 20  # The model can write a shorter line again from memory.
ESCAPED_BREAK = "\\n"

_LINE = re.compile(r".*\n|.+")
_ESCAPED_LINE = re.compile(r"(?:[^\\]++|\\[^n])*+\\n|.+", re.DOTALL)
_ESCAPE = re.compile(r'\\(["\\/trn]|u00[2-7][0-9a-f])')
_ESCAPED = {"t": "\t", "r": "", "n": ""}
_PART = re.compile(rf".{{100,{PART_CHARS}}}[ ,]|.{{1,{PART_CHARS}}}", re.DOTALL)
# Tools put these before a file's own line: a path, a line number, a diff's sign.
_GUTTER = re.compile(r"\s*+(?:[\w./@-]++:\d++[:-]|[\w./@-]{1,200}\.\w{1,5}-\d++-|\d++[\t→:|-])?\s*+[+-]?\s*+")
_WORD = re.compile(r"\w{6,}", re.ASCII)
_COMPOUND = re.compile(r"[a-z][A-Z]|_|[A-Za-z]\d|\d[A-Za-z]")
_DOTTED = re.compile(r"(?<![\w-])(?=([\w-]{2,}+\.[a-z]{1,5}\b))", re.ASCII)
_STEM = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_DEFINITION = re.compile(
    r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|async|abstract|final) ){0,4}"
    r"(?:def|class|func|fn|fun|function|type|struct|interface|enum|trait|impl|module)\b[ <(]"
)
_DEFINITION_LINE = re.compile(rf"\n([ \t\d→:|+-]*+{_DEFINITION.pattern}.{{0,{PART_CHARS}}}+\n?)")
_ERROR = re.compile(
    r"(?:Error|Exception|\berror|\bfatal|\bpanic)(?:\[\w+\]| \w+\d)?: \S"
    r"|\b(?:ERROR|FATAL|CRITICAL|WARNING|FAIL|FAILED)\b|^Traceback |^E  "
)
# Every match of `_ERROR` holds one of these, and looking for them is a hundred times faster.
_ERROR_HINTS = ("rror", "Exception", "fatal", "panic", "ERROR", "FATAL", "CRITICAL", "WARNING", "FAIL", "Trace", "E  ")


def split(text: str) -> list[str]:
    """The pieces, with their line ends. Joined, they are the text."""
    pieces = []
    for line in _LINE.findall(text):
        if len(line) <= PART_CHARS:
            pieces.append(line)
            continue
        for piece in _ESCAPED_LINE.findall(line) if line.count(ESCAPED_BREAK) > 2 else [line]:
            pieces += _PART.findall(piece) if len(piece) > LONG_LINE_CHARS else [piece]
    return pieces


def unescaped(piece: str) -> str:
    """A line inside a JSON string as it was before it was wrapped. Any other piece stays as it is."""
    return _ESCAPE.sub(_unescape, piece) if piece.endswith(ESCAPED_BREAK) else piece


def _unescape(match: re.Match[str]) -> str:
    escape = match[1]
    return chr(int(escape[1:], 16)) if len(escape) > 1 else _ESCAPED.get(escape, escape)


def content(piece: str) -> str:
    """The line as its file has it, without indentation."""
    piece = unescaped(piece)
    gutter = _GUTTER.match(piece)
    return piece[gutter.end() if gutter else 0 :].rstrip()


def is_definition(line: str) -> bool:
    return _DEFINITION.match(line) is not None


def is_path(line: str) -> bool:
    return " " not in line and "/" in line.strip("/<>*")


def names(text: str) -> list[str]:
    """Words that cannot be guessed: compound identifiers, hashes, file names and `object.member`."""
    if "\\" in text:
        text = text.replace(ESCAPED_BREAK, " ").replace("\\t", " ")
    found = list(filter(_COMPOUND.search, dict.fromkeys(_WORD.findall(text))))
    return found + list(dict.fromkeys(_DOTTED.findall(text))) if "." in text else found


def stems(text: str) -> set[str]:
    """The plain words of a text and the parts of its identifiers, in lower case."""
    return set(map(str.lower, _STEM.findall(text)))


def facts(text: str) -> set[str]:
    """The names of a text, and those of its lines that are long enough to be quoted."""
    text = text[:MAX_SCORED_CHARS]
    return {*names(text), *(line for line in map(content, split(text)) if len(line) >= MIN_QUOTE_CHARS)}


def definition_spans(text: str, start: int) -> Iterator[Span]:
    """The lines from `start` on that define something, found without splitting the text."""
    for chunk_start in range(start, len(text), MAX_SCORED_CHARS):
        at, chunk_stop = chunk_start, chunk_start + MAX_SCORED_CHARS
        while match := _DEFINITION_LINE.search(text, at, chunk_stop):
            yield match.span(1)
            at = match.end() - 1


def error_spans(text: str) -> list[Span]:
    """The lines that report an error, as opposed to code that handles one, in their order."""
    spans = set[Span]()
    for hint in _ERROR_HINTS:
        at = text.find(hint)
        while at >= 0:
            start, stop = _line_around(text, at)
            if (start, stop) not in spans and _ERROR.search(content(text[start:stop])):
                spans.add((start, stop))
            at = text.find(hint, stop)
    return sorted(spans)


def _line_around(text: str, at: int) -> Span:
    """Where the line is long, this is the line inside JSON, or else the text near `at`."""
    lowest, highest = max(at - LONG_LINE_CHARS, 0), min(at + LONG_LINE_CHARS, len(text))
    start = text.rfind("\n", lowest, at) + 1 or lowest
    stop = text.find("\n", at, highest) + 1 or highest
    if stop - start > PART_CHARS and text.count(ESCAPED_BREAK, start, stop) > 2:
        before, after = text.rfind(ESCAPED_BREAK, start, at), text.find(ESCAPED_BREAK, at, stop)
        return start if before < 0 else before + 2, stop if after < 0 else after + 2
    if stop - start > LONG_LINE_CHARS:
        return max(start, at - PART_CHARS // 2), min(stop, at + PART_CHARS // 2)
    return start, stop
