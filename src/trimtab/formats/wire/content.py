"""A message's `content`, which is a string or a list of typed parts in all three APIs.

Nothing here fails on a value of the wrong type: it is the provider's place to refuse a request.
"""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from trimtab.context.carriers import CarriedKind, carried_parts, is_bare_notification
from trimtab.context.message import TOOL_IMAGES, Block, Call, Message, Opaque, Reasoning, Role, Source, Text
from trimtab.context.tokens import estimate_tokens

Json = Any
Object = dict[str, Any]

MARK, BREAKPOINT = MARK_KEYS = ("cache_control", "prompt_cache_breakpoint")  # Anthropic's cache mark, and OpenAI's
TEXT_TYPES = ("text", "input_text", "output_text")
THINKING_TYPES = ("thinking", "redacted_thinking")
FILE_TYPES = ("document", "file", "input_file", "input_audio", "image_generation_call")
SCREENSHOT_OUTPUT = "computer_call_output"  # On Responses, this whole item stands for an image.
IMAGE_TYPES = ("image", "image_url", "input_image", SCREENSHOT_OUTPUT)
MEDIA_TOKENS = 1500  # Providers count pixels and pages, so the size of the encoding says nothing.

# How Claude Code and Codex open the text that they send under the user's role.
INJECTED_OPENINGS = (
    "<system-reminder>",
    "<environment_context>",
    "<user_instructions>",
    "<turn_aborted>",
    "<skill>",
    "<permissions instructions>",
    "# AGENTS.md instructions",
)
SUMMARY_QUESTION = "What did we do so far?"  # OpenCode asks this, and gives the summary as the reply.
SUMMARY_OPENINGS = (
    "This session is being continued from a previous conversation",
    "Another language model started to solve this problem",
    "The conversation history before this point was compacted",
    SUMMARY_QUESTION,
)
# Where a result cannot hold an image, clients send that in a user message. They label it, or the result points to it.
_TOOL_IMAGES_LABEL = re.compile(
    r"\(?attached (image\(s\)|images?|media) from (previous )?tool (result|call)\)?:?|this is file \w+:", re.IGNORECASE
)
_IMAGE_FOLLOWS = re.compile(r"see following user message|\(see attached image\)|^attached local image path$")
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_TEXT_BOUND_FIELDS = ("citations", "annotations", "logprobs")  # These of a part's fields describe its very text.


def objects(value: Json) -> list[Object]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def dig(value: Json, *keys: str) -> Json:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def string(value: Json, *keys: str) -> str:
    for key in keys:  # This repeats `dig`, because reading a log calls it several times for each row.
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def count(value: Json, *keys: str) -> int:
    """Some gateways write a whole number as 10.0 or "10"."""
    found = dig(value, *keys) or 0
    if type(found) is not int:
        try:
            found = msgspec.convert(found, int, strict=False)
        except ValueError:
            return 0
    return found if 0 <= found < 2**53 else 0


def without(value: Object, *keys: str) -> Object:
    return {key: item for key, item in value.items() if key not in keys}


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else _ENCODER.encode(value)


def as_input(arguments: str) -> Object:
    """A call's arguments as an object, which Messages demands. Some tools of other APIs take free text."""
    try:
        value = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        value = arguments
    return value if isinstance(value, dict) else {"input": arguments}


def blocks_of(content: Json) -> tuple[Block, ...]:
    if not content:
        return ()
    return tuple(map(block_of, content if isinstance(content, list) else [content]))


def block_of(part: Json) -> Block:
    if isinstance(part, str):
        return Text(part)
    kind = string(part, "type")
    if is_text(part):
        return Text(part["text"])
    if kind in THINKING_TYPES:
        return Reasoning(string(part, "thinking"))
    if kind == "tool_use":
        return Call(string(part, "id"), string(part, "name"), as_text(part.get("input", {})))
    return opaque(part)


def opaque(part: Json) -> Opaque:
    kind = string(part, "type") or "unknown"
    raw = without(part, MARK) if isinstance(part, dict) else part
    tokens = MEDIA_TOKENS if kind in IMAGE_TYPES + FILE_TYPES else estimate_tokens(as_text(raw))
    return Opaque("image" if kind in IMAGE_TYPES else kind, raw, tokens)


def is_text(part: Json) -> bool:
    return isinstance(part, dict) and part.get("type") in TEXT_TYPES and isinstance(part.get("text"), str)


def text_of(content: Json) -> str:
    return "\n".join(block.text for block in blocks_of(content) if isinstance(block, Text))


def user_source(blocks: Iterable[Block]) -> Source:
    """Who wrote a user message. It is the person's unless the client wrote all of it."""
    sources = {_text_source(block.text) if isinstance(block, Text) else Source.PERSON for block in blocks}
    return next((source for source in (Source.PERSON, Source.SUMMARY) if source in sources), Source.INJECTED)


def _text_source(text: str) -> Source:
    if is_bare_notification(text):
        return Source.INJECTED
    opening = text[:200].lstrip()
    if opening.startswith(INJECTED_OPENINGS):
        # Claude Code wraps a message that a person types in mid-turn as one of its own reminders.
        is_typed = any(part.kind is CarriedKind.PERSON for part in carried_parts(text))
        return Source.PERSON if is_typed else Source.INJECTED
    return Source.SUMMARY if opening.startswith(SUMMARY_OPENINGS) else Source.PERSON


def spoken(role: str, blocks: tuple[Block, ...]) -> Message:
    """A message that is no tool result. Like all that a dialect reads, it has no id yet."""
    if role == "assistant":
        return Message(id="", origin="", role=Role.ASSISTANT, source=Source.MODEL, blocks=blocks)
    if role == "user" and _is_labelled_tool_images(blocks):
        return _as_tool_images(blocks)
    if role == "user":
        return Message(id="", origin="", role=Role.USER, source=user_source(blocks), blocks=blocks)
    return Message(id="", origin="", role=Role.SYSTEM, source=Source.INJECTED, blocks=blocks)


def after_result(message: Message, before: Json) -> Message:
    """A user message as it reads behind the item `before`, which may be a result that points to its images."""
    has_only_images = message.role is Role.USER and message.blocks and all(map(_is_image, message.blocks))
    is_result = has_only_images and (dig(before, "role") == "tool" or dig(before, "call_id"))
    if is_result and _IMAGE_FOLLOWS.search(text_of(before.get("content") or before.get("output"))):
        return _as_tool_images(message.blocks)
    return message


def _is_image(block: Block) -> bool:
    return type(block) is Opaque and block.kind == "image"


def _is_labelled_tool_images(blocks: Sequence[Block]) -> bool:
    if not any(map(_is_image, blocks)):
        return False
    labels = [block.text.strip() for block in blocks if isinstance(block, Text)]
    return bool(labels) and all(map(_TOOL_IMAGES_LABEL.fullmatch, labels))


def _as_tool_images(blocks: tuple[Block, ...]) -> Message:
    return Message(id="", origin="", role=Role.USER, source=Source.INJECTED, source_kind=TOOL_IMAGES, blocks=blocks)


def result(call_id: str, blocks: tuple[Block, ...], *, is_error: bool = False) -> Message:
    return Message(
        id="", origin="", role=Role.TOOL, source=Source.TOOL, blocks=blocks, call_id=call_id, is_error=is_error
    )


def with_text(content: Json, text: str, kind: str = "text") -> Json:
    """`text` in place of all the text in `content`. Other parts stay, and so do a cache mark and unknown fields."""
    if not isinstance(content, list):
        return text
    texts = [part for part in content if is_text(part)]
    others = [part for part in content if not is_text(part) and not isinstance(part, str)]
    part: Object = (without(texts[0], *_TEXT_BOUND_FIELDS) if texts else {"type": kind}) | {"text": text}
    part |= {key: old[key] for old in texts for key in MARK_KEYS if key in old}
    if part["type"] == "output_text":
        part["annotations"] = []
    at = next((n for n, old in enumerate(content) if is_text(old) or dig(old, "type") == "tool_use"), len(others))
    return [*others[:at], part, *others[at:]]


def extended(content: Json, parts: list[Json], text_type: str = "text") -> Json:
    """`content` with more parts at its end."""
    if not parts:
        return content
    if isinstance(content, list):
        return [*content, *parts]
    return [{"type": text_type, "text": content}, *parts] if content else parts


def portable(blocks: Sequence[Block], *, images: bool) -> list[Text | str]:
    """The blocks that any API takes, from a message in any format: text, and images as URLs."""
    parts: list[Text | str] = []
    for block in blocks:
        if isinstance(block, Text) and block.text.strip():
            parts.append(block)
        elif isinstance(block, Opaque):
            parts.append((images and _image_url(block)) or Text(f"({block.kind} not shown)"))
    return parts


def plain_text(blocks: Sequence[Block]) -> str:
    return "\n".join(part.text for part in portable(blocks, images=False) if isinstance(part, Text))


def _image_url(block: Opaque) -> str:
    if block.kind != "image":
        return ""
    source = dig(block.raw, "source") or dig(block.raw, "output") or block.raw
    media_type = string(source, "media_type") or string(source, "mimeType")
    if media_type and string(source, "data"):
        return f"data:{media_type};base64,{source['data']}"
    return string(source, "url") or string(source, "image_url") or string(source, "image_url", "url")
