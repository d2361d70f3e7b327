"""What the local judge looks at. No feature names a word of any one project.

The trees refer to features by the names below. Some describe the whole text, some a line and some a name, and a name
also has the features of its *home*, which is the line that says most about it.
"""

from collections.abc import Sequence
from itertools import accumulate

from trimtab.context.calls import Kind, argument_text
from trimtab.context.paths import file_name
from trimtab.pruning.index import Output, ResultIndex
from trimtab.pruning.judge import lines
from trimtab.pruning.judge.evidence import FOCUS_CHARS, NEVER, Evidence
from trimtab.pruning.judge.split_text import SplitText
from trimtab.pruning.judge.trees import Columns

_COMMENT_STARTS = ("#", "//", "/*", "*", '"""', "<!--")
_CODE_ENDS = ("{", "}", ";", ")", ",", ":")
_PROSE_FILES = (".md", ".txt", ".rst")


def file_features(output: Output, index: ResultIndex, step: int) -> dict[str, float]:
    """These come from the whole log, and so they know the newest step even where the evidence does not."""
    paths = output.action.viewed or output.action.written
    edit_step = index.last_edit_step(paths)
    return {
        "file_reads": index.read_count(paths),
        "file_edited_after": (edit_step or 0) > output.step,
        "steps_since_file_edit": NEVER if edit_step is None else step - edit_step,
    }


class ResultFeatures:
    """The features of one result, or with `is_written` of a text that the model wrote."""

    def __init__(self, text: SplitText, output: Output, evidence: Evidence, is_written: bool = False) -> None:
        self._text, self._evidence = text, evidence
        # The model's own call is one of the messages that say its facts, and that one is not counted.
        said = evidence.said
        self._said = {fact for fact in said.keys() & (*text.places, *text.quotes) if said[fact] > is_written}
        self._asked = lines.stems(argument_text(output.call)[:FOCUS_CHARS]) if output.call else set()
        focus = set(evidence.focus_stems)
        self._topics = [len(found & focus) / (len(found) + 1) for found in text.stems]
        self._topic_sums = list(accumulate(self._topics, initial=0.0))
        self._said_names = [len(self._said.intersection(names)) for names in text.names]
        self._said_sums = list(accumulate(map(bool, self._said_names), initial=0))
        self._to_quote = _distances([line in self._said for line in text.contents])
        in_focus = evidence.focus_names.keys() & text.places
        self._to_focus = _distances([not in_focus.isdisjoint(names) for names in text.names])
        self.of_whole = file_features(output, evidence.index, evidence.step) | self._of_whole(output)

    def _of_whole(self, output: Output) -> dict[str, float]:
        text, evidence, kind = self._text, self._evidence, output.action.kind
        paths = output.action.viewed or output.action.written
        return {
            "age": evidence.step - output.step,
            "turns_since": evidence.turn - output.turn,
            "steps_in_turn": evidence.steps_in_turn,
            "steps_since_edit": evidence.steps_since_edit,
            "session_output_tokens": evidence.output_tokens,  # The more there is, the less any one line matters.
            "chars": text.offsets[-1],
            "is_view": kind is Kind.VIEW,
            "is_search": kind is Kind.SEARCH,
            "is_list": kind is Kind.LIST,
            "is_diff": kind is Kind.DIFF,
            "is_run": kind is Kind.RUN,
            "is_report": kind is Kind.REPORT,
            "is_prose": any(path.endswith(_PROSE_FILES) for path in paths),
            "is_test": any("test" in path.lower() for path in paths),
            "replies_since_file": min((evidence.focus_names.get(file_name(p), NEVER) for p in paths), default=NEVER),
            "said_name_share": len(self._said.intersection(text.places)) / (len(text.places) + 1),
            "said_line_share": len(self._said.intersection(text.quotes)) / (len(text.quotes) + 1),
            "fresh_line_share": sum(evidence.copies.get(line, 0) <= 1 for line in text.quotes) / (len(text.quotes) + 1),
            "code_share": sum(line.endswith(_CODE_ENDS) for line in text.contents) / (len(text.contents) + 1),
        }

    def of_lines(self, places: Sequence[int]) -> Columns:
        text, evidence = self._text, self._evidence
        contents, stems = [text.contents[at] for at in places], [text.stems[at] for at in places]
        pieces = [lines.unescaped(text.pieces[at]) for at in places]
        gutters = [piece[: piece.find(line)].expandtabs(4) for piece, line in zip(pieces, contents, strict=True)]
        return {
            "length": list(map(len, contents)),
            "indent": [len(gutter) - len(gutter.rstrip()) for gutter in gutters],
            "gutter": [len(gutter.strip()) for gutter in gutters],
            "is_removed": [gutter.rstrip().endswith("-") for gutter in gutters],
            "spaces": [line.count(" ") / (len(line) + 1) for line in contents],
            "is_definition": [text.is_definition[at] for at in places],
            "is_comment": [line.startswith(_COMMENT_STARTS) for line in contents],
            "is_path": list(map(lines.is_path, contents)),
            "from_start": places,
            "from_end": [len(text.pieces) - at for at in places],
            "name_count": [len(text.names[at]) for at in places],
            "said_names": [self._said_names[at] for at in places],
            "topic": [self._topics[at] for at in places],  # This is the share of its stems that are in focus.
            "near_topic": _means_around(self._topic_sums, places, 3),
            "wide_topic": _means_around(self._topic_sums, places, 15),
            "goal": [len(found & evidence.goal_stems) / (len(found) + 1) for found in stems],
            "asked": [len(found & self._asked) for found in stems],
            "near_said": _means_around(self._said_sums, places, 6),
            "lines_to_quote": [self._to_quote[at] for at in places],
            "lines_to_focus": [self._to_focus[at] for at in places],
            "copies": [evidence.copies.get(line, 0) for line in contents],
            "repeats": [text.repeats[line] for line in contents],
            "times_said": [evidence.said.get(line, 0) for line in contents],
        }

    def of_names(self, names: Sequence[str]) -> Columns:
        text, evidence = self._text, self._evidence
        homes, stems = list(map(text.home, names)), list(map(lines.stems, names))
        around = [text.pieces[home].partition(name) for name, home in zip(names, homes, strict=True)]
        heats = [[evidence.focus_stems.get(stem, 0) for stem in found] or [0] for found in stems]
        return {
            **self.of_lines(homes),
            "name_length": list(map(len, names)),
            "name_stems": list(map(len, stems)),
            "digits": [sum(map(str.isdigit, name)) / len(name) for name in names],
            "is_dotted": ["." in name for name in names],
            "is_capital": [name[0].isupper() for name in names],
            "is_called": [after.startswith("(") for _, _, after in around],
            "is_member": [before.endswith(".") for before, _, _ in around],
            "is_in_path": [before.endswith("/") for before, _, _ in around],
            "is_first": [text.contents[home].startswith(name) for name, home in zip(names, homes, strict=True)],
            "name_topic": [1 - heat.count(0) / len(heat) for heat in heats],
            "name_goal": [len(found & evidence.goal_stems) / (len(found) or 1) for found in stems],
            "name_heat": list(map(min, heats)),
            "name_most_heat": list(map(max, heats)),
            "name_copies": [evidence.copies.get(name, 0) for name in names],
            "name_repeats": [len(text.places[name]) for name in names],
            "name_age": [evidence.step - evidence.first_steps.get(name, evidence.step) for name in names],
            "name_times_said": [evidence.said.get(name, 0) for name in names],
        }


class FoldFeatures(ResultFeatures):
    """A fold hides what the model said and wrote too, so it also matters who made a text, and when a fact was said."""

    def __init__(self, text: SplitText, output: Output, evidence: Evidence, is_written: bool) -> None:
        super().__init__(text, output, evidence, is_written)
        paths = output.action.viewed or output.action.written
        file_names = [name for path in paths for name in lines.names(file_name(path))]
        self.of_whole |= {
            "steps_since_file_said": min(map(self._steps_since_said, file_names), default=NEVER),
            "file_times_said": max((evidence.said.get(name, 0) for name in file_names), default=0),
            "is_written": is_written,
            "is_speech": output.call is None,
            "writes_file": bool(output.action.written),
            "file_writes": evidence.index.write_count(paths),
        }

    def of_names(self, names: Sequence[str]) -> Columns:
        return {**super().of_names(names), "name_steps_since_said": list(map(self._steps_since_said, names))}

    def _steps_since_said(self, name: str) -> int:
        said_step = self._evidence.said_steps.get(name)
        return NEVER if said_step is None else self._evidence.step - said_step


def _means_around(sums: Sequence[float], places: Sequence[int], reach: int) -> list[float]:
    """For each place, the mean of the values within `reach` of it, given the running sums of those values."""
    last = len(sums) - 1
    starts = [at - reach if at > reach else 0 for at in places]
    stops = [at + reach + 1 if at + reach < last else last for at in places]
    return [(sums[stop] - sums[start]) / (stop - start) for start, stop in zip(starts, stops, strict=True)]


def _distances(marked: Sequence[bool]) -> list[int]:
    """For each place, how far away the nearest marked one is."""
    if not any(marked):
        return [NEVER] * len(marked)

    def since_last(flags: Sequence[bool]) -> list[int]:
        return list(accumulate(flags, lambda distance, flag: 0 if flag else distance + 1, initial=NEVER))[1:]

    return list(map(min, since_last(marked), reversed(since_last(marked[::-1]))))
