"""Decoding only what is new in a request's body.

An agent sends its whole history each time, and nearly always spells it as it did the last time. Comparing those bytes
is many times faster than decoding them, and the items that come back are the very objects that the conversation holds.
"""

import re
import secrets
import threading
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from trimtab.formats.wire import DIALECTS
from trimtab.formats.wire.content import Json, Object
from trimtab.hosts.proxy import bodies

KEPT_BYTES = bodies.MAX_BODY_VALUES  # No body of this size can hold too many values, so none has to be counted.
KEPT_BODIES = 8
CHANGING_ITEMS = 8  # Clients write their last few items anew, as they move their cache marks.

_PLACEHOLDER = secrets.token_hex()  # This one item stands for all the known ones while the rest is decoded.
_SEPARATOR = re.compile(rb"\s*,\s*")
_RAW_HISTORIES: dict[str, msgspec.json.Decoder[Any]] = {
    key: msgspec.json.Decoder(msgspec.defstruct("RawHistory", [("items", list[msgspec.Raw])], rename={"items": key}))
    for key in {dialect.history_key for dialect in DIALECTS.values()}
}


class _Body(NamedTuple):
    data: bytes
    items: list[Json]
    start: int  # The history's first item starts at this byte.
    stops: list[int]  # Each item stops at one of these.

    def shared_items(self, data: bytes) -> int:
        """How many items `data` repeats byte for byte, with all before them. Only the last few may differ."""
        own = memoryview(self.data)
        for count in range(len(self.stops), max(len(self.stops) - CHANGING_ITEMS, 1), -1):
            start, stop = self.stops[count - 2 : count]
            if data.startswith(own[start:stop], start) and data.startswith(own[:start]):
                return count
        return 0


class RecentBodies:
    """Threads may share it. Nobody may change the items of a body that it returns."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: list[_Body] = []  # The newest comes first.

    def decoded(self, data: bytes, history_key: str) -> Object | None:
        """The result is that of `bodies.decoded`."""
        if len(data) > KEPT_BYTES:
            return bodies.decoded(data)
        for earlier in self._kept:
            if (count := earlier.shared_items(data)) and (body := self._continued(earlier, count, data, history_key)):
                return body
        body = bodies.decoded(data)
        if body and (raw_items := _raw_items(data, history_key)):
            start = data.find(raw_items[0])
            if stops := _stops(data, start + len(raw_items[0]), raw_items[1:]):
                self._keep(_Body(data, body[history_key], start, stops))
        return body

    def _continued(self, earlier: _Body, count: int, data: bytes, history_key: str) -> Object | None:
        known_stop = earlier.stops[count - 1]
        rest = b'%b"%b"%b' % (data[: earlier.start], _PLACEHOLDER.encode(), data[known_stop:])
        body = bodies.decoded(rest)
        if body is None or not isinstance(items := body.get(history_key), list) or items[:1] != [_PLACEHOLDER]:
            return None
        items[:1] = earlier.items[:count]
        if (raw_items := _raw_items(rest, history_key)) and (stops := _stops(data, known_stop, raw_items[1:])):
            self._keep(_Body(data, items, earlier.start, earlier.stops[: count - 1] + stops), earlier)
        return body

    def _keep(self, body: _Body, replaced: _Body | None = None) -> None:
        with self._lock:
            kept = [body, *(one for one in self._kept if one is not replaced)][:KEPT_BODIES]
            while sum(len(one.data) for one in kept) > KEPT_BYTES:
                kept.pop()
            self._kept = kept


def _raw_items(data: bytes, history_key: str) -> list[msgspec.Raw]:
    with suppress(ValueError, RecursionError):
        return list(_RAW_HISTORIES[history_key].decode(data).items)
    return []


def _stops(data: bytes, first_stop: int, later_items: list[msgspec.Raw]) -> list[int]:
    """Where each item stops, or nothing if the later items do not follow the first one there."""
    stops = [first_stop]
    for item in later_items:
        separator = _SEPARATOR.match(data, stops[-1])
        if separator is None or not data.startswith(item, separator.end()):
            return []
        stops.append(separator.end() + len(item))
    return stops
