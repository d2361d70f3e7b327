"""The sessions behind one figure of the front page, and the place in a session that shows it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from trimtab.analysis.fixed_start import StartPart
from trimtab.billing.totals import sum_of_known
from trimtab.hosts.tuning.review import Review
from trimtab.reports.costs.advice import Advice
from trimtab.reports.costs.breakdown import FIXED_START
from trimtab.reports.costs.days import Filter
from trimtab.reports.costs.headline import Headline
from trimtab.reports.costs.items import SideFigure, Spent
from trimtab.reports.costs.settling import Account
from trimtab.reports.costs.totals import chosen_days
from trimtab.reports.costs.wording import advice_values
from trimtab.web.address import Address

TABS: dict[str, str] = {
    **dict.fromkeys((Spent.CACHE_MISSES, SideFigure.REPEATED_READS, SideFigure.LONG_RESULTS), "waste"),
    SideFigure.LONG_CACHE: "waste",
    **dict.fromkeys((StartPart.TOOL_DEFINITION, StartPart.MCP_SERVER), "tools"),
    **dict.fromkeys(("saved", "would_save"), "pruning"),
}
SEARCHED_BY_NAME = (SideFigure.FILE, SideFigure.SKILL, StartPart.RULES_FILE)


class Focus:
    def __init__(self, amounts: Mapping[Account, float], place: dict[str, str], advice: Advice | None = None) -> None:
        """`place` has the fields of the address in a session."""
        self._amounts = {_key(account): usd for account, usd in amounts.items()}
        self.place, self.advice = place, advice

    def usd(self, accounts: Sequence[Account]) -> float | None:
        """None means that the accounts have no part in the figure."""
        return sum_of_known(self._amounts.get(_key(account)) for account in accounts)

    @property
    def advice_values(self) -> dict[str, str]:
        return advice_values(self.advice) if self.advice else {}


def focus_of(
    address: Address, accounts: Sequence[Account], chosen: Filter, review: Review, headline: Headline
) -> Focus | None:
    kind, breakdown = address.kind, review.breakdown
    if address.advice:
        piece = next((one.advice for one in review.suggestions if one.advice.key == address.advice), None)
        if piece is None:  # It has been followed meanwhile.
            return None
        amounts = piece.sessions(breakdown).usd_by_account(piece.items)
        return Focus(
            {one: usd * piece.saved_share for one, usd in amounts.items()},
            _place(piece.lines[0].kind, piece.lines[0].name),
            piece,
        )
    amounts = defaultdict(float)
    if kind == "would_save":
        amounts.update((account, one.saved_usd or 0) for account, one in headline.estimate.by_account.items())
    elif kind in ("cost", "saved"):
        for account, day in chosen_days(accounts, chosen):
            if usd := day.cost.known_usd if kind == "cost" else (day.saved_usd or 0) + (day.metered_saving_usd or 0):
                amounts[account] += usd
    elif kind:
        kinds = tuple(StartPart) if kind == FIXED_START else (kind,)
        items = {item for item in breakdown.things if item.kind in kinds and address.name in ("", item.name)}
        amounts.update(breakdown.usd_by_account(items))
    return Focus(amounts, _place(kind, address.name)) if kind else None


def _key(account: Account) -> object:
    """Each reading of the ledger makes new accounts. Of two logs with one id, the later has more copied requests."""
    return account.header.session_id, account.header.is_stored, len(account.copies)


def _place(kind: str, name: str) -> dict[str, str]:
    if kind in SEARCHED_BY_NAME:
        return {"q": name.replace("\\", "/").rpartition("/")[2][:200]}
    if kind == Spent.RESULTS:
        return {"tool": name} if name else {"role": "tool"}
    return {"tab": TABS[kind]} if kind in TABS else {}
