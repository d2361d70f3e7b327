"""The worth of the lines and names of originals that a fold is about to hide."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from trimtab.context.calls import Action, Kind, argument_text, replaced_lines
from trimtab.context.message import Call, Message, Role
from trimtab.context.pairing import pairs
from trimtab.context.preamble import preamble_of
from trimtab.pruning.index import Output, ResultIndex
from trimtab.pruning.judge import lines, old_quotes
from trimtab.pruning.judge.evidence import Evidence, FactCache, Moment
from trimtab.pruning.judge.features import FoldFeatures
from trimtab.pruning.judge.parameters import Forests
from trimtab.pruning.judge.scores import REPORT_WORTH, add_names, series_shares
from trimtab.pruning.judge.split_text import SplitText
from trimtab.pruning.notices import AgentNotice, is_notice, split_notices

SPEECH = Action(Kind.OTHER, reads_only=None)
LEAST_WORTH = 0.00001  # No fold has room for a fact of less worth.
# An edit needs all of its lines, so a text that stays in one piece serves better than its best lines. Each line
# therefore takes this share of its worth from the mean of its text.
SHARED_WORTH = 0.3
MAX_LEAD_LINES, MAX_LEAD_CHARS = 2, 4


class FoldedText(NamedTuple):
    """A result, the lines of a notice that a file changed, the arguments of one call, or what a reply said."""

    text: str
    origin: str  # This is the origin of the message that holds it.
    output: Output
    is_written: bool  # The model wrote it.


class FoldedLine(NamedTuple):
    at: int  # This counts the pieces of its text.
    piece: str
    worth: float
    quote_worth: float  # This part of its worth is for the line as a whole, and the rest is for its names.
    lead: Sequence[str]  # These pieces come just before it, and are blank or hold only a bracket or the like.


class FoldScores(NamedTuple):
    lines: list[tuple[FoldedText, list[FoldedLine]]]
    names: dict[str, float]  # The model has written these itself, so it needs no line around them.
    old_quote_rate: float  # See `old_quotes.relative_rate`.

    def calibrated(self) -> "FoldScores":
        """With each line's chance of being quoted scaled to what this session has done so far."""
        judged_needs = sum(line.quote_worth for _, found in self.lines for line in found)
        change = old_quotes.calibration(self.old_quote_rate, judged_needs) - 1
        scaled = [
            (folded, [line._replace(worth=line.worth + change * line.quote_worth) for line in found])
            for folded, found in self.lines
        ]
        return self._replace(lines=scaled)


def fold_evidence(
    index: ResultIndex,
    moment: Moment,
    cache: FactCache,
    originals: Sequence[Message],
    kept_text: str,
    lasting: Sequence[Message],
) -> Evidence:
    """A fact that the fold's record or a message in view holds needs no other copy."""
    # The model did not write the lines of a notice, so they count as a result's.
    cuttable = (structs.replace(one, role=Role.TOOL) if is_notice(one) else one for one in originals)
    evidence = Evidence(index, moment, cache, cuttable, lasting)
    for start in range(0, len(kept_text), lines.MAX_SCORED_CHARS):
        evidence.holders.update(dict.fromkeys(lines.facts(kept_text[start : start + lines.MAX_SCORED_CHARS]), ""))
    return evidence


def texts_of(originals: Sequence[Message], evidence: Evidence) -> Iterator[FoldedText]:
    """Those that the evidence covers, in their order."""
    index = evidence.index
    outputs = defaultdict[int, list[Output]](list)
    for head, result, _ in pairs(originals):
        if output := index.outputs.get(originals[result].origin):
            outputs[head].append(output)
    for at, message in enumerate(originals):
        arrival = index.arrival_of.get(message.origin)
        if arrival is None or arrival.number < evidence.first_number:
            continue
        text, notices = split_notices(message)
        for notice in notices:
            shown = Output(message.origin, *_as_call(notice), arrival.step, arrival.turn)
            yield FoldedText(notice.lines, message.origin, shown, False)
        if message.origin in index.outputs:
            yield FoldedText(text, message.origin, index.outputs[message.origin], False)
        elif message.role is Role.ASSISTANT:
            speech = Output(message.origin, None, SPEECH, arrival.step, arrival.turn)
            yield FoldedText(message.text, message.origin, speech, True)
            for output in outputs[at]:
                yield FoldedText(argument_text(output.call) if output.call else "", message.origin, output, True)


def _as_call(notice: AgentNotice) -> tuple[Call, Action]:
    if notice.path is None:
        return Call("", "a background task", "{}"), Action(Kind.REPORT, reads_only=False)
    return Call("", "read", ""), Action(Kind.VIEW, reads_only=True, viewed=(notice.path,))


def own_facts(folded: FoldedText, text: SplitText, evidence: Evidence) -> tuple[list[int], list[str]]:
    """The places of the lines, and the names, of which this text has the newest copy.

    A line that an edit has replaced is in no file any more, and would only mislead. The first and the last line of a
    report have no holder, since in their message a tag adjoins them.
    """
    holders, call = evidence.holders, folded.output.call
    stale = set(map(lines.content, replaced_lines(call).gone)) if folded.is_written and call else set()
    own_lines = {line for line in text.quotes if holders.get(line, folded.origin) == folded.origin} - stale
    places = {line: at for at, line in enumerate(text.contents) if line in own_lines} if call else {}
    return list(places.values()), [name for name in text.places if holders.get(name) == folded.origin]


def score_folded(originals: Sequence[Message], evidence: Evidence, forests: Forests) -> FoldScores:
    scores, summary = FoldScores([], {}, evidence.old_quote_rate()), set(evidence.holders.values())
    for folded in texts_of(originals, evidence):
        if folded.text and folded.origin in summary and (found := _score(folded, evidence, forests, scores.names)):
            scores.lines.append((folded, found))
    return scores


def _score(folded: FoldedText, evidence: Evidence, forests: Forests, said: dict[str, float]) -> list[FoldedLine]:
    """The names that the model has written are added to `said`."""
    text = evidence.split(folded.text)
    places, names = own_facts(folded, text, evidence)
    if not places and not names:
        return []
    features = FoldFeatures(text, folded.output, evidence, folded.is_written)
    chances, shares = (
        forests.lines.probabilities(features.of_whole, features.of_lines(places), len(places)),
        series_shares(text.repeats),
    )
    worths = defaultdict[int, float](float)
    for at, chance in zip(places, chances, strict=True):
        worths[at] = chance * shares.get(text.contents[at], 1)
    mean = sum(worths.values()) / max(sum(len(text.pieces[at]) for at in places), 1)
    for at in places:
        worths[at] += SHARED_WORTH * (mean * len(text.pieces[at]) - worths[at])
    quote_worths = dict(worths)
    # The model may be collecting the reports of several subagents, so those since the person last spoke stay.
    if folded.output.action.kind is Kind.REPORT and not folded.is_written and folded.output.turn == evidence.turn:
        for at in places:
            worths[at] += REPORT_WORTH
    chances, shares = (
        forests.names.probabilities(features.of_whole, features.of_names(names), len(names)),
        series_shares(text.places),
    )
    shown_only = {}
    for name, chance in zip(names, chances, strict=True):
        worth = chance * shares.get(name, 1)
        if name not in evidence.said:
            shown_only[name] = worth
        elif worth >= LEAST_WORTH:
            said[name] = max(worth, said.get(name, 0))
    add_names(worths, shown_only, text.places, text.pieces)
    output_start = preamble.stop if (preamble := preamble_of(folded.text)) else 0
    kept = (at for at in sorted(worths) if worths[at] >= LEAST_WORTH and text.offsets[at] >= output_start)
    return [FoldedLine(at, text.pieces[at], worths[at], quote_worths.get(at, 0), _lead(text, at)) for at in kept]


def _lead(text: SplitText, at: int) -> Sequence[str]:
    start = at
    while start > max(at - MAX_LEAD_LINES, 0) and len(text.contents[start - 1]) <= MAX_LEAD_CHARS:
        start -= 1
    return text.pieces[start:at]
