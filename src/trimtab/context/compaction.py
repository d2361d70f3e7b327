"""What an agent's own compaction is taken to do. Every saving is measured against an agent that compacts in this way.

It has the model read the prompt and write a summary, and goes on with its fixed start, that summary and its newest
steps. Logs show a prompt of 5,000 to 20,000 tokens above the fixed start afterwards.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import structs

from trimtab.context.change import Change
from trimtab.context.entries import Request
from trimtab.context.message import Message, Role, Source
from trimtab.context.turns import is_answer
from trimtab.context.usage import Usage

if TYPE_CHECKING:
    from trimtab.context.prices import Model

SUMMARY_TOKENS = 5_000
KEPT_TOKENS = 10_000
AUTOMATIC_SHARE = 0.8  # A compaction below this share of the limit is taken to be one that a person asked for.
QUOTED_CHARS = 200
USUAL_OUTPUT_PRICE = 5  # This multiple of the input price stands in for a model without a known price.


def new_summary(change: Change, hidden: Iterable[Message]) -> Message | None:
    """The summary that a change puts in place of the `hidden` messages, if it is such a compaction."""
    origins = {message.origin for message in hidden}
    return next((one for one in change.messages if one.source is Source.SUMMARY and one.origin not in origins), None)


def ends_with_summary_request(messages: Sequence[Message]) -> bool:
    """Behind the proxy, a log has the agent's request for a summary and the model's answer just before a compaction."""
    if len(messages) < 2 or messages[-2].role is not Role.USER or not is_answer(messages[-1]):
        return False
    return "summar" in messages[-2].text.lower()


def summary_part(reply: str) -> str:
    """What a client takes of the reply to its request for a summary. Claude Code takes what stands between two tags."""
    return reply.partition("</summary>")[0].rpartition("<summary>")[2].strip()


def quotes_reply(summary: Message, reply: Message) -> bool:
    """Whether a client's summary holds the end of a reply."""
    words = "".join(summary_part(reply.text).split())
    return reply.role is Role.ASSISTANT and bool(words) and words[-QUOTED_CHARS:] in "".join(summary.text.split())


def estimated_compaction(before: Request) -> Request:
    """The request for a summary that followed this one, where a log leaves it out."""
    usage = before.usage or Usage()
    cached = usage.prompt if usage.cache_read or usage.cache_write else 0
    estimate = Usage(usage.prompt - cached, cached, output=SUMMARY_TOKENS, is_estimate=True)
    terms = structs.replace(estimate, speed=usage.speed, service_tier=usage.service_tier, region=usage.region)
    return Request(id=before.id, time=before.time, model=before.model, provider=before.provider, usage=terms)


def output_price(model: "Model") -> float:
    """The price of a token of output, as a multiple of the uncached input price."""
    if model.input_usd_per_mtok and model.output_usd_per_mtok:
        return model.output_usd_per_mtok / model.input_usd_per_mtok
    return USUAL_OUTPUT_PRICE
