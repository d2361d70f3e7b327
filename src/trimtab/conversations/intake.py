"""Bringing a session's log to the history that its client has just sent.

Most often the history only adds messages. Otherwise the client has gone back or compacted, and that is logged as a
change of the host's. A message that the client keeps also keeps its origin, so its edits, pins and cuts stay with it.
"""

import time
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from msgspec import structs

from trimtab.context.change import MANUAL, PRUNING, Reason
from trimtab.context.message import Message, Reasoning, Role, Source, Text, short_id, without_reasoning
from trimtab.context.redaction import REDACTED, Redactor
from trimtab.conversations.describing import Incoming
from trimtab.conversations.reasoning import drop_reasoning
from trimtab.editing.reversal import without_abandoned
from trimtab.editing.state import EditKind, Stage
from trimtab.formats.wire import CHAT
from trimtab.formats.wire.history import History, digest_of, node_after
from trimtab.matching.alignment import (
    changes_between,
    projected,
    stood_for,
    without_any_pruning,
    without_pruning,
    without_stale_folds,
    without_stale_receipts,
)
from trimtab.matching.client_history import HistoryNode
from trimtab.matching.comparison import Comparison, origin_at, was_edited
from trimtab.sessions.session import Session

PROMPT_ORIGIN = short_id("system prompt")
AFTER_OUTAGE_S = 600


class Intake:
    """It only buffers entries. The step that follows stores them."""

    def __init__(self, session: Session, now: float) -> None:
        self._session, self._now = session, now
        self.has_gone_back = False  # The history is a retry or a rewind, and so starts as an earlier request did.

    def receive(self, prompt: str, history: History, *, has_replicas: bool = False) -> None:
        session = self._session
        if not session.log.entries:
            self._set_prompt(prompt)
        comparison = Comparison(session, history)
        has_foreign_reasoning = self._has_foreign_replies(comparison, has_replicas)
        has_left = comparison.shared < len(session.client_history.path)
        has_opened_receipt = has_left and self._realign(comparison)
        for at in range(len(session.client_history.path), len(history)):
            self.append(history.pieces[at].message, history.digests[at])
        # This comes last, since a reply that has just come in is bound to the receipt too.
        if has_opened_receipt or has_foreign_reasoning or (has_left and self._keeps_stale_reasoning(comparison)):
            self.drop_bound_reasoning()
            session.describe(has_foreign_reply=False)
        self._set_prompt(prompt)

    def append(self, message: Message, digest: bytes | None = None) -> None:
        log, client = self._session.log, self._session.client_history
        digest = digest or digest_of(message)
        node_hash = node_after(client.tip, digest)
        named = self._named(message, node_hash)
        client.add(HistoryNode(len(log.entries), len(client.path), node_hash, digest, named.origin))
        self._session.extend([log.messages.get(named.id, named)])

    def add_reply(self, message: Message) -> None:
        """Show a reply at once. If the client sends it back in another form, that is one more rewrite."""
        # The same reply may have been edited on a branch that was left. The next request returns to that branch.
        if not was_edited(self._session, node_after(self._session.client_history.tip, digest_of(message))):
            self.append(message)

    def withdraw_pruning(self, since: int) -> bool:
        """Take back the batches that were logged from this position on, and say whether there were any."""
        log = self._session.log
        messages = without_pruning(log, since)
        if messages == log.surface.messages:
            return False
        self._become(messages, Reason.HOST)
        self._drop_reasoning_beside_edits(since)
        return True

    def withdraw_all_pruning(self) -> None:
        self._become(unpruned(self._session), Reason.HOST)

    def drop_bound_reasoning(self) -> None:
        if self._session.capabilities.binds_reasoning:
            self._session.extend(drop_reasoning(self._session.log.surface, self._new_batch(), self._now))

    def follow_redactions(self, request: Incoming) -> None:
        """Signed reasoning cannot be altered, so it goes if it holds a secret. So does what is bound to a secret."""
        session, redactor = self._session, self._session.edit_state.redactor
        if (version := session.cursor.redactions_version) != session.profile.sent_redactions:
            session.describe(sent_redactions=version)
            # The log still shows the marker where a redaction was lifted.
            if redactor.json(request.body) is not request.body or any(map(_shows_marker, session.log.surface)):
                self.drop_bound_reasoning()
        if not redactor or request.dialect is CHAT:  # There reasoning is plain text, apart from what `Outgoing` drops.
            return
        # A model that has seen the marker may write it too, so only the client's own copy can tell.
        sent = zip(session.client_history.path, request.history.messages, strict=True)
        origins = {node.origin for node, one in sent if one.has_reasoning and _reasons_with_secret(one, redactor)}
        shown = filter(None, map(session.log.surface.current, sorted(origins)))
        if changes := drop_reasoning(shown, self._new_batch(), self._now):
            session.extend(changes)
            self.drop_bound_reasoning()

    def _has_foreign_replies(self, comparison: Comparison, has_replicas: bool) -> bool:
        """Whether a new reply may have answered a request with other changes than this log has."""
        session, client, last = self._session, self._session.client_history, comparison.last_shared_hash
        if session.profile.has_foreign_reply:
            return True
        # A conversation that began in an outage reaches the store only now, with replies from several replicas.
        follows_outage = time.monotonic() - session.store.database.last_outage < AFTER_OUTAGE_S
        if not (has_replicas or session.log.changes) or not (last or session.storage.is_provisional or follows_outage):
            return False
        history, shared = comparison.history, comparison.shared
        replies = {
            at - shared
            for at in range(shared, len(history))
            if history.pieces[at].message.role is Role.ASSISTANT and history.nodes[at] not in client
        }
        if shared < len(client.path):
            return has_replicas and bool(replies.difference(comparison.alignment.same, comparison.alignment.altered))
        since = client.arrival(last) if last else 0
        logged_requests = takewhile(lambda sent: sent.position > since, reversed(session.log.requests))
        return len(replies) > len(list(logged_requests))

    def _keeps_stale_reasoning(self, comparison: Comparison) -> bool:
        """Whether a compaction has left reasoning behind its summary. An untouched history still goes as it came."""
        session, alignment = self._session, comparison.alignment
        if alignment.summary_at < 0 or not any(one.has_reasoning for one in alignment.new[alignment.summary_at :]):
            return False
        return session.edit_state.removes_text or any(one.change.reason in PRUNING for one in session.log.changes)

    def _set_prompt(self, own: str) -> None:
        session, surface = self._session, self._session.log.surface
        merged = session.edit_state.prompt_for(own)
        if merged and merged.withheld:
            session.report("prompt_changed", "\n".join(merged.withheld))
        else:
            session.resolve("prompt_changed")
        text, old = merged.text if merged else session.edit_state.redactor.text(own), surface.current(PROMPT_ORIGIN)
        if text == (old.text if old else ""):
            return
        new = Message(
            id=short_id(text), origin=PROMPT_ORIGIN, role=Role.SYSTEM, source=Source.PROMPT, blocks=(Text(text),)
        )
        if not surface.messages:
            session.extend([new])
            return
        others = surface.messages[1:] if old else surface.messages
        self._become([new, *others] if text else others, Reason.HOST)
        if merged or (old and session.edit_state.is_overridden(old.text)):
            self.drop_bound_reasoning()

    def _realign(self, comparison: Comparison) -> bool:
        """Log that the client has left a part of its history. Return whether that opened a receipt or a fold."""
        session, log, client = self._session, self._session.log, self._session.client_history
        history, shared, alignment = comparison.history, comparison.shared, comparison.alignment
        kept = self._kept_messages(comparison)
        position = since = len(log.entries)
        if shared and not alignment.is_rewrite:
            since = position_after(session, client.departure(history.nodes[shared - 1]))
            dropped_replies = sum(message.role is Role.ASSISTANT for message in alignment.old)
            # Dropping a single reply and going on is a side request, such as for a title, and not a rewind.
            self.has_gone_back = dropped_replies > (1 if shared < len(history) else 0)
        with_receipts = without_pruning(log, since)
        withdrawn = {old.origin for old in alignment.old} - {message.origin for message in kept[shared:]}
        surface = without_stale_folds(with_receipts, withdrawn, log)
        if alignment.reason is not Reason.COMPACTION:  # After a compaction, the receipts are still true.
            surface = without_stale_receipts(
                surface, withdrawn, {edit.target for edit in session.edit_state.edits}, log
            )
        self._become(projected(surface, kept, {node.origin for node in client.path}, log), alignment.reason)
        self._drop_reasoning_beside_edits(since)
        self._shorten_rollbacks({message.origin for message in kept})
        for at in range(min(shared, len(kept) - 1), len(kept)):
            client.add(HistoryNode(position, at, history.nodes[at], history.digests[at], kept[at].origin))
        return surface != with_receipts

    def _kept_messages(self, comparison: Comparison) -> list[Message]:
        """The history up to the last message that the session has had before, with the origins that those have."""
        session, history = self._session, comparison.history
        shared, alignment = comparison.shared, comparison.alignment
        reworded = {at: old for at, old in alignment.altered.items() if self._outlasts_rewording(alignment.old[old])}
        known = alignment.same | reworded
        kept = [session.log.messages[node.origin] for node in session.client_history.path[:shared]]
        for at in range(max([alignment.summary_at, *alignment.same, *alignment.altered]) + 1):
            new = alignment.new[at]
            kept.append(alignment.old[known[at]] if at in known else self._named(new, history.nodes[shared + at]))
        return kept

    def _outlasts_rewording(self, message: Message) -> bool:
        """Whether a message stays hidden or edited when the client sends it in other words."""
        edits = self._session.edit_state.edits
        is_target = any(
            edit.target == message.origin and edit.kind in (EditKind.REPLACE, EditKind.DELETE) for edit in edits
        )
        return is_target or self._session.log.surface.current(message.origin) is None

    def _shorten_rollbacks(self, kept_origins: set[str]) -> None:
        """Each rollback now ends where the client has gone back to."""
        session, surface = self._session, self._session.log.surface
        rollbacks = [edit for edit in session.edit_state.edits if edit.kind is EditKind.ROLLBACK]
        behind = stood_for(session.log) if rollbacks else {}

        def is_in_history(origin: str) -> bool:
            return not kept_origins.isdisjoint(behind.get(origin, {origin}))

        for edit in rollbacks:
            shorter = edit
            if edit.stage(session.log) is Stage.APPLIED:
                shorter = without_abandoned(edit, is_in_history, session.log)
            elif surface.current(edit.target) and not surface.current(edit.last):
                shorter = structs.replace(edit, last=surface.messages[-1].origin)
            if shorter != edit:
                session.set_edit_state(session.edit_state.with_edit(shorter))

    def _drop_reasoning_beside_edits(self, since: int) -> None:
        """Taking a batch back also brings its reasoning back, which is not valid if an edit has come since."""
        later = (applied.change for applied in self._session.log.changes if applied.position >= since)
        for change in dropwhile(lambda change: change.reason not in PRUNING, later):
            if change.reason in MANUAL or any(message.source is Source.PROMPT for message in change.messages):
                self.drop_bound_reasoning()
                return

    def _become(self, messages: Sequence[Message], reason: Reason) -> None:
        before = self._session.log.surface.messages
        self._session.extend(changes_between(before, messages, reason, self._new_batch(), self._now))

    def _new_batch(self) -> str:
        return short_id("client", str(len(self._session.log.entries)))

    def _named(self, message: Message, node_hash: bytes) -> Message:
        origin = origin_at(node_hash)
        return structs.replace(message, id=origin, origin=origin, time=self._now)


def unpruned(session: Session) -> list[Message]:
    """The surface with only a person's edits, and with the cuts that those have built on."""
    messages = without_any_pruning(session.log)
    return list(map(without_reasoning, messages)) if session.capabilities.binds_reasoning else messages


def _shows_marker(message: Message) -> bool:
    return REDACTED in message.text or any(REDACTED in call.arguments for call in message.calls)


def _reasons_with_secret(reply: Message, redactor: Redactor) -> bool:
    return any(redactor.text(block.text) is not block.text for block in reply.blocks if isinstance(block, Reasoning))


def position_after(session: Session, node_count: int) -> int:
    """The log's length at the last moment when the client's history had only so many nodes."""
    nodes = session.client_history.nodes
    return nodes[node_count].position if node_count < len(nodes) else len(session.log.entries)
