"""What `trimtab stats --json` and `trimtab replay --json` say of a session. The keys are public."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from trimtab.analysis.composition import by_file, composition
from trimtab.analysis.waste import CacheMiss, LargeResult, cache_misses, largest_results, repeated_reads
from trimtab.context.log import Sent
from trimtab.context.usage import Usage
from trimtab.hosts.files.sessions import FileSession, full_listing
from trimtab.reports.replay import Replay
from trimtab.sessions.catalog import Listing

Json = dict[str, object]


@dataclass(frozen=True)
class Repeat:
    path: str
    reads: int
    tokens: int


@dataclass(frozen=True)
class Stats:
    """It holds none of the log's messages, so the figures of thousands of sessions fit in memory."""

    path: str
    listing: Listing
    child_ids: Sequence[str]
    requests: int
    tool_calls: int
    usage: Usage
    parts: dict[str, int]  # of the largest request, like the next four
    measured_tokens: int | None
    gap_tokens: int | None
    by_tool: dict[str, int]
    by_file: dict[str, int]
    repeats: Sequence[Repeat]
    largest: Sequence[LargeResult]
    misses: Sequence[CacheMiss]
    damaged_lines: Sequence[int]
    unknown: dict[str, int]


def stats_of(session: FileSession) -> Stats:
    log = session.log
    sent = max(reversed(log.requests), key=_prompt_size, default=None)
    messages = (log.surface_at(sent.position) if sent else log.surface).messages
    filling = composition(messages, sent)
    return Stats(
        path=str(session.file.path),
        listing=full_listing(session),
        child_ids=session.transcript.child_ids,
        requests=len(log.requests),
        tool_calls=session.transcript.tool_calls,
        usage=session.usage,
        parts=filling.parts,
        measured_tokens=filling.measured,
        gap_tokens=filling.gap,
        by_tool=filling.by_tool,
        by_file=by_file(messages),
        repeats=[Repeat(read.path, len(read.origins), read.tokens) for read in repeated_reads(log)],
        largest=largest_results(log),
        misses=cache_misses(log, session.model),
        damaged_lines=session.file.reader.damaged_lines,
        unknown=dict(session.transcript.unknown),
    )


def linked(sessions: Sequence[Stats]) -> list[Stats]:
    """In ATIF the parent names its subagents."""
    parents = {child: stats.listing.id for stats in sessions for child in stats.child_ids}
    return [
        replace(stats, listing=replace(stats.listing, parent_id=parents.get(stats.listing.id, stats.listing.parent_id)))
        for stats in sessions
    ]


def stats_json(stats: Stats) -> Json:
    listing, usage = stats.listing, stats.usage
    return {
        "path": stats.path,
        "id": listing.id,
        "parent_id": listing.parent_id,
        "format": listing.agent,
        "project": listing.project,
        "first_prompt": listing.first_prompt,
        "model": listing.model,
        "requests": stats.requests,
        "tool_calls": stats.tool_calls,
        "usage": {
            "uncached_input": usage.uncached,
            "cache_read": usage.cache_read,
            "cache_write": usage.cache_write,
            "output": usage.output,
            "reasoning": usage.reasoning,
        },
        "cache_hit_rate": _rounded(usage.hit_rate),
        "cost_usd": _rounded(listing.cost_usd),
        "context": {
            "measured_tokens": stats.measured_tokens,
            "gap_tokens": stats.gap_tokens,
            "parts": stats.parts,
            "by_tool": stats.by_tool,
            "by_file": stats.by_file,
        },
        "repeated_reads": [asdict(repeat) for repeat in stats.repeats],
        "largest_results": [{"tool": one.tool, "call": one.label, "tokens": one.tokens} for one in stats.largest],
        "cache_misses": [
            {
                "request": miss.request + 1,
                "cause": miss.cause,
                "tokens": miss.tokens,
                "pause_s": _rounded(miss.pause_s),
                "extra_usd": _rounded(miss.extra_usd),
            }
            for miss in stats.misses
        ],
        "damaged_lines": stats.damaged_lines,
        "unknown_types": stats.unknown,
    }


def replay_json(session: FileSession, replay: Replay) -> Json:
    bills = {"without_pruning": replay.plain, "with_pruning": replay.pruned}
    return {
        "path": str(session.file.path),
        "id": session.id,
        "format": session.facts.agent,
        "simulated": True,
        "requests": len(replay.steps),
        **{name: {"prompt_tokens": bill.tokens, "cost_usd": _rounded(bill.usd)} for name, bill in bills.items()},
        "rewrites": [
            {
                "request": rewrite.request + 1,
                "reason": rewrite.reason,
                "cuts": [
                    {"kind": cut.kind, "tool": cut.tool, "call": cut.label, "freed_tokens": cut.freed_tokens}
                    for cut in rewrite.cuts
                ],
            }
            for rewrite in replay.rewrites
        ],
    }


def _prompt_size(sent: Sent) -> tuple[int, int]:
    return sent.request.usage.prompt if sent.request.usage else 0, sent.surface_tokens


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 6)
