"""Making a person's edits again where removed messages come back under new origins.

That happens when a client writes its history out differently or compacts it, and when a forgotten session is resumed.
It also happens where a client goes back to before the receipt or the fold on which a person made an edit.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from msgspec import structs

from trimtab.context.compaction import summary_part
from trimtab.context.message import Message, Role, short_id
from trimtab.editing.state import Edit, EditKind, Stage
from trimtab.editing.unfolding import uncovered_positions
from trimtab.editing.view import View
from trimtab.matching.fingerprints import Passage
from trimtab.matching.match import Threads
from trimtab.matching.recognition import Fit, Recogniser, Removal, removed_positions
from trimtab.matching.traces import removed_origins, traces_of
from trimtab.sessions.session import Session

FORGOTTEN_WORDING = "(the user removed this text)"


class Follower:
    """Make it before the session takes in a history, and call `follow` afterwards."""

    def __init__(
        self,
        session: Session,
        removals: Sequence[Removal],
        threads: Threads,
        wording_of: Callable[[Removal], str | None],
    ) -> None:
        """`wording_of` gives the words that a person put in a message's place, unless those were forgotten."""
        self._session, self._removals, self._threads, self._wording_of = session, removals, threads, wording_of
        self._old = self._client_messages()
        self._was_removed = removed_origins(session.log, session.edit_state)

    def follow(self, sent: Sequence[Message], now: float) -> None:
        """`sent` is the history as it came."""
        session, messages = self._session, self._client_messages()
        if not (found := self._returned(messages, sent) | self._uncovered(messages)):
            return
        edits = sorted(self._edits(messages, found, now), key=lambda pair: pair[0].trace.time)
        followed, surface = {removal.trace.edit for removal, _ in edits}, session.log.surface

        def is_overtaken(edit: Edit) -> bool:
            is_waiting = edit.id in followed and edit.stage(session.log) is Stage.QUEUED
            is_gone = surface.current(edit.target) is None
            return is_waiting and is_gone and not uncovered_positions(edit.target, surface, session.log)

        kept = (edit for edit in session.edit_state.edits if not is_overtaken(edit))
        session.set_edit_state(structs.replace(session.edit_state, edits=(*kept, *(edit for _, edit in edits))))

    def _returned(self, messages: Sequence[Message], sent: Sequence[Message]) -> dict[int, Removal]:
        """The positions of the new messages that were removed once, and that nothing hides now."""
        session, old_origins = self._session, {message.origin for message in self._old}
        positions = [at for at, message in enumerate(messages) if message.origin not in old_origins]
        fitting = list(removed_positions(self._removals, Recogniser(messages, positions, self._threads, sent)))
        if not fitting:
            return {}
        earlier = Recogniser(self._old, range(len(self._old)), self._threads)
        origins = {message.origin for message in messages}
        shown = View(session.log, session.edit_state, session.capabilities, with_previews=False).surface
        found = {}
        # A delete wins over a rewording, and a later edit over an earlier one.
        for removal, fit, at in sorted(fitting, key=lambda one: (not one[0].trace.is_reworded, one[0].trace.time)):
            old_fit, old_at = next(iter(earlier.fits(removal)), (None, 0))
            if old_fit and old_fit >= fit:
                # The session has had this message. Either the person has it back, or it is still here and removed.
                twin = self._old[old_at].origin
                if twin not in self._was_removed or twin in origins:
                    continue
            if self._is_strangers_wording(removal, fit):
                continue
            present = shown.current(messages[at].origin)
            if present and not (removal.trace.is_reworded and present.text != messages[at].text):
                found[at] = removal
        return found

    def _uncovered(self, messages: Sequence[Message]) -> dict[int, Removal]:
        """The positions of the old messages whose edited receipt or fold was left behind by a rewind or a fork."""
        session, old_origins = self._session, {message.origin for message in self._old}
        own_edits, is_fork = {edit.id for edit in session.edit_state.edits}, not session.cursor.revision
        covered = {
            removal.trace.origin: removal
            for removal in self._removals
            if removal.trace.was_covered
            and removal.trace.origin in old_origins
            and (is_fork or removal.trace.edit in own_edits)
        }
        if not covered:
            return {}
        view = View(session.log, session.edit_state, session.capabilities, with_previews=False)
        for origin, edit in removed_origins(session.log, session.edit_state).items():
            if view.stands(edit):
                covered.pop(origin, None)
        return {at: covered[message.origin] for at, message in enumerate(messages) if message.origin in covered}

    def _is_strangers_wording(self, removal: Removal, fit: Fit) -> bool:
        """A fork has inherited the rewordings of the start that it shares. One that merely opens alike gets none."""
        is_own = removal.thread is not None and removal.thread == self._threads.own
        return removal.trace.is_reworded and fit.has_origin and not is_own and self._wording_of(removal) is not None

    def _edits(
        self, messages: Sequence[Message], found: dict[int, Removal], now: float
    ) -> Iterator[tuple[Removal, Edit]]:
        """Neighbours that one edit took out are taken out by one again."""

        def run_of(numbered: tuple[int, int]) -> tuple[int, str]:
            number, at = numbered
            is_alone = found[at].trace.is_reworded or _is_separate_result(at, messages, found)
            return at - number, f"{at}" if is_alone else found[at].trace.edit

        for _, run in groupby(enumerate(sorted(found)), run_of):
            first, *others = (at for _, at in run)
            removal, target = found[first], messages[first].origin
            edit_id = short_id(removal.trace.edit, target, str(len(self._session.log.entries)))
            edit = Edit(id=edit_id, kind=EditKind.DELETE, time=now, target=target, queued=True)
            if removal.trace.is_reworded:
                content = self._session.edit_state.redactor.text(self._wording_of(removal) or FORGOTTEN_WORDING)
                if removal.trace.summary and removal.trace.role is not messages[first].role:
                    content = _in_frame(summary_part(content) or content, messages[first].text, removal.trace.summary)
                edit = structs.replace(edit, kind=EditKind.REPLACE, content=content)
            elif any(messages[at].role is not Role.TOOL for at in others):
                edit = structs.replace(edit, last=messages[others[-1]].origin)
            yield removal, edit

    def _client_messages(self) -> list[Message]:
        return [self._session.log.messages[node.origin] for node in self._session.client_history.path]


def removals_in_memory(session: Session) -> list[Removal]:
    traces = traces_of(session.log, session.client_history, session.edit_state)
    return [Removal(trace, session.thread, session.key.row_key) for trace in traces]


def _in_frame(wording: str, summary: str, reply: Passage) -> str:
    """The wording, between the words that the client has put before and after the model's reply in its summary."""
    place = reply.place_in(summary)  # A redaction since the edit may have changed the reply.
    return summary[: place.start] + wording + summary[place.stop :] if place else wording


def _is_separate_result(at: int, messages: Sequence[Message], found: dict[int, Removal]) -> bool:
    """Whether it is a result whose reply stays."""
    reply = next((other for other in range(at, -1, -1) if messages[other].role is not Role.TOOL), at)
    return reply != at and (reply not in found or found[reply].trace.is_reworded)
