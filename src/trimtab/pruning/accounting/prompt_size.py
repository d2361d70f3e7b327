"""How large the next prompt will be: the provider's last count, plus an estimate of what has changed since."""

from dataclasses import dataclass

from trimtab.context.log import Log
from trimtab.context.message import Message

MAX_UNCOUNTED_REQUESTS = 32  # An older count says little about the present prompt.
MARGIN_SHARE = 0.25  # The part that the provider has not counted yet may be larger than estimated by this share.


@dataclass(frozen=True)
class PromptSize:
    used_tokens: int
    scale: float  # This is the provider's tokens per estimated token.
    margin_tokens: int  # `used_tokens` may well be too low by this much.


def prompt_size(log: Log, incoming_tokens: int = 0) -> PromptSize:
    """`incoming_tokens` is an estimate of what the host will add before it sends the request."""
    sizes = log.sizes
    last = sizes.last_counted()
    if last is None or last < len(log.requests) - MAX_UNCOUNTED_REQUESTS:
        tools_tokens = log.requests[-1].request.tools_tokens if log.requests else 0
        counted = sizes.fixed_tokens() + round(tools_tokens * sizes.scale)
        uncounted = round(log.surface.tokens * sizes.scale)
    else:
        counted, uncounted = sizes.prompt_tokens(last) or 0, _growth_since(log, last)
    uncounted += round(incoming_tokens * sizes.scale)
    return PromptSize(max(counted + uncounted, 0), sizes.scale, int(abs(uncounted) * MARGIN_SHARE))


def _growth_since(log: Log, request: int) -> int:
    sizes, position = log.sizes, log.requests[request].position
    if log.unread_origins() != log.unread_origins(request):
        # The provider compacted while it answered. Its count is then of the summary, and not of the history.
        counted = sizes.prompt_tokens(request) or 0
        tools_tokens = round(log.requests[request].request.tools_tokens * sizes.scale)
        return sizes.fixed_tokens() + tools_tokens + sizes.total(log.surface) - counted
    growth = sizes.total(entry for entry in log.entries[position:] if isinstance(entry, Message))
    for applied in log.changes_between(position, len(log.entries)):
        growth += sizes.total(applied.change.messages) - sizes.total(applied.hidden)
    return growth
