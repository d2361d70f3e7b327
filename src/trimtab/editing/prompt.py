"""Overriding a system prompt that its host keeps changing.

Hosts write their prompt anew for each request, with sections that come and go: the date, or the rules of plan mode.
An override is therefore kept as the difference between the prompt that the person saw and their text, and is merged
line by line into whatever the host writes. Where both changed the same line, the person's version wins.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import SequenceMatcher, get_close_matches
from functools import lru_cache

REWORDED_SIMILARITY = 0.7  # A new line that is this like a line that it replaces is a rewording of that line.


@dataclass(frozen=True)
class MergedPrompt:
    text: str
    withheld: tuple[str, ...] = ()  # The host's rewordings of lines that the person replaced. They are not in `text`.


@dataclass
class _Difference:
    """How one text differs from the base, by the base's line numbers."""

    removed: set[int] = field(default_factory=set)
    added_before: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))


@lru_cache(maxsize=32)
def merge_prompt(seen: str, wanted: str, present: str) -> MergedPrompt:
    """The person saw `seen` and wrote `wanted`. Make the same change to `present`."""
    if present in (seen, wanted):
        return MergedPrompt(wanted)
    base, wanted_lines, present_lines = seen.split("\n"), wanted.split("\n"), present.split("\n")
    person, host = _Difference(), _Difference()
    withheld: list[str] = []
    for replaced, lines in _hunks(base, wanted_lines):
        person.removed.update(replaced)
        person.added_before[replaced.start] += lines
    for replaced, lines in _hunks(base, present_lines):
        host.removed.update(replaced)
        contested = [base[number] for number in replaced if number in person.removed]
        for line in lines:
            if line.strip() and line in wanted_lines and line not in base:
                continue  # Both added this line.
            if line.strip() and get_close_matches(line, contested, n=1, cutoff=REWORDED_SIMILARITY):
                withheld.append(line)
            else:
                host.added_before[replaced.stop].append(line)
    merged: list[str] = []
    for number in range(len(base) + 1):
        merged += person.added_before[number] + host.added_before[number]
        if number < len(base) and number not in person.removed and number not in host.removed:
            merged.append(base[number])
    text = "\n".join(merged)
    return MergedPrompt(text if text.strip() else wanted, tuple(withheld))  # Providers refuse an empty prompt.


def shows_override(seen: str, wanted: str, prompt: str) -> bool:
    """Whether a prompt has every line that the person added, and none that they removed."""
    before, after, present = _line_set(seen), _line_set(wanted), _line_set(prompt)
    return prompt == wanted or (before != after and after - before <= present and present.isdisjoint(before - after))


def _line_set(text: str) -> set[str]:
    return {line for line in text.split("\n") if line.strip()}


def _hunks(base: list[str], lines: list[str]) -> Iterable[tuple[range, list[str]]]:
    """Each run of the base's lines that differs, with the lines that stand in its place."""
    # Blank lines are alike everywhere, so they must not decide which parts of two texts correspond.
    matcher = SequenceMatcher(lambda line: not line.strip(), base, lines, autojunk=False)
    for tag, start, stop, new_start, new_stop in matcher.get_opcodes():
        if tag != "equal":
            yield range(start, stop), lines[new_start:new_stop]
