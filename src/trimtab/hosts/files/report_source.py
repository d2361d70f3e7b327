"""Gathers what a report is made from: the bills of all logs first, and then what each thing in them cost."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from trimtab.formats.logs.rows import Unreadable
from trimtab.hosts.files.discovery import candidates
from trimtab.hosts.files.index import Index, OnProgress, Record
from trimtab.hosts.files.workers import results_of
from trimtab.models.pricing import PriceList
from trimtab.reports.ledger import Account, settle
from trimtab.reports.totals import Period, local_day
from trimtab.settings.loading import store_path
from trimtab.settings.schema import Settings

if TYPE_CHECKING:
    from trimtab.reports.details import Breakdown

SAVE_INTERVAL_S = 10
PRICE_SETTINGS = ("input_price", "output_price", "cache_hit", "cache_write", "cache_ttl_s", "models")


def _ignore_progress(done_bytes: int, total_bytes: int) -> None:
    pass


@dataclass
class LogBills:
    path: Path
    record: Record
    damaged_lines: list[int]
    accounts: list[Account] = field(default_factory=list)


class ReportSource:
    """Call `read_totals` first. A process with other threads must pass `may_fork=False`."""

    def __init__(
        self, paths: Sequence[Path], environ: Mapping[str, str], settings: Settings, *, may_fork: bool
    ) -> None:
        self._paths, self._environ, self._settings, self._may_fork = paths, environ, settings, may_fork
        self.accounts: list[Account] = []
        self.logs: list[LogBills] = []

    @cached_property
    def _index(self) -> Index:
        return Index(store_path(self._environ).parent)

    @cached_property
    def prices(self) -> PriceList:
        return PriceList(self._settings, self._index.tariffs)

    def read_totals(
        self, on_failure: Callable[[Path, Unreadable], None], on_progress: OnProgress = _ignore_progress
    ) -> None:
        found = candidates(self._paths, self._environ)
        records = self._index.records([candidate.path for candidate in found], on_progress, may_fork=self._may_fork)
        logs, bills, homes = [], [], []
        for candidate, record in zip(found, records, strict=True):
            if read := record.file_bills():
                logs.append(log := LogBills(candidate.path, record, read.damaged_lines))
                bills += read.bills
                homes += [log] * len(read.bills)
            elif (error := record.error()) and candidate.is_worth_telling(error):
                on_failure(candidate.path, error)
        accounts = settle(bills)
        for log, account in zip(homes, accounts, strict=False):
            log.accounts.append(account)
        self.accounts, self.logs = accounts, logs

    def read_details(self, period: Period) -> Iterator[tuple[int, int]]:
        """Work out the details that the index lacks, the newest first. It yields the bytes done, and those to do."""
        stale = [log for log in self._logs_in(period) if log.record.details_key != self._details_key(log)]
        if not stale:
            return
        from trimtab.hosts.files.log_details import DetailsTask, read_details

        stale.sort(key=lambda log: (log.record.mark or (0, 0))[1], reverse=True)
        sizes = [(log.record.mark or (0, 0))[0] for log in stale]
        tasks = [
            DetailsTask(log.path, self._settings, [(one.session_id, one.copies) for one in log.accounts])
            for log in stale
        ]
        done_bytes, total_bytes, saved_at = 0, sum(sizes), time.monotonic()
        yield done_bytes, total_bytes
        with results_of(read_details, tasks, total_bytes, may_fork=self._may_fork) as results:
            for log, size_bytes, details in zip(stale, sizes, results, strict=True):
                log.record.details, log.record.details_key = msgspec.Raw(details), self._details_key(log)
                self._index.has_changed = True
                if time.monotonic() - saved_at > SAVE_INTERVAL_S:
                    self.save()
                    saved_at = time.monotonic()
                done_bytes += size_bytes
                yield done_bytes, total_bytes

    def breakdown(self, period: Period) -> "Breakdown":
        """The sum of the details that have been read so far."""
        from trimtab.reports.details import Breakdown, SessionDetails

        breakdown = Breakdown()
        for log in self._logs_in(period):
            for details in msgspec.json.decode(log.record.details, type=list[SessionDetails] | None) or ():
                breakdown.add(details, period)
        return breakdown

    def titles(self, session_ids: Collection[str | None]) -> dict[str, str]:
        """The first prompts of these sessions. They are read from the logs, since the index holds no text."""
        from trimtab.hosts.files.log_details import read_title

        homes = {one.session_id: log.path for log in self.logs for one in log.accounts if one.session_id in session_ids}
        return {session_id: read_title(path, session_id) for session_id, path in homes.items()}

    def save(self) -> None:
        self._index.save()

    def _logs_in(self, period: Period) -> Iterator[LogBills]:
        for log in self.logs:
            if any(period.holds(local_day(request.time)) for account in log.accounts for request in account.paid):
                yield log

    def _details_key(self, log: LogBills) -> str:
        prices = [getattr(self._settings, name) for name in PRICE_SETTINGS]
        zone = (time.tzname, time.timezone, os.environ.get("TZ"))
        return repr((prices, zone, [hash(frozenset(account.copies)) for account in log.accounts]))
