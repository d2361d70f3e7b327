"""The tool definitions that go out with every request: their sizes, their use, and which of them are hidden."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from trimtab.analysis.fixed_start import StartPart, part_of_tool
from trimtab.context.entries import ToolDefinition
from trimtab.context.log import Log
from trimtab.conversations.hidden_tools import set_tools_hidden, tools_to_hide
from trimtab.editing.operations import HideTools, Notice
from trimtab.sessions.session import Session
from trimtab.store.database import StoreError


@dataclass(frozen=True)
class ToolUse:
    name: str
    tokens: int
    call_count: int
    is_chosen: bool  # A person has chosen to hide it in this project.
    is_left_out: bool  # This conversation's requests go out without it.


@dataclass(frozen=True)
class ToolGroup:
    """An MCP server's tools or, without a server, the agent's own."""

    server: str | None
    tools: list[ToolUse]

    @property
    def tokens(self) -> int:
        return sum(tool.tokens for tool in self.tools)

    @property
    def call_count(self) -> int:
        return sum(tool.call_count for tool in self.tools)

    @property
    def is_chosen(self) -> bool:
        return all(tool.is_chosen for tool in self.tools)


def listed_tools(log: Log) -> tuple[ToolDefinition, ...]:
    """A request lists its tools only when they have changed, so these come from the latest one that does."""
    return next((sent.request.tools for sent in reversed(log.requests) if sent.request.tools), ())


def can_hide_tools(session: Session) -> bool:
    """Only the proxy writes a request's tools, and its sessions are stored ones."""
    return session.storage.stored_log is not None


def tool_groups(session: Session) -> list[ToolGroup]:
    """The largest groups come first, and so do the largest tools in each."""
    log = session.log
    calls = Counter(call.name for versions in log.versions.values() for call in versions[0].calls)
    chosen = left_out = frozenset[str]()
    if can_hide_tools(session):
        left_out = session.profile.hidden_tools
        with suppress(StoreError):  # The page reports a failing store on top already.
            chosen = tools_to_hide(session)
    by_server: dict[str | None, list[ToolUse]] = {}
    for tool in sorted(listed_tools(log), key=lambda tool: -tool.tokens):
        part, tokens = part_of_tool(tool.name), round(tool.tokens * log.sizes.scale)
        use = ToolUse(tool.name, tokens, calls[tool.name], tool.name in chosen, tool.name in left_out)
        by_server.setdefault(part.name if part.origin is StartPart.MCP_SERVER else None, []).append(use)
    return sorted((ToolGroup(server, tools) for server, tools in by_server.items()), key=lambda group: -group.tokens)


def hide_tools(session: Session, operation: HideTools) -> Notice:
    if not can_hide_tools(session):
        return Notice("error", "tools_fixed")
    if operation.expected_version not in (None, session.version):
        return Notice("error", "stale_version")
    if operation.hidden and not {tool.name for tool in listed_tools(session.log)}.issuperset(operation.names):
        return Notice("error", "tool_not_found")
    try:
        set_tools_hidden(session, operation.names, operation.hidden)
    except StoreError:
        return Notice("error", "store_unavailable")
    return Notice("ok", "tools_hidden" if operation.hidden else "tools_shown")
