"""What is kept of each message that a person removed: enough to know it again, and none of its text.

An edit names its message by origin, which follows from the exact history up to it. That is lost when the client writes
its history out differently, or when the session is forgotten. A *trace* describes the message by its content and its
neighbours. `recognition` looks for traces in a history.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from trimtab.context.check import HostCapabilities
from trimtab.context.compaction import ends_with_summary_request, summary_part
from trimtab.context.log import Log
from trimtab.context.message import Call, Message, Role
from trimtab.context.pairing import pairs
from trimtab.editing.reversal import hidden_by
from trimtab.editing.state import HIDING, REMOVING, Edit, EditKind, EditState, Stage
from trimtab.editing.view import View
from trimtab.editing.withheld import rewordings
from trimtab.matching.alignment import stood_for
from trimtab.matching.client_history import ClientHistory
from trimtab.matching.fingerprints import CallId, Passage, calls_digest, digest, landmark, parts_of, sample

NEIGHBOURS = 4
NEAR_CALLS = 2


class Trace(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    edit: str  # This is the edit's id.
    time: float
    is_reworded: bool = False  # Otherwise it was deleted, or rolled back.
    was_covered: bool = False  # The edit was made on a receipt or a fold that stood for the message.
    origin: str
    role: Role
    position: int
    part: int = 0  # A person's message has a trace for each of its texts.
    content: str
    phrases: tuple[str, ...] = ()
    call: str = ""  # This is the digest of a reply's calls, or of the call that a result answers.
    call_id: CallId | None = None
    before: tuple[str, ...] = ()  # These are the landmarks outside its own step, the nearest first.
    after: tuple[str, ...] = ()
    near_ids: tuple[CallId, ...] = ()  # These are the unique ids of the nearest calls.
    opening: str = ""  # This is the landmark of the history's first message.
    first_reply: str = ""  # This is an origin, and so stands for the whole history up to there.
    summary: Passage | None = None  # The message answers a request for a summary, which the client makes of this part.


class Neighbourhood:
    """A client's history, with the origins that its session has given. It works each digest out when first asked."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self.messages = messages
        self._landmarks: dict[int, str] = {}
        self._calls: dict[int, tuple[Call, ...]] = {at: one.calls for at, one in enumerate(messages) if one.calls}
        self.replies: dict[int, int] = {}  # For each result's position, this is its reply's.
        self._step_ends: dict[int, int] = {}
        for head, result, call in pairs(messages):
            self._calls[result], self.replies[result], self._step_ends[head] = (call,), head, result

    @cached_property
    def first_reply(self) -> str:
        return next((message.origin for message in self.messages if message.role is Role.ASSISTANT), "")

    def landmark(self, at: int) -> str:
        if at not in self._landmarks:
            self._landmarks[at] = landmark(self.messages[at])
        return self._landmarks[at]

    def calls(self, at: int) -> tuple[Call, ...]:
        """A reply's calls, or the one that a result answers."""
        return self._calls.get(at, ())

    def before(self, at: int, count: int) -> range:
        start = self.replies.get(at, at)
        return range(start - 1, max(start - count, 0) - 1, -1)

    def after(self, at: int, count: int) -> range:
        stop = self._step_ends.get(self.replies.get(at, at), at) + 1
        return range(stop, min(stop + count, len(self.messages)))

    def traces(self, at: int, edit: Edit, *, was_covered: bool) -> Iterator[Trace]:
        message, calls = self.messages[at], self.calls(at)
        before, after = self.before(at, NEIGHBOURS), self.after(at, NEIGHBOURS)
        near = (CallId.of(call.id) for other in (at, *before, *after) for call in self.calls(other))
        near_ids = tuple(dict.fromkeys(call_id for call_id in near if call_id.is_unique))[:NEAR_CALLS]
        is_summary = ends_with_summary_request(self.messages[max(at - 1, 0) : at + 1])
        summary = summary_part(message.text) if is_summary else ""
        for part, text in enumerate(parts_of(message)):
            yield Trace(
                edit=edit.id,
                time=edit.time,
                is_reworded=edit.kind is EditKind.REPLACE and edit.target == message.origin,
                was_covered=was_covered,
                origin=message.origin,
                role=message.role,
                position=at,
                part=part,
                content=digest(text),
                phrases=sample(text) if message.text else (),
                call=calls_digest(calls) if calls else "",
                call_id=CallId.of(calls[0].id) if calls else None,
                before=tuple(map(self.landmark, before)),
                after=tuple(map(self.landmark, after)),
                near_ids=near_ids,
                opening=self.landmark(0),
                first_reply=self.first_reply,
                summary=Passage.of(summary) if summary else None,
            )


def traces_of(log: Log, client_history: ClientHistory, edit_state: EditState) -> list[Trace]:
    """The traces of all that the edits in force remove, on whichever branch the client last had it."""
    removed = removed_origins(log, edit_state)
    branches: list[list[str]] = []
    places: dict[str, tuple[int, int]] = {}  # For each removed origin, this is its branch and its position there.
    path: list[str] = []

    def note_from(start: int) -> None:
        if found := {path[at]: (len(branches), at) for at in range(start, len(path)) if path[at] in removed}:
            places.update(found)
            branches.append(path.copy())

    for node in client_history.nodes if removed else ():
        note_from(node.depth)
        path[node.depth :] = [node.origin]
    note_from(0)
    used = {branch for branch, _ in places.values()}
    histories = {branch: Neighbourhood([log.messages[origin] for origin in branches[branch]]) for branch in used}
    return [
        trace
        for origin, (branch, at) in places.items()
        for trace in histories[branch].traces(at, removed[origin], was_covered=removed[origin].target in log.covers)
    ]


def removed_origins(log: Log, edit_state: EditState) -> dict[str, Edit]:
    """The origins of the client's messages that an edit in force takes out or rewords, each with that edit."""
    edits = [edit for edit in edit_state.real_edits if edit.kind in REMOVING]
    if not edits:
        return {}
    taken = [(edit.target, edit) for edit in rewordings(edit_state, log)]
    taken += [(edit.target, edit) for edit in edits if edit.kind is EditKind.DELETE]
    for edit in edits:
        for swap in edit.swaps or () if edit.kind in HIDING else ():
            taken += ((message.origin, edit) for message in hidden_by(swap, log))
    if any(edit.kind in HIDING and edit.stage(log) is not Stage.APPLIED for edit in edits):
        rows = View(log, edit_state, HostCapabilities(), with_previews=False).rows
        taken += ((row.message.origin, row.edit) for row in rows if row.hidden and row.edit)
    behind = stood_for(log)
    return {origin: edit for shown, edit in taken for origin in behind.get(shown, {shown})}
