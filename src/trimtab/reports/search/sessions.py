"""Turns the logs that a scan has picked into hits, and adds those of the store."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from trimtab.context.log import Log
from trimtab.context.redaction import Redactor
from trimtab.errors import TrimtabError
from trimtab.formats.logs.unreadable import Unreadable
from trimtab.past.discovery import Candidate, Places
from trimtab.reports.search.hits import Hit, found_session, hits_in, searched_messages
from trimtab.reports.search.logs import check_is_log, read_matching_rows, read_whole
from trimtab.reports.search.query import Query

if TYPE_CHECKING:
    from trimtab.reports.search.with_store import StoreSearch


def all_hits(
    query: Query,
    scanned: Iterable[tuple[Candidate, float, bool]],
    places: Places,
    environ: Mapping[str, str],
    on_failure: Callable[[Path | None, TrimtabError], None],
    with_origins: bool,
) -> Iterator[Hit]:
    """Each scanned log comes with the time of its last change, and with whether it may hold the text."""
    with ExitStack() as stack:
        store = None
        if places.has_store or Places.of([], environ).has_store:
            from trimtab.reports.search.with_store import StoreSearch  # It is slow to import, and many have no store.

            store = stack.enter_context(closing(StoreSearch(query, places, environ)))
        logged: set[tuple[str, str]] = set()
        for candidate, time, may_match in scanned:
            path, hits = candidate.path, []
            try:
                if may_match:
                    hits = _hits_in_log(path, time, query, store, with_origins)
                elif candidate.is_named:
                    check_is_log(path)
            except Unreadable as error:
                if candidate.is_worth_telling(error):
                    on_failure(path, error)
            except TrimtabError as error:
                on_failure(None, TrimtabError(f"{path} was not searched. {error}"))
            logged.update((name, hit.line) for hit in hits if store for name in (hit.session.id, hit.session.agent))
            yield from hits
        if store and places.lists_store:
            yield from _only_in_store(store, logged, on_failure)


def _hits_in_log(path: Path, time: float, query: Query, store: "StoreSearch | None", with_origins: bool) -> list[Hit]:
    """Only the whole of a log tells which of its messages a person has removed."""
    if store and (with_origins or store.has_removals):
        return [hit for transcript in read_whole(path) for hit in store.hits_in_log(transcript, path, time)]
    hits: list[Hit] = []
    for transcript in read_whole(path) if with_origins else read_matching_rows(path, query):
        messages = searched_messages(Log(transcript.entries), {})
        hits += hits_in(found_session(transcript, path, time), messages, query, store.redactor if store else Redactor())
    return hits if with_origins else [hit._replace(origin="") for hit in hits]


def _only_in_store(
    store: "StoreSearch", logged: set[tuple[str, str]], on_failure: Callable[[Path | None, TrimtabError], None]
) -> Iterator[Hit]:
    """`logged` has each line of the logs' hits, with its session's id and with its agent."""
    from trimtab.past.stored import agent_of, log_id_of

    for stored in store.conversations_that_may_match():
        name = log_id_of(stored) or agent_of(stored)  # Without a thread, it may be any session of its agent.
        try:
            yield from (hit for hit in store.hits_in_conversation(stored) if (name, hit.line) not in logged)
        except TrimtabError as error:
            on_failure(None, error)
