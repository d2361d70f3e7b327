"""The store as a whole: what it holds, its totals, and removing sessions for good."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from trimtab.editing.state import EditState
from trimtab.store.database import RemovalRow, StoreError, Write
from trimtab.store.encoding import decode
from trimtab.store.records import Profile, RequestRecord, SessionKey
from trimtab.store.sessions import Store
from trimtab.store.traces import complete_traces

DAY_S = 86_400


class SessionSummary(Struct, frozen=True):
    """What the store has of one session."""

    key: SessionKey
    updated: float
    profile: Profile
    message_count: int  # This is 0 where the host keeps the log.
    marker_count: int
    edit_state: EditState
    revision: int  # Every commit raises it.
    is_damaged: bool = False  # Its edits are then unknown, and all of its profile but the thread.


class OwnerTotal(NamedTuple):
    """What one owner has used of one model."""

    owner: str
    model: str
    requests: int
    errors: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost_usd: float | None


class Archive(Store):
    def summaries(self, owner: str | None = None) -> list[SessionSummary]:
        """The newest come first. A damaged record does not hide its session, which must stay removable."""
        rows = self.database.read(
            "SELECT host, id, owner, updated, profile, length, (SELECT count(*) FROM markers WHERE session = key), "
            "edit_state, revision, thread FROM sessions WHERE owner = coalesce(?, owner) ORDER BY updated DESC",
            owner,
        )
        summaries = []
        for *key, updated, profile, length, markers, edit_state, revision, thread in rows:
            try:
                profile, edit_state, is_damaged = decode(profile, Profile), decode(edit_state, EditState), False
            except StoreError:
                profile, edit_state, is_damaged = (
                    Profile(first_prompt="(damaged)", thread=thread or None),
                    EditState(),
                    True,
                )
            summary = SessionSummary(
                SessionKey(*key), updated, profile, length, markers, edit_state, revision, is_damaged
            )
            summaries.append(summary)
        return summaries

    def removal_versions(self) -> list[RemovalRow]:
        """The rows of `removals`, without their JSON."""
        return [RemovalRow(*row) for row in self.database.read("SELECT owner, session, thread, version FROM removals")]

    def requests(self, key: SessionKey) -> list[RequestRecord]:
        rows = self.database.read("SELECT * FROM requests WHERE session = ? ORDER BY time", key.row_key)
        return [RequestRecord(*row[1:])._replace(is_error=bool(row[4])) for row in rows]

    def totals(self, since: float = 0) -> list[OwnerTotal]:
        counts = ("is_error", "input_tokens", "cached_tokens", "output_tokens")
        rows = self.database.read(
            f"SELECT owner, model, count(*), {', '.join(f'CAST(sum({name}) AS BIGINT)' for name in counts)}, "
            "sum(cost_usd) FROM requests JOIN sessions ON session = key WHERE time >= ? GROUP BY 1, 2 ORDER BY 1, 2",
            since,
        )
        return [OwnerTotal(*row) for row in rows]

    def sharers(self, keys: Sequence[SessionKey]) -> list[SessionKey]:
        """The other sessions, such as forks, that hold some of the same messages."""
        query = (
            "SELECT host, id, owner FROM sessions WHERE owner = ? AND key IN "
            "(SELECT session FROM nodes WHERE hash IN (SELECT hash FROM nodes WHERE session = ?))"
        )
        found = {SessionKey(*row) for key in keys for row in self.database.read(query, key.owner, key.row_key)}
        return sorted(found.difference(keys))

    def keys_holding(self, owner: str, pieces: Sequence[str]) -> set[SessionKey]:
        """The sessions with an entry whose JSON holds any of these ASCII texts, in either case."""
        escaped = (piece.lower().replace("!", "!!").replace("%", "!%").replace("_", "!_") for piece in pieces)
        holds = " OR ".join(["lower(json) LIKE ? ESCAPE '!'"] * len(pieces))
        query = (
            "SELECT host, id, owner FROM sessions WHERE owner = ? AND key IN "
            f"(SELECT session FROM entries WHERE body IN (SELECT digest FROM bodies WHERE {holds}))"
        )
        return {SessionKey(*row) for row in self.database.read(query, owner, *(f"%{piece}%" for piece in escaped))}

    def forget(self, keys: Sequence[SessionKey]) -> None:
        """A process that has one of these sessions in memory finds it gone at its next load or commit.

        The owner's redactions and the traces of the sessions' edits stay.
        """
        complete_traces(self)
        self.remove(keys)
        self.database.write(Write("DELETE FROM owner_values WHERE owner NOT IN (SELECT owner FROM sessions)", [()]))
        self.remove_unused()
        self.database.erase_remnants()

    def drop_removals(self, owner: str | None = None) -> None:
        """Drop the redactions, and the traces of sessions that have gone. What they withheld can then be sent again."""
        for row in self.removal_versions():
            if not row.session and owner in (None, row.owner):
                self.redactions.change(row.owner, lambda _: ())
        gone = "session != '' AND session NOT IN (SELECT key FROM sessions) AND owner = coalesce(?, owner)"
        self.database.write(Write(f"DELETE FROM removals WHERE {gone}", [(owner,)], True), durable=True, patient=True)
        self.database.erase_remnants()

    def expire(self, keep_days: float) -> int:
        """Remove the sessions that have not been used for so long, and return their number."""
        complete_traces(self)
        unused = Write("DELETE FROM sessions WHERE updated < ?", [(time.time() - keep_days * DAY_S,)])
        removed = self.database.write(unused, patient=True)
        if removed:
            self.remove_unused()
            self.database.erase_remnants(rewrites=False)  # Agents may be waiting for the store.
        return removed
