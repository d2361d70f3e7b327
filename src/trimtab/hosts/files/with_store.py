"""The catalog of `trimtab view`: agents' logs, and the conversations that trimtab has stored."""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from trimtab.analysis.title import redacted_title
from trimtab.context.redaction import Redactor
from trimtab.hosts.files.catalog import FOLLOW_INTERVAL_S, FileCatalog
from trimtab.past.discovery import Places
from trimtab.past.listing import stored_listing
from trimtab.past.stored import (
    StoredConversations,
    log_id_of,
    without_side_requests,
)
from trimtab.past.twins import stands_for_log
from trimtab.sessions.catalog import Catalog, Listing
from trimtab.sessions.session import Session
from trimtab.settings.schema import Settings
from trimtab.store.archive import Archive, SessionSummary
from trimtab.store.database import StoreError

RELIST_INTERVAL_S = 5


class LogsAndStore(Catalog):
    """A log that was recorded through trimtab opens as the stored conversation, which has its edits and savings.

    If the agent has since gone on without trimtab, neither holds the whole session, and both are listed.
    """

    def __init__(self, places: Places, settings: Settings, logs: FileCatalog) -> None:
        self._places, self._settings, self._logs = places, settings, logs
        self._archive = Archive(places.store)
        self._store = StoredConversations(self._archive, settings)
        self._summaries: dict[str, SessionSummary] = {}  # These are found by their own id, and by that of their log.
        self._open: dict[str, Session] = {}
        self._listed_at = -math.inf

    def listings(self) -> Sequence[Listing]:
        logs = {listing.id: listing for listing in self._logs.listings()} if self._places.has_logs else {}
        conversations, redactor = self._look_into_store()
        summaries, names, stored = {}, {}, []
        for summary in conversations:
            summaries[summary.key.id], log = summary, logs.get(log_id_of(summary) or "")
            if log and stands_for_log(summary, log.time):
                summaries.setdefault(log.id, summary)
                names[summary.key.id] = log.id
            elif log or self._places.lists_store:
                stored.append(stored_listing(summary))
        self._summaries, self._listed_at = summaries, time.monotonic()
        listings = [
            *(_redacted(log, redactor) if redactor else log for log in logs.values()),
            *(replace(one, parent_id=names.get(one.parent_id or "", one.parent_id)) for one in stored),
        ]
        return sorted(listings, key=lambda listing: -(listing.time or 0))

    def session(self, session_id: str) -> Session | None:
        if session_id not in self._open and time.monotonic() - self._listed_at > RELIST_INTERVAL_S:
            self.listings()
        if session := self._open.pop(session_id, None):
            session.refresh()
        elif summary := self._summaries.get(session_id):
            session = self._store.open(summary, session_id)
        else:
            return self._logs.session(session_id) if self._places.has_logs else None
        self._open = {name: other for name, other in self._open.items() if other.watchers}
        if session.storage.is_forgotten:
            self._summaries.pop(session_id, None)
            return self.session(session_id)
        self._open[session_id] = session
        return session

    async def keep_up(self) -> None:
        """Follow the open sessions. It runs until it is cancelled."""

        async def follow_store() -> None:
            while True:
                await asyncio.sleep(2 * FOLLOW_INTERVAL_S)
                for session in [session for session in self._open.values() if session.watchers]:
                    session.refresh()

        await asyncio.gather(self._logs.keep_up(), follow_store())

    def _look_into_store(self) -> tuple[list[SessionSummary], Redactor]:
        """A store that fails must not hide the logs. The page of each session says what is wrong with it."""
        conversations, redactor = list[SessionSummary](), Redactor()
        if self._places.has_store:
            with suppress(StoreError):
                self._store = store = StoredConversations(self._archive, self._settings)
                redactor = store.redactor
                conversations = without_side_requests(store.conversations)
        return conversations, redactor


def _redacted(listing: Listing, redactor: Redactor) -> Listing:
    project = listing.project and redactor.text(listing.project)
    return replace(listing, first_prompt=redacted_title(listing.first_prompt, redactor), project=project)
