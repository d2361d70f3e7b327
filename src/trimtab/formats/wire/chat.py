"""OpenAI's Chat Completions, and DeepSeek's variant of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from trimtab.context.message import Block, Call, Message, Reasoning, Role, Text
from trimtab.context.usage import Usage
from trimtab.formats.wire.content import (
    Json,
    Object,
    as_text,
    blocks_of,
    count,
    dig,
    objects,
    opaque,
    plain_text,
    portable,
    result,
    spoken,
    string,
    with_text,
)
from trimtab.formats.wire.dialect import Dialect, Piece
from trimtab.formats.wire.usage import chat_usage, usage_object

TEXT_FIELDS = ("content", "reasoning_content", "reasoning")


class Chat(Dialect):
    name = "chat"
    path = "/chat/completions"

    def read(self, items: Sequence[Json], start: int = 0) -> Iterator[Piece]:
        for at in range(start, len(items)):
            yield Piece(message_of(items[at]), range(at, at + 1))

    def _fresh(self, message: Message) -> list[Json]:
        text = plain_text(message.blocks)
        if message.role is Role.TOOL:
            return [{"role": "tool", "tool_call_id": message.call_id, "content": text}]
        item: Object = {"role": message.role.value, "content": text}
        parts = portable(message.blocks, images=message.role is Role.USER)
        if any(isinstance(part, str) for part in parts):
            item["content"] = [
                {"type": "text", "text": part.text}
                if isinstance(part, Text)
                else {"type": "image_url", "image_url": {"url": part}}
                for part in parts
            ]
        if message.calls:
            item["content"] = text or None
            item["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in message.calls
            ]
        if message.reasoning:
            item["reasoning_content"] = message.reasoning
        return [item] if parts or message.calls else []

    def _rewritten(self, group: Sequence[tuple[Message, Piece]], items: Sequence[Json]) -> Sequence[Json]:
        ((message, piece),) = group
        if message.id == piece.message.id:
            return items
        item = dict(items[0])  # with its `reasoning_content`, which DeepSeek wants back beside any call
        if message.text != piece.message.text:
            item["content"] = with_text(item.get("content"), message.text)
        if len(message.calls) != len(piece.message.calls):
            kept = {call.id for call in message.calls}
            item["tool_calls"] = [call for call in objects(item["tool_calls"]) if string(call, "id") in kept]
            if not kept:  # an empty list is refused
                del item["tool_calls"]
        return [item]

    def usage(self, usage: Json) -> Usage | None:
        return chat_usage(usage)

    def reply_items(self, reply: Object) -> list[Json]:
        return objects([choice.get("message") for choice in objects(reply.get("choices"))[:1]])

    def assemble(self, events: Iterable[Object]) -> Object:
        texts: dict[str, list[str]] = defaultdict(list)
        fragments: dict[int, list[Object]] = defaultdict(list)
        usage, finished = None, False
        for event in events:
            usage = usage_object(event) or usage
            for choice in objects(event.get("choices")):
                if count(choice, "index") == 0:
                    finished |= bool(choice.get("finish_reason"))
                    for field in TEXT_FIELDS:
                        texts[field].append(string(choice, "delta", field))
                    for fragment in objects(dig(choice, "delta", "tool_calls")):
                        fragments[count(fragment, "index")].append(fragment)
        message: Object = {field: "".join(parts) for field, parts in texts.items()}
        message |= {"role": "assistant", "tool_calls": [_joined(parts) for parts in fragments.values()]}
        return {"usage": usage, "choices": [{"message": message}] if finished else []}


def message_of(item: Json) -> Message:
    if not isinstance(item, dict):
        return spoken("system", (opaque(item),))
    blocks: tuple[Block, ...] = blocks_of(item.get("content"))
    if item.get("role") == "tool":
        return result(string(item, "tool_call_id"), blocks)
    if reasoning := string(item, "reasoning_content") or string(item, "reasoning"):
        blocks = (Reasoning(reasoning), *blocks)
    return spoken(string(item, "role"), (*blocks, *map(_call, objects(item.get("tool_calls")))))


def _call(call: Object) -> Call:
    if "custom" in call:
        return Call(string(call, "id"), string(call, "custom", "name"), string(call, "custom", "input"))
    return Call(string(call, "id"), string(call, "function", "name"), as_text(dig(call, "function", "arguments") or ""))


def _joined(fragments: Sequence[Object]) -> Object:
    arguments = "".join(string(fragment, "function", "arguments") for fragment in fragments)
    name = string(fragments[0], "function", "name")
    return {"id": string(fragments[0], "id"), "function": {"name": name, "arguments": arguments}}
