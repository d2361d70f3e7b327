"""Redaction in a DSH session.

DSH lets a plugin replace user messages and tool results in its log, and those replacements also hold without the
plugin. It does not let a plugin replace the assistant's text, reasoning or call arguments. So the plugin also has the
messages of each request redacted on their way to the model.
"""

from collections.abc import Iterable

from trimtab.context.change import Change, Reason
from trimtab.context.message import Role, Source
from trimtab.context.redaction import Redactor
from trimtab.formats.dsh.events import Json
from trimtab.formats.dsh.reader import Reader
from trimtab.sessions.session import Session


def due_changes(reader: Reader, session: Session) -> tuple[Change, ...]:
    """A change for each replaceable message that holds a secret in DSH's log. The session's log holds none."""
    if not session.edit_state.redactions:
        return ()
    changes = []
    for logged in reader.messages.values():
        redacted = session.log.messages[logged.id]
        # DSH would notice that one of its own reminders has gone, and add it again.
        is_replaceable = logged.role in (Role.USER, Role.TOOL) and logged.source is not Source.INJECTED
        if is_replaceable and redacted.blocks != logged.blocks:
            batch = f"redaction.{logged.id}"
            changes.append(Change(batch=batch, reason=Reason.HOST, span=(logged.id,), messages=(redacted,)))
    return tuple(changes)


def outgoing(messages: Iterable[Json], redactor: Redactor) -> list[Json | None]:
    """What to send for each of a request's messages. None means the message itself."""
    return [_redacted(message, redactor) for message in messages]


def _redacted(message: Json, redactor: Redactor) -> Json | None:
    redacted = redactor.json(message)
    if redacted is message:
        return None
    # The provider's signatures would no longer fit the text. DSH also sends a message without them after a change
    # of provider.
    source = {key: value for key, value in redacted.get("source", {}).items() if key != "replayState"}
    return {**redacted, "source": source}
