"""What is worth asking a remote judge, and what it is shown of a result."""

import re
from typing import Literal

from trimtab.context.calls import Kind, classify, tool_key, tool_keys
from trimtab.context.message import Call, Message
from trimtab.settings.pruning import PruningSettings

Axis = Literal["needed", "effect"]

EXCERPT_LINES = 4
SEPARATOR = " | "
_TELLING = (
    re.compile(r"error|exception|fail|panic|warning", re.IGNORECASE),
    re.compile(r"\b(?:def|class|func|fn|function|type|struct|interface)\s+\w"),
    re.compile(r"\w/\w|\w ?= ?\S"),
)


def useful_axes(call: Call, result: Message, settings: PruningSettings) -> tuple[Axis, ...]:
    """The scores that could change what happens to this result. Only a receipt asks about the effect."""
    name, action = tool_key(call.name), classify(call)
    if (
        len(result.text) < settings.min_chars_to_prune
        or name in tool_keys(settings.never_prune_tools)
        or action.kind is Kind.INSTRUCTIONS
    ):
        return ()
    return ("needed",) if tool_blocker(call.name, action.reads_only, settings) else ("needed", "effect")


def tool_blocker(tool: str, reads_only: bool | None, settings: PruningSettings) -> str | None:
    """Why no call like this one goes into a receipt. Listing an unknown tool vouches that it only reads."""
    name = tool_key(tool)
    if not settings.compact_receipts or settings.compact_on == "off":
        return "receipts_off"
    if name in tool_keys(settings.never_compact_tools):
        return "tool_denied"
    if name not in tool_keys(settings.compact_tools) and (settings.compact_tools or reads_only is None):
        return "tool_not_allowed"
    return "has_effect" if reads_only is False else None


def excerpt(text: str, max_chars: int) -> str:
    """The most telling lines, in their order, on one line of at most `max_chars`."""
    if len(text) <= max_chars:
        return text
    lines = list(dict.fromkeys(filter(None, (line.strip()[:max_chars] for line in text.split("\n")))))

    def rank(at: int) -> int:
        return next((n for n, pattern in enumerate(_TELLING) if pattern.search(lines[at])), len(_TELLING))

    best = sorted(sorted(range(len(lines)), key=rank)[:EXCERPT_LINES])
    share = max(max_chars // max(len(best), 1) - len(SEPARATOR), 1)
    return SEPARATOR.join(lines[at][:share] for at in best)[:max_chars]
