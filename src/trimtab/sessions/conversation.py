"""One session of a client that resends its history: it takes a history in, and gives back what to send."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile

from msgspec import structs

from trimtab.context.change import MANUAL, PRUNING, Change, Reason
from trimtab.context.check import HostCapabilities
from trimtab.context.log import Entry
from trimtab.context.message import Message, Role, Source, Text, short_id
from trimtab.editing.state import Edit, EditState, Kind, Stage
from trimtab.formats.wire.content import Json
from trimtab.formats.wire.history import History, digest_of, node_after
from trimtab.formats.wire.writer import Writer
from trimtab.matching.alignment import Alignment, changes_between, projected, without_pruning, without_stale_receipts
from trimtab.matching.client_history import ClientHistory, HistoryNode
from trimtab.pruning.accounting.prompt_size import prompt_size
from trimtab.sessions.stored_session import StoredSession, drop_reasoning
from trimtab.settings.schema import Settings
from trimtab.store.conversations import ConversationStore, Profile
from trimtab.store.sessions import SessionKey

PROMPT_ORIGIN = short_id("system prompt")
REMOVING = (Kind.REPLACE, Kind.DELETE, Kind.ROLLBACK)
REST_REQUESTS = 20  # without pruning, after a provider has refused a batch
OUTGROWING_SHARE = 0.8
OUTGROWS = "The agent's own history is outgrowing the window: compact it under trimtab before you resume without."

logger = logging.getLogger(__name__)


class Conversation(StoredSession):
    store: ConversationStore

    def __init__(self, key: SessionKey, settings: Settings, store: ConversationStore) -> None:
        super().__init__(key, HostCapabilities(), settings, store)
        self.client_history, self.profile = ClientHistory(), Profile()
        self.history: History | None = None  # the last one, so that the next is quick to read
        self.reply_id: str | None = None  # the provider's name for the history that it holds
        self._writer = Writer()
        self._stored_links = 0
        self._rests_until = 0
        self._has_gone_back = False

    def start_over(self) -> None:
        self.client_history, self._stored_links = ClientHistory(), 0
        super().start_over()

    def describe(self, profile: Profile) -> None:
        self.profile = profile
        self.facts.agent, self.facts.parent_id = profile.agent, profile.parent_id

    # Taking a request in.

    def shared_length(self, history: History) -> int:
        """How far the history follows any path that the client has taken in this session."""
        nodes = history.nodes
        length = next((at for at in range(len(history), 0, -1) if nodes[at - 1] in self.client_history), 0)
        if (
            length > 1
            and not self.client_history.holds(last := nodes[length - 1])
            and self.client_history.holds(nodes[length - 2])
        ):
            # After a retry the client may go on with the first reply. That is no branch, unless an edit is on it.
            return length - (history.messages[length - 1].role is Role.ASSISTANT and not self._was_edited(last))
        return length

    def alignment(self, history: History, shared: int) -> Alignment:
        left = self.client_history.path[shared:]
        old = [self.log.messages[link.origin] for link in left]
        return Alignment(old, history.messages[shared:], ([link.digest for link in left], history.digests[shared:]))

    def has_edits_waiting_after(self, shared: int) -> bool:
        left = {link.origin for link in self.client_history.path[shared:]}
        waiting = (edit for edit in self.edit_state.edits if edit.stage(self.log) is not Stage.APPLIED)
        return any(edit.target in left for edit in waiting)

    def inherit(self, parent: "Conversation", node: bytes | None, relatives: Iterable["Conversation"]) -> None:
        """Start as the parent stood when its client last moved on from a node; without one, as it stands now.

        Pruning since then is left behind. The person's edits are not: each is made again if its message is here.
        So are the removals in `relatives`, any of which the client may have forked instead.
        """
        serial = len(parent.client_history.links) if node is None else parent.client_history.departure(node)
        self.client_history = ClientHistory(parent.client_history.links[:serial])
        self.hold(parent.log.entries[: parent._position_of(serial)])
        edits = [kept for edit in parent.edit_state.edits if (kept := self._inherited(edit))]
        removals = (edit for held in relatives for edit in held.edit_state.real_edits if edit.kind in REMOVING)
        for edit in sorted(removals, key=lambda edit: edit.time):
            if edit.id not in {own.id for own in edits} and (kept := self._inherited(edit)):
                edits.append(structs.replace(kept, seen=""))
        edit_state = structs.replace(parent.edit_state, edits=tuple(edits), snapshots=(), apply_error=None)
        if edit_state != EditState():
            self._update(edit_state)

    def receive(self, history: History, now: float) -> None:
        shared, self._has_gone_back = self.shared_length(history), False
        has_opened = shared < len(self.client_history.path) and self._realign(history, shared, now)
        for at in range(len(self.client_history.path), len(history)):
            self.append(history.pieces[at].message, now, history.digests[at])
        if has_opened:  # only now, since a reply that has just come in is bound to the receipt too
            self._unbind(now)
        self.history = history

    def append(self, message: Message, now: float, digest: bytes | None = None) -> None:
        digest = digest or digest_of(message)
        node = node_after(self.client_history.tip, digest)
        named = _named(message, node, now)
        self.client_history.add(
            HistoryNode(len(self.log.entries), len(self.client_history.path), node, digest, named.origin)
        )
        self.hold([self.log.messages.get(named.id, named)])

    def add_reply(self, message: Message, now: float) -> None:
        """Show a reply at once. If the client sends it back in another form, that is one more rewrite."""
        # On a branch that was left, an edit may stand against it. The next request returns to that branch.
        if not self._was_edited(node_after(self.client_history.tip, digest_of(message))):
            self.append(message, now)

    def set_prompt(self, own: str, now: float) -> None:
        text, messages = self.edit_state.prompt_override or own, self.log.surface.messages
        old = self.log.surface.current(PROMPT_ORIGIN)
        if text == (old.text if old else ""):
            return
        new = Message(
            id=short_id(text), origin=PROMPT_ORIGIN, role=Role.SYSTEM, source=Source.PROMPT, blocks=(Text(text),)
        )
        if not messages:
            self.hold([new])
            return
        self._become([*[new] * bool(text), *messages[bool(old) :]], Reason.HOST, now)
        overrides = {edit.content for edit in self.edit_state.edits if edit.kind is Kind.PROMPT}
        if text in overrides or (old and old.text in overrides):
            self._unbind(now)

    # Sending it on.

    def due_pruning(self, now: float, incoming_tokens: int = 0) -> tuple[Change, ...]:
        # A retry or a rewind starts as an earlier request did, and so finds that one's cache.
        repeats = self._has_gone_back and prompt_size(self.log).used_tokens < (self.model.window_tokens or math.inf)
        if (repeats or len(self.log.requests) < self._rests_until) and not self.edit_state.prune_requested:
            return ()
        try:
            return super().due_pruning(now, incoming_tokens)
        except Exception as error:  # the agent's request matters more than this batch
            logger.exception("Pruning failed")
            self.report("pruning_refused", repr(error))
            return ()

    def written(self, history: History) -> list[Json] | None:
        """The surface in place of the history's items. None if it is the history."""
        if not self.log.changes:
            return None
        shown = [message for message in self.log.surface if message.source is not Source.PROMPT]
        return self._writer.write(shown, [self.log.messages[link.origin] for link in self.client_history.path], history)

    def replies_before_changes(self) -> int | None:
        """How many replies there are up to the first message that was changed for this request, if any was."""
        log, arrival = self.log, self.client_history.arrival(self.client_history.tip)
        since = next((sent.position for sent in reversed(log.requests) if sent.position < arrival), 0)
        recent = takewhile(lambda applied: applied.position > since, reversed(log.changes))
        places = (log.surface.position(message.id) for applied in recent for message in applied.change.messages)
        first = min((at for at in places if at is not None), default=None)
        return None if first is None else sum(m.role is Role.ASSISTANT for m in log.surface.messages[: first + 1])

    def watch_growth(self) -> None:
        """The client hears only the pruned usage, so nothing tells it when its own history no longer fits."""
        window, log = self.model.window_tokens, self.log
        if window and log.changes:
            size, own = prompt_size(log), sum(log.messages[link.origin].tokens for link in self.client_history.path)
            prompt = log.surface.current(PROMPT_ORIGIN)
            hidden = (own + (prompt.tokens if prompt else 0) - log.surface.tokens) * size.scale
            if hidden > 0 and size.used_tokens + hidden > OUTGROWING_SHARE * window:
                self.report("history_outgrows")
                return
        self.resolve("history_outgrows")

    def withdraw_pruning(self, now: float) -> bool:
        """Take back the batches that no provider has accepted yet. Return whether there were any."""
        messages = without_pruning(self.log, since := self._accepted_position())
        if messages == self.log.surface.messages:
            return False
        self._become(messages, Reason.HOST, now)
        self._unbind_after_edits(since, now)
        self.save()
        return True

    def has_unaccepted_edit(self) -> bool:
        since = self._accepted_position()
        return any(applied.position >= since and applied.change.reason in MANUAL for applied in self.log.changes)

    def rest(self) -> None:
        self._rests_until = len(self.log.requests) + REST_REQUESTS

    def _accepted_position(self) -> int:
        return self.log.requests[-1].position if self.log.requests else 0

    def _realign(self, history: History, shared: int, now: float) -> bool:
        """Return whether a receipt was opened."""
        alignment, path = self.alignment(history, shared), self.client_history.path
        twins = alignment.same | {at: n for at, n in alignment.altered.items() if self._is_held(alignment.old[n])}
        stop = shared + max([alignment.summary_at, *alignment.same, *alignment.altered]) + 1
        messages = [self.log.messages[link.origin] for link in path[:shared]]
        for at in range(shared, stop):
            twin = twins.get(at - shared)
            named = _named(history.messages[at], history.nodes[at], now) if twin is None else alignment.old[twin]
            messages.append(named)
        position = since = len(self.log.entries)
        if shared and not alignment.is_rewrite:
            since = self._position_of(self.client_history.departure(history.nodes[shared - 1]))
            replies = sum(message.role is Role.ASSISTANT for message in alignment.old)
            self._has_gone_back = replies > (shared < len(history))  # one reply alone was an errand's
        pruned = surface = without_pruning(self.log, since)
        if alignment.reason is not Reason.COMPACTION:  # what a compaction hides did happen, so its receipt holds
            withdrawn = {old.origin for old in alignment.old} - {message.origin for message in messages[shared:]}
            surface = without_stale_receipts(
                pruned, withdrawn, {edit.target for edit in self.edit_state.edits}, self.log
            )
        self._become(projected(surface, messages, {link.origin for link in path}, self.log), alignment.reason, now)
        self._unbind_after_edits(since, now)
        self._shorten_rollbacks()
        for at in range(min(shared, stop - 1), stop):
            self.client_history.add(
                HistoryNode(position, at, history.nodes[at], history.digests[at], messages[at].origin)
            )
        return surface != pruned

    def _was_edited(self, node: bytes) -> bool:
        origin = _origin(node)
        logged = (old for applied in self.log.changes if applied.change.reason in MANUAL for old in applied.hidden)
        return any(edit.target == origin for edit in self.edit_state.edits) or any(
            old.origin == origin for old in logged
        )

    def _shorten_rollbacks(self) -> None:
        """One that is waiting now ends where the client has gone back to."""
        surface = self.log.surface
        for edit in self.edit_state.edits:
            is_waiting = edit.kind is Kind.ROLLBACK and edit.stage(self.log) is not Stage.APPLIED
            if is_waiting and surface.current(edit.target) and not surface.current(edit.last):
                shorter = structs.replace(edit, last=surface.messages[-1].origin)
                while not self._update(self.edit_state.with_edit(shorter)):
                    pass

    def _is_held(self, message: Message) -> bool:
        """Whether a message stays hidden or edited when the client rewords it."""
        targets = {edit.target for edit in self.edit_state.edits if edit.kind in (Kind.REPLACE, Kind.DELETE)}
        return message.origin in targets or self.log.surface.current(message.origin) is None

    def _become(self, messages: Sequence[Message], reason: Reason, now: float) -> None:
        self.hold(changes_between(self.log.surface.messages, messages, reason, self._new_batch(), now))

    def _unbind_after_edits(self, since: int, now: float) -> None:
        """Reasoning that came back with the pruning from `since` on is not valid beside a later edit."""
        later = (applied.change for applied in self.log.changes if applied.position >= since)
        after_pruning = dropwhile(lambda change: change.reason not in PRUNING, later)
        if any(c.reason in MANUAL or any(m.source is Source.PROMPT for m in c.messages) for c in after_pruning):
            self._unbind(now)

    def _unbind(self, now: float) -> None:
        if self.capabilities.binds_reasoning:
            self.hold(drop_reasoning(self.log.surface, self._new_batch(), now))

    def _new_batch(self) -> str:
        return short_id("client", str(len(self.log.entries)))

    def _position_of(self, serial: int) -> int:
        return (
            self.client_history.links[serial].position
            if serial < len(self.client_history.links)
            else len(self.log.entries)
        )

    def _inherited(self, edit: Edit) -> Edit | None:
        if edit.id in self.log.batches:
            return edit
        if edit.target and edit.target not in self.log.versions:
            return None
        if edit.kind is Kind.ROLLBACK and edit.last not in self.log.versions:
            edit = structs.replace(edit, last=self.log.surface.messages[-1].origin)
        return structs.replace(edit, swaps=None)

    def _read(self, start: int) -> Sequence[Entry]:
        entries, links, profile = self.store.tail(self.key, start, len(self.client_history.links))
        for link in links:
            self.client_history.add(link)
        self._stored_links += len(links)
        if profile:
            self.describe(profile)
            self.capabilities = replace(self.capabilities, restore_tool=profile.restore_tool)
        return entries

    def _write(self, start: int, entries: Sequence[Entry]) -> None:
        links = self.client_history.links[self._stored_links :]
        if entries or links:
            self.store.advance(self.key, start, entries, self._stored_links, links, self.profile)
            self._stored_links += len(links)


def _named(message: Message, node: bytes, now: float) -> Message:
    return structs.replace(message, id=_origin(node), origin=_origin(node), time=now)


def _origin(node: bytes) -> str:
    return short_id(node.hex())
