"""OpenAI's Responses. One reply is a run of items: reasoning, text and calls."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from msgspec import structs

from trimtab.context.message import Block, Call, Message, Reasoning, Role, Source, Text
from trimtab.context.usage import Usage
from trimtab.formats.wire.content import (
    Json,
    Object,
    as_text,
    blocks_of,
    dig,
    objects,
    opaque,
    plain_text,
    portable,
    result,
    spoken,
    string,
    with_text,
    without,
)
from trimtab.formats.wire.dialect import Dialect, Piece
from trimtab.formats.wire.usage import responses_usage

TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output")
LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class Responses(Dialect):
    name = "responses"
    path = "/responses"
    history_key = "input"

    def items(self, body: Object) -> list[Json]:
        text = body.get("input")
        return [{"role": "user", "content": text}] if isinstance(text, str) else super().items(body)

    def prompt(self, body: Object) -> str:
        return "\n\n".join(filter(None, (string(body, "instructions"), super().prompt(body))))

    def with_prompt(self, body: Object, text: str) -> Object:
        if not string(body, "instructions"):
            return super().with_prompt(body, text)
        items = self.items(body)
        size = self.head_size(items)
        tools = [item for item in items[:size] if item.get("type") == "additional_tools"]
        return body | {"instructions": text, "input": [*tools, *items[size:]]}

    def head_size(self, items: Sequence[Json]) -> int:
        size = super().head_size(items)
        if size < len(items) and dig(items[size], "type") == "additional_tools":
            return size + 1 + super().head_size(items[size + 1 :])
        return size

    def tools(self, body: Object) -> list[Object]:
        items = self.items(body)
        return [tool for holder in (body, *items[: self.head_size(items)]) for tool in objects(holder.get("tools"))]

    def server_history(self, body: Object) -> str | None:
        name = (
            string(body, "previous_response_id") or string(body, "conversation") or string(body, "conversation", "id")
        )
        return name or None

    def read(self, items: Sequence[Json], start: int = 0) -> Iterator[Piece]:
        for from_model, run in groupby(range(start, len(items)), lambda at: is_from_model(items[at])):
            positions = list(run)
            if from_model:
                blocks = tuple(block for at in positions for block in reply_blocks(items[at]))
                yield Piece(spoken("assistant", blocks), range(positions[0], positions[-1] + 1))
            else:
                yield from (Piece(message_of(items[at]), range(at, at + 1)) for at in positions)

    def _fresh(self, message: Message) -> list[Json]:
        text = plain_text(message.blocks)
        if message.role is Role.ASSISTANT:
            calls = [
                {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
                for call in message.calls
            ]
            return [_said(text), *calls] if text else calls
        parts = [
            {"type": "input_text", "text": part.text}
            if isinstance(part, Text)
            else {"type": "input_image", "image_url": part, "detail": "auto"}
            for part in portable(message.blocks, images=message.role is not Role.SYSTEM)
        ]
        if message.role is Role.TOOL:
            output = parts if any("image_url" in part for part in parts) else text
            return [{"type": "function_call_output", "call_id": message.call_id, "output": output}]
        role = "developer" if message.role is Role.SYSTEM else "user"
        return [{"type": "message", "role": role, "content": parts}] if parts else []

    def _rewritten(self, group: Sequence[tuple[Message, Piece]], items: Sequence[Json]) -> Sequence[Json]:
        ((message, piece),) = group
        if message.id == piece.message.id:
            return items
        if message.role is Role.ASSISTANT:
            return _patched_reply(items, message, piece.message)
        field = "output" if message.role is Role.TOOL else "content"
        return [items[0] | {field: with_text(items[0].get(field), message.text, "input_text")}]

    def usage(self, usage: Json) -> Usage | None:
        return responses_usage(usage)

    def reply_items(self, reply: Object) -> list[Json]:
        return objects(reply.get("output"))

    def assemble(self, events: Iterable[Object]) -> Object:
        done = []
        for event in events:
            if event.get("type") == "response.output_item.done":
                done.append(event.get("item"))
            elif event.get("type") in LAST_EVENTS and isinstance(reply := event.get("response"), dict):
                return reply | {"output": done or reply.get("output")}  # some backends do not repeat the output
        return {}


def is_from_model(item: Json) -> bool:
    kind = string(item, "type")
    if kind.endswith("_output"):
        return not item.get("call_id")  # the provider ran the tool
    return kind in ("reasoning", "item_reference") or kind.endswith("_call") or dig(item, "role") == "assistant"


def reply_blocks(item: Object) -> tuple[Block, ...]:
    """The blocks of one item that the model made."""
    kind = string(item, "type")
    if kind == "reasoning":
        parts = objects(item.get("content")) or objects(item.get("summary"))
        return (Reasoning("\n".join(string(part, "text") for part in parts)),)
    if "role" in item:
        return blocks_of(item.get("content"))
    if not string(item, "call_id"):
        return (opaque(without(item, "id", "status")),)
    arguments = next((item[key] for key in ("arguments", "input", "action", "operation") if key in item), "")
    return (Call(item["call_id"], string(item, "name") or kind.removesuffix("_call"), as_text(arguments)),)


def message_of(item: Json) -> Message:
    """An item that the model did not make."""
    kind = string(item, "type")
    if kind.endswith("_output"):
        plain = kind in TEXT_OUTPUTS or isinstance(item.get("output"), str)
        return result(string(item, "call_id"), blocks_of(item.get("output")) if plain else (opaque(item),))
    if string(item, "role") and "content" in item:
        return spoken(item["role"], blocks_of(item["content"]))
    other = spoken("system", (opaque(item),))
    return structs.replace(other, source=Source.SUMMARY) if kind.startswith("compaction") else other


def _said(text: str) -> Object:
    return {"type": "message", "role": "assistant", "content": text}


def _patched_reply(items: Sequence[Object], message: Message, sent: Message) -> list[Object]:
    calls = {call.id for call in message.calls}
    rewording = message.text != sent.text
    first_said = next((item for item in items if "role" in item), None)

    def stays(item: Object) -> bool:
        if "role" in item:
            return item is first_said or not rewording
        return not string(item, "call_id") or item["call_id"] in calls

    kept = [
        item | {"content": with_text(item.get("content"), message.text, "output_text")}
        if item is first_said and rewording
        else item
        for item in items
        if stays(item)
    ]
    # A reasoning item and the item after it go together, and the provider finds the pair by their ids.
    if any(item.get("type") == "reasoning" and not stays(following) for item, following in pairwise(items)):
        kept = [without(item, "id") for item in kept if item.get("type") != "reasoning"]
    return [_said(message.text), *kept] if rewording and first_said is None else kept
