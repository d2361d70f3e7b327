"""A row of the ledger, and sums of rows."""

from collections.abc import Iterable

from msgspec import Struct

from trimtab.context.money import Cost, Saving, summed
from trimtab.context.usage import Usage


class Total(Struct, frozen=True, omit_defaults=True):
    """What some requests cost, and what pruning saved on them against the agent alone."""

    requests: int = 0
    usage: Usage = Usage()  # Only the provider's own counts are in it.
    cost: Cost = Cost()
    saving: Saving = Saving()
    saved_usd: float | None = None  # None means that no price is known, or that trimtab was not at work.
    harm_usd: float | None = None  # `saved_usd` is net of this price of what the model fetched again.
    # A subscription saves no money. This stands in, at list prices, and a fit of its meter makes a share of it.
    metered_saving_usd: float | None = None

    @property
    def is_loss(self) -> bool:
        return (self.saved_usd or self.metered_saving_usd or self.saving.net_tokens) < 0


class Row(Total, frozen=True):
    """One paid request, or the sum of several from `merged_rows`.

    A call that the provider made within a request has a row of its own, which counts as no request.
    """

    time: float | None = None
    model: str | None = None


def total(parts: Iterable[Total]) -> Total:
    parts = list(parts)
    return Total(
        sum(part.requests for part in parts),
        Usage.sum([part.usage for part in parts]),
        summed(Cost, [part.cost for part in parts]),
        summed(Saving, [part.saving for part in parts if part.saving != _NO_SAVING]),
        sum_of_known(part.saved_usd for part in parts),
        sum_of_known(part.harm_usd for part in parts),
        sum_of_known(part.metered_saving_usd for part in parts),
    )


def sum_of_known(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


_NO_SAVING = Saving()
