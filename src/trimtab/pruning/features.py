"""What the local judge looks at. No feature names a word of any one project."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from trimtab.context.calls import Kind, argument_text
from trimtab.context.message import Role, Source
from trimtab.pruning import pieces
from trimtab.pruning.holdings import FactCounts, words_of
from trimtab.pruning.ledger import Output, ResultIndex, file_name

NEVER = 999  # steps or lines since something that has not happened
FOCUS_REPLIES = 10
FOCUS_CHARS = 4000  # of each message

_STEM = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_COMMENT_STARTS = ("#", "//", "/*", "*", '"""', "<!--")
_CODE_ENDS = ("{", "}", ";", ")", ",", ":")
_PROSE_FILES = (".md", ".txt", ".rst")


class ResultRow(NamedTuple):
    age: int
    turns_since: int
    steps_in_turn: int
    steps_since_edit: int
    session_output_tokens: int  # the more there is, the less any one line matters
    chars: int
    is_view: bool
    is_search: bool
    is_list: bool
    is_diff: bool
    is_run: bool
    is_prose: bool
    is_test: bool
    file_reads: int
    file_edited_after: bool
    replies_since_file: int
    said_name_share: float
    said_line_share: float
    fresh_line_share: float
    code_share: float


class LineRow(NamedTuple):
    length: int
    indent: int
    gutter: int
    spaces: float
    is_definition: bool
    is_comment: bool
    is_path: bool
    from_start: int
    from_end: int
    name_count: int
    said_names: int
    topic: float  # the share of its stems that are in focus
    near_topic: float
    wide_topic: float
    goal: float
    asked: int  # stems that it shares with its call
    near_said: float
    lines_to_quote: int
    lines_to_focus: int
    copies: int  # results that have held it
    repeats: int  # in this result


class NameRow(NamedTuple):
    name_length: int
    name_stems: int
    digits: float
    is_dotted: bool
    is_called: bool
    is_in_path: bool
    name_topic: float
    name_goal: float
    name_heat: int
    name_copies: int
    name_repeats: int


@dataclass(frozen=True)
class Focus:
    """What the model and the person have been talking about."""

    names: dict[str, int]  # how many replies ago
    stems: Counter[str]  # in how many of the latest messages
    goal: set[str]  # stems of the person's last message


def focus_of(ledger: ResultIndex) -> Focus:
    names, counts, replies = dict[str, int](), Counter[str](), 0
    for message in reversed(ledger.log.surface.messages):
        if message.source in (Source.PERSON, Source.MODEL):
            text = words_of(message)[:FOCUS_CHARS]
            names = dict.fromkeys(pieces.names(text), replies) | names
            counts.update(stems(text))
        replies += message.role is Role.ASSISTANT
        if replies == FOCUS_REPLIES:
            break
    goal = ledger.log.surface.current(ledger.goal_origin)
    return Focus(names, counts, stems(goal.text[:FOCUS_CHARS]) if goal else set())


def stems(text: str) -> set[str]:
    return set(map(str.lower, _STEM.findall(text)))


class ResultFeatures:
    """One result's pieces, with a row of features for the whole, for each piece and for each name."""

    def __init__(self, output: Output, text: str, ledger: ResultIndex, holdings: FactCounts, focus: Focus) -> None:
        self._focus, self._seen = focus, holdings.seen
        self.pieces = pieces.split(text)
        self.contents = list(map(pieces.content, self.pieces))
        self._names = [set(pieces.names(piece)) for piece in self.pieces]
        self.places: dict[str, list[int]] = {}
        for at, names in enumerate(self._names):
            for name in sorted(names):
                self.places.setdefault(name, []).append(at)
        self._repeats = Counter(self.contents)
        quotes = [line for line in self._repeats if len(line) >= pieces.MIN_QUOTE_CHARS]
        self.said = {fact for fact in (*self.places, *quotes) if holdings.said[fact]}
        self._stems = list(map(stems, self.contents))
        self._asked = stems(argument_text(output.call)[:FOCUS_CHARS]) if output.call else set()
        self._topics = [len(focus.stems.keys() & found) / (len(found) + 1) for found in self._stems]
        self._topic_sums = list(accumulate(self._topics, initial=0.0))
        self._said_sums = list(accumulate((not self.said.isdisjoint(names) for names in self._names), initial=0))
        self._to_quote = _distances([line in self.said for line in self.contents])
        self._to_focus = _distances([not focus.names.keys().isdisjoint(names) for names in self._names])
        kind, viewed = output.action.kind, output.action.viewed
        self.row = ResultRow(
            age=ledger.age(output),
            turns_since=ledger.turn - output.turn,
            steps_in_turn=ledger.step - ledger.turn_step,
            steps_since_edit=NEVER if ledger.edit_step is None else ledger.step - ledger.edit_step,
            session_output_tokens=ledger.output_tokens,
            chars=len(text),
            is_view=kind is Kind.VIEW,
            is_search=kind is Kind.SEARCH,
            is_list=kind is Kind.LIST,
            is_diff=kind is Kind.DIFF,
            is_run=kind is Kind.RUN,
            is_prose=any(path.endswith(_PROSE_FILES) for path in viewed),
            is_test=any("test" in path.lower() for path in viewed),
            file_reads=ledger.read_count(output),
            file_edited_after=(ledger.last_edit(output) or 0) > output.step,
            replies_since_file=min((focus.names.get(file_name(path), NEVER) for path in viewed), default=NEVER),
            said_name_share=len(self.said.intersection(self.places)) / (len(self.places) + 1),
            said_line_share=len(self.said.intersection(quotes)) / (len(quotes) + 1),
            fresh_line_share=sum(self._seen[line] <= 1 for line in quotes) / (len(quotes) + 1),
            code_share=sum(line.endswith(_CODE_ENDS) for line in self.contents) / (len(self.contents) + 1),
        )

    def line_row(self, at: int) -> LineRow:
        piece, line, found = self.pieces[at], self.contents[at], self._stems[at]
        gutter = piece[: piece.find(line)].expandtabs(4)
        return LineRow(
            length=len(line),
            indent=len(gutter) - len(gutter.rstrip()),
            gutter=len(gutter.strip()),
            spaces=line.count(" ") / (len(line) + 1),
            is_definition=pieces.is_definition(line),
            is_comment=line.startswith(_COMMENT_STARTS),
            is_path=pieces.is_path(line),
            from_start=at,
            from_end=len(self.pieces) - at,
            name_count=len(self._names[at]),
            said_names=len(self.said & self._names[at]),
            topic=self._topics[at],
            near_topic=_mean_around(self._topic_sums, at, 3),
            wide_topic=_mean_around(self._topic_sums, at, 15),
            goal=len(found & self._focus.goal) / (len(found) + 1),
            asked=len(found & self._asked),
            near_said=_mean_around(self._said_sums, at, 6),
            lines_to_quote=self._to_quote[at],
            lines_to_focus=self._to_focus[at],
            copies=self._seen[line],
            repeats=self._repeats[line],
        )

    def home(self, name: str) -> int:
        """The piece that says most about a name: a definition, or else the first."""
        places = self.places[name]
        return next((at for at in places if pieces.is_definition(self.contents[at])), places[0])

    def name_row(self, name: str) -> NameRow:
        found, focus = stems(name), self._focus
        before, _, after = self.pieces[self.home(name)].partition(name)
        return NameRow(
            name_length=len(name),
            name_stems=len(found),
            digits=sum(map(str.isdigit, name)) / len(name),
            is_dotted="." in name,
            is_called=after.startswith("("),
            is_in_path=before.endswith("/"),
            name_topic=len(focus.stems.keys() & found) / (len(found) or 1),
            name_goal=len(found & focus.goal) / (len(found) or 1),
            name_heat=min((focus.stems[stem] for stem in found), default=0),
            name_copies=self._seen[name],
            name_repeats=len(self.places[name]),
        )


def _mean_around(sums: Sequence[float], at: int, reach: int) -> float:
    start, stop = max(at - reach, 0), min(at + reach + 1, len(sums) - 1)
    return (sums[stop] - sums[start]) / (stop - start)


def _distances(marked: Sequence[bool]) -> list[int]:
    """For each place, how far the nearest marked one is."""

    def sweep(flags: Sequence[bool]) -> list[int]:
        return list(accumulate(flags, lambda far, flag: 0 if flag else min(far + 1, NEVER), initial=NEVER))[1:]

    return list(map(min, sweep(marked), reversed(sweep(marked[::-1]))))
