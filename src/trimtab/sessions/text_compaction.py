"""Compaction requests that retell the history as one text, as pi's and OpenCode's do.

No hash chain leads from such a request to its conversation, so what a person removed is found by its words.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence

from trimtab.context.message import Call, Message, Role, Source
from trimtab.editing.state import Kind
from trimtab.editing.view import View
from trimtab.matching.alignment import stood_for
from trimtab.sessions.conversation import Conversation
from trimtab.sessions.conversations import Conversations

DELETED = "(the user deleted this)"
OPENING_CHARS = 60
MIN_SHORTENED_CHARS = 500  # clients cut long results short, but none below this

_SPEAKER = re.compile(r"^\[(?:Assistant[a-z ]*|Tool result)\]: ", re.MULTILINE)
_CALL_LINE = re.compile(r"^\[Assistant tool calls?\]: .*", re.MULTILINE)


def is_retelling(messages: Sequence[Message]) -> bool:
    if any(message.role is Role.ASSISTANT for message in messages):
        return False
    return any(_SPEAKER.search(message.text) for message in messages)


def retold(conversations: Conversations, text: str, thread: str | None) -> list[Conversation]:
    """The thread's conversations. Without a thread: those with the most messages in the text, from two up."""
    if thread:
        conversations.stored(conversations.store.of_thread, thread)
    conversations.stored(conversations.store.with_edits)
    if named := [held for held in conversations.resident if thread and held.profile.thread == thread]:
        return named
    counts = [(_quoted_count(text, held), held) for held in conversations.resident]
    most = max([2, *(count for count, _ in counts)])
    return [held for count, held in counts if count == most]


def as_edited(text: str, conversation: Conversation) -> str:
    """The retelling with the person's edits made in it, the queued ones too."""
    conversation.refresh()
    for sent, shown in _edited(conversation):
        if shown is None or shown.text != sent.text:
            text = _with_words(text, sent.text, shown.text if shown else DELETED)
        if shown is None:
            text = _with_words(text, sent.reasoning, DELETED)
        for call in set(sent.calls) - set(shown.calls if shown else ()):
            text = _without_arguments(text, call)
    return text


def _quoted_count(text: str, conversation: Conversation) -> int:
    openings = {
        conversation.log.messages[link.origin].text[:OPENING_CHARS] for link in conversation.client_history.path
    }
    return sum(f"]: {opening}" in text for opening in openings if opening)


def _edited(conversation: Conversation) -> Iterator[tuple[Message, Message | None]]:
    """Each message as the client has it, and as the person left it: None if they removed it."""
    log = conversation.log
    view = View(log, conversation.edit_state, conversation.capabilities, with_previews=False)
    behind = stood_for(log)
    logged = {origin for m in view.surface if m.source is Source.PLACEHOLDER for origin in behind.get(m.origin, ())}
    queued = {o for row in view.rows if row.hidden for o in behind.get(row.message.origin, {row.message.origin})}
    reworded = {edit.target for edit in view.edits if edit.kind is Kind.REPLACE}
    for link in conversation.client_history.path:
        sent, shown = log.messages[link.origin], view.surface.current(link.origin)
        if link.origin in logged or link.origin in queued:
            yield sent, None
        elif shown and (link.origin in reworded or shown.calls != sent.calls):
            yield sent, shown


def _with_words(text: str, old: str, new: str) -> str:
    old, at = old.strip(), 0
    # After a speaker's label, or on a line of its own where the client joined several texts.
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
