"""Cache marks. The client places them anew in each request, and a rewrite must lose none."""

import re
from collections.abc import Sequence

from trimtab.formats.wire.content import BREAKPOINT, MARK, THINKING_TYPES, Json, Object, dig, objects, string

DEFAULT_MARK_TTL_S = 300.0
MARKED_TAIL_ITEMS = 8  # Clients mark the end of the history, so the search for their mark goes no further back.

_TTL = re.compile(r"(\d{1,5})([smh])")
_UNIT_S = {"s": 1.0, "m": 60.0, "h": 3600.0}


def requested_ttl_s(body: Object, items: Sequence[Json]) -> float | None:
    """The last mark decides, since it is the one that covers the whole history."""
    tail = list(items[-MARKED_TAIL_ITEMS:])
    if marks := marks_in(tail) + objects([body.get(MARK)]):
        return _seconds(string(marks[-1], "ttl")) or DEFAULT_MARK_TTL_S
    stated = [string(mark, "ttl") for mark in marks_in(tail, BREAKPOINT)[-1:]]
    stated += [string(body, "prompt_cache_options", "ttl"), string(body, "prompt_cache_retention")]
    return next(filter(None, map(_seconds, stated)), None)


def _seconds(ttl: str) -> float | None:
    found = _TTL.fullmatch(ttl)
    return int(found[1]) * _UNIT_S[found[2]] if found else None


def marks_in(value: Json, key: str = MARK) -> list[Json]:
    """The marks in an item, a part, or a list of either."""
    if isinstance(value, list):
        return [mark for item in objects(value) for mark in marks_in(item, key)]
    if not isinstance(value, dict):
        return []
    return marks_in(value.get("content") or value.get("output"), key) + ([value[key]] if value.get(key) else [])


def mark_last(items: list[Json], marks: Sequence[Json]) -> None:
    """Put a mark on the last part that can hold one. The first mark is used, since longer lifetimes come first."""
    for at in reversed(range(len(items)) if marks else ()):
        content = dig(items[at], "content")
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else objects(content)
        for n in reversed(range(len(parts))):
            if parts[n].get("type") not in THINKING_TYPES and parts[n].get("text") != "":
                if not marks_in(parts[n]):
                    parts[n] = parts[n] | {MARK: marks[0]}
                    items[at] = items[at] | {"content": parts}
                return
