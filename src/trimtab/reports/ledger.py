"""Decides who paid for each request, so that a request counts once however many files repeat it.

A fork, a resumed session and a side question start with a copy of their parent's history, usage included. An archive
repeats a whole file, and trimtab's store records the same requests as the agent's own log. Each request therefore gets
an identity, and the oldest session that holds an identity is the one that paid for it.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from trimtab.context.log import Request
from trimtab.context.usage import Usage
from trimtab.formats.logs.bills import Bill

UNIQUE_ID_CHARS = 20  # A provider's ids are longer. A shorter one comes from a gateway or a local server, and recurs.
KEEP_TIMES_IN_COPIES = frozenset({"claude-code", "pi", "dsh"})
RESTAMP_COPIES = frozenset({"codex"})
SAME_REQUEST_WITHIN_S = 1800  # The proxy notes when a request began, and an agent when the reply came.


@dataclass(eq=False)
class Account:
    """A bill, and its place among the others."""

    bill: Bill
    session_id: str  # A stored conversation takes the id that the agent's own log has for it.
    root_id: str = ""  # This is the session at the top of the chain of subagents.
    project: str | None = None
    copies: set[int] = field(default_factory=set)  # Another account paid for these of `bill.requests`.
    log_account: "Account | None" = None  # For a stored conversation, this is the agent's own log of it.

    @property
    def agent(self) -> str:
        return (self.log_account or self).bill.agent

    @property
    def paid(self) -> list[Request]:
        if not self.copies:
            return self.bill.requests
        return [request for index, request in enumerate(self.bill.requests) if index not in self.copies]


def settle(logged: Sequence[Bill], stored: Sequence[Bill] = ()) -> list[Account]:
    """An account for each bill, in the order given."""
    logs, conversations = ([Account(bill, bill.session_id) for bill in bills] for bills in (logged, stored))
    _mark_copies(logs)
    if conversations:
        _link_to_logs(conversations, logs)
    accounts = logs + conversations
    parents = {one.session_id: one.bill.parent_id for one in reversed(accounts) if one.bill.parent_id}
    parents |= {child: one.session_id for one in accounts for child in one.bill.child_ids}
    for account in conversations:
        if account.session_id != account.bill.session_id:
            parents[account.bill.session_id] = account.session_id
    for account in accounts:
        account.root_id = oldest_ancestor(account.session_id, parents)
        account.project = (account.log_account and account.log_account.bill.project) or account.bill.project
    return accounts


def oldest_ancestor(session_id: str, parents: Mapping[str, str]) -> str:
    seen = {session_id}
    while (parent := parents.get(session_id)) and parent not in seen:
        seen.add(session_id := parent)
    return session_id


def _mark_copies(accounts: Sequence[Account]) -> None:
    origins = {one.session_id: one.bill.forked_from for one in accounts if one.bill.forked_from}
    claimed: set[Hashable] = set()
    for account in sorted(accounts, key=_seniority):
        for index, identity in enumerate(_identities(account.bill, oldest_ancestor(account.session_id, origins))):
            if identity in claimed:
                account.copies.add(index)
            else:
                claimed.add(identity)


def _seniority(account: Account) -> tuple[float, bool, float]:
    """Where two sessions start with the same request, the one that went on for longer is taken for the copy."""
    bill = account.bill
    first_s, last_s = (bill.requests[0].time, bill.requests[-1].time) if bill.requests else (0, 0)
    return first_s or 0, bool(bill.parent_id or bill.forked_from), last_s or 0


def _identities(bill: Bill, lineage: str) -> Iterator[Hashable]:
    """`lineage` is the session from which this one descends by forks."""
    repeats: Counter[Hashable] = Counter()
    for request in bill.requests:
        usage = request.usage or Usage()
        if len(request.id) >= UNIQUE_ID_CHARS:
            identity: Hashable = (request.id, usage.paid_input)
        elif request.time and bill.agent in KEEP_TIMES_IN_COPIES:
            identity = (bill.agent, request.id, request.time, usage.paid_input)
        else:
            time = None if bill.agent in RESTAMP_COPIES else request.time
            identity = (bill.agent, lineage, request.id, time, usage.paid_input, usage.cache_read, usage.output)
        # Two requests of one bill are never copies of each other.
        repeats[identity] = earlier = repeats.get(identity, -1) + 1
        yield (identity, earlier) if earlier else identity


def _link_to_logs(conversations: Sequence[Account], logs: Sequence[Account]) -> None:
    """The store's record wins, since it shows what the model was really sent."""
    sizes = {request.usage.paid_input for one in conversations for request in one.bill.requests if request.usage}
    by_size: dict[int, list[tuple[Account, int]]] = defaultdict(list)
    for log in logs:
        for index, request in enumerate(log.bill.requests):
            if request.usage and request.usage.paid_input in sizes:
                by_size[request.usage.paid_input].append((log, index))
    for conversation in conversations:
        matches: Counter[Account] = Counter()
        for request in conversation.bill.requests:
            for log, index in by_size.get(request.usage.paid_input, ()) if request.usage else ():
                if index not in log.copies and _is_same(conversation.bill, request, log.bill, log.bill.requests[index]):
                    log.copies.add(index)
                    matches[log] += 1
                    break
        named = (log for log in logs if log.session_id == conversation.bill.thread_id)
        if log_account := (matches.most_common(1)[0][0] if matches else next(named, None)):
            conversation.log_account, conversation.session_id = log_account, log_account.session_id


def _is_same(conversation: Bill, stored: Request, log: Bill, logged: Request) -> bool:
    if conversation.thread_id:
        return any(own and own in conversation.thread_id for own in (log.session_id, log.parent_id))
    return (
        stored.time is not None and logged.time is not None and abs(stored.time - logged.time) < SAME_REQUEST_WITHIN_S
    )
