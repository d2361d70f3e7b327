"""The way into the search."""

from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from trimtab.errors import TrimtabError
from trimtab.past.discovery import Places, candidates
from trimtab.past.file_states import file_state_of
from trimtab.past.workers import results_of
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
    paths, sizes_bytes = [state[0].path for state in states], [state[1] for state in states]
    with results_of(Scanner(query.terms).verdict, paths, sizes_bytes, may_fork=may_fork) as verdicts:
        from trimtab.reports.search.sessions import all_hits  # The readers load while the workers scan.

        pairs = zip(states, verdicts, strict=True)
        scanned = ((one, time_ns / 1e9, bool(verdict)) for (one, _, time_ns), verdict in pairs)
        yield from all_hits(query, scanned, places, environ, on_failure, with_origins)
