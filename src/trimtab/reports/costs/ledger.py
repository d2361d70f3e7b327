"""The ledger of all logs and stored conversations: read what is new, settle who paid, and sum each account's rows."""

import os
import pickle
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from trimtab.billing.ledger_file import LedgerError, LedgerFile, LedgerRecord
from trimtab.context.redaction import Redactor
from trimtab.errors import TrimtabError
from trimtab.models.pricing import PriceList, Tariffs
from trimtab.past.agent_folders import usual_folders
from trimtab.past.discovery import Places, candidates
from trimtab.past.file_states import file_state_of
from trimtab.past.redactions import present_redactor
from trimtab.past.skimming import FileBills, encode
from trimtab.past.workers import results_of
from trimtab.reports.costs.days import DayTotal, day_totals
from trimtab.reports.costs.settling import Account, settle
from trimtab.reports.costs.sources import (
    BOOKMARK,
    READING,
    LogTask,
    Source,
    code_version,
    current_reading,
    key_of,
    log_record,
    new_record,
    price_basis,
    read_log,
    reading_of,
    vanished,
)
from trimtab.settings.folders import store_path
from trimtab.settings.schema import Settings

DAYS = "days"
TARIFFS = "tariffs"  # The record with this key keeps the answers of the table of prices, which is slow to load.
# A long reading is saved in parts. The workers go on while the disk is busy, and Ctrl-C loses little of their work.
SAVE_AFTER_BYTES = 64 << 20

OnFailure = Callable[[Path | None, TrimtabError], None]  # The path is None where the error names its own subject.
OnProgress = Callable[[int, int], None]  # It gets the bytes that are done, and those to do in all.


class Ledger:
    """Call `read` first, and `save` after deriving more. A process with other threads must pass `may_fork=False`."""

    def __init__(self, places: Places, environ: Mapping[str, str], settings: Settings, *, may_fork: bool) -> None:
        self.places, self.settings, self.may_fork, self._environ = places, settings, may_fork, environ
        self.accounts: list[Account] = []
        self.sources: list[Source] = []
        self._tariffs: Tariffs = {}
        self.prices = PriceList(settings, self._tariffs)
        self.home = store_path(environ).parent
        self._file = LedgerFile(self.home)
        self._records: dict[str, LedgerRecord] = {}
        self._removed: set[str] = set()

    def read(
        self,
        on_failure: OnFailure,
        on_progress: OnProgress = lambda done, total: None,
        read_already: Mapping[Path, FileBills] | None = None,
    ) -> None:
        """A command that has read the logs itself gives their bills."""
        try:
            self._records = self._file.load()
        except LedgerError as error:
            on_failure(None, error)
        if known := self._record_of_tariffs().get(TARIFFS, code_version()):
            self._tariffs |= msgspec.json.decode(known, type=Tariffs)
        if read_already is None:
            logs = list(self._read_logs(on_failure, on_progress)) if self.places.has_logs else []
        else:
            logs = [self._given_log(path, read) for path, read in read_already.items()]
        logs += self._gone_logs(logs)
        stored = self._read_store(on_failure)
        settle([account for source in logs + stored for account in source.accounts])
        sources = logs + [one for one in stored if self.places.lists_store or one.accounts[0].log_account]
        for source in sources:
            self._sum_days(source)
        accounts = [account for source in sources for account in source.accounts]
        redact_projects(accounts, self.redactor())
        self.accounts, self.sources = accounts, sources
        self.save()  # A later saving could bring back what has been forgotten meanwhile.

    @property
    def log_accounts(self) -> list[Account]:
        """Those of the logs that are still there, in the order in which they were read."""
        return [account for source in self.sources if source.path for account in source.accounts]

    def basis(self, source: Source) -> str:
        """It stands for all that a source's figures depend on, apart from the source itself."""
        zone = (time.tzname, time.timezone, os.environ.get("TZ"))
        return key_of(price_basis(self.settings), repr((zone, [sorted(one.unpaid) for one in source.accounts])))

    def save(self) -> None:
        """A file that cannot be written only makes the next report slower."""
        record, tariffs = self._record_of_tariffs(), encode(dict(sorted(self._tariffs.items())))
        if self._tariffs and record.get(TARIFFS, code_version()) != tariffs:
            record.put(TARIFFS, code_version(), tariffs)
        unsaved = [record for record in self._records.values() if record.unsaved]
        if unsaved or self._removed:
            with suppress(LedgerError):
                self._file.save(unsaved, self._removed, self.redactor)
                self._removed = set()

    def redactor(self) -> Redactor:
        """It is read anew for each use, since the figures may be older than a redaction."""
        return present_redactor(self.places, self._environ)

    def _record_of_tariffs(self) -> LedgerRecord:
        return self._records.setdefault(TARIFFS, LedgerRecord(TARIFFS, ""))

    def _read_logs(self, on_failure: OnFailure, on_progress: OnProgress) -> Iterator[Source]:
        found = candidates(self.places.paths, self._environ)
        sources: dict[Path, Source] = {}
        sizes: dict[Path, int] = {}
        tasks = []
        for path in (candidate.path for candidate in found):
            record, file_state = self._records.get(key_of(path.absolute())), file_state_of(path)
            if record and (reading := current_reading(record, file_state, self.settings)):
                sources[path] = Source(record, reading, path)
            else:
                tasks.append(LogTask(path, (record and record.get(BOOKMARK, code_version())) or b"", self.settings))
                sizes[path] = 1 if tasks[-1].bookmark or file_state is None else file_state[0]
        tasks.sort(key=lambda task: -sizes[task.path])  # The workers then end together.
        done_bytes, saved_bytes, total_bytes = 0, 0, sum(sizes.values())
        with results_of(_pickled_log, tasks, [sizes[task.path] for task in tasks], may_fork=self.may_fork) as records:
            if tasks and not self._tariffs:
                import genai_prices.data  # noqa: F401 (it is slow to load, and the workers read meanwhile)
            for task, pickled in zip(tasks, records, strict=True):
                sources[task.path] = self._renewed_log(task.path, pickle.loads(pickled))
                if not task.bookmark:  # Few logs hold copies, so these sums mostly still hold after settling.
                    self._sum_days(sources[task.path])
                done_bytes += sizes[task.path]
                if done_bytes - saved_bytes > SAVE_AFTER_BYTES:
                    self.save()
                    saved_bytes = done_bytes
                on_progress(done_bytes, total_bytes)
        for candidate in found:
            error = sources[candidate.path].reading.error()
            if error is None:
                yield sources[candidate.path]
            elif candidate.is_worth_telling(error):
                on_failure(candidate.path, error)

    def _given_log(self, path: Path, read: FileBills) -> Source:
        record = self._records.get(key_of(path.absolute()))
        reading = current_reading(record, read.file_state, self.settings)
        if record and reading and [one.header.session_id for one in reading.outlines] == read.session_ids:
            return Source(record, reading, path)
        return self._renewed_log(path, log_record(path, read, self.settings))

    def _renewed_log(self, path: Path, record: LedgerRecord) -> Source:
        source = Source(record, reading_of(record), path)
        if earlier := self._records.get(record.key):
            for part in vanished(earlier, source, self.settings):
                part.copied_from, self._records[part.key] = earlier.key, part
        self._records[record.key] = record
        return source

    def _gone_logs(self, present: Sequence[Source]) -> list[Source]:
        """Those that were in the folders which are being read. One that has only moved is dropped."""
        usual = (folder for folders in usual_folders(self._environ).values() for folder in folders)
        folders = filter(os.path.isdir, self.places.paths) if self.places.paths else usual
        starts = tuple(f"{folder.absolute()}{os.sep}" for folder in folders) if self.places.has_logs else ()
        keys, gone = {source.record.key for source in present}, []
        held = {one.session_id: one.outline.identities for source in present for one in source.accounts}
        for key, record in list(self._records.items()):
            if key not in keys and record.place.startswith(starts) and file_state_of(Path(record.place)) is None:
                source = Source(record, reading_of(record))
                if all(set(one.outline.identities) <= set(held.get(one.session_id, ())) for one in source.accounts):
                    self._remove(key)
                else:
                    gone.append(source)
        return gone

    def _read_store(self, on_failure: OnFailure) -> list[Source]:
        place = key_of(self.places.store)
        try:
            sources = list(self._stored_sources(place)) if self.places.has_store else []
        except TrimtabError as error:
            on_failure(None, error)
            return []
        keys = {source.record.key for source in sources}
        for key, record in list(self._records.items()):
            if record.place != place or key in keys:
                continue
            # `forget` reaches this ledger only for the user's own store, so any other keeps no more than it has.
            if self.places.store != store_path(self._environ):
                self._remove(key)
                continue
            if record.derived.keys() - {READING, DAYS}:  # The names of its files expire with a conversation.
                record = self._records[key] = LedgerRecord(key, place, record.bills, copied_from=key)
            sources.append(Source(record, reading_of(record)))
        return sources

    def _stored_sources(self, place: str) -> Iterator[Source]:
        from trimtab.past.stored import StoredConversations

        store = StoredConversations.at(self.places.store, self.settings)
        for summary in store.conversations:
            key, file_state = key_of(place, summary.key.row_key), (summary.revision, round(summary.updated * 1e9))
            if current_reading(self._records.get(key), file_state, self.settings) is None:
                self._records[key] = new_record(key, place, FileBills(file_state, [store.bill(summary)]), self.settings)
            yield Source(self._records[key], reading_of(self._records[key]), stored=(store, summary))

    def _sum_days(self, source: Source) -> None:
        basis = code_version() + self.basis(source)
        if known := source.record.get(DAYS, basis):
            days = msgspec.json.decode(known, type=list[list[DayTotal]])
        else:
            days = [day_totals(account.rows(self.prices)) for account in source.accounts]
            source.record.put(DAYS, basis, encode(days))
        for account, own in zip(source.accounts, days, strict=True):
            account.days = own

    def _remove(self, key: str) -> None:
        del self._records[key]
        self._removed.add(key)


def _pickled_log(task: LogTask) -> bytes:
    return pickle.dumps(read_log(task))


def redact_projects(accounts: Sequence[Account], redactor: Redactor) -> None:
    for account in accounts if redactor else ():
        account.project = account.project and redactor.text(account.project)
