"""Works out what each thing cost for the ledger's sources, keeps that in the ledger, and sums it."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

import msgspec

from trimtab.past.skimming import encode
from trimtab.past.stored import StoredConversations, agent_of
from trimtab.past.workers import results_of
from trimtab.reports.costs.breakdown import Breakdown, SessionPart
from trimtab.reports.costs.days import Filter
from trimtab.reports.costs.details import DayDetails, SessionDetails, session_details
from trimtab.reports.costs.holdout import outcome_of
from trimtab.reports.costs.items import Spent
from trimtab.reports.costs.ledger import Ledger
from trimtab.reports.costs.log_details import DetailsTask, read_log_details
from trimtab.reports.costs.sources import Source
from trimtab.reports.costs.spending import Amount
from trimtab.reports.costs.totals import chosen_days
from trimtab.store.archive import SessionSummary

DETAILS = "details"
SAVE_INTERVAL_S = 10


def read_details(ledger: Ledger, chosen: Filter) -> Iterator[tuple[int, int]]:
    """Work out the details that the ledger lacks, the newest first. It yields the bytes done, and those to do."""
    sources = _chosen_sources(ledger, chosen)
    stale = [one for one in sources if not one.is_gone and one.record.get(DETAILS, ledger.basis(one)) is None]
    stale.sort(key=lambda source: (source.stored is None, (source.reading.file_state or (0, 0))[1]), reverse=True)
    done_bytes, total_bytes, saved_at = 0, sum(source.size_bytes for source in stale), time.monotonic()
    for source, details in zip(stale, _details_of(ledger, stale), strict=True):
        source.record.put(DETAILS, ledger.basis(source), details)
        if time.monotonic() - saved_at > SAVE_INTERVAL_S:
            ledger.save()
            saved_at = time.monotonic()
        done_bytes += source.size_bytes
        yield done_bytes, total_bytes


def whole_breakdown(ledger: Ledger) -> Breakdown:
    """All the details that have been read so far."""
    parts, redactor = [], ledger.redactor()
    for source in ledger.sources:
        known: Sequence[SessionDetails | None] = [None] * len(source.accounts)
        with suppress(ValueError):  # The details of a log that has gone may be from another version.
            data = source.record.get(DETAILS, ledger.basis(source))
            known = msgspec.json.decode(data, type=list[SessionDetails | None]) if data else known
        for account, details in zip(source.accounts, known, strict=True):
            if details is None and source.is_gone:
                days = [DayDetails(d.day, d.model, [(Spent.GONE, "", Amount(d.cost.known_usd))]) for d in account.days]
                details = SessionDetails(account.agent, days, has_placeholder_output=False)
            if details and redactor:
                details.changed_tools = list(map(redactor.text, details.changed_tools))
                for day in details.days:
                    day.things = [(kind, redactor.text(name), amount) for kind, name, amount in day.things]
            if details:
                parts.append(SessionPart(account, details, details.days))
    return Breakdown(parts)


def narrowed(whole: Breakdown, chosen: Filter) -> Breakdown:
    return Breakdown(
        part._replace(days=[day for day in part.days if day.things and chosen.holds(day.day, day.model)])
        for part in whole.parts
        if any(chosen_days([part.account], chosen))
    )


def _chosen_sources(ledger: Ledger, chosen: Filter) -> list[Source]:
    return [source for source in ledger.sources if any(chosen_days(source.accounts, chosen))]


def _details_of(ledger: Ledger, sources: Sequence[Source]) -> Iterator[bytes]:
    """The logs must come before the stored conversations."""
    tasks = [
        DetailsTask(source.path, ledger.settings, [(one.session_id, one.unpaid) for one in source.accounts])
        for source in sources
        if source.path
    ]
    sizes_bytes = [source.size_bytes for source in sources if source.path]
    with results_of(read_log_details, tasks, sizes_bytes, may_fork=ledger.may_fork) as results:
        yield from results
    yield from (encode([_stored_details(*one.stored, one.accounts[0].unpaid)]) for one in sources if one.stored)


def _stored_details(store: StoredConversations, summary: SessionSummary, unpaid: Collection[int]) -> SessionDetails:
    session = store.open(summary)
    details = session_details(agent_of(summary), session.log, session.model, session.prices, unpaid=unpaid)
    if summary.key.owner:  # Whoever reports on a team's store sees no text of its members.
        details.drop_paths()
    if summary.profile.group:
        errors = sum(record.is_error for record in store.archive.requests(summary.key))
        details.group, details.outcome = summary.profile.group, outcome_of(session.log, session.prices, unpaid, errors)
    return details
