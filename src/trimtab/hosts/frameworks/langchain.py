"""Middleware for the agents of LangChain's `create_agent`."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from itertools import filterfalse
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.tool import default_tool_parser
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config

from trimtab.context.message import Call
from trimtab.context.usage import Usage
from trimtab.formats.wire import CHAT
from trimtab.formats.wire.content import Object, dig, objects, string, text_of
from trimtab.hosts.frameworks.adapter import Adapter, ModelCall
from trimtab.hosts.frameworks.chat_items import PrunedItem, changed_prompt, chat_request, pruned_items, reply_item
from trimtab.tools.definitions import CONTEXT_TOOLS, Tool


class TrimtabMiddleware(Adapter, AgentMiddleware):
    """Prunes what the model is sent, and gives it the restore tools. The agent's state keeps the whole history."""

    framework = "langchain"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.tools = [self._tool(tool) for tool in CONTEXT_TOOLS]

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        call = self._begin(request)
        while True:
            try:
                response = handler(_pruned(request, call))
            except Exception as error:
                if not call.should_retry(error):
                    raise
            else:
                _finish(call, response)
                return response

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        call = await asyncio.to_thread(self._begin, request)
        while True:
            try:
                response = await handler(_pruned(request, call))
            except Exception as error:
                if not await asyncio.to_thread(call.should_retry, error):
                    raise
            else:
                await asyncio.to_thread(_finish, call, response)
                return response

    def _begin(self, request: ModelRequest) -> ModelCall:
        names = (getattr(request.model, field, None) for field in ("model_name", "model", "model_id"))
        model = next((name for name in names if isinstance(name, str)), None)
        tools = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in request.tools]
        prompt = _text(request.system_message) if request.system_message else ""
        body = chat_request(model, prompt, map(_item, request.messages), tools)
        return self.begin(CHAT, body, _thread())

    def _tool(self, tool: Tool) -> StructuredTool:
        def run(runtime: ToolRuntime, **arguments: object) -> str | list[Object]:
            text, images = self.run_tool(tool.name, arguments, runtime.tool_call_id, _thread())
            return [{"type": "text", "text": text}, *images] if images else text

        return StructuredTool(name=tool.name, description=tool.description, args_schema=tool.schema, func=run)


def _thread() -> str | None:
    thread = get_config().get("configurable", {}).get("thread_id")
    return None if thread is None else str(thread)


def _item(message: BaseMessage) -> Object:
    if isinstance(message, AIMessage):
        calls = [Call(call["id"], call["name"], json.dumps(call["args"])) for call in message.tool_calls]
        calls += (Call(call["id"], call["name"] or "", call["args"] or "") for call in message.invalid_tool_calls)
        thoughts = filter(_is_signed_reasoning, objects(message.content))
        return reply_item(_text(message), calls, [string(t, "thinking") or string(t, "reasoning") for t in thoughts])
    if isinstance(message, ToolMessage):
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": _parts(message.content)}
    if isinstance(message, HumanMessage):
        return {"role": "user", "content": _parts(message.content)}
    if isinstance(message, SystemMessage) or hasattr(message, "role"):
        return {"role": getattr(message, "role", "system"), "content": _parts(message.content)}
    raise TypeError(f"trimtab cannot read a LangChain message of the type {type(message).__name__}.")


def _text(message: BaseMessage) -> str:
    return text_of(_parts(message.content))


def _parts(content: Any) -> Any:
    """LangChain allows bare strings in a list of content."""
    if isinstance(content, str):
        return content
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]


def _is_signed_reasoning(block: Any) -> bool:
    """The block may have Anthropic's own shape or LangChain's standard one."""
    kind = dig(block, "value", "type") or dig(block, "type")
    return kind in ("thinking", "redacted_thinking") or (
        kind == "reasoning" and bool(dig(block, "extras", "signature"))
    )


def _pruned(request: ModelRequest, call: ModelCall) -> ModelRequest:
    if (prompt := changed_prompt(call.request, call.pruned)) is not None:
        request = request.override(system_message=SystemMessage(prompt))
    items = pruned_items(call.request, call.pruned)
    return request.override(messages=[_message(item, request.messages) for item in items])


def _message(pruned: PrunedItem, messages: Sequence[BaseMessage]) -> BaseMessage:
    if pruned.original is None:
        return HumanMessage(pruned.text)
    message = messages[pruned.position]
    if pruned.is_unchanged:
        return message
    if not isinstance(message, AIMessage):
        return message.model_copy(update={"content": pruned.item["content"]})
    if pruned.lost_only_reasoning:
        return message.model_copy(update={"content": list(filterfalse(_is_signed_reasoning, message.content))})
    calls, invalid_calls = default_tool_parser(pruned.item.get("tool_calls", []))
    return AIMessage(pruned.text, tool_calls=calls, invalid_tool_calls=invalid_calls)


def _finish(call: ModelCall, response: ModelResponse) -> None:
    reply = next(message for message in response.result if isinstance(message, AIMessage))
    call.finish(_usage(reply.usage_metadata), [(made["id"], made["name"]) for made in reply.tool_calls])


def _usage(metadata: Any) -> Usage | None:
    if not (metadata and metadata["input_tokens"]):
        return None
    details = metadata.get("input_token_details", {})
    read = details.get("cache_read") or 0
    # LangChain reports Claude's cache writes either as one figure or by their lifetime.
    by_lifetime = sum(details.get(f"ephemeral_{lifetime}_input_tokens") or 0 for lifetime in ("5m", "1h"))
    written = details.get("cache_creation") or by_lifetime
    reasoning = dig(metadata, "output_token_details", "reasoning") or 0
    return Usage(metadata["input_tokens"] - read - written, read, written, metadata["output_tokens"], reasoning)
