"""What fills a context. Every figure is an estimate in tokens, except `measured`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab.context.calls import classify
from trimtab.context.log import Log, Sent
from trimtab.context.message import Message, Reasoning, Role, Source, block_tokens
from trimtab.context.pairing import pairs

UNKNOWN_TOOL = "(unknown)"  # of a result whose call is not in view
PARTS = ("system", "tools", "injected", "summaries", "user", "assistant", "reasoning", "results")
_PART_OF = {
    Source.PROMPT: "system",
    Source.INJECTED: "injected",
    Source.SUMMARY: "summaries",
    Source.RECEIPT: "summaries",
    Source.MODEL: "assistant",
    Source.TOOL: "results",
}


@dataclass(frozen=True)
class Composition:
    parts: dict[str, int]  # every one of `PARTS`, in that order. `tools` are the definitions
    by_tool: dict[str, int]  # the results, largest first
    measured: int | None  # the provider's count of the request's prompt
    gap: int | None  # measured less visible, at that request. Below 0 where the estimates are too high

    @property
    def visible(self) -> int:
        return sum(self.parts.values())


def composition(messages: Sequence[Message], sent: Sent | None) -> Composition:
    """`sent` gives the tool definitions and the gap: the request that carried `messages`, or `last_measured`."""
    parts = dict.fromkeys(PARTS, 0)
    tools = {result: call.name for _, result, call in pairs(messages)}
    by_tool: Counter[str] = Counter()
    for at, message in enumerate(messages):
        reasoning = sum(block_tokens(block) for block in message.blocks if type(block) is Reasoning)
        parts["reasoning"] += reasoning
        parts[_PART_OF.get(message.source, "user")] += message.tokens - reasoning
        if message.role is Role.TOOL:
            by_tool[tools.get(at, UNKNOWN_TOOL)] += message.tokens
    measured = gap = None
    if sent:
        parts["tools"] = sent.request.tools_tokens
        if sent.request.usage and sent.request.usage.prompt:
            measured = sent.request.usage.prompt
            gap = measured - sent.surface_tokens - sent.request.tools_tokens
    return Composition(parts, dict(by_tool.most_common()), measured, gap)


def last_measured(log: Log) -> Sent | None:
    """The latest request whose prompt was measured, or else the latest."""
    measured = (sent for sent in reversed(log.requests) if sent.request.usage and sent.request.usage.prompt)
    return next(measured, log.requests[-1] if log.requests else None)


def by_file(messages: Sequence[Message]) -> dict[str, int]:
    """The results that print files, largest first. It parses every shell command, so it costs more than the rest."""
    tokens: Counter[str] = Counter()
    for _, result, call in pairs(messages):
        paths = dict.fromkeys(classify(call).viewed)
        for path in paths:
            tokens[path] += messages[result].tokens // len(paths)
    return dict(tokens.most_common())
