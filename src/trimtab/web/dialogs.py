"""What a dialog says before a person confirms an operation. It is drawn again whenever the session moves."""

from dataclasses import dataclass

import msgspec

from trimtab.analysis.impact import Impact
from trimtab.context.message import Message, Role
from trimtab.editing import operations as ops
from trimtab.sessions.session import Session
from trimtab.web.guard import Rejection


class Question(msgspec.Struct, frozen=True, kw_only=True):
    """The body of `POST /ctm/dialog`."""

    do: str
    target: str = ""  # a segment's id, or a snapshot's
    draft: str | None = None  # the editor's text
    base: str | None = None  # the segment's text when the editor was opened


@dataclass(frozen=True)
class Rehearsal:
    do: str
    target: Message | None
    operation: dict[str, object]  # for `POST /ctm`, without the draft
    refusal: str | None
    impact: Impact
    for_real: bool
    loses_roles: bool
    overtaken: bool  # somebody else has changed the segment under the editor


def rehearse(session: Session, question: Question) -> Rehearsal:
    row = session.view.find(question.target)
    operation = _operation(session, question)
    notice, impact = session.rehearse(operation)
    for_real = session.capabilities.writable and (session.realtime or question.do in ("bringBack", "undo"))
    # The host takes back only user messages, and new bodies for results.
    in_place = len(impact.shown) == 1 and impact.shown[0].role is not Role.ASSISTANT
    keeps_roles = session.capabilities.keeps_roles or in_place or all(new.role is Role.USER for new in impact.shown)
    return Rehearsal(
        question.do,
        row.message if row else None,
        {key: value for key, value in msgspec.to_builtins(operation).items() if key != "content"},
        notice.code if notice and notice.kind != "ok" and notice.code != "session_not_live" else None,
        impact,
        for_real,
        for_real and not keeps_roles,
        row is not None and question.base not in (None, row.message.text),
    )


def _operation(session: Session, question: Question) -> ops.AnyOperation:
    fields: dict[str, object] = {"op": question.do, "sessionId": session.id, "expectedVersion": session.version}
    row, rows = session.view.find(question.target), session.view.rows
    fields |= {
        "segmentId": question.target,
        "snapshotId": question.target,
        "content": question.draft or "",
        # Looked up each time, because a receipt may move the segment while the dialog is open.
        "turnIndex": next((at for at, other in enumerate(rows) if other is row), len(rows)),
    }
    try:
        operation: ops.AnyOperation = msgspec.convert(fields, ops.AnyOperation)
    except msgspec.ValidationError:
        raise Rejection(400, "invalid request") from None
    return operation
