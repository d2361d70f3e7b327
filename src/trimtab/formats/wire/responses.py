"""OpenAI's Responses. One reply is a run of items: reasoning, text and calls."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from msgspec import structs

from trimtab.context.message import Block, Call, Message, Opaque, Reasoning, Role, Source, Text
from trimtab.context.usage import Usage
from trimtab.formats.wire.content import (
    SCREENSHOT_OUTPUT,
    Json,
    Object,
    after_result,
    as_input,
    as_text,
    blocks_of,
    dig,
    extended,
    objects,
    opaque,
    plain_text,
    portable,
    result,
    spoken,
    string,
    without,
)
from trimtab.formats.wire.dialect import Dialect, Piece
from trimtab.formats.wire.prompt_parts import split_like
from trimtab.formats.wire.revision import Revision
from trimtab.formats.wire.usage import responses_usage

TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output")
ARGUMENT_FIELDS = ("arguments", "input", "action", "operation")
LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
# The API takes nothing but an image as the output of a computer's call, so a white pixel stands for one that has gone.
BLANK_SCREENSHOT = {
    "type": "computer_screenshot",
    "image_url": "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==",
}


class Responses(Dialect):
    name = "responses"
    path = "/responses"
    history_key = "input"
    splits_replies = True
    text_type = "input_text"

    def items(self, body: Object) -> list[Json]:
        text = body.get("input")
        return [{"role": "user", "content": text}] if isinstance(text, str) else super().items(body)

    def prompt(self, body: Object) -> str:
        return "\n\n".join(filter(None, (string(body, "instructions"), super().prompt(body))))

    def with_prompt(self, body: Object, text: str) -> Object:
        if not string(body, "instructions"):
            return super().with_prompt(body, text)
        if not (in_items := super().prompt(body)):
            return body | {"instructions": text}
        instructions, rest = split_like((body["instructions"], in_items), text, "\n\n")
        if not instructions.strip():  # Some backends refuse a request without instructions.
            instructions, rest = rest, ""
        return super().with_prompt(body, rest) | {"instructions": instructions}

    def head_size(self, items: Sequence[Json]) -> int:
        size = super().head_size(items)
        if size < len(items) and dig(items[size], "type") == "additional_tools":
            return size + 1 + super().head_size(items[size + 1 :])
        return size

    def tools(self, body: Object) -> list[Object]:
        items = self.items(body)
        return [tool for holder in (body, *items[: self.head_size(items)]) for tool in objects(holder.get("tools"))]

    def may_keep_reply(self, body: Object) -> bool:
        return body.get("store") is not False or bool(self.server_history(body))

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
                for at in positions:
                    yield Piece(after_result(message_of(items[at]), items[at - 1] if at else None), range(at, at + 1))

    def reply_starts(self, items: Sequence[Json]) -> list[int]:
        runs = groupby(range(len(items)), lambda at: is_from_model(items[at]))
        return [next(run) for from_model, run in runs if from_model]

    def _fresh(self, message: Message) -> list[Json]:
        text = plain_text(message.blocks)
        if message.role is Role.ASSISTANT:
            calls = [_written_call(call) for call in message.calls]
            return [_said(text), *calls] if text else calls
        parts = _parts(message.blocks, message.role)
        if message.role is Role.TOOL:
            output = parts if any("image_url" in part for part in parts) else text
            return [{"type": "function_call_output", "call_id": message.call_id, "output": output}]
        role = "developer" if message.role is Role.SYSTEM else "user"
        return [{"type": "message", "role": role, "content": parts}] if parts else []

    def _rewritten(self, group: Sequence[tuple[Message, Piece]], items: Sequence[Json]) -> Sequence[Json]:
        ((message, piece),) = group
        if message.id == piece.message.id:
            return items
        revision, item = Revision(message, piece.message), items[0]
        if message.role is Role.ASSISTANT:
            return _revised_reply(items, revision)
        field = "output" if message.role is Role.TOOL else "content"
        if dig(item, "type") == SCREENSHOT_OUTPUT and isinstance(item.get("output"), dict):
            return items if revision.attachment(opaque(item)) else [item | {"output": BLANK_SCREENSHOT}]
        if message_of(item).blocks == (whole := opaque(item),):  # trimtab does not read this kind of item.
            if successor := revision.attachment(whole):
                item = successor.raw
                return [item if revision.text is None else item | {field: revision.content(item.get(field))}]
            return [item | {field: message.text}] if message.role is Role.TOOL else self._fresh(message)
        content = revision.content(item.get(field), self.text_type)
        content = extended(content, _parts(revision.new_attachments, message.role), self.text_type)
        return [item | {field: content or ""}] if content or message.role is Role.TOOL else []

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
                return reply | {"output": done or reply.get("output")}  # Some backends do not repeat the output.
        return {}


def is_from_model(item: Json) -> bool:
    kind = string(item, "type")
    if kind.endswith("_output"):
        return not item.get("call_id")  # Without a call's id, the provider ran the tool itself.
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
    arguments = next((item[key] for key in ARGUMENT_FIELDS if key in item), "")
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


def _parts(blocks: Sequence[Block], role: Role) -> list[Object]:
    return [
        {"type": "input_text", "text": part.text}
        if isinstance(part, Text)
        else {"type": "input_image", "image_url": part, "detail": "auto"}
        for part in portable(blocks, images=role is not Role.SYSTEM)
    ]


def _written_call(call: Call) -> Object:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}


def _revised_reply(items: Sequence[Object], revision: Revision) -> list[Object]:
    first_said = next((item for item in items if "role" in item), None)
    revised = [_revised_item(item, revision, is_first_said=item is first_said) for item in items]
    kept = [item for item in revised if item is not None]
    # A reasoning item and the item after it go together, and the provider finds the pair by their ids.
    is_parted = any(item.get("type") == "reasoning" and None in revised[at : at + 2] for at, item in enumerate(items))
    if is_parted:
        kept = [_without_id(item) for item in kept if item.get("type") != "reasoning"]
    if revision.text and first_said is None:
        kept.insert(0, _said(revision.text))
    return [*kept, *map(_written_call, revision.new_calls)]


def _revised_item(item: Object, revision: Revision, *, is_first_said: bool) -> Object | None:
    """One item that the model made, as it is now. The first message takes all of a new text."""
    if item.get("type") == "reasoning":
        return item if revision.keeps_reasoning else None
    if "role" in item:
        if revision.text is not None and not is_first_said:
            return None
        content = revision.content(item.get("content"), "output_text")
        if content == item.get("content"):
            return item
        return item | {"content": content} if content else None
    (block,) = reply_blocks(item)
    if isinstance(block, Opaque):
        successor = revision.attachment(block)
        if successor is None:
            return None
        return item if successor == block else item | successor.raw
    call, is_changed = revision.next_call()
    if call is None:
        return None
    if not is_changed:
        return item
    field = next((field for field in ARGUMENT_FIELDS if field in item), "arguments")
    item = item | {field: as_input(call.arguments) if isinstance(item.get(field), dict) else call.arguments}
    return item | {"name": call.name} if "name" in item else item


def _without_id(item: Object) -> Object:
    return item if item.get("type") == "item_reference" else without(item, "id")
