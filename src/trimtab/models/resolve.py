"""A model's window and prices: from the settings, else the host, else the table that genai-prices bundles."""

import functools
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from trimtab.context.prices import CAUTIOUS_CACHE, CachePrices, Model
from trimtab.settings.schema import Settings

# Where a provider promises only a range, the long end: to take a warm cache for cold is the costly mistake.
TTL_S = {"anthropic": 300.0, "openai": 3600.0, "google": 3600.0}
NEEDS_WHOLE_REQUEST = {"anthropic"}


def resolve_model(
    name: str | None, settings: Settings, window_tokens: int | None = None, cache: CachePrices | None = None
) -> Model:
    """`window_tokens` and `cache` are what the host knows."""
    listed = listed_model(name) if name else Model()
    cache = cache or listed.cache
    return replace(
        listed,
        window_tokens=settings.window or window_tokens or listed.window_tokens,
        cache=CachePrices(
            hit=cache.hit if settings.cache_hit is None else settings.cache_hit,
            write=cache.write if settings.cache_write is None else settings.cache_write,
            ttl_s=cache.ttl_s if settings.cache_ttl_s is None else settings.cache_ttl_s,
        ),
        input_usd_per_mtok=listed.input_usd_per_mtok if settings.input_price is None else settings.input_price,
        output_usd_per_mtok=listed.output_usd_per_mtok if settings.output_price is None else settings.output_price,
    )


@functools.lru_cache(maxsize=256)
def listed_model(name: str) -> Model:
    from genai_prices.data_snapshot import get_snapshot

    try:
        provider, info = get_snapshot().find_provider_model(name.rpartition("/")[2].lower(), None, None, None)
    except LookupError:
        return Model(name)
    # Noon, so that a provider's prices by the hour do not make the same log cost two amounts.
    prices = info.get_prices(datetime.now(UTC).replace(hour=12))
    plain, hit, write, output = (
        _base_price(getattr(prices, f"{kind}_mtok", None)) for kind in ("input", "cache_read", "cache_write", "output")
    )
    cache = CAUTIOUS_CACHE
    if plain and hit is not None:
        cache = CachePrices(hit / plain, (write or plain) / plain, TTL_S.get(provider.id, CAUTIOUS_CACHE.ttl_s))
    return Model(name, info.context_window, cache, provider.id not in NEEDS_WHOLE_REQUEST, plain, output)


def _base_price(price: Any) -> float | None:
    return None if price is None else float(getattr(price, "base", price))
