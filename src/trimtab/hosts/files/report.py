"""What `trimtab stats --json` says of a session. The keys are public."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime

from trimtab.analysis.composition import Composition, by_file, composition
from trimtab.analysis.waste import (
    CacheMiss,
    LargeResult,
    cache_misses,
    has_placeholder_output,
    largest_results,
    repeated_reads,
)
from trimtab.context.log import Request, Sent
from trimtab.context.message import Message
from trimtab.context.money import Cost
from trimtab.context.usage import Usage
from trimtab.formats.logs.bills import Bill, bill_of
from trimtab.hosts.files.sessions import FileSession, full_listing
from trimtab.models.pricing import PriceList, billed_calls
from trimtab.reports.ledger import settle
from trimtab.reports.totals import cost_json, rounded, usage_json
from trimtab.sessions.catalog import Listing

Json = dict[str, object]


@dataclass(frozen=True)
class Repeat:
    path: str
    reads: int
    tokens: int


@dataclass(frozen=True)
class Share:
    """Some of a session's requests, summed."""

    requests: int = 0
    usage: Usage = field(default_factory=Usage)
    cost: Cost = field(default_factory=Cost)


@dataclass(frozen=True)
class Stats:
    """It holds none of the log's messages, so the figures of thousands of sessions fit in memory."""

    path: str
    listing: Listing
    bill: Bill
    started: float | None
    ended: float | None
    requests: int
    tool_calls: int
    usage: Usage
    cost: Cost
    has_placeholder_output: bool
    largest_request: Composition
    by_file: dict[str, int]  # These are the files in the largest request.
    repeats: Sequence[Repeat]
    largest: Sequence[LargeResult]
    misses: Sequence[CacheMiss]
    damaged_lines: Sequence[int]
    unknown: dict[str, int]
    # `linked` fills in the rest, which depends on the other sessions.
    copied: Share = field(default_factory=Share)  # Another session paid for this part of the usage.
    own: Share = field(default_factory=Share)
    subagents: int = 0
    cost_with_subagents: Cost = field(default_factory=Cost)


def stats_of(session: FileSession) -> Stats:
    log, prices = session.log, PriceList(session.settings)
    sent = max(reversed(log.requests), key=_prompt_size, default=None)
    messages = (log.surface_at(sent.position) if sent else log.surface).messages
    times = [entry.time for entry in log.entries if isinstance(entry, Message | Request) and entry.time]
    return Stats(
        path=str(session.file.path),
        listing=full_listing(session),
        bill=bill_of(session.transcript),
        started=min(times, default=None),
        ended=max(times, default=None),
        requests=len(log.requests),
        tool_calls=session.transcript.tool_calls,
        usage=session.usage,
        cost=prices.cost(session.requests),
        has_placeholder_output=has_placeholder_output(log),
        largest_request=composition(messages, sent, log.sizes),
        by_file=by_file(messages, log.sizes),
        repeats=[Repeat(read.path, len(read.origins), read.tokens) for read in repeated_reads(log)],
        largest=largest_results(log),
        misses=cache_misses(log, session.model, prices.rates),
        damaged_lines=session.file.reader.damaged_lines,
        unknown=dict(session.transcript.unknown),
    )


def linked(sessions: Sequence[Stats], prices: PriceList) -> list[Stats]:
    """The same sessions, each knowing its parent, its subagents and the requests that it only copied."""
    parents = {child: stats.listing.id for stats in sessions for child in stats.bill.child_ids}
    accounts = settle([stats.bill for stats in sessions])
    own = [_share(account.paid, prices) for account in accounts]
    subagents: dict[str, list[Share]] = defaultdict(list)
    for account, share in zip(accounts, own, strict=True):
        if account.root_id != account.session_id:
            subagents[account.root_id].append(share)
    return [
        replace(
            stats,
            listing=replace(stats.listing, parent_id=parents.get(stats.listing.id, stats.listing.parent_id)),
            copied=_share([stats.bill.requests[index] for index in account.copies], prices),
            own=share,
            subagents=len(subagents[stats.listing.id]),
            cost_with_subagents=sum((child.cost for child in subagents[stats.listing.id]), stats.cost),
        )
        for stats, account, share in zip(sessions, accounts, own, strict=True)
    ]


def _share(requests: Sequence[Request], prices: PriceList) -> Share:
    calls = [call for request in requests for call in billed_calls(request)]
    return Share(len(requests), sum((call.usage for call in calls if call.usage), Usage()), prices.calls_cost(calls))


def stats_json(stats: Stats) -> Json:
    listing, context = stats.listing, stats.largest_request
    return {
        "path": stats.path,
        "id": listing.id,
        "parent_id": listing.parent_id,
        "format": listing.agent,
        "project": listing.project,
        "first_prompt": listing.first_prompt,
        "model": listing.model,
        "started_at": _iso_time(stats.started),
        "ended_at": _iso_time(stats.ended),
        "requests": stats.requests,
        "tool_calls": stats.tool_calls,
        "usage": usage_json(stats.usage),
        "cache_hit_rate": rounded(stats.usage.hit_rate),
        **cost_json(stats.cost),
        "cost_usd": rounded(stats.cost.complete_usd),
        "output_undercounted": stats.has_placeholder_output,
        "subagents": stats.subagents,
        "cost_with_subagents_usd": rounded(stats.cost_with_subagents.complete_usd),
        "copied": {
            "requests": stats.copied.requests,
            "usage": usage_json(stats.copied.usage),
            "cost_usd": rounded(stats.copied.cost.known_usd),
        },
        "context": {
            "measured_tokens": context.measured,
            "gap_tokens": context.gap,
            "parts": context.parts,
            "by_tool": context.by_tool,
            "by_file": stats.by_file,
        },
        "repeated_reads": [asdict(repeat) for repeat in stats.repeats],
        "largest_results": [{"tool": one.tool, "call": one.label, "tokens": one.tokens} for one in stats.largest],
        "cache_misses": [
            {
                "request": miss.request + 1,
                "cause": miss.cause,
                "tokens": miss.tokens,
                "pause_s": rounded(miss.pause_s),
                "extra_usd": rounded(miss.extra_usd),
            }
            for miss in stats.misses
        ],
        "damaged_lines": stats.damaged_lines,
        "unknown_types": stats.unknown,
    }


def _prompt_size(sent: Sent) -> tuple[int, int]:
    return sent.request.usage.prompt if sent.request.usage else 0, sent.surface_tokens


def _iso_time(time_s: float | None) -> str | None:
    return None if time_s is None else datetime.fromtimestamp(time_s, UTC).isoformat(timespec="milliseconds")
