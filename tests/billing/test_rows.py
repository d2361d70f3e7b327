import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from trimtab.billing.rows import merged_rows, rows_of
from trimtab.context.entries import Request
from trimtab.context.money import Saving
from trimtab.context.usage import SideCall, Usage
from trimtab.models.pricing import PriceList
from trimtab.reports.costs.days import day_totals, local_day
from trimtab.settings.schema import Settings

NOVEMBER_S = 1_793_620_800


def row(model, usage, saving):
    return rows_of(Request(time=NOVEMBER_S, model=model, usage=usage), PriceList(Settings()), saving)[0]


@pytest.mark.parametrize(
    ("model", "usage", "usd"),
    [
        ("claude-haiku-4-5", Usage(uncached=1000), 0.01),
        ("claude-opus-4-8", Usage(uncached=1000), 0.05),
        ("claude-opus-4-8", Usage(uncached=1000, speed="fast"), 0.1),
        ("gpt-5.5", Usage(uncached=1000, service_tier="priority"), 0.125),
        ("gpt-5.5", Usage(uncached=300_000), 0.1),
    ],
)
def test_a_saving_has_the_price_of_its_own_request(model, usage, usd):
    saved = row(model, usage, Saving(tokens=10_000, net_tokens=10_000))

    assert saved.saved_usd == pytest.approx(usd)


def test_the_agent_alone_pays_the_long_context_price_where_only_its_prompt_is_that_long():
    saved = row("gpt-5.5", Usage(uncached=200_000), Saving(tokens=100_000, net_tokens=100_000))

    assert (saved.cost.usd, saved.saved_usd) == pytest.approx((1, 2))


def test_a_model_without_a_price_saves_tokens_and_no_money():
    saved = row("house-model", Usage(uncached=1000), Saving(tokens=500, net_tokens=50))

    assert (saved.saving.tokens, saved.saved_usd, saved.cost.unpriced_calls) == (500, None, 1)


COUNTS = st.sampled_from([0, 700, 150_000])
REQUESTS = st.builds(
    Request,
    time=st.sampled_from([None, NOVEMBER_S, NOVEMBER_S + 60, NOVEMBER_S + 90_000]),
    model=st.sampled_from(["claude-opus-4-8", "gpt-5.5", "unlisted"]),
    usage=st.builds(
        Usage,
        *[COUNTS] * 6,
        speed=st.sampled_from([None, "fast"]),
        side_calls=st.sampled_from([(), (SideCall(Usage(10, output=5), "claude-haiku-4-5"),)]),
        is_estimate=st.sampled_from([False, False, True]),
    ),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(REQUESTS, st.sampled_from([None, None, Saving(900, net_tokens=90)])), max_size=12))
def test_merged_rows_add_up_to_the_requests_own_rows_on_each_day(paid):
    prices = PriceList(Settings())
    paid += [
        (structs.replace(request, usage=structs.replace(request.usage, cache_write=900)), None) for request, _ in paid
    ]

    def figures(rows):
        found = {}
        for day in day_totals(rows):
            own = structs.asdict(day.cost) | {
                "requests": day.requests,
                "usage": repr(day.usage),
                "saved": day.saved_usd,
            }
            found |= {(day.day, day.model, name): value for name, value in own.items()}
        return found

    own = figures(row for request, saving in paid * 2 for row in rows_of(request, prices, saving))
    assert figures(merged_rows(paid * 2, prices, local_day)) == pytest.approx(own)
