"""What tokens cost. All amounts are US dollars at list prices."""

from msgspec import Struct

from trimtab.context.usage import Usage


class Rates(Struct, frozen=True, array_like=True, gc=False):
    """The prices that held for one request, in dollars for a single token or search."""

    uncached: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float
    web_search: float = 0.0
    is_guess: bool = False

    def written_usd(self, usage: Usage) -> float:
        long_lived = min(usage.cache_write_1h, usage.cache_write)
        return (usage.cache_write - long_lived) * self.cache_write + long_lived * self.cache_write_1h

    def input_usd(self, usage: Usage) -> float:
        return usage.uncached * self.uncached + usage.cache_read * self.cache_read + self.written_usd(usage)

    def usd(self, usage: Usage) -> float:
        """The price of the usage without its side calls, which have rates of their own."""
        return self.input_usd(usage) + usage.output * self.output + usage.web_searches * self.web_search

    def miss_usd(self, usage: Usage, tokens: float) -> float:
        """How much more the request paid for these tokens than if it had read them from the cache."""
        if usage.cache_write:
            return tokens * (self.written_usd(usage) / usage.cache_write - self.cache_read)
        return tokens * (self.uncached - self.cache_read)


class Cost(Struct, frozen=True, gc=False):
    """A sum of money that knows how much of it is unsure."""

    known_usd: float = 0.0
    guessed_usd: float = 0.0  # This is the part of `known_usd` that rests on a guessed price.
    priced_calls: int = 0
    unpriced_calls: int = 0  # These went to a model with no known price, and add nothing to `known_usd`.

    @property
    def usd(self) -> float | None:
        """The sum, or None if nothing in it has a price."""
        return self.known_usd if self.priced_calls else None

    @property
    def complete_usd(self) -> float | None:
        """The sum, or None if anything in it lacks a price. It serves where there is no room for a mark."""
        return None if self.unpriced_calls else self.usd

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.known_usd + other.known_usd,
            self.guessed_usd + other.guessed_usd,
            self.priced_calls + other.priced_calls,
            self.unpriced_calls + other.unpriced_calls,
        )
