"""What a request says about the client that sent it, beside the history."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from trimtab.formats.wire.content import Object, count, objects, string
from trimtab.formats.wire.dialect import Dialect, output_limit, tool_name
from trimtab.hosts.proxy.agents import AGENTS, default_limits
from trimtab.hosts.proxy.agents.limits import AgentLimits, RequestedModel
from trimtab.hosts.proxy.upstream import COMPACTION_HEADER, THREAD_HEADER, WINDOW_HEADER
from trimtab.sessions.facts import Caller
from trimtab.tools.definitions import RESTORE_TOOL

# Codex gives a subagent its parent's `session-id`, so `thread-id` comes first.
THREAD_HEADERS = (THREAD_HEADER, "x-claude-code-session-id", "thread-id", "x-session-id", "session-id")
PARENT_HEADERS = ("x-codex-parent-thread-id", "x-parent-session-id")
LONG_CONTEXT_BETA, LONG_CONTEXT_TOKENS = "context-1m", 1_000_000

LimitsFinder = Callable[[str], AgentLimits]  # It is given the agent's name, as in `Caller.agent`.


def caller_of(
    headers: Mapping[str, str], dialect: Dialect, body: Object, known: Caller, limits_of: LimitsFinder = default_limits
) -> Caller:
    """`known` is what `trimtab wrap` knows about the agent that it started."""
    thread, parent = _first(headers, THREAD_HEADERS), _first(headers, PARENT_HEADERS)
    if subagent := _first(headers, ["x-claude-code-agent-id"]):
        thread, parent = f"{thread}/{subagent}", thread
    agent, tools = known.agent or _agent_name(headers), dialect.tools(body)
    declared = (name for name in _tool_names(tools) if name.endswith(RESTORE_TOOL))
    has_long_context = LONG_CONTEXT_BETA in headers.get("anthropic-beta", "")
    limits = limits_of(agent).of(RequestedModel(string(body, "model"), output_limit(body), has_long_context))
    window = LONG_CONTEXT_TOKENS if has_long_context else limits.window_tokens
    return replace(
        known,
        agent=agent,
        thread=thread,
        parent_thread=parent,
        restore_tool=next(declared, known.restore_tool if tools else None),
        window_tokens=count(headers.get(WINDOW_HEADER)) or window,
        compacts_at_tokens=count(headers.get(COMPACTION_HEADER)) or limits.compacts_at_tokens,
    )


def _agent_name(headers: Mapping[str, str]) -> str:
    user_agent = headers.get("User-Agent", "").lower()
    return next((agent.name for agent in AGENTS.values() if user_agent.startswith(agent.user_agent)), "")


def _first(headers: Mapping[str, str], names: Sequence[str]) -> str | None:
    # A header may hold any bytes, and the store takes only text.
    return next((headers[name].encode(errors="replace").decode() for name in names if headers.get(name)), None)


def _tool_names(tools: Sequence[Object]) -> Iterator[str]:
    for tool in tools:
        yield tool_name(tool)
        yield from map(tool_name, objects(tool.get("tools")))  # The tool is a namespace that holds others.
