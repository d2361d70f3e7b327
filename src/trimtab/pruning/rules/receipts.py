"""Finished steps that only read become a receipt, which lists the calls and the size of what they returned."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from trimtab.context.call_text import counted, describe, size_of
from trimtab.context.change import Reason
from trimtab.context.message import Message, Opaque, Role, Source, Text, marker, short_id
from trimtab.context.originals import fenced
from trimtab.pruning.remote import tool_blocker
from trimtab.pruning.rules.cut import Cut, SurfaceStep, cut_at
from trimtab.pruning.rules.trims import Finding
from trimtab.pruning.situation import Situation
from trimtab.settings.pruning import PruningSettings

RECEIPT_MARKUP = 2  # A low-ranked result stays a trim if what that keeps is worth this many times its price.


class Receipts:
    def __init__(self, situation: Situation) -> None:
        self._situation, self._settings = situation, situation.settings
        self._own_blockers: dict[str, str | None] = {}
        self.blockers: dict[str, str | None] = {}  # This says what kept a result out of a receipt, by origin.

    def cuts(
        self, steps: Sequence[SurfaceStep], findings: Mapping[str, Finding], price: float, removable_before: int
    ) -> Iterator[Cut]:
        """`findings` has each result that no guard protects, by origin. Steps leave whole only before a position."""
        situation, chosen = self._situation, self._choose(steps, findings, price)
        unpinned = (step for step in steps if step.reply.origin not in situation.input.pins)
        removable = [step for step in unpinned if step.start < removable_before]
        for run in _runs(removable, chosen):
            results = [result for step in run for result in step.results]
            cut = cut_at(situation, run[0].start, self._for_run(run), Reason.RECEIPT, run[-1].stop - run[0].start)
            risk = sum(chosen.pop(result.origin) for result in results)
            yield from self._if_worthwhile(cut._replace(risk=risk), results)
        # In a step that must stay, the call is still in view and only the result's body gives way.
        for step in steps:
            singles = {at: result for at, result in enumerate(step.results, step.start + 1) if result.origin in chosen}
            for at, result in singles.items():
                size = size_of(situation.log.whole(result).text)
                text = marker(
                    result.origin, f"receipt: this read-only call returned {size}, all hidden; {situation.note}"
                )
                cut = cut_at(situation, at, result.with_text(text, id=situation.version_id(result)), Reason.RECEIPT)
                yield from self._if_worthwhile(cut._replace(risk=chosen[result.origin]), singles.values())

    def blocker(self, result: Message) -> str | None:
        """Why a result that no guard protects cannot go into a receipt, whatever its rank."""
        if result.origin not in self._own_blockers:
            self._own_blockers[result.origin] = self._find_blocker(result)
        return self._own_blockers[result.origin]

    def effect(self, result: Message) -> float | None:
        """How likely it is that the call changed something."""
        if (remote := self._situation.verdict(result).effect) is not None:
            return remote
        reads_only = self._situation.index.outputs[result.origin].action.reads_only
        return None if reads_only is None else float(not reads_only)

    def _find_blocker(self, result: Message) -> str | None:
        situation, settings = self._situation, self._settings
        output, whole = situation.index.outputs[result.origin], situation.log.whole(result)
        if reason := tool_blocker(output.call.name if output.call else "", output.action.reads_only, settings):
            return reason
        if situation.age(result) < max(settings.compact_preserve_recent, 1):
            return "recent_step"
        if any(isinstance(block, Opaque) for block in whole.blocks):
            return "other_blocks"
        # A returned read must stay where a delete of the first read can reach it.
        is_returned = whole.text != situation.log.versions[result.origin][0].text
        if is_returned or situation.index.lasting_parts(result.origin):
            return "carries_text"
        if result.is_error or (settings.evidence_guard and has_evidence(whole.text, settings)):
            return "evidence"
        if (effect := self.effect(result)) and effect >= settings.compact_threshold:
            return "has_effect"
        limit = settings.compact_soft_limit.in_tokens(situation.input.model.limit_tokens)
        is_pressed = situation.input.forced or (limit is not None and situation.size.used_tokens > limit)
        return None if is_pressed or settings.compact_on == "always" else "receipts_off"

    def _choose(self, steps: Sequence[SurfaceStep], findings: Mapping[str, Finding], price: float) -> dict[str, float]:
        """The results that may go into a receipt, each with its worth."""
        situation, quantile, eligible = self._situation, self._settings.compact_quantile, list[Message]()
        for step in steps:
            too_long = "long_step" if _is_long(step.reply, self._settings) else None
            for result in step.results:
                if result.origin in findings and findings[result.origin].worth < math.inf:
                    self.blockers[result.origin] = self.blocker(result) or too_long
                    if not self.blockers[result.origin]:
                        eligible.append(result)
        needs = {
            result.origin: findings[result.origin].worth / situation.log.whole(result).tokens for result in eligible
        }
        effects = {result.origin: self.effect(result) or 0 for result in eligible}
        low, chosen = _lowest(needs, quantile) & _lowest(effects, quantile), {}
        for result in eligible:
            _, worth, trim = findings[result.origin]
            kept_worth, kept = (worth - trim.risk, trim.shown) if trim else (worth, result)
            if result.origin in low and kept_worth <= RECEIPT_MARKUP * price * situation.sizes.tokens(kept):
                chosen[result.origin] = worth
            else:
                self.blockers[result.origin] = "ranked_high"
        return chosen

    def _for_run(self, run: Sequence[SurfaceStep]) -> Message:
        situation, lines = self._situation, list[str]()
        for step in run:
            lines += [f"The assistant said:\n{fenced(step.reply.text)}"] if step.reply.text else []
            for result in step.results:
                if call := situation.index.outputs[result.origin].call:
                    description = describe(call, self._settings.receipt_arg_chars)
                    size = size_of(situation.log.whole(result).text)
                    lines.append(f"- {description}: {size}, id {result.origin}")
        subject = counted(sum(len(step.results) for step in run), "read-only call")
        first = run[0].reply
        origin = short_id(situation.batch, first.origin)
        heading = marker(origin, f"receipt for {subject} by the assistant; {situation.note}")
        return Message(
            id=origin,
            origin=origin,
            role=Role.USER,
            source=Source.RECEIPT,
            blocks=(Text("\n".join([heading, *lines])),),
            turn=first.turn,
            step=first.step,
            time=first.time,
        )

    def _if_worthwhile(self, cut: Cut, results: Iterable[Message]) -> Iterator[Cut]:
        chars = sum(len(self._situation.log.whole(result).text) for result in results)
        most_tokens = self._settings.receipt_max_ratio * sum(message.tokens for message in cut.hidden)
        if chars >= self._settings.compact_min_chars and cut.shown.tokens <= most_tokens and cut.freed_tokens > 0:
            yield cut
        else:
            self.blockers.update((m.origin, "too_little_output") for m in cut.hidden if m.role is Role.TOOL)


def has_evidence(text: str, settings: PruningSettings) -> bool:
    """Whether an evidence word starts a word, or a part of a camelCase word."""
    lowered = text.replace("İ", "I").lower()  # That letter alone would change the text's length.
    for word in filter(None, map(str.lower, settings.evidence_patterns)):
        at = lowered.find(word)
        while at >= 0:
            before, found = text[at - 1 : at], text[at : at + len(word)]
            if not before.isalpha() or (found[:1].isupper() and (before.islower() or found[1:].islower())):
                return True
            at = lowered.find(word, at + 1)
    return False


def _is_long(reply: Message, settings: PruningSettings) -> bool:
    return len(reply.text) > settings.max_step_text_chars or len(reply.reasoning) > settings.max_step_reasoning_chars


def _lowest(scores: Mapping[str, float], quantile: float) -> set[str]:
    """The keys of the lowest share of the scores, with whatever ties with it."""
    ranked = sorted(scores.values())
    if not ranked or quantile == 0:
        return set()
    bar = ranked[max(int(len(ranked) * quantile), 1) - 1]
    return {origin for origin, score in scores.items() if score <= bar}


def _runs(steps: Sequence[SurfaceStep], chosen: Collection[str]) -> list[list[SurfaceStep]]:
    """The groups of neighbouring steps whose results were all chosen."""
    runs: list[list[SurfaceStep]] = []
    for step in steps:
        if all(result.origin in chosen for result in step.results) and step.can_leave_whole:
            if not runs or runs[-1][-1].stop != step.start:
                runs.append([])
            runs[-1].append(step)
    return runs
