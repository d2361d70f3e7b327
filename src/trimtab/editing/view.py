"""The surface as the page shows it: with previews and queued edits laid over it."""

from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

from trimtab.context.change import Change, Refusal
from trimtab.context.check import HostCapabilities
from trimtab.context.log import Log
from trimtab.context.message import Message, Source
from trimtab.context.surface import Surface
from trimtab.editing.planning import plan
from trimtab.editing.state import Edit, EditState, Kind, Stage, in_force

SYSTEM_SEGMENT = "seg-system"
TRASH_SIZE = 50


class Row(Struct, gc=False):
    message: Message
    edit: Edit | None = None  # the latest manual edit that made or hides it
    hidden: bool = False  # by a delete or rollback that is not logged yet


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
        self.log, self.edit_state = log, edit_state
        self.edits: list[Edit] = in_force(edit_state.edits) if with_previews else edit_state.real_edits
        start = earlier if earlier and earlier.edits == self.edits[: len(earlier.edits)] else None
        self.surface: Surface = Surface(start.surface if start else log.surface)
        self._authors: dict[str, Edit] = dict(start._authors) if start else {}  # by origin
        # What an unlogged placeholder hides, by its id.
        self._ghosts: dict[str, list[Message]] = dict(start._ghosts) if start else {}
        self.previews: list[Edit] = list(start.previews) if start else []  # those that make a difference
        for edit in self.edits[len(start.edits) if start else 0 :]:
            if edit.stage(log) is Stage.APPLIED:
                self._credit(edit, [origin for swap in edit.swaps or () for origin in swap.after])
                continue
            try:
                changes = plan(edit, edit_state, self.surface, log, capabilities)
            except Refusal:
                continue  # its segment has gone; a queued edit says so at its step
            for change in changes:
                self._overlay(edit, change)
            if not edit.queued and (changes or edit.kind is Kind.PROMPT):
                self.previews.append(edit)

    @cached_property
    def rows(self) -> list[Row]:
        """The system prompt first and once, in its newest version. A row's position is its `turn_index`."""
        prompts = [message for message in self.surface if message.source is Source.PROMPT]
        rows = [self._prompt_row(prompts[-1])] if prompts else []
        for message in self.surface:
            if message.id in self._ghosts:
                rows += self._ghost_rows(message)
            elif message.source is not Source.PROMPT:
                rows.append(Row(message, self._authors.get(message.origin)))
        return rows

    @property
    def trash(self) -> list[Message]:
        """What deletes hid, oldest first."""
        logged = [
            self.log.messages[message_id]
            for edit in self.edits
            if edit.kind is Kind.DELETE and not edit.final and edit.stage(self.log) is Stage.APPLIED
            for swap in edit.swaps or ()
            for message_id in swap.before
            if message_id in self.log.messages and self.log.messages[message_id].origin not in swap.after
        ]
        waiting = [row.message for row in self.rows if row.hidden and row.edit and row.edit.kind is Kind.DELETE]
        return [*logged, *waiting][-TRASH_SIZE:]

    @property
    def head(self) -> str:
        """`live`, or the snapshot that the latest edit restored."""
        return self.edits[-1].target if self.edits and self.edits[-1].kind is Kind.RESTORE else "live"

    def segment_id(self, message: Message) -> str:
        return SYSTEM_SEGMENT if message.source is Source.PROMPT else f"seg-{self.log.seq(message)}"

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

    def _overlay(self, edit: Edit, change: Change) -> None:
        hidden = self.surface.apply(change)
        origins = [message.origin for message in change.messages]
        self._credit(edit, origins)
        if edit.kind in (Kind.DELETE, Kind.ROLLBACK):
            self._ghosts[change.messages[-1].id] = [message for message in hidden if message.origin not in origins]

    def _credit(self, edit: Edit, origins: list[str]) -> None:
        # A delete's last message is its placeholder. Any others are the calls that stay.
        self._authors.update(dict.fromkeys(origins[-1:] if edit.kind is Kind.DELETE else origins, edit))

    def _ghost_rows(self, placeholder: Message) -> Iterator[Row]:
        for message in self._ghosts[placeholder.id]:
            if message.id in self._ghosts:
                yield from self._ghost_rows(message)
            else:
                yield Row(message, self._authors[placeholder.origin], hidden=True)

    def _prompt_row(self, logged: Message) -> Row:
        override = next((edit for edit in reversed(self.edits) if edit.kind is Kind.PROMPT), None)
        if override:
            return Row(logged.with_text(override.content, id=logged.id), override)
        overrides = {edit.content for edit in self.edit_state.edits if edit.kind is Kind.PROMPT}
        if logged.text in overrides:  # undone, and the host has not written its own prompt again yet
            own = next((prompt for prompt in reversed(self.log.prompts) if prompt.text not in overrides), logged)
            return Row(own, next((edit for edit in reversed(self.edits) if edit.reverts), None))
        return Row(logged)
