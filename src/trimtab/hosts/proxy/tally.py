"""What one run of the proxy has done, for the line that it ends with."""

from dataclasses import replace

from trimtab.pruning.accounting.savings import Savings
from trimtab.sessions.conversation import OUTGROWS, Conversation
from trimtab.sessions.conversations import Conversations
from trimtab.tools.status import savings_report

NOTHING_SAVED = Savings((), 0, 0, 0, None, 0, 0, missed=False)


class Tally:
    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations
        self._requests = 0
        self._first_requests: dict[str, int] = {}  # of this run, in each conversation that has changes
        self._outgrowing: set[str] = set()
        self._store_problem: str | None = None

    def count(self, conversation: Conversation, request: int) -> None:
        self._requests += 1
        if conversation.log.changes:
            self._first_requests.setdefault(conversation.id, request)
        self._outgrowing.discard(conversation.id)
        if "history_outgrows" in conversation.problems:
            self._outgrowing.add(conversation.id)
        self._store_problem = conversation.problems.get("store_unavailable", self._store_problem)

    def line(self) -> str:
        if not self._requests:
            return "No model request was answered through trimtab."
        total = NOTHING_SAVED
        for session_id, first in self._first_requests.items():
            if conversation := self._conversations.session(session_id):
                rows = conversation.savings().requests[first:]
                net = sum(row.net_tokens for row in rows)
                usd = conversation.model.usd(net)
                total = replace(
                    total,
                    tokens=total.tokens + sum(row.tokens for row in rows),
                    net_tokens=total.net_tokens + net,
                    net_usd=total.net_usd if usd is None else usd + (total.net_usd or 0),
                )
        saved = savings_report(total) if total.tokens else "Nothing was pruned, so nothing was saved."
        notes = [OUTGROWS if self._outgrowing else None, self._store_problem]
        return " ".join([f"{self._requests:,} request{'s' * (self._requests > 1)}.", saved, *filter(None, notes)])
