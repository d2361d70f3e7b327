"""What the engine tells the pruner, and what it hears back."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from msgspec import Struct

from trimtab.context.change import Change
from trimtab.context.check import HostCapabilities
from trimtab.context.prices import Model


class Verdict(Struct, frozen=True):
    """A remote judge's scores for one result, from 0 to 1. High means keep; None means not asked yet."""

    needed: float | None = None  # the rest of the task needs this content
    effect: float | None = None  # the call changed something outside the session


@dataclass(frozen=True)
class PruneInput:
    """The moment just before a request."""

    now: float
    model: Model
    capabilities: HostCapabilities
    pins: Collection[str] = frozenset()  # origins
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)  # by origin, for the present goal
    incoming_tokens: int = 0  # will be in the request, but are not logged yet
    forced: bool = False  # a person asked for a batch now
    refused_tokens: int | None = None  # the provider has just refused the prompt, which is at least this large


@dataclass(frozen=True)
class Plan:
    changes: tuple[Change, ...]  # one batch, on disjoint spans of the present surface; or nothing
    reason: str  # why this rewrite is due, or why none is: a code that the page translates
    used_tokens: int = 0  # the estimated prompt before the changes
    limit_tokens: int | None = None  # `soft_limit`, where it is known
    freed_tokens: int = 0
    # This says what kept each result out of a receipt, by origin, as far as the planning looked.
    receipt_blockers: Mapping[str, str | None] = field(default_factory=dict, compare=False)


class Assessment(Struct, frozen=True):
    """What pruning makes of one result."""

    needed: float | None
    effect: float | None
    judge: str  # "local" or "jev"
    action: str  # "keep", "trim" or "receipt": what was done, or what the next batch would do
    done: bool
    reason: str  # a code that the page translates
    kept_lines: tuple[range, ...] = ()  # of the original text split at "\n", from 0; for a trim
    receipt_blocker: str | None = None  # why its step cannot become a receipt
