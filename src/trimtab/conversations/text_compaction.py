"""Compaction requests that retell the history as one text, as pi's and OpenCode's do.

Such a request shares no message with its conversation, so what a person removed is found by its words. Once
the conversation is forgotten, that is done by their traces.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence

from msgspec import structs

from trimtab.context.message import Call, Message, Role, Source
from trimtab.context.pairing import pairs
from trimtab.conversations.conversations import Conversations
from trimtab.conversations.describing import Incoming
from trimtab.conversations.outgoing import with_items
from trimtab.conversations.removals import edited_conversations, forgotten_traces
from trimtab.editing.state import EditKind
from trimtab.formats.wire.content import Object
from trimtab.formats.wire.writer import Writer
from trimtab.matching.fingerprints import ALIKE_SHARE, MIN_PHRASES, digest, likeness, phrases
from trimtab.matching.traces import Trace, removed_origins
from trimtab.sessions.session import Session

DELETED = "(the user deleted this)"
OPENING_CHARS = 60
MIN_SHORTENED_CHARS = 500  # Clients cut long results short, but none below this size.

# Where pi compacts in a turn's first step, it retells the prompt alone.
_RETELLING = re.compile(
    r"^\[(?:Assistant[a-z ]*|Tool result)\]: |\A(?:# Conversation|<conversation>)\n\[User\]: ", re.MULTILINE
)
_CALL_LINE = re.compile(r"^\[Assistant tool calls?\]: .*", re.MULTILINE)
_LABEL = re.compile(
    r"(^\[(?:User|Assistant[a-z ]*|Tool (?:result|error))\]: |^<(?:previous|prior)-summary>\n"
    r"|\n</(?:conversation|previous-summary|prior-summary)>|\n# Instructions\n(?=The messages above))",
    re.MULTILINE,
)
_FRAMED_SUMMARY = re.compile(r"<summary>(.*)</summary>", re.DOTALL)
_ROLES = {
    "[User]: ": Role.USER,
    "[Assistant]: ": Role.ASSISTANT,
    "[Tool result]: ": Role.TOOL,
    "[Tool error]: ": Role.TOOL,
    "<previous-summary>\n": Role.USER,  # pi's
    "<prior-summary>\n": Role.ASSISTANT,  # OpenCode's
}


def is_text_compaction(messages: Sequence[Message]) -> bool:
    if any(message.role is Role.ASSISTANT for message in messages):
        return False
    return any(_RETELLING.search(message.text) for message in messages)


def edited_text_compaction(conversations: Conversations, request: Incoming) -> Object | None:
    """The request's body with the person's edits made in it, the queued ones too. None means that it has none."""
    history, thread = request.history, request.caller.thread
    sent = [structs.replace(message, id=str(at), origin=str(at)) for at, message in enumerate(history.messages)]
    edited = edited_conversations(conversations, thread)
    sources = [one for one in edited if thread and one.thread == thread] or _most_quoted(sent, edited)
    redactor, forgotten = conversations.redactor(), forgotten_traces(conversations, thread)
    shown = []
    for message in sent:
        text = _without_traces(message.text, forgotten)
        text = redactor.text(text)  # The logs hold redacted text, so only that can be found here.
        for source in sources:
            text = _as_edited(text, source)
        text = _without_traces(text, forgotten) if redactor else text
        shown.append(message if text == message.text else message.with_text(text, id="edited"))
    items = Writer().write(shown, sent, history)
    body = redactor.json(request.body if items is None else with_items(request.body, history, items))
    return None if body is request.body else body


def _most_quoted(messages: Sequence[Message], conversations: Sequence[Session]) -> list[Session]:
    """Those with the most messages in the text. A single one among several may be there by chance."""
    text = "\n".join(message.text for message in messages)
    counts = [
        _quoted_count(conversation.edit_state.redactor.text(text), conversation) for conversation in conversations
    ]
    retold = sum(label.startswith("[") and label in _ROLES for label in _LABEL.findall(text))
    most = max([1 if retold == 1 else 2, *counts])
    return [conversation for conversation, count in zip(conversations, counts, strict=True) if count == most]


def _as_edited(text: str, conversation: Session) -> str:
    messages = [conversation.log.messages[node.origin] for node in conversation.client_history.path]
    removed = removed_origins(conversation.log, conversation.edit_state)
    answered = {result: call for _, result, call in pairs(messages)}
    placed: set[str] = set()  # These are the ids of the rewordings that stand in the text.
    for at, sent in enumerate(messages):
        if (edit := removed.get(sent.origin)) is None:
            continue
        is_reworded = edit.kind is EditKind.REPLACE
        if is_reworded and edit.target == sent.origin:
            text = _with_words(text, _retold(sent), _retold(sent.with_text(edit.content, id=edit.id)))
            continue
        # A receipt's new words stand in place of the first result that it covers.
        has_wording = is_reworded and at in answered and edit.id not in placed
        edited = _with_words(text, _retold(sent), edit.content if has_wording else DELETED)
        if has_wording and edited != text:
            placed.add(edit.id)
        text = _with_words(edited, sent.reasoning, DELETED)
        for call in [answered[at]] if at in answered else sent.calls:
            text = _without_arguments(text, call)
    return text


def _retold(message: Message) -> str:
    """pi hands its last summary on without the words that it had put around it."""
    framed = _FRAMED_SUMMARY.search(message.text) if message.source is Source.SUMMARY else None
    return framed[1].strip() if framed else message.text


def _without_traces(text: str, traces: Sequence[Trace]) -> str:
    """Each retold message that has a trace's words goes, and with it the calls and reasoning that belong to it."""
    if not traces:
        return text
    start, *rest = _LABEL.split(text)
    labels, bodies = rest[::2], rest[1::2]
    emptied: set[int] = set()
    for at, (label, body) in enumerate(zip(labels, bodies, strict=True)):
        own = [trace for trace in traces if trace.role is _ROLES.get(label)]
        content, words = digest(body), phrases(body) if own else frozenset()
        # A few words may stand in any message, so those count only as the whole of one.
        shares = (likeness(trace.phrases, words) for trace in own if len(trace.phrases) >= MIN_PHRASES)
        if any(trace.content == content for trace in own) or max(shares, default=0) >= ALIKE_SHARE:
            emptied.update(_belonging_to(at, labels))
    return start + "".join(
        label + (DELETED + body[len(body.rstrip()) :] if at in emptied else body)
        for at, (label, body) in enumerate(zip(labels, bodies, strict=True))
    )


def _belonging_to(at: int, labels: Sequence[str]) -> Iterator[int]:
    yield at
    is_result = _ROLES[labels[at]] is Role.TOOL
    while is_result and at > 1 and _ROLES.get(labels[at - 1]) is Role.TOOL:
        at -= 1
    is_spoken = labels[at] != "[User]: "
    if at and is_spoken and labels[at - 1].startswith("[Assistant ") and ("tool" in labels[at - 1]) == is_result:
        yield at - 1


def _quoted_count(text: str, conversation: Session) -> int:
    openings = {
        conversation.log.messages[node.origin].text[:OPENING_CHARS] for node in conversation.client_history.path
    }
    return sum(f"]: {opening}" in text for opening in openings if opening)


def _with_words(text: str, old: str, new: str) -> str:
    old, at = old.strip(), 0
    # A message starts after a speaker's label, or on a line of its own where the client joined several texts.
    opening = re.compile(rf"(?:\]: |\n)\s*(?={re.escape(old[:OPENING_CHARS])})")
    while old and (found := opening.search(text, at)):
        at = found.end()
        size = len(os.path.commonprefix([old, text[at : at + len(old)]]))  # noqa: RUF071
        is_whole = size == len(old) and not text[at + size :].partition("\n")[0].strip()
        if is_whole or size >= MIN_SHORTENED_CHARS:
            text = text[:at] + new + text[at + size :]
            at += len(new)
    return text


def _without_arguments(text: str, call: Call) -> str:
    try:
        arguments = json.loads(call.arguments)
    except ValueError:
        arguments = call.arguments
    values = arguments.values() if isinstance(arguments, dict) else [arguments]
    spellings = [
        json.dumps(v, ensure_ascii=False, separators=(",", ":")) for v in values if isinstance(v, str | list | dict)
    ]

    def emptied(line: re.Match[str]) -> str:
        calls = line[0]
        if call.name in calls and all(spelling in calls for spelling in spellings):
            for spelling in spellings:
                calls = calls.replace(spelling, json.dumps(DELETED))
        return calls

    return _CALL_LINE.sub(emptied, text)
