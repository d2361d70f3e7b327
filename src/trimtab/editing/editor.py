"""Operations, carried out on a session's edit state."""

from dataclasses import dataclass
from typing import Any

from msgspec import structs

from trimtab.context.carriers import is_bare_notification
from trimtab.context.change import PRUNING, Change, Refusal
from trimtab.context.check import HostCapabilities, check
from trimtab.context.message import Message, Role, Source, short_id
from trimtab.context.originals import behind
from trimtab.context.redaction import REDACTED, Redaction, Redactor
from trimtab.editing import operations as ops
from trimtab.editing.host_sections import sections_in, without_sections
from trimtab.editing.operations import Notice
from trimtab.editing.planning import digest, plan
from trimtab.editing.quoting import quote_text
from trimtab.editing.snapshots import with_restore, with_snapshot
from trimtab.editing.state import Edit, EditKind, EditState
from trimtab.editing.taking_back import after_reset, after_revert, after_undo, difference
from trimtab.editing.unfolding import openings, origins_brought_back
from trimtab.editing.view import SYSTEM_SEGMENT, Row, View

NOT_LIVE = Notice("warn", "session_not_live")
WARNINGS = ("nothing_to_undo", "nothing_to_revert", "undo_unavailable", NOT_LIVE.code)  # Any other refusal is an error.


@dataclass(frozen=True)
class Outcome:
    edit_state: EditState
    notice: Notice | None
    changes: tuple[Change, ...] = ()  # What the operation does to the view's surface.


def is_protected(message: Message) -> bool:
    """Only new edits ask this. One that exists is made again whatever its message is now taken to be."""
    if message.role is Role.USER and is_bare_notification(message.text):
        return False
    return message.role is Role.SYSTEM or message.source in (Source.INJECTED, Source.PLACEHOLDER)


class Editor:
    """Performs one operation. `new_id` names the edit or snapshot that it may make."""

    def __init__(self, view: View, capabilities: HostCapabilities, *, realtime: bool, now: float, new_id: str) -> None:
        self.view, self.edit_state, self.log, self.capabilities = view, view.edit_state, view.log, capabilities
        self.realtime, self.for_real = realtime, realtime and capabilities.writable
        self.now, self.new_id = now, new_id

    def perform(self, operation: ops.AnyOperation) -> Outcome:
        is_outdated = operation.expected_edits not in (None, self.edit_state.fingerprint)
        if is_outdated and not isinstance(operation, ops.GetState):
            return Outcome(self.edit_state, Notice("error", "stale_version"))
        try:
            outcome = self._dispatch(operation)
        except Refusal as refusal:
            return Outcome(self.edit_state, Notice("warn" if refusal.code in WARNINGS else "error", refusal.code))
        if outcome.edit_state.redactions and isinstance(operation, ops.Replace | ops.TakeSnapshot):
            return Outcome(outcome.edit_state.redacted(), outcome.notice, outcome.changes)  # The person typed new text.
        return outcome

    def _dispatch(self, operation: ops.AnyOperation) -> Outcome:
        match operation:
            case ops.GetState():
                return Outcome(self.edit_state, None)
            case ops.Replace():
                return self._replace(operation.segment_id, operation.content, operation.base)
            case ops.Delete():
                return self._delete(operation.segment_id)
            case ops.Rollback():
                return self._rollback(operation.turn_index, operation.last_kept)
            case ops.Restore():
                return self._restore(operation.snapshot_id)
            case ops.Reset():
                return Outcome(after_reset(self.view), _ok("reset"))
            case ops.Undo():
                return self._undo()
            case ops.Revert():
                return self._revert(operation.segment_id)
            case ops.Override():
                return self._override(operation.segment_id, operation.value)
            case ops.SetRealtime():
                return self._set_realtime(operation.enabled)
            case ops.TakeSnapshot():
                return Outcome(self._with_snapshot(operation.label), _ok("snapshot_taken"))
            case ops.Pin():
                origin = self._row(operation.segment_id).message.origin
                pins = self.edit_state.pins | {origin} if operation.pinned else self.edit_state.pins - {origin}
                return self._set("pinned" if operation.pinned else "unpinned", pins=pins)
            case ops.BringBack():
                return self._bring_back(operation.segment_id, operation.turn)
            case ops.PruneNow():
                self._require_live()
                return self._set("prune_queued", prune_requested=True)
            case ops.SetPaused():
                return self._set("paused" if operation.paused else "resumed", paused=operation.paused)
            case ops.Redact():
                return self._redact(operation.text)
            case ops.HideTools():  # That choice belongs to a project, and is not part of any session's edit state.
                raise Refusal("tools_fixed")

    def _replace(self, segment_id: str, content: str, base: str | None) -> Outcome:
        if not content.strip():
            raise Refusal("empty_content")  # Providers refuse an empty text block.
        if (named := self.view.named(segment_id)) and (stand_in := self._stand_in_for(named)):
            return self._replace_behind(stand_in, named, content)
        row = self._row(segment_id)
        target = row.message
        if self.view.segment_id(target) == SYSTEM_SEGMENT:
            return self._override_prompt(base or target.text, content)
        if is_protected(target) or len(target.quotes) > 1 or target.source is Source.FOLD:
            raise Refusal("protected_segment")
        if target.calls and not self.capabilities.keeps_roles:  # A preview too, since it could never be applied.
            raise Refusal("unbalanced_edit")
        if content == target.text:
            return Outcome(self.edit_state, _ok("unchanged"))
        seen = digest(target, self.edit_state, self.log) if target.role is Role.TOOL else ""
        later = len(self.view.rows) - 1 - self._index_of(row)
        edit = self._edit(EditKind.REPLACE, target=target.origin, content=content, seen=seen)
        return self._add(edit, _ok("replaced_queued" if self.for_real else "replaced", later=later))

    def _override_prompt(self, seen: str, wanted: str) -> Outcome:
        present = self._row(SYSTEM_SEGMENT).message.text
        sections = sections_in(f"{seen}\n{present}", self.capabilities.passing_sections)
        seen, wanted, present = (without_sections(text, sections) for text in (seen, wanted, present))
        if not wanted.strip():
            raise Refusal("empty_content")
        if wanted in (seen, present):
            return Outcome(self.edit_state, _ok("unchanged"))
        return self._add(self._edit(EditKind.PROMPT, content=wanted, base=seen), _ok("replaced_system"))

    def _stand_in_for(self, message: Message) -> Message | None:
        """What pruning has put in a message's place, perhaps while a person was typing its new text."""
        if self.view.surface.current(message.origin):
            return None
        for fold in (one for one in self.view.surface if one.source is Source.FOLD):
            if any(old.origin == message.origin for old in self.log.originals([fold])):
                return fold
        cuts = (applied.change for applied in self.log.changes if applied.change.reason in PRUNING)
        in_view = filter(None, (self.view.surface.current(new.origin) for cut in cuts for new in cut.messages))
        return next((one for one in in_view if message.origin in {old.origin for old in behind(one, self.log)}), None)

    def _replace_behind(self, stand_in: Message, target: Message, content: str) -> Outcome:
        """The originals come back, with the new text in the target's place."""
        if is_protected(target):
            raise Refusal("protected_segment")
        if content == self.log.whole(target).text:
            return Outcome(self.edit_state, _ok("unchanged"))
        if self._opens_fold(stand_in):
            edit = self._edit(EditKind.REPLACE, target=target.origin, content=content)
            return self._add_behind_fold(edit, _ok("replaced_queued" if self.for_real else "replaced", later=0))
        if not self.capabilities.keeps_roles:  # They would come back as one quote, which cannot be edited.
            originals = (
                old.with_text(content, id=self.new_id) if old.origin == target.origin else old
                for old in behind(stand_in, self.log)
            )
            return self._replace(self.view.segment_id(stand_in), quote_text(stand_in.origin, originals), None)
        opening = self._edit(EditKind.BRING_BACK, target=stand_in.origin)
        self._plan(opening)
        opened = View(self.log, self.edit_state.with_edit(opening), self.capabilities)
        editor = Editor(opened, self.capabilities, realtime=self.realtime, now=self.now, new_id=short_id(self.new_id))
        outcome = editor._replace(self.view.segment_id(target), content, None)
        changes = difference(self.view, View(self.log, outcome.edit_state, self.capabilities))
        return Outcome(outcome.edit_state, outcome.notice, changes)

    def _delete(self, segment_id: str) -> Outcome:
        row, named = self.view.find(segment_id), self.view.named(segment_id)
        if self.for_real and row and row.hidden and row.edit and not row.edit.queued:
            return self._delete_behind_preview(segment_id, row.edit)
        trashed = {message.origin for message in self.view.trash} if row is None else set()
        if (row and row.hidden) or (named and named.origin in trashed):
            return Outcome(self.edit_state, _ok("deleted_queued") if self.for_real else _ok("deleted", count=0))
        if named and not is_protected(named) and self._opens_fold(self._stand_in_for(named)):
            edit = self._edit(EditKind.DELETE, target=named.origin)
            return self._add_behind_fold(edit, _ok("deleted_queued") if self.for_real else _ok("deleted", count=1))
        if row is None:
            raise Refusal("nothing_to_delete")
        if is_protected(row.message):
            raise Refusal("cannot_delete_system")
        typed = [other for other in self.view.rows if self._holds_typed_text(other.message) and not other.hidden]
        if row.message.source is Source.PERSON and row is typed[-1]:
            raise Refusal("cannot_delete_current_user")
        edit = self._edit(EditKind.DELETE, target=row.message.origin)
        changes = self._plan(edit)
        count = sum(len(change.span) - len(change.messages) + 1 for change in changes)
        return self._add(edit, _ok("deleted_queued") if self.for_real else _ok("deleted", count=count), changes)

    def _delete_behind_preview(self, segment_id: str, preview: Edit) -> Outcome:
        """The model still sees what a preview hides. A preview of this very delete has served its purpose."""
        view = View(self.log, self.edit_state.without_edit(preview.id), self.capabilities)
        outcome = Editor(view, self.capabilities, realtime=True, now=self.now, new_id=self.new_id)._delete(segment_id)
        if preview.kind is EditKind.DELETE and not preview.last:
            return outcome
        return Outcome(outcome.edit_state.with_edit(preview), outcome.notice, outcome.changes)

    def _rollback(self, turn_index: int, last_kept: str | None) -> Outcome:
        rows, surface = self.view.rows, self.view.surface
        if last_kept is not None:
            turn_index = self._index_of(self._row(last_kept))
        if turn_index >= len(rows) or rows[turn_index].hidden:
            raise Refusal("invalid_turn")
        kept = rows[turn_index].message
        if turn_index == 0 and kept.source is Source.PROMPT:  # The newest prompt is shown first, wherever it stands.
            kept = next(message for message in surface if message.source is Source.PROMPT)
        last = next(row.message for row in reversed(rows) if not row.hidden)
        edit = self._edit(EditKind.ROLLBACK, target=kept.origin, last=last.origin)
        changes = self._plan(edit)
        after = {message_id for change in changes for message_id in change.span}
        count = sum(row.message.id in after for row in rows)
        notice = _ok("rollback_queued" if self.for_real else "rolled_back", count=count)
        self.edit_state = self._with_snapshot(f"rollback_to_{turn_index}", kept.origin)
        return self._add(edit, notice, changes) if count else Outcome(self.edit_state, notice)

    def _restore(self, snapshot_id: str) -> Outcome:
        snapshot = next((snapshot for snapshot in self.edit_state.snapshots if snapshot.id == snapshot_id), None)
        if snapshot is None:
            raise Refusal("snapshot_not_found")
        later = tuple(edit.id for edit in self.edit_state.edits if edit.id not in snapshot.edit_ids)
        edit = self._edit(EditKind.RESTORE, target=snapshot.id, reverts=later)
        # It is planned on the log's surface, which lacks the previews that it cancels.
        changes = plan(edit, self.edit_state, self.log.surface, self.log, self.capabilities)
        notice = NOT_LIVE if self.realtime and not self.for_real else _ok("restored")
        return Outcome(with_restore(self.edit_state, snapshot, edit), notice, changes)

    def _undo(self) -> Outcome:
        edit_state = after_undo(self.view, self._edit(EditKind.UNDO))
        for undo in (edit for edit in edit_state.edits if edit.id == self.new_id and not self.capabilities.keeps_roles):
            if openings(undo, edit_state, self.view.surface, self.log, HostCapabilities()):
                raise Refusal("behind_fold")
        return self._taken_back(edit_state, "undone", "undone_queued")

    def _revert(self, segment_id: str) -> Outcome:
        edit_state = after_revert(self.view, segment_id, self._edit(EditKind.REVERT), self.capabilities)
        return self._taken_back(edit_state, "reverted", "revert_queued")

    def _taken_back(self, edit_state: EditState, code_if_dropped: str, code_if_queued: str) -> Outcome:
        is_queued = any(edit.id == self.new_id for edit in edit_state.edits)
        if is_queued and not self.capabilities.writable:
            raise Refusal("undo_unavailable")
        changes = difference(self.view, View(self.log, edit_state, self.capabilities))
        edit_state = structs.replace(edit_state, apply_error=None)
        return Outcome(edit_state, _ok(code_if_queued if is_queued else code_if_dropped), changes)

    def _override(self, segment_id: str, value: str | None) -> Outcome:
        origin = self._row(segment_id).message.origin
        kept = {key: verdict for key, verdict in self.edit_state.verdicts.items() if key != origin}
        if value is None:
            return self._set("override_cleared", verdicts=kept)
        if value not in ops.EFFECTIVENESS:
            raise Refusal("invalid_effectiveness")
        return Outcome(
            structs.replace(self.edit_state, verdicts=kept | {origin: value}), _ok("override_set", value=value)
        )

    def _set_realtime(self, enabled: bool) -> Outcome:
        edit_state = self.edit_state if enabled == self.realtime else structs.replace(self.edit_state, realtime=enabled)
        count = len(self.view.previews)
        if not enabled:
            return Outcome(edit_state, _ok("realtime_off"))
        if not self.capabilities.writable:
            return Outcome(edit_state, NOT_LIVE if count else _ok("realtime_on"))
        for preview in filter(self._is_behind_closed_fold, edit_state.edits):
            edit_state = edit_state.with_dropped(preview.id, "behind_fold")
        # The previews go behind the edits that are real already, since they will be logged in that order.
        real = [edit for edit in edit_state.edits if edit.queued]
        queued = [structs.replace(edit, queued=True, time=self.now) for edit in edit_state.edits if not edit.queued]
        notice = _ok("realtime_on_queued", count=count) if count else _ok("realtime_on")
        return Outcome(structs.replace(edit_state, edits=(*real, *queued)), notice)

    def _bring_back(self, segment_id: str, turn: str) -> Outcome:
        self._require_live()
        target = self._row(segment_id).message
        edit = structs.replace(self._edit(EditKind.BRING_BACK, target=target.origin, turn=turn), queued=True)
        changes = self._plan(edit)
        origins = {message.origin for change in changes for message in change.messages}
        if target.source is Source.FOLD:
            origins = origins_brought_back(target, turn, self.log)
        edit = structs.replace(edit, pins=frozenset(origins - self.edit_state.pins))
        self.edit_state = structs.replace(self.edit_state, pins=self.edit_state.pins | origins)
        return self._add(edit, _ok("bring_back_queued"), changes)

    def _redact(self, text: str) -> Outcome:
        redaction = Redaction.of(text)
        if self.edit_state.redactor.text(text.strip()) == REDACTED:
            return Outcome(self.edit_state, _ok("redacted_already"))
        redactor = Redactor([redaction])
        origins = {message.origin for message in self.log.messages.values() if redactor.message(message) is not message}
        return Outcome(self.edit_state.with_redactions([redaction]), _ok("redacted", count=len(origins)))

    def _require_live(self) -> None:
        if not self.capabilities.writable:
            raise Refusal(NOT_LIVE.code)

    def _row(self, segment_id: str) -> Row:
        row = self.view.find(segment_id)
        if row is None:
            raise Refusal("segment_gone" if self.view.named(segment_id) else "segment_not_found")
        if row.hidden:
            raise Refusal("segment_gone")
        return row

    def _index_of(self, row: Row) -> int:
        return next(at for at, other in enumerate(self.view.rows) if other is row)

    def _edit(self, kind: EditKind, **fields: Any) -> Edit:
        return Edit(id=self.new_id, kind=kind, time=self.now, queued=self.for_real, **fields)

    def _plan(self, edit: Edit) -> tuple[Change, ...]:
        changes = plan(edit, self.edit_state, self.view.surface, self.log, self.capabilities)
        check(changes, self.view.surface, HostCapabilities(), log=self.log)  # Roles are dropped only when it is sent.
        return changes

    def _add(self, edit: Edit, notice: Notice, changes: tuple[Change, ...] | None = None) -> Outcome:
        changes = self._plan(edit) if changes is None else changes
        edit_state = structs.replace(self.edit_state.with_edit(edit), apply_error=None)
        return Outcome(edit_state, NOT_LIVE if self.realtime and not self.for_real else notice, changes)

    def _opens_fold(self, stand_in: Message | None) -> bool:
        """A host that cannot open a fold must say so, since the fold may still quote the text."""
        is_fold = stand_in is not None and stand_in.source is Source.FOLD
        if is_fold and not self.capabilities.keeps_roles:
            raise Refusal("behind_fold")
        return is_fold

    def _is_behind_closed_fold(self, edit: Edit) -> bool:
        """Whether it is a previewed delete whose message has been folded since, in a host that cannot open a fold."""
        if edit.queued or edit.kind is not EditKind.DELETE or self.capabilities.keeps_roles:
            return False
        return bool(openings(edit, self.edit_state, self.log.surface, self.log, HostCapabilities()))

    def _holds_typed_text(self, message: Message) -> bool:
        held = self.log.quoted(message) if message.source is Source.FOLD else [message]
        return any(one.source is Source.PERSON for one in held)

    def _add_behind_fold(self, edit: Edit, notice: Notice) -> Outcome:
        """The view opens the turn that the edit reaches into."""
        edited = View(self.log, self.edit_state.with_edit(edit), self.capabilities)
        return self._add(edit, notice, difference(self.view, edited))

    def _set(self, code: str, **fields: Any) -> Outcome:
        return Outcome(structs.replace(self.edit_state, **fields), _ok(code))

    def _with_snapshot(self, label: str, rollback_target: str = "") -> EditState:
        snapshot_id = f"snap-{self.new_id}"
        return with_snapshot(self.view, id=snapshot_id, label=label, now=self.now, rollback_target=rollback_target)


def _ok(code: str, **params: str | int) -> Notice:
    return Notice("ok", code, params or None)
