"""Which conversation a tool call comes from. Most clients tell an MCP server nothing about that.

The tools return a conversation's own text, so the caller is never guessed: without evidence there is none.
"""

import json
import time
from collections.abc import Mapping
from typing import NamedTuple

from trimtab.context.message import Call
from trimtab.conversations.conversations import Conversations
from trimtab.sessions.session import Session
from trimtab.store.records import Profile
from trimtab.tools.restore import marker_id

RECENT_S = 3600.0


class IncomingCall(NamedTuple):
    name: str
    arguments: Mapping[str, object]
    run: str = ""  # This names the `trimtab wrap` that started the server.
    thread: str | None = None


def waiting_for(conversations: Conversations, call: IncomingCall) -> Session | None:
    """The conversation whose model has just made this very call. The proxy logs each reply as it passes."""
    callers = []
    for summary in conversations.index.summaries(time.time() - RECENT_S):
        may_wait = summary.profile.is_recalling and _may_come_from(call, summary.profile)
        if may_wait and (session := conversations.session(summary.id)):
            last = session.log.messages[session.client_history.path[-1].origin]
            if any(_is_same_call(call, made) for made in last.calls):
                callers.append(session)
    if len(callers) > 1:
        callers = [session for session in callers if call.thread and session.thread == call.thread]
    return callers[0] if len(callers) == 1 else None


def named_caller(conversations: Conversations, call: IncomingCall) -> Session | None:
    """Without a waiting call, this is the thread's conversation, or else the one that showed the marker."""
    if call.thread:
        return next(iter(conversations.load(conversations.index.of_thread(call.thread, 1))), None)
    for session in conversations.load(conversations.index.with_marker(marker_id(str(call.arguments.get("id", ""))))):
        # A conversation that has a name is not for a caller without one, unless they were started together.
        if (session.profile.run == call.run) if call.run else session.thread is None:
            return session
    return None


def _may_come_from(call: IncomingCall, profile: Profile) -> bool:
    if call.run:  # The thread may be out of date, because a client keeps its MCP server when it starts a new one.
        return profile.run == call.run
    return call.thread is None or call.thread in (profile.thread, (profile.thread or "").partition("/")[0])


def _is_same_call(call: IncomingCall, made: Call) -> bool:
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
