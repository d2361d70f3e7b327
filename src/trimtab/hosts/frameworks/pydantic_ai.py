"""A capability for the agents of Pydantic AI."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from pydantic_ai import FunctionToolset, RunContext
from pydantic_ai import Tool as PydanticTool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import RetryModelRequest
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    RetryPromptPart,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext

from trimtab.context.message import Call
from trimtab.context.usage import Usage
from trimtab.formats.wire import CHAT
from trimtab.formats.wire.content import Object, objects
from trimtab.hosts.frameworks.adapter import Adapter, ModelCall
from trimtab.hosts.frameworks.chat_items import PrunedItem, changed_prompt, chat_request, pruned_items, reply_item
from trimtab.tools.definitions import CONTEXT_TOOLS, Tool


class Entry(NamedTuple):
    """What trimtab treats as one message: a whole response, or one part of a request."""

    message: ModelMessage
    part: Any = None


class TrimtabCapability(Adapter, AbstractCapability[Any]):
    """Prunes what the model is sent, and gives it the restore tools. The run's messages keep the whole history."""

    framework = "pydantic-ai"

    def get_toolset(self) -> FunctionToolset[Any]:
        return FunctionToolset([self._tool(tool) for tool in CONTEXT_TOOLS])

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        return RunHooks(self)

    def _tool(self, tool: Tool) -> PydanticTool[Any]:
        def run(ctx: RunContext[Any], **arguments: object) -> Any:
            text, images = self.run_tool(tool.name, arguments, ctx.tool_call_id, ctx.conversation_id)
            files = {
                file.identifier: file for _, part in _entries(ctx.messages) for file in _files(part) if _is_image(file)
            }
            restored = [file for file in files.values() if _attachment(file) in images]
            return [text, *restored] if restored else text

        return PydanticTool.from_schema(run, tool.name, tool.description, tool.schema, takes_ctx=True)


class RunHooks(AbstractCapability[Any]):
    """Follows the model calls of one run, since an agent may have several runs at once."""

    def __init__(self, capability: TrimtabCapability) -> None:
        self._capability = capability
        self._call: ModelCall | None = None
        self._is_retrying = False

    def get_toolset(self) -> FunctionToolset[Any]:
        return self._capability.get_toolset()

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        entries = list(_entries(request_context.messages))
        parameters = request_context.model_request_parameters
        if self._call is None or not self._is_retrying:
            prompt = "\n\n".join(part.content for part in parameters.instruction_parts or ())
            tools = (
                {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema}
                for tool in (*parameters.function_tools, *parameters.output_tools)
            )
            body = chat_request(request_context.model.model_name, prompt, map(_item, entries), tools)
            self._call = await asyncio.to_thread(self._capability.begin, CHAT, body, ctx.conversation_id)
        self._is_retrying = False
        pruned = [_pruned(item, entries) for item in pruned_items(self._call.request, self._call.pruned)]
        if (new_prompt := changed_prompt(self._call.request, self._call.pruned)) is not None:
            parameters = replace(parameters, instruction_parts=[InstructionPart(new_prompt)])
        return replace(request_context, messages=list(_messages(pruned)), model_request_parameters=parameters)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if self._call:
            calls = [(call.tool_call_id, call.tool_name) for call in response.tool_calls]
            await asyncio.to_thread(self._call.finish, _usage(response.usage), calls)
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        self._is_retrying = self._call is not None and await asyncio.to_thread(self._call.should_retry, error)
        raise RetryModelRequest() if self._is_retrying else error


def _entries(messages: Sequence[ModelMessage]) -> Iterator[Entry]:
    for message in messages:
        if isinstance(message, ModelRequest) and message.parts:
            yield from (Entry(message, part) for part in message.parts)
        else:
            yield Entry(message)


def _messages(entries: Sequence[Entry]) -> Iterator[ModelMessage]:
    for _, group in groupby(entries, lambda entry: id(entry.message)):
        neighbours = list(group)
        message, parts = neighbours[0].message, [entry.part for entry in neighbours if entry.part is not None]
        yield replace(message, parts=parts) if parts else message


def _item(entry: Entry) -> Object:
    message, part = entry
    if isinstance(message, ModelResponse):
        text = "\n".join(part.content for part in message.parts if isinstance(part, TextPart))
        calls = (
            Call(part.tool_call_id, part.tool_name, part.args_as_json_str())
            for part in message.parts
            if isinstance(part, ToolCallPart)
        )
        return reply_item(text, calls, [part.content for part in message.parts if _is_signed_reasoning(part)])
    if isinstance(part, ToolReturnPart):
        # The framework itself reads the results of its built-in tools, so trimtab is shown nothing of them to cut.
        is_plain = type(part) is ToolReturnPart
        content = _parts([part.model_response_str(), *part.files]) if is_plain else ""
        return {"role": "tool", "tool_call_id": part.tool_call_id, "content": content}
    if isinstance(part, RetryPromptPart) and part.tool_name:
        return {"role": "tool", "tool_call_id": part.tool_call_id, "content": part.model_response()}
    if isinstance(part, UserPromptPart):
        return {"role": "user", "content": _parts([part.content] if isinstance(part.content, str) else part.content)}
    # Pruning never touches a system message, so that role suits every part that trimtab does not know.
    return {"role": "system", "content": part.content if isinstance(part, SystemPromptPart) else type(part).__name__}


def _parts(content: Sequence[Any]) -> list[Object]:
    return [{"type": "text", "text": part} if isinstance(part, str) else _attachment(part) for part in content]


def _attachment(file: Any) -> Object:
    """trimtab needs only to tell one attachment from another, and to know an image."""
    name = getattr(file, "identifier", "")
    if _is_image(file):
        return {"type": "image_url", "image_url": {"url": name}}
    return {"type": "file", "file": {"name": name}}


def _is_image(file: Any) -> bool:
    return getattr(file, "is_image", False) or getattr(file, "kind", "") == "image-url"


def _is_signed_reasoning(part: Any) -> bool:
    return isinstance(part, ThinkingPart) and bool(part.signature) and part.provider_name in ("anthropic", "bedrock")


def _pruned(pruned: PrunedItem, entries: Sequence[Entry]) -> Entry:
    if pruned.original is None:
        return Entry(ModelRequest([UserPromptPart(pruned.text)]))
    message, part = entry = entries[pruned.position]
    if pruned.is_unchanged:
        return entry
    if isinstance(message, ModelResponse):
        return Entry(replace(message, parts=_response_parts(pruned, message)))
    files = [file for file in _files(part) if _attachment(file) in objects(pruned.item["content"])]
    return Entry(message, replace(part, content=[pruned.text, *files] if files else pruned.text))


def _response_parts(pruned: PrunedItem, response: ModelResponse) -> list[Any]:
    if pruned.lost_only_reasoning:
        return [part for part in response.parts if not _is_signed_reasoning(part)]
    calls = [ToolCallPart(call.name, call.arguments, call.id) for call in pruned.calls]
    return [TextPart(pruned.text), *calls] if pruned.text else calls


def _files(part: Any) -> list[Any]:
    if isinstance(part, UserPromptPart) and not isinstance(part.content, str):
        return [content for content in part.content if not isinstance(content, str)]
    return list(getattr(part, "files", ()))


def _usage(usage: Any) -> Usage | None:
    if not usage.input_tokens:
        return None
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    return Usage(usage.input_tokens - read - written, read, written, usage.output_tokens, usage.output_reasoning_tokens)
