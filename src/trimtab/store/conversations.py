"""The store's tables for clients that resend their history."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from trimtab.context.change import PRUNING, Change
from trimtab.context.log import Entry
from trimtab.matching.client_history import HistoryNode
from trimtab.store.sessions import SessionKey, Store, Superseded, insert_entries, touch

CANDIDATES = 3  # read from the store for one question
MAX_EDITED_RELATIVES = 100

_CONVERSATIONS = "sessions JOIN conversations ON conversations.session = key"


class Profile(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What is known about a conversation without reading its log."""

    agent: str = ""
    thread: str | None = None  # the client's own name for it, from a header
    run: str = ""  # the `trimtab wrap` that served it last
    parent_id: str | None = None
    project: str | None = None
    model: str | None = None
    first_prompt: str = ""
    cost_usd: float | None = None
    has_tools: bool = False
    restore_tool: str | None = None
    is_recalling: bool = False  # the model's last reply calls one of trimtab's tools


class Summary(NamedTuple):
    id: str
    updated: float
    length: int
    profile: Profile


class ConversationStore(Store):
    def tail(self, key: SessionKey, start: int, serial: int) -> tuple[list[Entry], list[HistoryNode], Profile | None]:
        """The entries and links from these positions on, as they stood at one moment."""
        with self.reading() as db, db:
            db.execute("BEGIN")
            query = f"SELECT key, profile FROM {_CONVERSATIONS} WHERE host = ? AND id = ?"
            if not (row := db.execute(query, key).fetchone()):
                return [], [], None
            query = "SELECT position, depth, node, digest, origin FROM links WHERE session = ? AND serial >= ?"
            links = [HistoryNode(*link) for link in db.execute(f"{query} ORDER BY serial", (row[0], serial))]
            entries = self.entries(key, start)
        return entries, links, self._decode(row[1], Profile) if entries else None

    def advance(
        self,
        key: SessionKey,
        start: int,
        entries: Sequence[Entry],
        serial: int,
        links: Sequence[HistoryNode],
        profile: Profile,
    ) -> None:
        """Store entries from position `start` and links from number `serial`, all or none."""
        pruned = [entry for entry in entries if isinstance(entry, Change) and entry.reason in PRUNING]
        with self.writing() as db:
            session = touch(db, key)
            (stored,) = db.execute("SELECT max(serial) + 1 FROM links WHERE session = ?", (session,)).fetchone()
            if (stored or 0) != serial:
                raise Superseded
            insert_entries(db, session, start, entries)
            db.executemany(
                "INSERT INTO links VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(session, number, *link) for number, link in enumerate(links, serial)],
            )
            db.executemany(
                "INSERT OR IGNORE INTO markers VALUES (?, ?)",
                [(session, message.origin) for change in pruned for message in change.messages],
            )
            length = links[-1].depth + 1 if links else None
            db.execute(
                "INSERT INTO conversations VALUES (:session, :thread, coalesce(:length, 0), :profile) "
                "ON CONFLICT (session) DO UPDATE SET length = coalesce(:length, length), profile = :profile",
                {
                    "session": session,
                    "thread": profile.thread,
                    "length": length,
                    "profile": json.dumps(msgspec.to_builtins(profile)),
                },
            )

    def with_last_node(self, host: str, nodes: Sequence[bytes], opening: int, thread: str | None) -> list[str]:
        """Those that know the latest of the nodes that any knows; with a thread, only that thread's.

        Shortest first, since that one is the likeliest to be going on. Many conversations open alike, so one of the
        first `opening` nodes leads only to those that have got no further than a reply to it.
        """
        condition = (
            "key IN (SELECT session FROM links WHERE node = ?) AND coalesce(length <= ?, 1) "
            "AND coalesce(thread = ?, ? IS NULL) ORDER BY length, updated DESC"
        )
        for at in reversed(range(len(nodes))):
            if found := self._ids(condition, host, nodes[at], at + 2 if at < opening else None, thread, thread):
                return found
        return []

    def with_digest(self, host: str, digest: bytes) -> list[str]:
        return self._ids("key IN (SELECT session FROM links WHERE digest = ?) ORDER BY updated DESC", host, digest)

    def with_marker(self, host: str, origin: str) -> list[str]:
        return self._ids("key IN (SELECT session FROM markers WHERE origin = ?) ORDER BY updated DESC", host, origin)

    def of_thread(self, host: str, thread: str) -> list[str]:
        return self._ids("thread = ? ORDER BY updated DESC", host, thread)

    def with_edits(self, host: str, node: bytes | None = None) -> list[str]:
        """With a node, only those that know it."""
        condition = """instr(desk, '"edits"') ORDER BY updated DESC"""
        if node is None:
            return self._ids(condition, host)
        knows = "key IN (SELECT session FROM links WHERE node = ?)"
        return self._ids(f"{knows} AND {condition}", host, node, limit=MAX_EDITED_RELATIVES)

    def summaries(self, host: str, since: float = 0) -> list[Summary]:
        """Newest first."""
        with self.reading() as db:
            query = f"SELECT id, updated, length, profile FROM {_CONVERSATIONS} WHERE host = ? AND updated >= ?"
            rows = db.execute(f"{query} ORDER BY updated DESC", (host, since)).fetchall()
        return [Summary(id, updated, length, self._decode(text, Profile)) for id, updated, length, text in rows]

    def _ids(self, condition: str, host: str, *values: object, limit: int = CANDIDATES) -> list[str]:
        # The plus keeps SQLite from walking all of a host's sessions by that index.
        query = f"SELECT id FROM {_CONVERSATIONS} WHERE +host = ? AND {condition} LIMIT {limit}"
        with self.reading() as db:
            return [id for (id,) in db.execute(query, (host, *values))]
