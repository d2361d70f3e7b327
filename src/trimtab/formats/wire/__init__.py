"""The three model APIs. Each `Dialect` reads a history into messages and writes messages back."""

from collections.abc import Sequence

from trimtab.formats.wire.chat import Chat
from trimtab.formats.wire.content import Json, objects
from trimtab.formats.wire.dialect import Dialect
from trimtab.formats.wire.messages import Messages
from trimtab.formats.wire.responses import Responses
from trimtab.formats.wire.usage import read_usage as read_usage

MESSAGES, CHAT, RESPONSES = Messages(), Chat(), Responses()
DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (MESSAGES, CHAT, RESPONSES)}

_PART_OWNERS: dict[str, Dialect] = {
    **dict.fromkeys(("tool_use", "tool_result", "thinking", "redacted_thinking", "image"), MESSAGES),
    **dict.fromkeys(("input_text", "output_text", "input_image"), RESPONSES),
}


def dialect_of(items: Sequence[Json]) -> Dialect:
    """The API that a list of messages is for. Plain text is the same in all three, and counts as Chat."""
    for item in objects(items):
        if item.get("role") == "tool" or item.get("tool_calls"):
            return CHAT
        if "type" in item and "role" not in item:
            return RESPONSES
        for part in objects(item.get("content")):
            if owner := _PART_OWNERS.get(str(part.get("type"))):
                return owner
    return CHAT
