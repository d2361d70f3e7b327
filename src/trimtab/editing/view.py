"""The surface as the page shows it: with previews and queued edits laid over it, and without redacted secrets."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from msgspec import Struct

from trimtab.context.change import Change, Refusal
from trimtab.context.check import HostCapabilities
from trimtab.context.log import Log
from trimtab.context.message import Message, Source
from trimtab.context.surface import Surface
from trimtab.editing.host_sections import sections_in, without_sections
from trimtab.editing.planning import plan
from trimtab.editing.prompt import merge_prompt
from trimtab.editing.redacted_log import redacted_log
from trimtab.editing.returned_reads import without_copies
from trimtab.editing.reversal import hidden_by
from trimtab.editing.standing import Delivery, origins_in_reach
from trimtab.editing.state import HIDING, REVERSING, Edit, EditKind, EditState, Stage, in_force, with_overrides
from trimtab.editing.unfolding import openings

SYSTEM_SEGMENT = "seg-system"
TRASH_SIZE = 50


class Row(Struct, gc=False):
    message: Message
    edit: Edit | None = None  # The latest manual edit that made the message, or that hides it.
    hidden: bool = False  # A delete or a rollback that is not logged yet hides it.


class View:
    def __init__(
        self,
        log: Log,
        edit_state: EditState,
        capabilities: HostCapabilities,
        *,
        with_previews: bool = True,
        earlier: "View | None" = None,
    ) -> None:
        """`earlier` is a view of the same entries. Planning reads the whole surface, so what it has planned is kept."""
        self.log, self.edit_state = redacted_log(log, edit_state.redactor), edit_state
        self._capabilities = capabilities
        self.edits: list[Edit] = in_force(edit_state.edits) if with_previews else edit_state.real_edits
        self.delivery = Delivery(self.log, edit_state)
        is_continued = earlier and earlier.log is self.log and earlier.edits == self.edits[: len(earlier.edits)]
        start = earlier if is_continued else None
        self.surface: Surface = Surface(start.surface if start else self.log.surface)
        self.previews: list[Edit] = list(start.previews) if start else []  # Only those that make a difference.
        self._authors: dict[str, Edit] = dict(start._authors) if start else {}  # The key is a message's origin.
        # What each placeholder that is not logged yet hides. The key is the placeholder's id.
        self._unlogged: dict[str, list[Message]] = dict(start._unlogged) if start else {}
        self._stranded: set[str] = set(start._stranded) if start else set()  # Waiting edits whose target has gone.
        for edit in self.edits[len(start.edits) if start else 0 :]:
            if edit.stage(self.log) is Stage.APPLIED:
                self._credit(edit, [origin for swap in edit.swaps or () for origin in swap.after])
            else:
                self._overlay(edit, capabilities)

    @cached_property
    def rows(self) -> list[Row]:
        """The newest system prompt comes first. A row's position is its `turn_index`."""
        rows = [self._prompt_row(self._prompts[-1])] if self._prompts else []
        for message in self.surface:
            if message.id in self._unlogged:
                rows += self._hidden_rows(message)
            elif message.source is not Source.PROMPT or message.id in self._earlier_prompt_ids:
                rows.append(Row(message, self._authors.get(message.origin)))
        return rows

    @property
    def trash(self) -> list[Message]:
        """What deletes hid, oldest first."""
        deletes = (
            edit for edit in self.edits if edit.kind is EditKind.DELETE and edit.stage(self.log) is Stage.APPLIED
        )
        logged = [message for edit in deletes for swap in edit.swaps or () for message in hidden_by(swap, self.log)]
        waiting = [row.message for row in self.rows if row.hidden and row.edit and row.edit.kind is EditKind.DELETE]
        return [*logged, *waiting][-TRASH_SIZE:]

    @cached_property
    def placeholders(self) -> dict[str, str]:
        """For each message that a logged delete or rollback hides, its placeholder in view. Both are origins."""
        found: dict[str, str] = {}
        for edit in reversed(self.edits):
            for swap in edit.swaps or () if edit.kind in HIDING else ():
                placeholder = found.get(swap.after[-1], swap.after[-1])
                found |= {message.origin: placeholder for message in hidden_by(swap, self.log)}
        return found

    def stands(self, edit: Edit) -> bool:
        """False once a rewind or a compaction has taken out of the context all that the edit changed."""
        if edit.kind is EditKind.PROMPT or (edit.kind in REVERSING and not edit.swaps):
            return True
        if edit.stage(self.log) is not Stage.APPLIED:
            return edit.id not in self._stranded
        shown = (swap.after[-1:] if edit.kind in HIDING else swap.after for swap in edit.swaps or ())
        is_in_reach = any(origin in self._origins_in_reach for origins in shown for origin in origins)
        return is_in_reach or self._reverts_override(edit)

    def is_with_host(self, edit: Edit) -> bool:
        """Whether it is too late simply to drop the edit."""
        if edit.kind is EditKind.PROMPT and edit.queued:
            is_logged = any(edit.shows_in(prompt.text) for prompt in self._prompts[-1:])
            is_reverted = edit not in self.edit_state.real_edits
            return is_logged or is_reverted or self.delivery.stage(edit) is Stage.APPLIED
        return edit.stage(self.log) in (Stage.SENT, Stage.APPLIED)

    @property
    def next_undo(self) -> Edit | None:
        latest = next(
            (edit for edit in reversed(self.edits) if edit.kind is not EditKind.UNDO and self.stands(edit)), None
        )
        return None if latest is None or latest.final else latest

    def edits_of(self, message: Message) -> list[Edit]:
        """The edits that a revert of this message or placeholder takes back."""
        if self.segment_id(message) == SYSTEM_SEGMENT:
            return [edit for edit in self.edits if edit.kind is EditKind.PROMPT]
        edits = self._edits_by_origin.get(message.origin, [])
        # A hidden message comes back as it was hidden. Taking back its rewording is a further choice.
        return [edit for edit in edits if edit.kind in HIDING] or edits

    @cached_property
    def host_sections(self) -> list[str]:
        """The parts of the system prompt that no override changes."""
        prompt = self.find(SYSTEM_SEGMENT)
        return sections_in(prompt.message.text, self._capabilities.passing_sections) if prompt else []

    def editable_text(self, message: Message) -> str:
        """What an editor starts with: a trimmed result's original, or the prompt without the host's sections."""
        if self.segment_id(message) == SYSTEM_SEGMENT:
            return without_sections(message.text, self.host_sections)
        return self.log.whole(message).text

    @property
    def head(self) -> str:
        """`live`, or the snapshot that the latest edit restored."""
        return self.edits[-1].target if self.edits and self.edits[-1].kind is EditKind.RESTORE else "live"

    def segment_id(self, message: Message) -> str:
        is_prompt = message.source is Source.PROMPT and message.id not in self._earlier_prompt_ids
        return SYSTEM_SEGMENT if is_prompt else f"seg-{self.log.seq(message)}"

    def find(self, segment_id: str) -> Row | None:
        """The id of an earlier version still finds its message."""
        if segment_id == SYSTEM_SEGMENT:
            return self.rows[0] if self.rows and self.rows[0].message.source is Source.PROMPT else None
        named = self.named(segment_id)
        return next((row for row in self.rows if row.message.origin == named.origin), None) if named else None

    def named(self, segment_id: str) -> Message | None:
        """The logged version with this id, in view or not."""
        prefix, _, seq = segment_id.partition("-")
        return self.log.by_seq(int(seq)) if prefix == "seg" and seq.isdecimal() and len(seq) < 20 else None

    @cached_property
    def _prompts(self) -> list[Message]:
        return [message for message in self.surface if message.source is Source.PROMPT]

    @cached_property
    def _earlier_prompt_ids(self) -> set[str]:
        """DSH may add a changed prompt at the end, so as to keep the cache, and then sends both."""
        return {prompt.id for prompt in self._prompts[:-1]}

    @cached_property
    def _origins_in_reach(self) -> set[str]:
        return origins_in_reach((row.message for row in self.rows), self.edits, self.log)

    @cached_property
    def _edits_by_origin(self) -> dict[str, list[Edit]]:
        found: dict[str, list[Edit]] = {}
        for edit in self.edits:
            origins = [edit.target] if edit.kind is EditKind.REPLACE else []
            for swap in edit.swaps or () if edit.kind in HIDING else ():
                origins.append(swap.after[-1])
                if edit.kind is EditKind.DELETE:
                    origins += (message.origin for message in hidden_by(swap, self.log))
            for origin in origins:
                found.setdefault(origin, []).append(edit)
        for row in self.rows:
            if row.hidden and row.edit and row.edit not in found.setdefault(row.message.origin, []):
                found[row.message.origin].append(row.edit)
        return found

    def _reverts_override(self, edit: Edit) -> bool:
        return any(old.kind is EditKind.PROMPT and old.id in edit.reverts for old in self.edit_state.edits)

    def _overlay(self, edit: Edit, capabilities: HostCapabilities) -> None:
        changes: tuple[Change, ...] = ()
        for opening in openings(edit, self.edit_state, self.surface, self.log, capabilities):
            self.surface.apply(opening)
        for withdrawal in without_copies(edit, self.surface, self.log):
            self.surface.apply(withdrawal)
        with suppress(Refusal):  # Its segment has gone. A queued edit says so at its step.
            changes = plan(edit, self.edit_state, self.surface, self.log, capabilities)
        for change in changes:
            hidden = self.surface.apply(change)
            origins = [message.origin for message in change.messages]
            self._credit(edit, origins)
            if edit.kind in HIDING:
                self._unlogged[change.messages[-1].id] = [old for old in hidden if old.origin not in origins]
        if not changes and edit.kind is not EditKind.PROMPT and not self._reverts_override(edit):
            self._stranded.add(edit.id)
        elif not edit.queued:
            self.previews.append(edit)

    def _credit(self, edit: Edit, origins: list[str]) -> None:
        if edit.kind is EditKind.DELETE:  # Its last message is its placeholder. Any others are the calls that stay.
            origins = origins[-1:]
        elif edit.kind is EditKind.REVERT:  # Other edits in the same step stay in force.
            origins = [origin for origin in origins if origin not in self._authors or origin == edit.target]
        self._authors.update(dict.fromkeys(origins, edit))

    def _hidden_rows(self, placeholder: Message) -> Iterator[Row]:
        for message in self._unlogged[placeholder.id]:
            if message.id in self._unlogged:
                yield from self._hidden_rows(message)
            else:
                yield Row(message, self._authors[placeholder.origin], hidden=True)

    def _prompt_row(self, logged: Message) -> Row:
        """The log has the prompt as it was last sent. This is the prompt as it will be sent next."""
        overrides = [edit for edit in self.edits if edit.kind is EditKind.PROMPT]
        text, author = logged.text, overrides[-1] if overrides else None
        for old in reversed(self.edit_state.edits):
            if old.kind is EditKind.PROMPT and old.queued and old not in overrides and old.shows_in(text):
                text = self._without_override(old, text)
                author = author or next((edit for edit in reversed(self.edits) if old.id in edit.reverts), None)
        carried_count = max((count for count, edit in enumerate(overrides, 1) if edit.shows_in(text)), default=0)
        text = with_overrides(text, overrides[carried_count:]).text
        return Row(logged if text == logged.text else logged.with_text(text, id=logged.id), author)

    def _without_override(self, override: Edit, text: str) -> str:
        if override.base is not None:
            return merge_prompt(override.content, override.base, text).text
        own = (prompt.text for prompt in reversed(self.log.prompts) if not self.edit_state.is_overridden(prompt.text))
        return next(own, text)
