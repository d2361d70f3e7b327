"""The way into the search."""

from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from trimtab.errors import TrimtabError
from trimtab.past.discovery import Places, candidates
from trimtab.past.file_states import file_state_of
from trimtab.past.workers import verdicts_of
from trimtab.reports.search.query import Query
from trimtab.reports.search.scanning import Scanner

if TYPE_CHECKING:
    from trimtab.reports.search.hits import Hit

OnFailure = Callable[[Path | None, TrimtabError], None]  # Without a path, the error is a whole sentence.


def search(
    text: str,
    places: Places,
    environ: Mapping[str, str],
    on_failure: OnFailure = lambda path, error: None,
    *,
    with_origins: bool = True,
    may_fork: bool = False,
) -> Generator["Hit", None, None]:
    """The hits in the logs, newest log first, and then those that only the store has. Close it to stop early.

    Origins need the whole of each log that matches, so they take longer. A process with other threads must not fork.
    It raises `TrimtabError` for a text that it refuses, and for a store that cannot say what was removed.
    """
    query = Query(text)
    found = candidates(places.paths, environ) if places.has_logs else []
    states = [(candidate, *(file_state_of(candidate.path) or (0, 0))) for candidate in found]
    states.sort(key=lambda state: -state[2])
    sizes_bytes = {candidate.path: size_bytes for candidate, size_bytes, _ in states}
    with verdicts_of(Scanner(query.terms).may_hold, sizes_bytes, may_fork=may_fork) as scans:
        from trimtab.reports.search.sessions import all_hits  # The readers load while the workers scan.

        scanned = ((one, time_ns / 1e9, may_match) for (one, _, time_ns), may_match in zip(states, scans, strict=True))
        yield from all_hits(query, scanned, places, environ, on_failure, with_origins)
