"""What a request says about its client and its model, beside the history."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from trimtab.context.prices import CachePrices
from trimtab.formats.wire import MESSAGES
from trimtab.formats.wire.content import Object, objects, string
from trimtab.formats.wire.dialect import Dialect, output_limit, tool_name
from trimtab.formats.wire.messages import wants_long_cache
from trimtab.hosts.proxy.upstream import THREAD_HEADER
from trimtab.models.resolve import listed_model
from trimtab.sessions.turn import Caller
from trimtab.tools.definitions import RESTORE_TOOL

# Codex gives a subagent its parent's `session-id`, so `thread-id` comes first.
THREAD_HEADERS = (THREAD_HEADER, "x-claude-code-session-id", "thread-id", "x-session-id", "session-id")
PARENT_HEADERS = ("x-codex-parent-thread-id", "x-parent-session-id")
AGENTS = {"claude-cli": "claude-code", "codex": "codex", "opencode": "opencode", "pi": "pi"}  # by User-Agent
LONG_CACHE_WRITE, LONG_CACHE_TTL_S = 2.0, 3600.0


def caller_of(headers: Mapping[str, str], dialect: Dialect, body: Object, known: Caller) -> Caller:
    """`known` is what `trimtab wrap` knows about the agent that it started."""
    thread, parent = _first(headers, THREAD_HEADERS), _first(headers, PARENT_HEADERS)
    if subagent := _first(headers, ["x-claude-code-agent-id"]):
        thread, parent = f"{thread}/{subagent}", thread
    user_agent, tools = headers.get("User-Agent", "").lower(), dialect.tools(body)
    declared = (name for name in _tool_names(tools) if name.endswith(RESTORE_TOOL))
    model, cache = listed_model(string(body, "model")), None
    if dialect is MESSAGES and wants_long_cache(body):
        cache = CachePrices(model.cache.hit, LONG_CACHE_WRITE, LONG_CACHE_TTL_S)
    window = model.window_tokens
    return replace(
        known,
        agent=known.agent or next((name for start, name in AGENTS.items() if user_agent.startswith(start)), ""),
        thread=thread,
        parent_thread=parent,
        restore_tool=next(declared, known.restore_tool if tools else None),
        window_tokens=window and window - min(output_limit(body) or 0, window // 2),
        cache=cache,
    )


def _first(headers: Mapping[str, str], names: Sequence[str]) -> str | None:
    # A header may hold any bytes, and the store takes only text.
    return next((headers[name].encode(errors="replace").decode() for name in names if headers.get(name)), None)


def _tool_names(tools: Sequence[Object]) -> Iterator[str]:
    for tool in tools:
        yield tool_name(tool)
        yield from map(tool_name, objects(tool.get("tools")))  # a namespace
