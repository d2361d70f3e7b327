"""What trimtab's store adds to a search: its removals, its redactions, and the sessions that only it holds."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from trimtab.context.log import Log
from trimtab.context.redaction import redactor_of
from trimtab.editing.state import EditState
from trimtab.errors import TrimtabError
from trimtab.formats.logs.transcript import Transcript
from trimtab.past.discovery import Places
from trimtab.past.stored import StoredConversations, agent_of, log_id_of, without_side_requests
from trimtab.past.twins import stands_for_log
from trimtab.reports.search.hits import FoundSession, Hit, found_session, hits_in, searched_messages
from trimtab.reports.search.query import Query
from trimtab.settings.schema import Settings
from trimtab.store.archive import Archive, SessionSummary
from trimtab.store.records import LOCAL_OWNER, SessionKey
from trimtab.store.traces import OwnerTraces


class _Store(StoredConversations):
    """It keeps the logs of the edited sessions, since every session that has a hit is compared with them."""

    @cached_property
    def _edited_logs(self) -> dict[SessionKey, Log]:
        return {}

    def log(self, summary: SessionSummary) -> Log:
        log = self._edited_logs.get(summary.key) or super().log(summary)
        if _may_have_removed(summary):
            self._edited_logs[summary.key] = log
        return log


class StoreSearch:
    """It serves one search, and sees the user's own store and the one that was named. It may raise `StoreError`."""

    def __init__(self, query: Query, places: Places, environ: Mapping[str, str]) -> None:
        locations = dict.fromkeys(one.store for one in (places, Places.of([], environ)) if one.has_store)
        self._query, self._location = query, places.store
        self._stores = {location: _Store(Archive(location), Settings()) for location in locations}
        stores = self._stores.values()
        self.redactor = redactor_of(tuple(one for store in stores for one in store.redactor.redactions))
        self._removals = [one for store in stores for one in OwnerTraces(store.archive, LOCAL_OWNER).all()]
        self._edited = [one for store in stores for one in store.summaries if _may_have_removed(one)]
        named = self._stores.get(places.store)
        self._conversations = [
            one for one in without_side_requests(named.conversations if named else []) if one.key.owner == LOCAL_OWNER
        ]

    def close(self) -> None:
        for store in self._stores.values():
            store.archive.close()

    @property
    def has_removals(self) -> bool:
        return bool(self._removals or self._edited)

    def hits_in_log(self, transcript: Transcript, path: Path, time: float) -> list[Hit]:
        """The page opens the stored record of a session in place of its log, so the origins are those of the record."""
        session = found_session(transcript, path, time)
        hits = self._hits(session, transcript, None)
        records = (one for one in self._conversations if log_id_of(one) == session.id and stands_for_log(one, time))
        if not hits or (record := next(records, None)) is None:
            return hits
        origins: dict[str, list[str]] = {}
        for hit in reversed(self.hits_in_conversation(record)):
            origins.setdefault(hit.line, []).append(hit.origin)
        return [hit._replace(origin=(origins.get(hit.line) or [""]).pop()) for hit in hits]

    def conversations_that_may_match(self) -> Iterator[SessionSummary]:
        """The store escapes all that is not ASCII. A person's rewording stands among the edits, and not in the log."""
        if not self._conversations:
            return
        pieces = [one.decode() for term in self._query.terms[:1] for one in term if one.isascii()] or [""]
        keys = self._stores[self._location].archive.keys_holding(LOCAL_OWNER, pieces)
        yield from (one for one in self._conversations if one.key in keys or one.edit_state.edits)

    def hits_in_conversation(self, stored: SessionSummary) -> list[Hit]:
        if stored.is_damaged:
            raise TrimtabError(f"The stored session {stored.key.id} is damaged, and was not searched.")
        transcript = Transcript(agent_of(stored), log_id_of(stored) or stored.key.id)
        transcript.entries, transcript.project = (
            self._stores[self._location].log(stored).entries,
            stored.profile.project,
        )
        session = found_session(transcript, self._location, stored.updated)._replace(id=stored.key.id)
        return self._hits(session, transcript, stored.edit_state)

    def _hits(self, session: FoundSession, transcript: Transcript, own_edits: EditState | None) -> list[Hit]:
        log = Log(transcript.entries)
        messages = searched_messages(log, self._wordings(transcript, log, own_edits) if self.has_removals else {})
        return list(hits_in(session, messages, self._query, self.redactor))

    def _wordings(self, transcript: Transcript, log: Log, own_edits: EditState | None) -> dict[str, str | None]:
        from trimtab.reports.search.removed import wordings_of  # It is slow to import, and few stores have removals.

        previews = (one for one in self._edited if one.key.host == "file" and one.key.id.split("~")[0] == transcript.id)
        states = [one.edit_state for one in previews] if own_edits is None else [own_edits]
        return wordings_of(transcript, log, states, self._stores.values(), self._removals, self.redactor)


def _may_have_removed(stored: SessionSummary) -> bool:
    return bool(stored.edit_state.edits or stored.edit_state.dropped or stored.is_damaged)
