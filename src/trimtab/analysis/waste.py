"""Where a session's tokens went for nothing: repeated reads, large results and cache misses."""

import heapq
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise

from trimtab.context.calls import argument_text, classify
from trimtab.context.change import Reason
from trimtab.context.log import Log, Sent
from trimtab.context.message import Call, Message
from trimtab.context.pairing import pairs
from trimtab.context.prices import Model
from trimtab.context.usage import Usage

MIN_REPEATED_SHARE = 0.5  # of a read's text. Two ranges of one file share a few lines by chance
MIN_MISSED_TOKENS = 2048  # providers cache in blocks, and never the very end of a prompt
MIN_MISSED_SHARE = 0.1
SHORTEST_TTL_S = 300  # most providers promise no more, though a cache often lasts longer
LABEL_CHARS = 120

_LINE_NUMBER = re.compile(r"^ *\d+(?:\t|→|: )", re.MULTILINE)


@dataclass(frozen=True)
class RepeatedRead:
    path: str
    origins: tuple[str, ...]  # of the results that mostly repeated what was in view already
    tokens: int  # estimated, of the repeated lines


@dataclass(frozen=True)
class LargeResult:
    origin: str
    tool: str
    label: str  # the start of the call's arguments, on one line
    tokens: int  # estimated


class Cause(StrEnum):
    MODEL_CHANGED = "model_changed"
    PAUSE = "pause"
    COMPACTION = "compaction"
    PREFIX_CHANGED = "prefix_changed"
    UNKNOWN = "unknown"


CAUSES = {
    Cause.MODEL_CHANGED: "a change of model",
    Cause.PAUSE: "a pause past the cache's lifetime",
    Cause.COMPACTION: "a prefix changed by compaction",
    Cause.PREFIX_CHANGED: "a changed prefix",
    Cause.UNKNOWN: "a prefix change that the log does not show, or an eviction",
}


@dataclass(frozen=True)
class CacheMiss:
    request: int  # index into `Log.requests`
    cause: Cause
    tokens: int  # measured: were in the request before, and were not read from the cache
    pause_s: float | None
    extra_usd: float | None


def repeated_reads(log: Log) -> list[RepeatedRead]:
    """Most tokens first. To read again what a compaction took away is no repeat."""
    left_at = {message.id: applied.position for applied in reversed(log.changes) for message in applied.hidden}
    lines_leave_at: dict[str, dict[str, int]] = defaultdict(dict)
    repeats: dict[str, dict[str, int]] = defaultdict(dict)
    for position, result, call in _results(log):
        if result.is_error or not (paths := classify(call).viewed):
            continue
        path = " ".join(dict.fromkeys(paths))
        lines, known = _LINE_NUMBER.sub("", result.text).split("\n"), lines_leave_at[path]
        share = sum(len(line) for line in lines if known.get(line, 0) > position) / max(sum(map(len, lines)), 1)
        if share >= MIN_REPEATED_SHARE:
            repeats[path][result.origin] = round(share * result.tokens)
        known.update(dict.fromkeys(lines, left_at.get(result.id, len(log.entries))))
    found = (RepeatedRead(path, tuple(tokens), sum(tokens.values())) for path, tokens in repeats.items())
    return sorted(found, key=lambda read: -read.tokens)


def largest_results(log: Log, count: int = 10) -> list[LargeResult]:
    """Of the whole log, as they first came."""
    return [
        LargeResult(result.origin, call.name, call_label(call), result.tokens)
        for _, result, call in heapq.nlargest(count, _results(log), key=lambda found: found[1].tokens)
    ]


def call_label(call: Call) -> str:
    return " ".join(argument_text(call)[: 4 * LABEL_CHARS].split())[:LABEL_CHARS]


def cache_misses(log: Log, model: Model) -> list[CacheMiss]:
    """In order. A provider that never reports a cache has none to miss."""
    total = log.usage
    if not total.cache_read and not total.cache_write:
        return []
    measured = [
        (index, sent, usage)
        for index, sent in enumerate(log.requests)
        if (usage := sent.request.usage) and usage.prompt
    ]
    changed_at = [applied.position for applied in log.changes]
    misses = []
    for (_, before, usage_before), (index, sent, usage) in pairwise(measured):
        tokens = _missed_tokens(usage_before, usage)
        if not tokens:
            continue
        between = log.changes[bisect(changed_at, before.position) : bisect(changed_at, sent.position)]
        start, end = before.request.time, sent.request.time
        pause_s = None if start is None or end is None else end - start
        cause = _cause(before, sent, {applied.change.reason for applied in between if applied.hidden}, pause_s, model)
        extra_usd = model.usd(tokens * ((model.cache.write if usage.cache_write else 1) - model.cache.hit))
        misses.append(CacheMiss(index, cause, tokens, pause_s, extra_usd))
    return misses


def _missed_tokens(before: Usage, usage: Usage) -> int:
    cacheable = min(before.prompt, usage.prompt)
    missed = cacheable - usage.cache_read
    return missed if missed >= max(MIN_MISSED_TOKENS, MIN_MISSED_SHARE * cacheable) else 0


def _cause(before: Sent, sent: Sent, reasons: set[Reason], pause_s: float | None, model: Model) -> Cause:
    if before.request.model != sent.request.model:
        return Cause.MODEL_CHANGED
    if (pause_s or 0) > model.cache.ttl_s:
        return Cause.PAUSE
    if Reason.COMPACTION in reasons:
        return Cause.COMPACTION
    if reasons or before.request.tools_tokens != sent.request.tools_tokens:
        return Cause.PREFIX_CHANGED
    # Only a cache that charges for writing has a lifetime that can be relied on.
    return Cause.PAUSE if model.cache.write <= 1 and (pause_s or 0) > SHORTEST_TTL_S else Cause.UNKNOWN


def _results(log: Log) -> Iterator[tuple[int, Message, Call]]:
    """Each result that was appended, with its position in the log and its call."""
    appended = {at: entry for at, entry in enumerate(log.entries) if isinstance(entry, Message)}
    positions, messages = list(appended), list(appended.values())
    return ((positions[result], messages[result], call) for _, result, call in pairs(messages))
