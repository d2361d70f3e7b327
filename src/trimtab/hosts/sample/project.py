"""Tidewater, a made-up service that sells ferry tickets: its files, and what its commands print."""

import difflib
import random
import re

RECORDS = {
    "booking": "sailing_id customer_id seats vehicle_class fare_cents status",
    "sailing": "route_id vessel_id departs_at arrives_at seats_left deck_metres",
    "customer": "email full_name phone locale loyalty_tier",
    "payment": "booking_id amount_cents currency gateway_ref status",
    "refund": "payment_id amount_cents reason approved_by",
    "route": "origin_port destination_port distance_nm season",
    "vessel": "name capacity deck_metres home_port in_service",
    "voucher": "code percent_off valid_until uses_left",
    "port": "code name timezone berths check_in_minutes",
    "fare": "route_id vehicle_class season amount_cents currency",
    "ticket": "booking_id barcode issued_at scanned_at deck",
    "cabin": "vessel_id number berths has_window",
    "invoice": "customer_id booking_id total_cents vat_cents sent_at",
    "vehicle": "booking_id plate length_metres is_electric",
    "agency": "name country commission_percent contact_email",
    "delay": "sailing_id minutes cause announced_at",
}

CHECKOUT = '''"""Turn a held booking into a paid one."""

import logging

from tidewater import gateway, mail
from tidewater.store import bookings, payments, sailings

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
GATEWAY_TIMEOUT_S = 8


def checkout(db, booking_id: int, card_token: str):
    """Charge the card, then confirm the seats."""
    booking = bookings.get(db, booking_id)
    if booking.status != "held":
        raise AlreadyPaid(booking_id)
    charge = charge_with_retries(booking, card_token)
    with db.transaction():
        payment = payments.create(db, booking_id=booking.id, amount_cents=charge.amount_cents, gateway_ref=charge.ref)
        bookings.set_status(db, booking.id, "paid")
        sailings.set_seats_left(db, booking.sailing_id, -booking.seats)
    mail.send_ticket(booking)
    return payment


def charge_with_retries(booking, card_token: str):
    for attempt in range(1, MAX_ATTEMPTS + 1):
        try:
            return gateway.charge(card_token, booking.fare_cents, timeout=GATEWAY_TIMEOUT_S)
        except gateway.Timeout:
            logger.warning("gateway slow booking=%s attempt=%s", booking.id, attempt)
    raise PaymentUnavailable(booking.id)
'''

_STORE = '''"""Reads and writes the `{name}s` table."""

from dataclasses import dataclass

COLUMNS = "id, {columns}, created_at"
PAGE_SIZE = 200


@dataclass(frozen=True)
class {title}:
    id: int
{fields}


def get(db, {name}_id: int) -> {title}:
    row = db.one(f"SELECT {{COLUMNS}} FROM {name}s WHERE id = %s", {name}_id)
    return {title}(**row)


def create(db, **values) -> {title}:
    return get(db, db.insert("{name}s", values))
'''

_ACCESSORS = '''

def by_{field}(db, {field}, after_id: int = 0) -> list[{title}]:
    """One page of the {name}s with this {words}, oldest first."""
    rows = db.all(
        f"SELECT {{COLUMNS}} FROM {name}s WHERE {field} = %s AND id > %s ORDER BY id LIMIT %s",
        {field},
        after_id,
        PAGE_SIZE,
    )
    return [{title}(**row) for row in rows]


def set_{field}(db, {name}_id: int, {field}) -> None:
    """Change the {words}, and leave a line in the audit trail."""
    with db.transaction():
        before = get(db, {name}_id)
        db.run("UPDATE {name}s SET {field} = %s WHERE id = %s", {field}, {name}_id)
        db.audit("{name}s", {name}_id, "{field}", before.{field}, {field})
'''

_TEST = """

def test_{name}s_are_found_by_{field}(db, make_{name}):
    wanted, other = make_{name}(), make_{name}()
    found = {name}s.by_{field}(db, wanted.{field})
    assert wanted in found
    assert other not in found


def test_a_new_{field}_is_audited(db, make_{name}):
    {name}, donor = make_{name}(), make_{name}()
    {name}s.set_{field}(db, {name}.id, donor.{field})
    assert db.audit_trail("{name}s", {name}.id)[-1].column == "{field}"
"""

_ENDPOINT = """
## {method} /v2/{resource}

{verb} the {resource} of the account that the key belongs to. Amounts are integers in the currency's smallest unit.
Lists come newest first, 100 at a time; pass `starting_after` with the last id to get the next page.

| Parameter | Type | Meaning |
|---|---|---|
| `metadata` | object | Up to 20 pairs of your own, returned with the {resource} |
| `expand` | list | Related objects to include in place of their ids |
| `created_after` | time | Only {resource} from this moment on |
"""

_IDEMPOTENCY = """
## Idempotent requests

A request that times out may still have been carried out. Send an `Idempotency-Key` header with every POST: a second
request with the same key returns the first one's response and charges nothing. Keys are kept for 24 hours.
"""


class Project:
    def __init__(self) -> None:
        self.files = {"tidewater/checkout.py": CHECKOUT}
        for name, columns in RECORDS.items():
            self.files[f"tidewater/store/{name}s.py"] = _store_module(name, columns.split())
            tests = "".join(_TEST.format(name=name, field=field) for field in columns.split())
            self.files[f"tests/store/test_{name}s.py"] = f"from tidewater.store import {name}s\n{tests}"
        self._committed = dict(self.files)
        self._random = random.Random(7)

    def grep(self, pattern: str) -> str:
        return "\n".join(
            f"{path}:{number}:{line}"
            for path, text in self.files.items()
            for number, line in enumerate(text.split("\n"), 1)
            if re.search(pattern, line)
        )

    def edit(self, path: str, old: str, new: str) -> str:
        self.files[path] = self.files[path].replace(old, new, 1)
        return f"Edited {path}: 1 replacement."

    def write(self, path: str, text: str) -> str:
        self.files[path] = text
        return f"Wrote {path}."

    def diff(self) -> str:
        versions = ((path, self._committed.get(path, ""), text) for path, text in self.files.items())
        return "".join(
            "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{path}", f"b/{path}"))
            for path, old, new in versions
        )

    def pytest(self, failure: str = "") -> str:
        tests = [f"{path}::{name}" for path, text in self.files.items() for name in re.findall(r"def (test_\w+)", text)]
        lines = [
            f"{test} {'FAILED' if failure and test == tests[-1] else 'PASSED'} [{100 * done // len(tests):3}%]"
            for done, test in enumerate(tests, 1)
        ]
        outcome = f"1 failed, {len(tests) - 1} passed" if failure else f"{len(tests)} passed"
        summary = f"===== {outcome} in {self._random.uniform(6, 9):.2f}s ====="
        return "\n".join(filter(None, ["===== test session starts =====", *lines, failure, summary]))

    def service_log(self, hour: int, slow_booking: int | None) -> str:
        lines, count = [], self._random.randrange(110, 330)
        for number in range(count):
            stamp = "{:02}:{:02}:{:02}".format(hour, *divmod(number * 3600 // count, 60))
            if slow_booking and number in (71, 72):
                lines.append(f"{stamp} WARNING checkout gateway slow booking={slow_booking} attempt={number - 70}")
            else:
                path = f"/{self._random.choice(list(RECORDS))}s/{self._random.randrange(1000, 60000)}"
                lines.append(f"{stamp} INFO http GET {path} status=200 took={self._random.randrange(4, 90)}ms")
        return "\n".join(lines)

    def charges(self) -> str:
        rows = [
            f" {self._random.randrange(41000, 49000)} | {self._random.choice((2, 2, 2, 3)):7} | "
            f"{self._random.randrange(18, 240) * 100:12} | ch_{self._random.getrandbits(48):012x}"
            for _ in range(37)
        ]
        return "\n".join([" booking | charges | amount_cents | last_ref", *rows, "(37 rows)"])


def gateway_manual() -> str:
    resources = ("balances", "cards", "charges", "disputes", "invoices", "mandates", "payouts", "refunds", "webhooks")
    sections = [
        _ENDPOINT.format(method=method, verb=verb, resource=resource)
        for resource in resources
        for method, verb in (("GET", "Lists"), ("POST", "Adds to"), ("PATCH", "Updates"))
    ]
    return "".join(["# Harbourpay API reference\n", *sections[:9], _IDEMPOTENCY, *sections[9:]])


def _store_module(name: str, columns: list[str]) -> str:
    kinds = {column: "int" if re.search("_id|_cents|seats|_left", column) else "str" for column in columns}
    fields = "\n".join(f"    {column}: {kind}" for column, kind in kinds.items())
    names = {"name": name, "title": name.title()}
    accessors = (_ACCESSORS.format(field=column, words=column.replace("_", " "), **names) for column in columns)
    return _STORE.format(columns=", ".join(columns), fields=fields, **names) + "".join(accessors)
