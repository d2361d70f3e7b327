"""Decides who paid for each request, so that a request counts once however many files repeat it.

A fork, a resumed session and a side question start with a copy of their parent's history, usage included. An archive
repeats a whole file, and trimtab's store records the same requests as the agent's own log. Each request therefore gets
an identity, and the oldest session that holds an identity is the one that paid for it.

A *position* is an index into a bill's requests.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from msgspec import Struct, structs

from trimtab.billing.rows import merged_rows
from trimtab.billing.totals import Row, Total, total
from trimtab.context.entries import Request
from trimtab.context.money import Cost
from trimtab.context.usage import Usage
from trimtab.formats.logs.bills import SessionBill
from trimtab.models.pricing import PriceList
from trimtab.past.projects import homes_of_lost_worktrees
from trimtab.reports.costs.days import DayTotal, local_day

UNIQUE_ID_CHARS = 20  # A provider's ids are longer. A shorter one comes from a gateway or a local server, and recurs.
KEEP_TIMES_IN_COPIES = frozenset({"claude-code", "pi", "dsh"})
RESTAMP_COPIES = frozenset({"codex"})
NAME_THEIR_THREAD = frozenset({"claude-code", "codex"})
SAME_REQUEST_WITHIN_S = 1800  # The proxy notes when a request began, and an agent when the reply came.
WITHIN_LINEAGE = "~"  # An identity with this start holds only among the forks of one session.


class BillOutline(Struct):
    """All that settling needs of a bill. It is much quicker to decode than the requests."""

    header: SessionBill  # This is the bill without its requests, and with only the last reading of a subscription.
    identities: list[str]
    sizes: list[int]  # These are the measured prompts. An estimated request has 0.
    compactions: dict[int, int]  # For the position of each estimated compaction, that of the request before it.
    first_s: float
    last_s: float

    @classmethod
    def of(cls, bill: SessionBill) -> "BillOutline":
        times = [request.time for request in bill.requests if request.time]
        sizes = list(map(_size, bill.requests))
        identities = list(_identities(bill, sizes))
        compactions = {
            at: next((before for before, other in enumerate(bill.requests) if other.time == request.time), at)
            for at, request in enumerate(bill.requests)
            if request.usage and request.usage.is_estimate
        }
        for at in compactions:
            sizes[at] = 0
        header = structs.replace(bill, requests=[], savings=[], quota_readings=bill.quota_readings[-1:])
        return cls(header, identities, sizes, compactions, times[0] if times else 0, max(times, default=0))


@dataclass(eq=False)
class Account:
    """A bill, and its place among the others."""

    outline: BillOutline
    load_bill: Callable[[], SessionBill]
    is_gone: bool = False  # Only the ledger still has it.
    session_id: str = ""  # A stored conversation takes the id that the agent's own log has for it.
    root_id: str = ""  # This is the session at the top of the chain of subagents.
    project: str | None = None
    # The keys are positions. Each value is the account that paid, with the request's position there.
    copies: dict[int, tuple["Account", int]] = field(default_factory=dict)
    in_store: set[int] = field(default_factory=set)  # These are counted with their stored conversation.
    log_account: "Account | None" = None  # For a stored conversation, this is the agent's own log of it.
    days: Sequence[DayTotal] = ()  # These are the sums of the rows that it paid for.

    def __post_init__(self) -> None:
        self.session_id = self.header.session_id

    @property
    def header(self) -> SessionBill:
        return self.outline.header

    @property
    def agent(self) -> str:
        return (self.log_account or self).header.agent

    @property
    def unpaid(self) -> set[int]:
        return self.in_store.union(self.copies)

    @property
    def total(self) -> Total:
        return total(self.days)

    def rows(self, prices: PriceList, positions: Collection[int] | None = None) -> Iterator[Row]:
        """The rows that it paid for, or else those at the positions. Those of one day may be merged."""
        bill, unpaid = self.load_bill(), self.unpaid
        numbered = enumerate(zip_longest(bill.requests, bill.savings))
        paid = (pair for at, pair in numbered if (at not in unpaid if positions is None else at in positions))
        yield from merged_rows(paid, prices, local_day)
        if bill.replies_without_input and positions is None and len(unpaid) < len(bill.requests):
            last = bill.requests[-1]
            yield Row(cost=Cost(calls_without_input=bill.replies_without_input), time=last.time, model=last.model)


def settle(accounts: Sequence[Account]) -> None:
    logs = [account for account in accounts if not account.header.is_stored]
    conversations = [account for account in accounts if account.header.is_stored]
    _mark_copies(logs, {one.header.thread_id for one in conversations})
    if conversations:
        _mark_copies(conversations, ())
        _link_to_logs(conversations, logs)
    names = {one.header.session_id: one.session_id for one in conversations}
    parents = {
        one.session_id: names.get(one.header.parent_id, one.header.parent_id)
        for one in reversed([*logs, *conversations])
        if one.header.parent_id and one.log_account is None
    }
    parents |= {child: one.session_id for one in logs for child in one.header.child_ids}
    for account in accounts:
        account.root_id = _lineage(account.session_id, parents)[-1]
        account.project = (account.log_account and account.log_account.header.project) or account.header.project
    homes = homes_of_lost_worktrees({account.project for account in accounts if account.project})
    for account in accounts:
        account.project = account.project and homes.get(account.project, account.project)


def shares_a_request(conversation: SessionBill, log: SessionBill) -> bool:
    """Whether the log holds one of the conversation's requests, be it only as a copy."""
    times: dict[int, list[float | None]] = defaultdict(list)
    for request in log.requests:
        times[_size(request)].append(request.time)
    return any(_are_close(request.time, time) for request in conversation.requests for time in times[_size(request)])


def _lineage(session_id: str, parents: Mapping[str, str]) -> list[str]:
    """The session, its parent, and so on up to the oldest."""
    lineage = [session_id]
    while (parent := parents.get(lineage[-1])) and parent not in lineage:
        lineage.append(parent)
    return lineage


def _mark_copies(accounts: Sequence[Account], stored_threads: Collection[str | None]) -> None:
    origins = {one.session_id: one.header.forked_from for one in accounts if one.header.forked_from}
    payers: dict[str, Account] = {}
    positions: dict[str, int] = {}
    for account in sorted(accounts, key=lambda account: _seniority(account, origins, stored_threads)):
        root_id, inherited = _lineage(account.session_id, origins)[-1], account.header.inherited_requests
        identities = [root_id + one if one[0] == WITHIN_LINEAGE else one for one in account.outline.identities]
        own = dict(zip(identities[inherited:], range(inherited, len(identities)), strict=True))
        account.copies |= {at: (account, at) for at in range(inherited)}  # Its parent may have been forgotten.
        for identity in own.keys() & positions.keys():
            account.copies[own.pop(identity)] = (payers[identity], positions[identity])
        positions |= own
        payers |= dict.fromkeys(own, account)


def _seniority(
    account: Account, origins: Mapping[str, str], stored_threads: Collection[str | None]
) -> tuple[float, int, bool, float]:
    """Where nothing else tells two sessions with the same start apart, the one that went on longer is the copy."""
    header, outline = account.header, account.outline
    ancestors = len(_lineage(header.session_id, origins)) - 1 + bool(header.parent_id)
    return outline.first_s, ancestors, header.session_id not in stored_threads, outline.last_s


def _identities(bill: SessionBill, sizes: Sequence[int]) -> Iterator[str]:
    repeats: dict[str, int] = {}
    keeps_times = bill.is_stored or bill.agent in KEEP_TIMES_IN_COPIES
    for request, size in zip(bill.requests, sizes, strict=True):
        if len(request.id) >= UNIQUE_ID_CHARS:
            identity = f"{size} {request.id}"
        elif request.time and keeps_times:
            identity = f"{size} {request.id} {request.time}"
        else:
            usage, time = request.usage or Usage(), None if bill.agent in RESTAMP_COPIES else request.time
            identity = f"{WITHIN_LINEAGE}{size} {request.id} {time} {usage.cache_read} {usage.output}"
        # Two requests of one bill are never copies of each other.
        repeats[identity] = earlier = repeats.get(identity, -1) + 1
        yield f"{identity} #{earlier}" if earlier else identity


def _link_to_logs(conversations: Sequence[Account], logs: Sequence[Account]) -> None:
    """The store's record of a request wins, since it shows what the model was really sent."""
    by_size: dict[int, list[tuple[Account, int]]] = {size: [] for one in conversations for size in one.outline.sizes}
    logs = sorted(logs, key=lambda log: len(log.copies))
    for log in logs:
        for position, size in enumerate(log.outline.sizes):
            if size and size in by_size:
                by_size[size].append((log, position))
    logs_by_id = {log.session_id: log for log in reversed(logs)}
    threads: dict[str | None, str] = {}
    for conversation in conversations:
        thread_id, matches = conversation.header.thread_id, Counter[Account]()
        for at, size in enumerate(conversation.outline.sizes):
            for log, position in () if at in conversation.copies else by_size[size]:
                payer, paid_at = log.copies.get(position, (log, position))
                if paid_at not in payer.in_store and _is_same(conversation, at, log, position):
                    payer.in_store.add(paid_at)
                    matches[log] += 1
                    break
        conversation.log_account = matches.most_common(1)[0][0] if matches else logs_by_id.get(thread_id or "")
        if conversation.log_account:
            conversation.session_id = conversation.log_account.session_id
        elif thread_id:  # An agent's side requests, such as for a title, belong to the session of their thread.
            conversation.session_id = threads.setdefault(thread_id, conversation.session_id)
    for log in logs:  # The store has the real request for a summary.
        log.in_store |= {at for at, before in log.outline.compactions.items() if before in log.in_store}


def _is_same(conversation: Account, at: int, log: Account, position: int) -> bool:
    """The requests at these two positions have prompts of the same size."""
    thread_id = conversation.header.thread_id
    if thread_id in (log.session_id, log.header.parent_id or log.session_id):
        return True
    # Claude Code and Codex always name their thread, so this log is another session's.
    if thread_id and log.header.agent in NAME_THEIR_THREAD:
        return False
    stored, logged = conversation.load_bill().requests[at], log.load_bill().requests[position]
    outputs = {request.usage and request.usage.output for request in (stored, logged)}
    return len(outputs) == 1 and _are_close(stored.time, logged.time)


def _size(request: Request) -> int:
    return request.usage.paid_input if request.usage else 0


def _are_close(first_s: float | None, second_s: float | None) -> bool:
    return first_s is not None and second_s is not None and abs(first_s - second_s) < SAME_REQUEST_WITHIN_S
