"""The local judge: how likely each line and each name of a result is to be needed again."""

import functools
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from importlib import resources

import msgspec

from trimtab.context.calls import Kind
from trimtab.pruning import pieces
from trimtab.pruning.features import LineRow, NameRow, ResultFeatures, ResultRow
from trimtab.pruning.trees import Forest, Tree

LINE_FEATURES = (*ResultRow._fields, *LineRow._fields)
NAME_FEATURES = (*LINE_FEATURES, *NameRow._fields)

# The trees learn from what models quote. These stand for what models use without quoting it.
ERROR_WORTH = 0.1
DEFINITION_WORTH = 0.004
PATH_WORTH = 0.004
REPORT_WORTH = 0.01  # each line of a subagent's answer, which is a summary already
ERRORS_AT_EACH_END = 4
SERIES_WORTH = 3  # lines or names that differ only in their numbers are together worth this many

_NUMBER = re.compile(r"[0-9][0-9a-f]*|(?<![a-z])[a-f]{1,6}[0-9][0-9a-f]*")


class Parameters(msgspec.Struct):
    lines: list[Tree]
    names: list[Tree]


@dataclass(frozen=True)
class Scores:
    """A fact that the model or the person has written has no score: it stays in view whatever is cut."""

    pieces: list[str]
    contents: list[str]
    lines: list[float]  # one for each piece
    names: dict[str, float]
    places: dict[str, list[int]]  # the pieces that hold each name
    errors: frozenset[int]


class Judge:
    def __init__(self, parameters: Parameters) -> None:
        self._lines, self._names = Forest(parameters.lines, LINE_FEATURES), Forest(parameters.names, NAME_FEATURES)

    def score(self, sheet: ResultFeatures, kind: Kind) -> Scores:
        line_row, line_start = functools.cache(sheet.line_row), len(ResultRow._fields)
        lines, shared = [0.0] * len(sheet.pieces), self._lines.passed(sheet.row)
        for at, (line, share) in enumerate(zip(sheet.contents, _shares(sheet.contents), strict=True)):
            if line not in sheet.said:
                worth = DEFINITION_WORTH * pieces.is_definition(line) + PATH_WORTH * pieces.is_path(line)
                if len(line) >= pieces.MIN_QUOTE_CHARS:
                    worth += self._lines.probability(shared + self._lines.passed(line_row(at), line_start))
                    worth += REPORT_WORTH * (kind is Kind.REPORT)
                lines[at] = worth * share
        names, shared = dict[str, float](), self._names.passed(sheet.row)
        for name, share in zip(sheet.places, _shares(sheet.places), strict=True):
            if name not in sheet.said:
                row = (*line_row(sheet.home(name)), *sheet.name_row(name))
                names[name] = share * self._names.probability(shared + self._names.passed(row, line_start))
        last_of_series = {_NUMBER.sub("", line): at for at, line in enumerate(sheet.contents) if pieces.is_error(line)}
        errors = sorted(last_of_series.values())
        errors = errors[:ERRORS_AT_EACH_END] + errors[-ERRORS_AT_EACH_END:]
        return Scores(sheet.pieces, sheet.contents, lines, names, sheet.places, frozenset(errors))


def _shares(texts: Collection[str]) -> list[float]:
    series = {text: _NUMBER.sub("", text) for text in texts}
    sizes = Counter(series.values())
    return [min(SERIES_WORTH / sizes[series[text]], 1) for text in texts]


@functools.cache
def local_judge() -> Judge:
    """With the parameters that scripts/fit_judge.py wrote."""
    return Judge(msgspec.json.decode(resources.files(__package__).joinpath("judge.json").read_bytes(), type=Parameters))
