"""Which conversation a tool call comes from. Most clients tell an MCP server nothing about that."""

import json
import time
from collections.abc import Mapping
from typing import NamedTuple

from trimtab.context.message import Call
from trimtab.sessions.conversation import Conversation
from trimtab.sessions.conversations import Conversations

RECENT_S = 3600.0


class ToolCall(NamedTuple):
    name: str
    arguments: Mapping[str, object]
    run: str = ""  # the `trimtab wrap` that started the server
    thread: str | None = None


def waiting_for(conversations: Conversations, call: ToolCall) -> Conversation | None:
    """The conversation whose model has just made this very call. The proxy logs each reply as it passes."""
    summaries = conversations.store.summaries(conversations.host, time.time() - RECENT_S)
    callers = [s for s in summaries if s.profile.is_recalling and call.run in ("", s.profile.run)]
    for summary in sorted(callers, key=lambda summary: not call.thread or summary.profile.thread != call.thread):
        held = conversations.session(summary.id)
        if held and any(_is(call, made) for made in held.log.messages[held.client_history.path[-1].origin].calls):
            return held
    return None


def likely_caller(conversations: Conversations, call: ToolCall) -> Conversation | None:
    """Without a waiting call: the thread's conversation, the one that showed the marker, or the only recent one."""
    store = conversations.store
    named = conversations.stored(store.of_thread, call.thread) if call.thread else []
    if own := [held for held in named if held.profile.has_tools] or named:
        return own[0]
    words = str(call.arguments.get("id", "")).replace("[trimtab", " ").replace("]", " ").split()
    if words and words[0].isascii() and (marked := conversations.stored(store.with_marker, words[0])):
        return marked[0]
    summaries = store.summaries(conversations.host, time.time() - RECENT_S)
    recent = [summary for summary in summaries if summary.length > 2 and call.run in ("", summary.profile.run)]
    return conversations.session(recent[0].id) if len(recent) == 1 else None


def _is(call: ToolCall, made: Call) -> bool:
    texts = [value for value in call.arguments.values() if isinstance(value, str)]
    try:
        arguments = json.loads(made.arguments)
    except ValueError:
        arguments = None
    if made.name.endswith(call.name) and isinstance(arguments, dict):
        return all(text in arguments.values() for text in texts)
    # Codex calls tools from a script.
    spelt = (text in made.arguments or json.dumps(text)[1:-1] in made.arguments for text in texts)
    return call.name in made.arguments and all(spelt)
