"""What each thing cost, summed over the chosen requests of many sessions."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from trimtab.analysis.fixed_start import StartPart
from trimtab.reports.costs.details import DayDetails, SessionDetails
from trimtab.reports.costs.holdout import HoldoutComparison, SessionOutcome, compare
from trimtab.reports.costs.items import CostItem, SideFigure, Spent
from trimtab.reports.costs.settling import Account
from trimtab.reports.costs.spending import Amount, Spending

FIXED_START = "fixed_start"
# Codex calls its tools from scripts and groups them under other names, so its log does not tell which went unused.
HIDES_TOOL_USE = frozenset({"codex"})


@dataclass(frozen=True)
class Line:
    kind: str
    name: str
    usd: float
    count: int = 0

    @property
    def item(self) -> CostItem:
        return CostItem(self.kind, self.name)


class SessionPart(NamedTuple):
    account: Account
    details: SessionDetails
    days: Sequence[DayDetails]  # These are the chosen ones among the days of `details`.


class Breakdown:
    def __init__(self, parts: Iterable[SessionPart]) -> None:
        self.parts = list(parts)

    def where(self, is_wanted: Callable[[Account], bool]) -> "Breakdown":
        return Breakdown(part for part in self.parts if is_wanted(part.account))

    def of_agent(self, agent: str) -> "Breakdown":
        return self.where(lambda account: account.agent == agent)

    @cached_property
    def things(self) -> Spending:
        things: Spending = defaultdict(Amount)
        for kind, name, amount in (thing for part in self.parts for day in part.days for thing in day.things):
            total = things[CostItem(kind, name)]
            total.usd += amount.usd
            total.count += amount.count
        return dict(things)

    @property
    def sessions_with_placeholder_output(self) -> int:
        return sum(bool(part.days) and part.details.has_placeholder_output for part in self.parts)

    def lines(self, *kinds: str) -> list[Line]:
        """The things of these kinds, the dearest first."""
        found = (
            Line(thing.kind, thing.name, one.usd, one.count)
            for thing, one in self.things.items()
            if thing.kind in kinds
        )
        return _dearest_first(line for line in found if line.usd > 0)

    def usd(self, *kinds: str) -> float:
        return sum(amount.usd for thing, amount in self.things.items() if thing.kind in kinds)

    def usd_by_account(self, items: Container[CostItem]) -> dict[Account, float]:
        """What the items cost in each session that has any of them."""
        found: dict[Account, float] = defaultdict(float)
        for part in self.parts:
            for kind, name, amount in (thing for day in part.days for thing in day.things):
                if CostItem(kind, name) in items and amount.usd:
                    found[part.account] += amount.usd
        return dict(found)

    def shares(self) -> list[Line]:
        """The whole cost in a few parts, of which the fixed start is one."""
        lines = [Line(kind, "", self.usd(kind)) for kind in Spent]
        lines.append(Line(FIXED_START, "", self.usd(*StartPart)))
        return _dearest_first(line for line in lines if line.usd > 0)

    def comparison(self) -> HoldoutComparison | None:
        """None means that no session ran under the setting `holdout`. A subagent counts towards its session."""
        groups: dict[str, dict[str, SessionOutcome]] = defaultdict(lambda: defaultdict(SessionOutcome))
        for account, details, _ in self.parts:
            if details.group:
                groups[details.group][account.root_id] += details.outcome
        return compare(list(groups["pruned"].values()), list(groups["held_out"].values())) if groups else None

    def calls_of(self, line: Line) -> int | None:
        """How often a tool or an MCP server was called. None means another kind of line, or that no log tells."""
        if line.kind not in (StartPart.TOOL_DEFINITION, StartPart.MCP_SERVER) or not line.name:
            return None
        calls = self.things.get(CostItem(SideFigure.TOOL_USE, line.name), Amount()).count
        return None if not calls and line.item in self._with_hidden_use.things else calls

    @cached_property
    def _with_hidden_use(self) -> "Breakdown":
        return self.where(lambda account: account.agent in HIDES_TOOL_USE)


def _dearest_first(lines: Iterable[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: -line.usd)
