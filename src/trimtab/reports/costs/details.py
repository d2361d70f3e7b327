"""What each thing cost in one session, in a form that can be stored."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from itertools import pairwise

from msgspec import Struct

from trimtab.analysis.fixed_start import StartPart, part_of_tool, split_by_source
from trimtab.analysis.waste import has_placeholder_output
from trimtab.billing.rows import rows_of
from trimtab.context.calls import arguments_of
from trimtab.context.entries import Request, billed_indexes
from trimtab.context.log import Log
from trimtab.context.message import Message
from trimtab.context.prices import Model
from trimtab.models.pricing import PriceList
from trimtab.reports.costs.days import local_day
from trimtab.reports.costs.holdout import SessionOutcome
from trimtab.reports.costs.items import SKILL_NAME, CostItem, SideFigure, Spent
from trimtab.reports.costs.spending import Amount, spending

SERVER_NOTICES = ("deferred_tools_delta", "mcp_instructions_delta")
NAMED_BY_PATH = frozenset({SideFigure.FILE, SideFigure.REPEATED_READS, SideFigure.SKILL, StartPart.RULES_FILE})


class DayDetails(Struct):
    day: date | None
    model: str | None
    things: list[tuple[str, str, Amount]]  # Each has the kind and the name of a `CostItem`.


class SessionDetails(Struct):
    agent: str
    days: list[DayDetails]
    has_placeholder_output: bool
    group: str | None = None  # Under the setting `holdout`, this is "pruned" or "held_out".
    outcome: SessionOutcome = SessionOutcome()
    used_skills: list[str] = []  # The model asked for these.
    changed_tools: list[str] = []  # These tools and servers came, went or changed in mid-session.

    def drop_paths(self) -> None:
        self.used_skills = []
        for day in self.days:
            day.things = [(kind, "" if kind in NAMED_BY_PATH else name, amount) for kind, name, amount in day.things]


def session_details(
    agent: str,
    log: Log,
    model: Model,
    prices: PriceList,
    side_requests: Sequence[Request] = (),
    unpaid: Collection[int] = (),
) -> SessionDetails:
    """`unpaid` holds the positions in the session's bill that another session paid for."""
    requests = [*(sent.request for sent in log.requests), *side_requests]
    skipped = {index for position, index in enumerate(billed_indexes(requests)) if position in unpaid}
    days = spending(log, model, prices.rates, lambda request: (local_day(request.time), request.model), skipped)
    unmeasured = {sent.request.id for sent in log.requests if sent.request.id and not sent.request.usage}
    for index, request in enumerate(requests):
        usage, is_logged = request.usage, index < len(log.requests)
        if usage and index not in skipped and (not is_logged or usage.side_calls or usage.web_searches):
            kind = Spent.COMPACTIONS if usage.is_estimate else Spent.SIDE_CALLS
            # Copilot CLI's older logs bill the session's own replies apart from their contexts.
            item = CostItem(Spent.UNEXPLAINED if request.id in unmeasured else kind)
            for row in rows_of(request, prices):
                usd = row.cost.known_usd
                if is_logged and row.requests and (rates := prices.rates(request)):
                    usd -= rates.input_usd(usage) + usage.output * rates.output  # `spending` has divided this.
                days.setdefault((local_day(row.time), row.model), defaultdict(Amount))[item].usd += usd
    stored = [
        DayDetails(*key, [(thing.kind, thing.name, amount) for thing, amount in things.items() if amount != Amount()])
        for key, things in days.items()
    ]
    return SessionDetails(
        agent, stored, has_placeholder_output(log), used_skills=_used_skills(log), changed_tools=_changed_tools(log)
    )


def _used_skills(log: Log) -> list[str]:
    calls = (call for entry in log.entries if isinstance(entry, Message) for call in entry.calls)
    names = (arguments_of(call).get("skill") for call in calls if call.name == "Skill")
    return sorted(
        {name.lstrip("/") for name in names if isinstance(name, str) and SKILL_NAME.fullmatch(name.lstrip("/"))}
    )


def _changed_tools(log: Log) -> list[str]:
    """A log that lacks the definitions still has Claude Code's notice of each server that joins."""
    listed = (set(sent.request.tools) for sent in log.requests if sent.request.tools)
    changed = {part_of_tool(tool.name).name for before, after in pairwise(listed) for tool in before ^ after}
    first_request, known = log.requests[0].position if log.requests else 0, set[str]()
    for position, entry in enumerate(log.entries):
        if isinstance(entry, Message) and entry.source_kind in SERVER_NOTICES:
            parts = filter(None, split_by_source(entry.text, entry.source_kind))
            names = {part.name for part in parts if part.origin is StartPart.MCP_SERVER}
            (known if position < first_request else changed).update(names - known)
    return sorted(changed)
