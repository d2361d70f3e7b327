"""How large the next prompt will be: the provider's last count, plus an estimate of what has changed since."""

from dataclasses import dataclass
from itertools import pairwise

from trimtab.context.log import Log, Sent

MAX_REQUESTS_COMPARED = 32
PRIOR_TOKENS = 2000  # the estimate is trusted as much as a measured growth of this size


@dataclass(frozen=True)
class PromptSize:
    used_tokens: int
    scale: float  # the provider's tokens per estimated token
    margin_tokens: int  # by which `used_tokens` may well be too low


def measured_tokens(sent: Sent) -> int | None:
    """Some gateways report a token count that is made up or partial. One far below the estimate is ignored."""
    usage = sent.request.usage
    return usage.prompt if usage and usage.prompt > sent.surface_tokens / 2 else None


def prompt_size(log: Log, incoming_tokens: int = 0) -> PromptSize:
    recent = log.requests[-MAX_REQUESTS_COMPARED:]
    points = [(sent.surface_tokens, measured) for sent in recent if (measured := measured_tokens(sent))]
    growths = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(points) if b[0] > a[0] and b[1] > a[1]]
    scale = (PRIOR_TOKENS + sum(real for _, real in growths)) / (PRIOR_TOKENS + sum(guess for guess, _ in growths))
    scale = min(max(scale, 0.5), 3)
    estimated, measured = points[-1] if points else (0, recent[-1].request.tools_tokens if recent else 0)
    unmeasured = round((log.surface.tokens + incoming_tokens - estimated) * scale)
    return PromptSize(max(measured + unmeasured, 0), scale, abs(unmeasured) // 4)
