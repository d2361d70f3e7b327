from msgspec import Struct


class Usage(Struct, frozen=True, omit_defaults=True):
    """Tokens as a provider measured them, with all that decides their price.

    The first four counts are disjoint, and they are what the request paid for on its own model.
    """

    uncached: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0  # This is a part of `output`.
    cache_write_1h: int = 0  # This is the part of `cache_write` that was written with the one-hour lifetime.
    web_searches: int = 0  # The provider ran these itself, and charges for each.
    speed: str | None = None  # The provider's word, such as "fast". None is the standard speed.
    service_tier: str | None = None  # The provider's word, such as "flex" or "priority". None is the standard tier.
    # A provider that runs tools itself reads the prompt several times in one request, and reports the sum.
    # This is then the size of the prompt at the last reading.
    context_tokens: int | None = None
    side_calls: tuple["SideCall", ...] = ()

    @property
    def paid_input(self) -> int:
        """The input tokens that were paid for on the request's own model."""
        return self.uncached + self.cache_read + self.cache_write

    @property
    def prompt(self) -> int:
        """The size of the context that the model read."""
        return self.paid_input if self.context_tokens is None else self.context_tokens

    @property
    def hit_rate(self) -> float | None:
        return self.cache_read / self.paid_input if self.paid_input else None

    def __add__(self, other: "Usage") -> "Usage":
        """The sum of the counts. It leaves out what describes a single request, so price requests before adding."""
        return Usage(
            self.uncached + other.uncached,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.output + other.output,
            self.reasoning + other.reasoning,
            self.cache_write_1h + other.cache_write_1h,
            self.web_searches + other.web_searches,
        )


class SideCall(Struct, frozen=True, omit_defaults=True):
    """A model call that the provider made within a request and bills on top: to an advisor, or for a compaction."""

    usage: Usage
    model: str | None = None  # None is the request's own model.
