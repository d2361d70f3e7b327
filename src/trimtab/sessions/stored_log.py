"""What is stored of a session beside its edit state, where no host keeps the log."""

from collections.abc import Iterable, Sequence

from msgspec import structs

from trimtab.context.change import Change
from trimtab.context.entries import Entry, Measurement, Request
from trimtab.context.log import Log
from trimtab.context.message import Message
from trimtab.matching.client_history import ClientHistory
from trimtab.matching.traces import traces_of
from trimtab.sessions.redacting import redacted_entries, redacted_profile
from trimtab.sessions.state import SessionState
from trimtab.store.records import Commit, Cursor, Profile, StoredUpdate


class StoredLog:
    """The log, the client's history and the profile. What is new in them waits in memory for the next commit."""

    def __init__(self, state: SessionState) -> None:
        self._state = state
        self._stored_profile = state.profile

    def ends_at(self, cursor: Cursor) -> bool:
        return (len(self._state.log.entries), len(self._state.client_history.nodes)) == (cursor.entries, cursor.nodes)

    def has_only_messages_after(self, cursor: Cursor) -> bool:
        with_stored_reason = structs.replace(self._state.profile, plan_reason=self._stored_profile.plan_reason)
        unsaved = self._state.log.entries[cursor.entries :]
        return with_stored_reason == self._stored_profile and all(isinstance(entry, Message) for entry in unsaved)

    def extend(self, entries: Iterable[Entry]) -> None:
        """Log the entries without the owner's secrets, and leave them to the next commit."""
        self._state.extend(redacted_entries(entries, self._state.edit_state.redactor))

    def added_to(self, commit: Commit, cursor: Cursor, batch: Sequence[Change]) -> Commit:
        log, profile, traces = self._state.log, self._state.profile, commit.traces
        if commit.edit_state is not None and traces is not None:
            traces = traces_of(log, self._state.client_history, commit.edit_state)
        return structs.replace(
            commit,
            profile=None if cursor.revision and profile == self._stored_profile else profile,
            entries=[*log.entries[cursor.entries :], *batch],
            nodes=self._state.client_history.nodes[cursor.nodes :],
            traces=traces,
            thread=profile.thread,
        )

    def note_saved(self, batch: Sequence[Change]) -> None:
        self._stored_profile = self._state.profile
        self.extend(batch)

    def take(self, update: StoredUpdate, *, keeps_profile: bool) -> None:
        self._stored_profile = update.profile
        if not keeps_profile:
            self._state.profile = update.profile
        for node in update.nodes:
            self._state.client_history.add(node)
        self.extend(update.entries)
        self._redact_profile()  # The store may not have been cleaned yet.

    def redact(self) -> None:
        """Apply the owner's redactions, which have just changed, to what is in memory."""
        if old := self._state.log.entries:
            if (entries := list(redacted_entries(old, self._state.edit_state.redactor))) != old:
                self._state.reload(Log(entries))
            self._redact_profile()

    def clear(self, cursor: Cursor) -> list[Request | Measurement]:
        """Return what the provider has charged for after the cursor, since no other process knows of that."""
        paid = [one for one in self._state.log.entries[cursor.entries :] if isinstance(one, Request | Measurement)]
        self._state.client_history, self._state.profile = ClientHistory(), Profile()
        self._state.reload(Log())
        return paid

    def keep_paid(self, paid: Sequence[Request | Measurement]) -> None:
        log = self._state.log
        known = {sent.request.id for sent in log.requests}
        kept = [entry for entry in paid if isinstance(entry, Measurement) or entry.id not in known]
        if log.entries:
            self.extend(kept)
            if any(isinstance(entry, Request) for entry in kept):
                self._state.profile = structs.replace(self._state.profile, has_foreign_reply=True)

    def _redact_profile(self) -> None:
        if redactor := self._state.edit_state.redactor:
            self._state.profile = redacted_profile(self._state.profile, self._state.log.entries, redactor)
