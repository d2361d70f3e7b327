"""The lines of a session that match, among what a person has not removed."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import structs

from trimtab.analysis.title import first_prompt, redacted_title
from trimtab.context.calls import argument_text
from trimtab.context.change import Reason
from trimtab.context.log import Log
from trimtab.context.message import Call, Message, Opaque, Reasoning, Role, Source
from trimtab.context.originals import behind
from trimtab.context.pairing import pairs, without_calls
from trimtab.context.redaction import Redactor
from trimtab.formats.logs.transcript import Transcript
from trimtab.reports.search.query import Query

LEAD_CHARS, TRAIL_CHARS = 120, 240

Kind = Literal["prompt", "reply", "reasoning", "call", "result", "summary", "reminder"]

# The system prompt is the same in every session, and the other sources are trimtab's own notes.
_KINDS: dict[Source, Kind] = {
    Source.PERSON: "prompt",
    Source.MODEL: "reply",
    Source.TOOL: "result",
    Source.SUMMARY: "summary",
    Source.INJECTED: "reminder",
}


class FoundSession(NamedTuple):
    id: str
    path: Path | str  # This is the log, or else the store.
    agent: str
    project: str | None
    title: str
    time: float  # The session last changed then, in Unix seconds.


class Hit(NamedTuple):
    """One line. `before` and `after` are cut short, with an ellipsis, where the line is very long."""

    session: FoundSession
    origin: str  # This names the message's card on the session's page. It is empty if that is not known.
    kind: Kind
    before: str
    match: str
    after: str
    time: float | None  # This is the time of its message, if the log gives one.

    @property
    def line(self) -> str:
        return self.before + self.match + self.after


def found_session(transcript: Transcript, path: Path | str, time: float) -> FoundSession:
    """`hits_in` gives it its title, since the first prompt may have been removed."""
    return FoundSession(transcript.id, path, transcript.format, transcript.project or None, "", time)


def hits_in(session: FoundSession, messages: Sequence[Message], query: Query, redactor: Redactor) -> Iterator[Hit]:
    title, project = (
        redacted_title(first_prompt(messages), redactor),
        session.project and redactor.text(session.project),
    )
    session = session._replace(title=title, project=project)
    for message in messages:
        if redactor and not any(query.pattern.search(text) for _, text in _texts(message)):
            continue  # To redact costs far more than to search.
        for kind, text in _texts(redactor.message(message)):
            stop = 0
            while found := query.pattern.search(text, stop):
                start, end = text.rfind("\n", 0, found.start()) + 1, text.find("\n", found.end())
                stop = len(text) if end < 0 else end
                before, after = text[start : found.start()], text[found.end() : stop].removesuffix("\r")
                before = before if len(before) <= LEAD_CHARS else f"…{before[-LEAD_CHARS:]}"
                after = after if len(after) <= TRAIL_CHARS else f"{after[:TRAIL_CHARS]}…"
                yield Hit(session, message.origin, kind, before, found[0], after, message.time)


def searched_messages(log: Log, wordings: dict[str, str | None]) -> list[Message]:
    """Every message as first logged, in view or not. `wordings` gives new texts, and None for what is deleted."""
    wordings = dict.fromkeys(_removed_in(log)) | wordings
    messages = [versions[0] for versions in log.versions.values()]
    # A deleted result takes its call along.
    gone_calls: dict[int, list[Call]] = {}
    for reply, result, call in pairs(messages) if wordings else ():
        if wordings.get(messages[result].origin, "") is None:
            gone_calls.setdefault(reply, []).append(call)
    for at, calls in gone_calls.items():
        messages[at] = structs.replace(messages[at], blocks=without_calls(messages[at], calls))
    return [
        message if (text := wordings.get(message.origin)) is None else message.with_text(text, id=message.id)
        for message in messages
        if message.source in _KINDS and wordings.get(message.origin, "") is not None
    ]


def _removed_in(log: Log) -> set[str]:
    """The origins that the log's own changes remove. DSH's log has those even when the store has forgotten them."""
    removed: set[str] = set()
    for change, _, hidden in log.changes:
        shown = [one for message in change.messages for one in (message, *log.quoted(message))]
        if change.reason in (Reason.EDIT, Reason.DELETE, Reason.ROLLBACK):
            texts = {(message.origin, message.text) for message in shown}
            gone = (message for message in hidden if (message.origin, message.text) not in texts)
            removed.update(one.origin for message in gone for one in (message, *behind(message, log)))
        elif change.reason in (Reason.UNDO, Reason.BRING_BACK):
            back = (one for message in shown for one in (message, *behind(message, log)))
            removed -= {one.origin for one in back if one.text == log.versions[one.origin][0].text}
    return removed


def _texts(message: Message) -> Iterator[tuple[Kind, str]]:
    for block in message.blocks:
        if isinstance(block, Call):
            yield "call", argument_text(block)
        elif isinstance(block, Reasoning):
            yield "reasoning", block.text
        elif not isinstance(block, Opaque):
            yield "result" if message.role is Role.TOOL else _KINDS[message.source], block.text
