"""A log or a stored conversation as the ledger knows it, and bringing that up to date."""

import functools
import hashlib
import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec import Struct, structs

from trimtab.billing.ledger_file import LedgerRecord, decode_bills
from trimtab.formats.logs.bills import SessionBill
from trimtab.formats.logs.unreadable import NoMessages, NotALog, OtherJson, Unreadable
from trimtab.past.file_states import FileState, file_state_of
from trimtab.past.projects import repository_of
from trimtab.past.skimming import FileBills, encode, read_bills
from trimtab.reports.costs.settling import Account, BillOutline
from trimtab.settings.schema import Settings

if TYPE_CHECKING:
    from trimtab.past.stored import StoredConversations
    from trimtab.store.archive import SessionSummary

READING, BOOKMARK = "reading", "bookmark"  # These name values that a record derives from its source.
PRICE_SETTINGS = ("input_price", "output_price", "cache_hit", "cache_write", "cache_ttl_s", "models")
DELETE_REQUESTS = frozenset({"opencode", "gemini-cli"})  # Other agents only ever add to their logs.

_LASTING_FAILURES = {kind.__name__: kind for kind in (NotALog, OtherJson, NoMessages)}


class SourceOutline(Struct, omit_defaults=True):
    """What the last reading of a source found, without the requests."""

    file_state: FileState | None = None
    outlines: list[BillOutline] = []
    damaged_lines: list[int] = []
    failure: tuple[str, str] | None = None  # These are the name of the error's class, and its message.
    settings: str | None = None  # The savings in its bills depend on these settings.

    def error(self) -> Unreadable | None:
        return _LASTING_FAILURES.get(self.failure[0], Unreadable)(self.failure[1]) if self.failure else None


@dataclass(eq=False)
class Source:
    """It has neither `path` nor `stored` once it has gone."""

    record: LedgerRecord
    reading: SourceOutline
    path: Path | None = None
    stored: "tuple[StoredConversations, SessionSummary] | None" = None
    accounts: list[Account] = field(init=False)

    def __post_init__(self) -> None:
        self.accounts = [
            Account(outline, functools.partial(self._bill, number), self.is_gone)
            for number, outline in enumerate(self.reading.outlines)
        ]

    @property
    def is_gone(self) -> bool:
        return self.path is None and self.stored is None

    @property
    def size_bytes(self) -> int:
        return self.reading.file_state[0] if self.path and self.reading.file_state else 1

    @functools.cached_property
    def _bills(self) -> list[SessionBill]:
        return decode_bills(self.record.bills)

    def _bill(self, number: int) -> SessionBill:
        return self._bills[number]


class LogTask(NamedTuple):
    path: Path
    bookmark: bytes
    settings: Settings


def key_of(*names: str | Path) -> str:
    """A path may hold a secret, and a store's address a password, so the ledger finds them by a digest."""
    return hashlib.blake2b(b"\0".join(map(os.fsencode, names)), digest_size=16).hexdigest()


def current_reading(
    record: LedgerRecord | None, file_state: FileState | None, settings: Settings
) -> SourceOutline | None:
    """None means that the source must be read again."""
    data = record and record.get(READING, code_version())
    reading = msgspec.json.decode(data, type=SourceOutline) if data else None
    is_current = (
        reading
        and file_state
        and reading.file_state == file_state
        and reading.settings in (None, price_basis(settings))
    )
    return reading if is_current else None


def read_log(task: LogTask) -> LedgerRecord:
    """It may run in a worker process."""
    try:
        return log_record(task.path, read_bills(task.path, task.bookmark, task.settings), task.settings)
    except Unreadable as error:
        # Any other failure, such as a missing permission, may be gone next time though the file has not changed.
        file_state = file_state_of(task.path) if type(error) in _LASTING_FAILURES.values() else None
        record = LedgerRecord(key_of(task.path.absolute()), str(task.path.absolute()))
        record.put(
            READING, code_version(), encode(SourceOutline(file_state, failure=(type(error).__name__, str(error))))
        )
        return record


def log_record(path: Path, read: FileBills, settings: Settings) -> LedgerRecord:
    return new_record(key_of(path.absolute()), str(path.absolute()), read, settings)


def new_record(key: str, place: str, read: FileBills, settings: Settings) -> LedgerRecord:
    bills = [structs.replace(bill, project=bill.project and repository_of(bill.project)) for bill in read.bills]
    record = LedgerRecord(key, place, encode(bills))
    basis = price_basis(settings) if any(bill.savings for bill in bills) else None
    reading = SourceOutline(read.file_state, list(map(BillOutline.of, bills)), read.damaged_lines, settings=basis)
    record.put(READING, code_version(), encode(reading))
    if read.bookmark:
        record.put(BOOKMARK, code_version(), read.bookmark)
    return record


def reading_of(record: LedgerRecord) -> SourceOutline:
    """Where another version of trimtab wrote the record, this is made anew from its bills."""
    data = record.get(READING, code_version())
    if data is None:
        data = encode(SourceOutline(outlines=list(map(BillOutline.of, decode_bills(record.bills)))))
        record.put(READING, code_version(), data)
    return msgspec.json.decode(data, type=SourceOutline)


def vanished(earlier: LedgerRecord, present: Source, settings: Settings) -> list[LedgerRecord]:
    """Records for what a file held and holds no longer, as if each part had had a file of its own.

    That may be a whole session, or the requests that an agent deletes when a person takes a turn back.
    """
    before, accounts = reading_of(earlier), {one.header.session_id: one for one in present.accounts}
    # Another version of trimtab, whose reading is gone, may have timed the same requests differently.
    may_lack_requests = before.file_state and any(one.header.agent in DELETE_REQUESTS for one in before.outlines)
    if not may_lack_requests and all(outline.header.session_id in accounts for outline in before.outlines):
        return []
    gone: dict[str, SessionBill] = {}
    for bill in decode_bills(earlier.bills):
        place = str(Path(earlier.place, bill.session_id))
        if bill.session_id not in accounts:
            gone[place] = bill
        elif may_lack_requests:
            # The usage and the id of a request may still change while it runs, but its time does not.
            held = {None, *(request.time for request in accounts[bill.session_id].load_bill().requests)}
            if deleted := [request for request in bill.requests if request.time not in held]:
                gone[f"{place}~{deleted[0].time}"] = structs.replace(bill, requests=deleted)
    bills = ((place, bill) for place, bill in gone.items() if bill.requests)
    return [new_record(key_of(place), place, FileBills(None, [bill]), settings) for place, bill in bills]


def price_basis(settings: Settings) -> str:
    return key_of(repr([getattr(settings, name) for name in PRICE_SETTINGS]))


@functools.cache
def code_version() -> str:
    """It changes with any of trimtab's code and with the table of prices, and is quicker to get than their versions."""
    prices = find_spec("genai_prices")
    files = [prices.origin] if prices and prices.origin else []
    for folder, folders, names in os.walk(Path(__file__).parents[2]):
        folders[:] = [name for name in folders if name != "__pycache__"]
        files += (f"{folder}/{name}" for name in names)
    return str(sum(status.st_size + status.st_mtime_ns for status in map(os.stat, files)))
