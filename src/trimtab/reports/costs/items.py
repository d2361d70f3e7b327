"""The things that money is spent on, and which of them each message consists of."""

import re
from collections import defaultdict
from enum import StrEnum

from msgspec import Struct

from trimtab.analysis.fixed_start import Part, StartPart, split_by_source
from trimtab.context.calls import Action
from trimtab.context.calls import Kind as CallKind
from trimtab.context.message import Message, Source, Text, block_tokens


class Spent(StrEnum):
    """These and the origins of the fixed start do not overlap, and together they make up the whole cost."""

    RESULTS = "tool_results"  # These are named by their tool.
    REASONING = "reasoning"
    WRITES = "writes"  # These are the arguments of calls that write files.
    CALLS = "other_calls"
    REPLIES = "replies"
    PROMPTS = "prompts"
    REMINDERS = "reminders"
    SUMMARIES = "summaries"
    CACHE_MISSES = "cache_misses"  # These are named by their cause.
    SIDE_CALLS = "side_calls"  # An advisor, a web search, or a request with another context.
    COMPACTIONS = "compactions"  # These are estimates for the requests for a summary that a log leaves out.
    UNEXPLAINED = "unexplained"
    GONE = "gone"  # The log was deleted before anyone asked what each thing in it cost.


class SideFigure(StrEnum):
    """These look at the same money from another side, so they are never added to the rest."""

    FILE = "file"  # The reads and writes of one file.
    REPEATED_READS = "repeated_reads"  # These are named by their file.
    LONG_RESULTS = "long_results"  # What results hold beyond `LONG_RESULT_TOKENS`, named by their tool.
    LONG_CONTEXT = "long_context"  # What compacting at `LONG_CONTEXT_TOKENS` would have saved.
    LONG_CACHE = "long_cache"  # What the one-hour cache would have saved, where the short one was used.
    SHORT_CACHE = "short_cache"  # What the five-minute cache would have saved, where the long one was used.
    PREMIUM_TIER = "premium_tier"  # What a speed or a service tier cost beyond the standard price.
    SKILL = "skill"  # One skill's entry in the list of skills, named by the skill.
    TOOL_USE = "tool_use"  # This counts the calls of a tool or an MCP server, and has no cost.


LONG_RESULT_TOKENS = 4000
LONG_CONTEXT_TOKENS = 150_000
SKILL_NAME = re.compile(r"\w[\w.-]{0,63}(?::[\w.-]{1,64}){0,3}")


class CostItem(Struct, frozen=True, array_like=True, gc=False):
    kind: str  # It is a `Spent`, a `StartPart` or a `SideFigure`.
    name: str = ""

    @property
    def is_side_figure(self) -> bool:
        return self.kind in _SIDE_FIGURES


Weights = dict[CostItem, float]  # The provider's tokens of each thing.

_SKILLS_HEADING = "The following skills are available"
_SKILL_ENTRY = re.compile(rf"^- ({SKILL_NAME.pattern})(?:: |$)", re.MULTILINE)
_SIDE_FIGURES = frozenset(SideFigure)
_REPLIES, _WRITES, _CALLS = CostItem(Spent.REPLIES), CostItem(Spent.WRITES), CostItem(Spent.CALLS)
_KIND_OF_SOURCE = {
    Source.PROMPT: StartPart.SYSTEM_PROMPT,
    Source.INJECTED: Spent.REMINDERS,
    Source.SUMMARY: Spent.SUMMARIES,
    Source.RECEIPT: Spent.SUMMARIES,
    Source.FOLD: Spent.SUMMARIES,
}


def weigh_result(tokens: int, tool: str, action: Action, repeated_tokens: int) -> Weights:
    weights: Weights = {CostItem(Spent.RESULTS, tool): tokens}
    paths = dict.fromkeys(action.viewed)
    for path in paths:
        weights[CostItem(SideFigure.FILE, path)] = tokens / len(paths)
        if repeated_tokens:
            weights[CostItem(SideFigure.REPEATED_READS, path)] = min(repeated_tokens, tokens) / len(paths)
    if tokens > LONG_RESULT_TOKENS and action.kind is not CallKind.INSTRUCTIONS:
        weights[CostItem(SideFigure.LONG_RESULTS, tool)] = tokens - LONG_RESULT_TOKENS
    return weights


def weigh_reply(reply: Message, visible_tokens: float, actions: list[Action]) -> Weights:
    """The reply's words and calls, without its reasoning. `actions` says what each call does."""
    scale = visible_tokens / max(reply.tokens - reply.reasoning_tokens, 1)
    weights: Weights = defaultdict(float, {_REPLIES: visible_tokens})
    for call, action in zip(reply.calls, actions, strict=True):
        tokens = block_tokens(call) * scale
        weights[_REPLIES] -= tokens
        weights[_WRITES if action.kind is CallKind.EDIT or action.written else _CALLS] += tokens
        for path in (paths := dict.fromkeys(action.written)):
            weights[CostItem(SideFigure.FILE, path)] += tokens / len(paths)
    return weights


def weigh_other(message: Message, tokens: int) -> Weights:
    """A system prompt, a reminder or a person's message. Agents put parts of the fixed start into each of them."""
    own = CostItem(_KIND_OF_SOURCE.get(message.source, Spent.PROMPTS))
    weights: Weights = defaultdict(float, {own: tokens})
    for block in message.blocks:
        if not isinstance(block, Text) or own.kind == Spent.SUMMARIES:
            continue
        is_typed = own.kind == Spent.PROMPTS and not block.text.startswith(("<system-reminder", "# AGENTS.md"))
        if is_typed:
            continue
        chars = split_by_source(block.text, message.source_kind)
        tokens_per_char = tokens * block_tokens(block) / message.tokens / max(chars.total(), 1)
        unnamed = CostItem(Spent.REMINDERS) if own.kind == Spent.PROMPTS else own
        for part, count in chars.items():
            weights[own] -= count * tokens_per_char
            weights[CostItem(*part) if part else unnamed] += count * tokens_per_char
        for name, count in _skill_chars(block.text, chars[Part(StartPart.SKILLS)]).items():
            weights[CostItem(SideFigure.SKILL, name)] += count * tokens_per_char
    return weights


def _skill_chars(text: str, list_chars: int) -> dict[str, int]:
    """The length of each entry in Claude Code's list of skills, which older logs hold without its heading."""
    start = text.find(_SKILLS_HEADING) if list_chars else -1
    if start < 0 and not (list_chars and text.startswith("- ")):
        return {}
    _, *names_and_texts = _SKILL_ENTRY.split(text[max(start, 0) :][:list_chars])
    return {name: len(name) + len(rest) for name, rest in zip(names_and_texts[::2], names_and_texts[1::2], strict=True)}
