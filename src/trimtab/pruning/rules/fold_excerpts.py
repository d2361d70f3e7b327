"""The lines and names that a fold carries: those of most worth for their size, under a budget."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from trimtab.context.call_text import describe, start_of
from trimtab.context.calls import commands_of
from trimtab.context.originals import fenced
from trimtab.context.tokens import estimate_tokens
from trimtab.pruning.judge.folded import FoldedText, FoldScores
from trimtab.pruning.rules.excerpts import SHORT_MARKER
from trimtab.pruning.rules.line_numbers import as_in_file, numbered_read

LINE_TOKENS, NAME_TOKENS = 1, 1  # A line costs this much for its break and a gap, and a name for its many short parts.
LEAST_WORTH = 1e-6  # A token must spare this many needs even where there is room.
HEADING_CHARS = 60
HEADING_TOKENS = 20


class _Candidate(NamedTuple):
    worth_per_token: float
    tokens: int
    text: str
    source: int | None = None  # This is its index in `FoldScores.lines`. None stands for a name alone.
    at: int = 0
    lead: Sequence[str] = ()


def excerpts(scores: FoldScores, usual_tokens: float, budget_tokens: float, extra_worth: float, scale: float) -> str:
    """Beyond `usual_tokens`, each token must spare `extra_worth` needs.

    `scale` is the provider's tokens, in which the sizes are given, per estimated token.
    """
    headings = [_heading(folded) for folded, _ in scores.lines]
    chosen, used_tokens = defaultdict[str, list[_Candidate]](list), 0.0
    for candidate in sorted(_candidates(scores), key=lambda candidate: -candidate.worth_per_token):
        is_extra = used_tokens >= usual_tokens
        if candidate.worth_per_token / scale < (extra_worth if is_extra else LEAST_WORTH):
            break
        heading = "" if candidate.source is None else headings[candidate.source]
        tokens = scale * (candidate.tokens + (0 if heading in chosen else HEADING_TOKENS))
        if used_tokens + tokens <= budget_tokens:
            used_tokens += tokens
            chosen[heading].append(candidate)
    parts = []
    if names := chosen.pop("", None):
        parts.append(f"Names that the assistant has used:\n{fenced(' '.join(sorted(name.text for name in names)))}")
    groups = {heading: sorted(found, key=lambda line: (line.source, line.at)) for heading, found in chosen.items()}
    for heading, found in sorted(groups.items(), key=lambda group: group[1][-1].source or 0):
        parts.append(f"{heading}\n{fenced(_joined(found))}")
    return "\n".join(parts)


def _candidates(scores: FoldScores) -> Iterator[_Candidate]:
    for name, worth in scores.names.items():
        tokens = estimate_tokens(name) + NAME_TOKENS
        yield _Candidate(worth / tokens, tokens, name)
    for source, (folded, found) in enumerate(scores.lines):
        read = numbered_read(folded.text) if folded.output.action.viewed and not folded.is_written else None
        for line in found:
            text, lead = as_in_file(line.piece, read), [as_in_file(piece, read) for piece in line.lead]
            tokens = estimate_tokens(text) + LINE_TOKENS
            yield _Candidate(line.worth / tokens, tokens, text, source, line.at, lead)


def _heading(folded: FoldedText) -> str:
    """All that was read of one file or written to it stands under one heading."""
    action, call = folded.output.action, folded.output.call
    if paths := action.written if folded.is_written else action.viewed:
        return f"Lines of {', '.join(start_of(path, len(path)) for path in dict.fromkeys(paths))}:"
    command = "; ".join(commands_of(call)) if call else ""
    subject = start_of(command, HEADING_CHARS) if command else describe(call, HEADING_CHARS) if call else "a tool"
    return f"Lines of the {'call' if folded.is_written else 'output of'} {subject}:"


def _joined(found: Sequence[_Candidate]) -> str:
    """A gap of blank lines and brackets costs no more than its marker, and an edit must quote it, so it is filled."""
    parts = [found[0].text]
    for before, line in pairwise(found):
        gap = line.at - before.at - 1
        is_joined = line.source == before.source and gap <= len(line.lead)
        parts += [*line.lead[len(line.lead) - gap :], line.text] if is_joined else [SHORT_MARKER, line.text]
    return "\n".join(parts)
