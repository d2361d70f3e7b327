"""What `trimtab stats --json` says of a session. The keys are public."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime

from trimtab.analysis.composition import Composition, by_file, composition
from trimtab.analysis.title import redacted_title
from trimtab.analysis.waste import (
    CacheMiss,
    LargeResult,
    cache_misses,
    has_placeholder_output,
    largest_results,
    repeated_reads,
)
from trimtab.billing.totals import Total, total
from trimtab.context.entries import Request, Sent
from trimtab.context.message import Message
from trimtab.context.money import Saving
from trimtab.editing.state import REMOVING, EditKind
from trimtab.past.listing import stored_listing
from trimtab.past.sessions import FileSession, full_listing
from trimtab.reports.costs.days import local_day
from trimtab.reports.costs.ledger import Ledger
from trimtab.reports.costs.settling import Account
from trimtab.reports.costs.totals import cost_json, rounded, usage_json
from trimtab.sessions.catalog import Listing
from trimtab.sessions.session import Session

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
    started: float | None
    ended: float | None
    requests: int
    tool_calls: int
    has_placeholder_output: bool
    largest_request: Composition
    by_file: dict[str, int]  # These are the files in the largest request.
    repeats: Sequence[Repeat]
    largest: Sequence[LargeResult]
    misses: Sequence[CacheMiss]
    edits: int  # These are a person's edits that hold for the model.
    damaged_lines: Sequence[int] = ()
    unknown: dict[str, int] = field(default_factory=dict)
    # `linked` fills in the rest, which depends on the other sessions.
    stored_id: str | None = None
    own: Total = field(default_factory=Total)
    copied: Total = field(default_factory=Total)  # The log repeats these requests, and another session paid for them.
    subagents: Sequence[Total] = ()

    @property
    def with_subagents(self) -> Total:
        return total([self.own, *self.subagents])


def stats_of(session: FileSession) -> Stats:
    return replace(
        _stats(session, full_listing(session), str(session.file.path)),
        tool_calls=session.transcript.tool_calls,
        damaged_lines=session.file.reader.damaged_lines,
        unknown=dict(session.transcript.unknown),
    )


def _stats(session: Session, listing: Listing, path: str) -> Stats:
    log = session.log
    sent = max(reversed(log.requests), key=_prompt_size, default=None)
    messages = (log.surface_at(sent.position) if sent else log.surface).messages
    times = [entry.time for entry in log.entries if isinstance(entry, Message | Request) and local_day(entry.time)]
    return Stats(
        path=path,
        listing=listing,
        started=min(filter(None, times), default=None),
        ended=max(filter(None, times), default=None),
        requests=len(log.requests),
        tool_calls=sum(len(versions[0].calls) for versions in log.versions.values()),
        has_placeholder_output=has_placeholder_output(log),
        edits=sum(edit.kind in (*REMOVING, EditKind.PROMPT) for edit in session.edit_state.real_edits),
        largest_request=composition(messages, sent, log.sizes),
        by_file=by_file(messages, log.sizes),
        repeats=[Repeat(read.path, len(read.origins), read.tokens) for read in repeated_reads(log)],
        largest=largest_results(log),
        misses=cache_misses(log, session.model, session.prices.rates),
    )


def linked(logs: Sequence[Stats], ledger: Ledger) -> list[Stats]:
    """The sessions with their rows, each knowing its parent, its subagents and what the store has of it.

    The ledger has read the same logs in the same order. The stored sessions that it lists and no log has are added.
    """
    sessions = dict(zip(ledger.log_accounts, logs, strict=True))
    parts = {account: [account.total] for account in sessions}
    mains: dict[str, Account] = {}
    for source in ledger.sources:
        for account in (one for one in source.accounts if one.header.is_stored):
            home = account.log_account if account.log_account in sessions else None
            home = home or mains.setdefault(account.session_id, account)
            if source.stored and (home not in sessions or sessions[home].stored_id is None):
                store, summary = source.stored
                stored = _stats(store.open(summary), stored_listing(summary), store.archive.database.name)
                sessions[home] = replace(_joined(sessions.get(home), stored), stored_id=summary.key.id)
            parts.setdefault(home, []).append(account.total)
    subagents: dict[str, list[Total]] = defaultdict(list)
    for account in sessions:
        if account.root_id != account.session_id:
            subagents[account.root_id].append(total(parts[account]))
    parents = {child: stats.listing.id for account, stats in sessions.items() for child in account.header.child_ids}
    redactor = ledger.redactor()
    return [
        replace(
            stats,
            listing=replace(
                stats.listing,
                project=account.project,
                parent_id=parents.get(stats.listing.id, stats.listing.parent_id),
                first_prompt=redacted_title(stats.listing.first_prompt, redactor),
            ),
            largest=[replace(result, label=redactor.excerpt(result.label)) for result in stats.largest],
            own=total(parts[account]),
            copied=total(account.rows(ledger.prices, account.copies) if account.copies else ()),
            subagents=subagents[stats.listing.id if not account.header.is_stored else account.session_id],
        )
        for account, stats in sessions.items()
    ]


def _joined(logged: Stats | None, stored: Stats) -> Stats:
    """The log names the session. Only the store knows its edits, and what the model was really sent."""
    if logged is None:
        return stored
    logged = replace(logged, edits=stored.edits)
    if stored.requests < logged.requests:  # A part of the session ran without trimtab.
        return logged
    return replace(
        logged,
        has_placeholder_output=False,
        largest_request=stored.largest_request,
        by_file=stored.by_file,
        repeats=stored.repeats,
        misses=stored.misses,
    )


def stats_json(stats: Stats) -> Json:
    listing, context, saving = stats.listing, stats.largest_request, stats.own.saving
    whole = total([stats.own, stats.copied])
    savings = {"tokens": saving.tokens, "net_usd": rounded(stats.own.saved_usd), "rewrites": saving.rewrites}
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
        "usage": usage_json(whole.usage),
        "cache_hit_rate": rounded(whole.usage.hit_rate),
        **cost_json(whole.cost),
        "cost_usd": rounded(whole.cost.complete_usd),
        "output_undercounted": stats.has_placeholder_output,
        "subagents": len(stats.subagents),
        "cost_with_subagents_usd": rounded(total([whole, *stats.subagents]).cost.complete_usd),
        "stored_id": stats.stored_id,
        "edits": stats.edits,
        "savings": savings | {"restores": saving.restores, "repeats": saving.repeats} if saving != Saving() else None,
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
