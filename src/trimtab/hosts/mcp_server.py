"""`context_restore` and `context_search` over MCP, for the conversations that the proxy has stored."""

import asyncio
import os
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from trimtab.conversations.conversations import Conversations
from trimtab.hosts.proxy import HOST
from trimtab.sessions.session import Session
from trimtab.settings.schema import Settings
from trimtab.store.database import StoreError
from trimtab.store.sessions import Store
from trimtab.tools.definitions import CONTEXT_TOOLS, RESTORE_TOOL, run_tool
from trimtab.tools.find_caller import IncomingCall, named_caller, waiting_for
from trimtab.tools.restore import marker_id, original_images

# A client may run a tool while the reply that calls it is still streaming, and so before the proxy has logged it.
WAIT_S, POLL_S = 2.0, 0.05
UNKNOWN_CALLER = "trimtab cannot tell which conversation this call belongs to, or has pruned nothing in it."


async def serve(store: Path, run: str) -> None:
    conversations = Conversations(HOST, Settings(), Store(store))
    server = tool_server(lambda _: conversations, run, os.environ.get("CLAUDE_CODE_SESSION_ID"))
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def tool_server(
    conversations_of: Callable[[ServerRequestContext[Any]], Conversations], run: str = "", thread: str | None = None
) -> Server[Any]:
    """`run` and `thread` are what the client that started this server has told it."""

    async def list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name,
                    description=tool.description,
                    input_schema=tool.schema,
                    annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
                    _meta={"anthropic/alwaysLoad": True},  # or Claude Code hides the tool behind a search
                )
                for tool in CONTEXT_TOOLS
            ]
        )

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        named = dict(params.meta or {}).get("threadId")
        call = IncomingCall(params.name, params.arguments or {}, run, named if isinstance(named, str) else thread)
        conversations = conversations_of(context)
        try:
            if caller := await _caller(conversations, call):
                return await conversations.call(lambda: _answer(caller, call), caller)
        except StoreError as error:
            return _reply(str(error), is_error=True)
        return _reply(UNKNOWN_CALLER, is_error=True)

    return Server("trimtab", version=version("trimtab"), on_list_tools=list_tools, on_call_tool=call_tool)


async def _caller(conversations: Conversations, call: IncomingCall) -> Session | None:
    for _ in range(round(WAIT_S / POLL_S)):
        if waiting := await conversations.call(lambda: waiting_for(conversations, call)):
            return waiting
        await asyncio.sleep(POLL_S)
    return await conversations.call(lambda: named_caller(conversations, call))


def _answer(session: Session, call: IncomingCall) -> types.CallToolResult:
    answer = _reply(run_tool(session, call.name, call.arguments))
    for url in original_images(session, marker_id(str(call.arguments.get("id")))) if call.name == RESTORE_TOOL else ():
        kind, is_inline, data = url.removeprefix("data:").partition(";base64,")
        image = types.ImageContent(type="image", data=data, mime_type=kind)
        answer.content.append(image if is_inline else types.TextContent(type="text", text=f"The image is at {url}"))
    return answer


def _reply(text: str, *, is_error: bool = False) -> types.CallToolResult:
    # The SDK cannot send a lone surrogate.
    sendable = text.encode(errors="backslashreplace").decode()
    return types.CallToolResult(content=[types.TextContent(type="text", text=sendable)], is_error=is_error)
