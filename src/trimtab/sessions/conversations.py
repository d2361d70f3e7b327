"""All the conversations of one host, and which of them a request belongs to."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from weakref import WeakValueDictionary

from trimtab.context.message import Message, Role, Source, short_id
from trimtab.formats.wire.content import Json
from trimtab.formats.wire.dialect import Dialect
from trimtab.formats.wire.history import History, read_history
from trimtab.sessions.catalog import Catalog, Listing
from trimtab.sessions.conversation import Conversation
from trimtab.settings.schema import Settings
from trimtab.store.conversations import CANDIDATES, ConversationStore, Profile, Summary
from trimtab.store.database import StoreError
from trimtab.store.sessions import SessionKey

# What stays in memory. The others are read from the store when their client returns.
RESIDENT_CONVERSATIONS = 64
RESIDENT_MESSAGES = 10_000
ALWAYS_RESIDENT = 2 * CANDIDATES  # however large, or loading one candidate could push out another
REPLIES_TRIED = 8  # when looking for the conversation that a rewritten history comes from
UNIQUE_CALL_ID_CHARS = 20  # some models only number their calls
QUOTED_CHARS = 200


class Conversations(Catalog):
    """Also the page's `Catalog`."""

    def __init__(self, host: str, settings: Settings, store: ConversationStore) -> None:
        self.host, self.settings, self.store = host, settings, store
        self._resident: dict[str, Conversation] = {}  # least recently used first
        self._in_use: WeakValueDictionary[str, Conversation] = WeakValueDictionary()

    @property
    def resident(self) -> list[Conversation]:
        """Most recently used first."""
        return list(reversed(self._resident.values()))

    def listings(self) -> list[Listing]:
        summaries: dict[str, Summary] = {}
        with suppress(StoreError):  # each session's page says so
            summaries = {summary.id: summary for summary in self.store.summaries(self.host)}
        for held in self._resident.values():
            if not held.is_stored and held.client_history.path:
                time = held.log.messages[held.client_history.path[-1].origin].time or 0
                summaries[held.id] = Summary(held.id, time, len(held.client_history.path), held.profile)
        threads = {profile.thread for *_, profile in summaries.values() if profile.has_tools} - {None}
        return [
            Listing(id, p.agent or self.host, p.first_prompt, p.project, p.model, time, None, p.cost_usd, p.parent_id)
            for id, time, _, p in sorted(summaries.values(), key=lambda summary: -summary.updated)
            if p.has_tools or p.thread not in threads  # not the errands of an agent, such as asking for a title
        ]

    def session(self, session_id: str) -> Conversation | None:
        conversation = self._in_use.get(session_id) or self._new(session_id)
        conversation.refresh()
        if not conversation.client_history.path:
            return None
        if session_id not in self._resident:
            self.keep(conversation)
        return conversation

    def keep(self, conversation: Conversation) -> None:
        self._resident.pop(conversation.id, None)
        self._resident[conversation.id] = self._in_use[conversation.id] = conversation
        messages = sum(len(held.log.messages) for held in self._resident.values())
        for held in list(self._resident.values())[:-ALWAYS_RESIDENT]:
            if len(self._resident) <= RESIDENT_CONVERSATIONS and messages <= RESIDENT_MESSAGES:
                break
            if held.is_stored or not held.edit_state.edits:  # otherwise memory is all that keeps a deleted text out
                messages -= len(self._resident.pop(held.id).log.messages)

    def read(self, dialect: Dialect, items: Sequence[Json]) -> History:
        return read_history(dialect, items, (held.history for held in self._resident.values() if held.history))

    def start(self) -> Conversation:
        return self._new(short_id(secrets.token_hex()))

    def place(self, history: History, thread: str | None) -> Conversation:
        """The conversation that a history goes on with: a known one, a fork of one, or a new one."""
        source = self.source(history, thread)
        if source is None:
            return self.start()
        if source.profile.thread == thread and _goes_on(source, history):
            return source
        return self.fork(source, history, thread, self.start())

    def fork(self, parent: Conversation, history: History, thread: str | None, child: Conversation) -> Conversation:
        shared = parent.shared_length(history)
        node = history.nodes[shared - 1] if shared else None
        relatives = []
        # Several sessions may share this point, and only a thread's name says which of them the client comes from.
        if node and not (thread and thread == parent.profile.thread):
            stored = self.stored(self.store.with_edits, node)
            relatives = [held for held in {*stored, *self.resident} if node in held.client_history]
        rewritten = node is None or (parent.client_history.holds(node) and parent.alignment(history, shared).is_rewrite)
        child.inherit(parent, None if rewritten else node, relatives)
        child.describe(Profile(parent_id=parent.id))
        return child

    def source(self, history: History, thread: str | None) -> Conversation | None:
        """The conversation whose changes a history inherits."""
        for held in self.resident:
            if held.profile.thread == thread and _is_next_request(held, history):
                held.refresh()
                if _is_next_request(held, history):
                    return held
        own = self._by_chain(history, thread) if thread else None
        by_chain = own or self._by_chain(history, None, asker=thread)
        shared = by_chain.shared_length(history) if by_chain else 0
        return self._by_rewrite(history, shared, thread) or by_chain

    def stored(self, query: Callable[..., list[str]], *values: object) -> list[Conversation]:
        """The conversations that one of the store's queries finds. A store that fails finds none."""
        try:
            return [found for id in query(self.host, *values) if (found := self.session(id))]
        except StoreError:
            return []

    def _by_chain(self, history: History, thread: str | None, asker: str | None = None) -> Conversation | None:
        replies = [at for at, message in enumerate(history.messages) if message.role is Role.ASSISTANT]
        first_reply = replies[0] if replies else len(history)
        self.stored(self.store.with_last_node, history.nodes, 0 if thread else first_reply, thread)
        ranked = []
        for held in self.resident:
            shared = held.shared_length(history) if thread in (None, held.profile.thread) else 0
            at_end = bool(shared) and _is_at_end(held, history, shared)
            is_own = held.profile.thread == (thread or asker)
            has_prompt = any(message.source is Source.PERSON for message in history.messages[:shared])
            if shared > first_reply or (is_own and (at_end or (thread and has_prompt))):
                ranked.append(((sum(at < shared for at in replies), is_own, at_end, shared), held))
        return max(ranked, key=lambda pair: pair[0])[1] if ranked else None

    def _by_rewrite(self, history: History, shared: int, thread: str | None) -> Conversation | None:
        """The conversation that the client compacted or cut short to get this history."""
        rest = history.messages[shared:]
        summary = next((message for message in rest if message.source is Source.SUMMARY), None)
        for at in islice(_replies_backwards(history, shared), REPLIES_TRIED):
            digest, calls = history.digests[at], history.messages[at].calls
            self.stored(self.store.with_digest, digest)
            is_unique = any(len(call.id) >= UNIQUE_CALL_ID_CHARS for call in calls)
            for held in self._likeliest_first(thread):
                if (
                    any(link.digest == digest for link in held.client_history.path)
                    and _known_count(held, history) > shared
                ):
                    is_own = held.profile.thread == thread
                    if is_unique or (is_own and (thread or summary or _is_only_cut(held, history))):
                        return held
        if summary is None:
            return None
        if thread:
            self.stored(self.store.of_thread, thread)
        own = [
            h for h in self._likeliest_first(thread) if h.profile.thread == thread and len(h.client_history.path) > 2
        ]
        own = [held for held in own if held.shared_length(history) >= shared]
        return next((held for held in own if thread or _quotes_last_reply(summary, held)), None)

    def _likeliest_first(self, thread: str | None) -> list[Conversation]:
        """A thread's errands, such as asking for a title, have no tools."""
        return sorted(self.resident, key=lambda held: (held.profile.thread != thread, not held.profile.has_tools))

    def _new(self, session_id: str) -> Conversation:
        return Conversation(SessionKey(self.host, session_id), self.settings, self.store)


def _is_next_request(conversation: Conversation, history: History) -> bool:
    """Whether the history adds no reply to the client's last one, or only the one to the last request."""
    length = len(conversation.client_history.path)
    if not 0 < length <= len(history) or history.nodes[length - 1] != conversation.client_history.tip:
        return False
    added = sum(piece.message.role is Role.ASSISTANT for piece in history.pieces[length:])
    return added == (history.pieces[length - 1].message.role is not Role.ASSISTANT)


def _is_at_end(conversation: Conversation, history: History, shared: int) -> bool:
    """Whether the history leaves nothing behind, or only the last reply, as a retry does."""
    left = [
        conversation.log.messages[link.origin].role for link in conversation.client_history.path[shared : shared + 2]
    ]
    return conversation.client_history.holds(history.nodes[shared - 1]) and left in ([], [Role.ASSISTANT])


def _goes_on(conversation: Conversation, history: History) -> bool:
    """Whether the session can follow the history. If both branches may be alive, a fork is safer."""
    shared = conversation.shared_length(history)
    if shared == len(conversation.client_history.path) and history.nodes[shared - 1] == conversation.client_history.tip:
        return True
    if shared and not conversation.client_history.holds(history.nodes[shared - 1]):
        return False
    alignment = conversation.alignment(history, shared)
    is_retry = shared == len(history)
    if alignment.is_rewrite or (_is_at_end(conversation, history, shared) and (is_retry or alignment.altered)):
        return True
    is_errand = sum(message.role is Role.ASSISTANT for message in alignment.old) <= 1
    rewound = conversation.profile.thread is not None and (not is_retry or is_errand)
    return (rewound or _is_at_end(conversation, history, shared)) and not conversation.has_edits_waiting_after(shared)


def _replies_backwards(history: History, start: int) -> Iterator[int]:
    return (at for at in reversed(range(start, len(history))) if history.messages[at].role is Role.ASSISTANT)


def _known_count(conversation: Conversation, history: History) -> int:
    shared = conversation.shared_length(history)
    return shared + len(conversation.alignment(history, shared).same)


def _is_only_cut(conversation: Conversation, history: History) -> bool:
    """Whether the person has said nothing new ahead of the messages that the conversation has had."""
    shared = conversation.shared_length(history)
    same = conversation.alignment(history, shared).same
    return bool(same) and all(message.source is not Source.PERSON for message in history.messages[shared:][: min(same)])


def _quotes_last_reply(summary: Message, conversation: Conversation) -> bool:
    last = conversation.log.messages[conversation.client_history.path[-1].origin]
    return last.role is Role.ASSISTANT and bool(last.text.strip()) and last.text.strip()[-QUOTED_CHARS:] in summary.text
