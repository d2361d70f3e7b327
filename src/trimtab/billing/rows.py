"""Pricing requests into the ledger's rows."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from itertools import zip_longest

from msgspec import structs

from trimtab.billing.totals import Row, Total, total
from trimtab.context.entries import Request
from trimtab.context.money import Cost, Rates, Saving
from trimtab.context.usage import Usage
from trimtab.models.pricing import PriceList
from trimtab.quota.readings import Use

_NO_USAGE, _FREE, _UNPRICED = Usage(), Cost(), Cost(unpriced_calls=1)


def rows_of(request: Request, prices: PriceList, saving: Saving | None = None) -> list[Row]:
    """The request's row, and then those of the calls that the provider made within it."""
    usage, rates = request.usage or _NO_USAGE, prices.rates(request)
    cost = _cost(usage, rates)
    if usage.is_estimate:
        return [Row(cost=cost, time=request.time, model=request.model)]
    row = Row(1, usage, cost, time=request.time, model=request.model)
    rows = [row if saving is None else _with_saving(row, request, saving, prices)]
    for call in usage.side_calls:
        side = structs.replace(request, model=call.model or request.model, usage=call.usage)
        rows.append(Row(0, call.usage, _cost(call.usage, prices.rates(side)), time=side.time, model=side.model))
    return rows


def merged_rows(
    paid: Iterable[tuple[Request, Saving | None]], prices: PriceList, period_of: Callable[[float | None], Hashable]
) -> Iterator[Row]:
    """These add up to the requests' own rows in each period, and are several times quicker to get.

    The price of an ordinary request is linear in its counts, so those of one period, model and rates share a row.
    """
    alike = defaultdict[tuple[Hashable, str | None, Rates], list[Request]](list)
    for request, saving in paid:
        usage = request.usage or _NO_USAGE
        is_ordinary = usage.output and saving is None and not usage.side_calls and not usage.is_estimate
        is_linear = usage.cache_write_1h + usage.cache_write_12h <= usage.cache_write
        if is_ordinary and is_linear and (rates := prices.rates(request)):
            alike[period_of(request.time), request.model, rates].append(request)
        else:
            yield from rows_of(request, prices, saving)
    for (_, model, rates), requests in alike.items():
        usage = Usage.sum([request.usage or _NO_USAGE for request in requests])
        cost = structs.replace(_cost(usage, rates), priced_calls=len(requests))
        yield Row(len(requests), usage, cost, time=requests[0].time, model=model)


def total_of(requests: Iterable[Request], prices: PriceList) -> Total:
    return total(row for request in requests if request.usage for row in rows_of(request, prices))


def use_of(request: Request, prices: PriceList) -> Use | None:
    """What a subscription's meter has to weigh. None means that the usage or the price is not known."""
    usage, rates = request.usage, prices.rates(request)
    if usage is None or rates is None:
        return None
    read_usd = usage.cache_read * rates.cache_read
    return Use(read_usd, rates.input_usd(usage) - read_usd, usage.output * rates.output)


class GrowingRows:
    """The rows of a list of requests that grows. Only what is new or has changed is priced again."""

    def __init__(self, prices: PriceList) -> None:
        self._prices = prices
        self._known: dict[int, tuple[Request, Saving | None, list[Row]]] = {}

    def rows(
        self, requests: Sequence[Request], savings: Sequence[Saving], indexes: Iterable[int], unpaid: Container[int]
    ) -> list[Row]:
        """`indexes` are those of the billed requests, and `unpaid` holds positions among them."""
        pairs, rows = list(zip_longest(requests, savings)), []
        for position, index in enumerate(indexes):
            if position not in unpaid:
                (request, saving), known = pairs[index], self._known.get(index)
                if known is None or known[0] is not request or known[1] is not saving:
                    known = self._known[index] = (request, saving, rows_of(request, self._prices, saving))
                rows += known[2]
        return rows


def _cost(usage: Usage, rates: Rates | None) -> Cost:
    if not (usage.output or usage.paid_input):
        return _FREE
    if rates is None:
        return _UNPRICED
    usd = rates.usd(usage)
    return Cost(usd, usd if rates.is_guess else 0, 1, 0, usd if usage.is_estimate else 0)


def _with_saving(row: Row, request: Request, saving: Saving, prices: PriceList) -> Row:
    """The agent alone has its own size of prompt, which may be past the size where a model's prices rise."""
    rates = prices.rates(request)
    alone = prices.rates(request, row.usage.prompt + saving.tokens - saving.compaction_tokens)
    if rates is None or alone is None:
        return structs.replace(row, saving=saving)
    saved_usd = saving.net_tokens * alone.uncached + alone.usd(row.usage) - rates.usd(row.usage)
    if request.subscription:
        return structs.replace(row, saving=saving, metered_saving_usd=saved_usd)
    return structs.replace(row, saving=saving, saved_usd=saved_usd, harm_usd=saving.harm_tokens * rates.uncached)
