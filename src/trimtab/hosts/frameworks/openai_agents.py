"""A model for the OpenAI Agents SDK that prunes the input of the model that it wraps."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from typing import Any

from agents import FunctionTool, Model, ModelResponse, MultiProvider, ToolOutputImage, ToolOutputText
from agents.tool_context import ToolContext

from trimtab.context.usage import Usage
from trimtab.formats.wire import RESPONSES
from trimtab.formats.wire.content import without
from trimtab.hosts.frameworks.adapter import Adapter, ModelCall
from trimtab.tools.definitions import CONTEXT_TOOLS, Tool


class TrimtabModel(Adapter, Model):
    """`wrapped` is one of the SDK's models, or a model's name. Add `tools` to the agent's, so that it can restore."""

    framework = "openai-agents"

    def __init__(self, wrapped: Model | str, **options: Any) -> None:
        super().__init__(**options)
        self.wrapped = MultiProvider().get_model(wrapped) if isinstance(wrapped, str) else wrapped
        self.model = getattr(self.wrapped, "model", None)  # The SDK takes a model's default settings from this name.
        self.tools = [self._tool(tool) for tool in CONTEXT_TOOLS]

    async def get_response(
        self, system_instructions: str | None, input: Any, model_settings: Any, tools: Any, *args: Any, **kwargs: Any
    ) -> ModelResponse:
        call = await self._begin(system_instructions, input, tools, kwargs)
        while True:
            try:
                response = await self.wrapped.get_response(
                    call.pruned["instructions"], call.pruned["input"], model_settings, tools, *args, **kwargs
                )
            except Exception as error:
                if not await asyncio.to_thread(call.should_retry, error):
                    raise
            else:
                await _finish(call, response)
                return response

    async def stream_response(
        self, system_instructions: str | None, input: Any, model_settings: Any, tools: Any, *args: Any, **kwargs: Any
    ) -> AsyncIterator[Any]:
        call = await self._begin(system_instructions, input, tools, kwargs)
        has_begun = False
        while True:
            try:
                async for event in self.wrapped.stream_response(
                    call.pruned["instructions"], call.pruned["input"], model_settings, tools, *args, **kwargs
                ):
                    has_begun = True
                    if event.type == "response.completed":
                        await _finish(call, event.response)
                    yield event
                return
            except Exception as error:
                if has_begun or not await asyncio.to_thread(call.should_retry, error):
                    raise

    def get_retry_advice(self, request: Any) -> Any:
        return self.wrapped.get_retry_advice(request)

    async def close(self) -> None:
        await self.wrapped.close()

    # The SDK's runner asks a model these three, and the request would differ without the wrapped model's answers.

    def _get_request_settings(self, *args: Any, **kwargs: Any) -> Any:
        return self.wrapped._get_request_settings(*args, **kwargs)

    def _supports_default_prompt_cache_key(self) -> bool:
        supports = getattr(self.wrapped, "_supports_default_prompt_cache_key", None)
        return supports is not None and supports()

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self.wrapped._cleanup_on_run_end(owner)

    async def _begin(self, prompt: str | None, items: Any, tools: Sequence[Any], options: Any) -> ModelCall:
        body = {
            "model": self.model,
            "instructions": prompt,
            "input": [{"role": "user", "content": items}] if isinstance(items, str) else items,
            "tools": [_definition(tool) for tool in tools],
            "previous_response_id": options.get("previous_response_id"),
            "conversation": options.get("conversation_id"),
        }
        return await asyncio.to_thread(self.begin, RESPONSES, body)

    def _tool(self, tool: Tool) -> FunctionTool:
        async def run(context: ToolContext[Any], arguments: str) -> Any:
            try:
                parsed = dict(json.loads(arguments or "{}"))
            except (TypeError, ValueError):
                return f"The arguments of {tool.name} must be a JSON object."
            text, images = await asyncio.to_thread(self.run_tool, tool.name, parsed, context.tool_call_id)
            restored = [ToolOutputImage(**without(image, "type")) for image in images]
            return [ToolOutputText(text=text), *restored] if restored else text

        return FunctionTool(tool.name, tool.description, tool.schema, run, strict_json_schema=False)


def _definition(tool: Any) -> dict[str, Any]:
    description, parameters = getattr(tool, "description", ""), getattr(tool, "params_json_schema", {})
    return {"type": "function", "name": tool.name, "description": description, "parameters": parameters}


async def _finish(call: ModelCall, response: Any) -> None:
    """`response` is the SDK's own, or the one in a stream's last event. The two have the same fields."""
    calls = [(item.call_id, item.name) for item in response.output if item.type == "function_call"]
    await asyncio.to_thread(call.finish, _usage(response.usage), calls)


def _usage(usage: Any) -> Usage | None:
    if not (usage and usage.input_tokens):
        return None
    details = usage.input_tokens_details
    read, written = (getattr(details, field, 0) or 0 for field in ("cached_tokens", "cache_write_tokens"))
    reasoning = getattr(usage.output_tokens_details, "reasoning_tokens", 0) or 0
    return Usage(usage.input_tokens - read - written, read, written, usage.output_tokens, reasoning)
