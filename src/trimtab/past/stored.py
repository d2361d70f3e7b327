"""The conversations in a store, as the commands that also read logs see them."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from trimtab.context.change import PRUNING
from trimtab.context.check import HostCapabilities
from trimtab.context.entries import billed_indexes
from trimtab.context.log import Log
from trimtab.context.money import Saving
from trimtab.context.redaction import Redactor
from trimtab.formats.logs.bills import SessionBill, as_billed
from trimtab.settings.schema import Settings
from trimtab.store.archive import Archive, SessionSummary

if TYPE_CHECKING:
    from trimtab.sessions.session import Session


class StoredConversations:
    """It sees the store as it was when it was first asked. Every method may raise `StoreError`."""

    def __init__(self, archive: Archive, settings: Settings) -> None:
        self.archive, self._settings = archive, settings

    @classmethod
    def at(cls, location: Path | str, settings: Settings) -> "StoredConversations":
        return cls(Archive(location), settings)

    @cached_property
    def summaries(self) -> list[SessionSummary]:
        return self.archive.summaries()

    @cached_property
    def conversations(self) -> list[SessionSummary]:
        """Those whose log is in the store. An agent's own come before its side requests, and the newest first."""
        stored = (summary for summary in self.summaries if summary.message_count)
        return sorted(stored, key=lambda summary: not summary.profile.has_tools)

    @property
    def redactor(self) -> Redactor:
        return self.archive.redactions.of_everyone()

    def log(self, summary: SessionSummary) -> Log:
        return Log(self.archive.entries(summary.key))

    def open(self, summary: SessionSummary, session_id: str | None = None) -> "Session":
        """With `session_id`, it goes by the id that the agent's own log has for it."""
        from trimtab.sessions.session import Session  # The engine is slow to import, and a search needs none.

        session = Session(summary.key, HostCapabilities(), self._settings, self.archive, stores_log=True)
        session.id = session_id or session.id
        session.load()
        return session

    def bill(self, summary: SessionSummary) -> SessionBill:
        if summary.is_damaged:
            return stored_bill(summary, self.log(summary))
        session = self.open(summary)
        is_pruned = any(applied.change.reason in PRUNING for applied in session.log.changes)
        return stored_bill(summary, session.log, session.savings().requests if is_pruned else ())


def stored_bill(summary: SessionSummary, log: Log, savings: Sequence[Saving] = ()) -> SessionBill:
    """Whoever reports on a team's store sees no path of its members."""
    profile, requests = summary.profile, [sent.request for sent in log.requests]
    indexes = billed_indexes(requests)
    return SessionBill(
        summary.key.id,
        agent_of(summary),
        None if summary.key.owner else profile.project,
        profile.started_by,
        profile.parent_id if profile.is_fork else None,
        requests=[as_billed(requests[index]) for index in indexes],
        savings=[savings[index] for index in indexes] if savings else [],
        is_stored=True,
        thread_id=log_id_of(summary),
        is_side_request=bool(profile.thread) and not profile.has_tools,
        inherited_requests=bisect_left(indexes, profile.inherited_requests),
    )


def without_side_requests(conversations: Sequence[SessionSummary]) -> list[SessionSummary]:
    """An agent's side requests, such as for a title, have its thread but none of its tools."""
    agent_threads = {summary.profile.thread for summary in conversations if summary.profile.has_tools} - {None}
    return [one for one in conversations if one.profile.has_tools or one.profile.thread not in agent_threads]


def agent_of(summary: SessionSummary) -> str:
    return summary.profile.agent or summary.key.host


def log_id_of(summary: SessionSummary) -> str | None:
    """The id that the agent's own log has. The proxy puts a slash before a subagent's name, and the readers a dot."""
    return summary.profile.thread and summary.profile.thread.replace("/", ".")
