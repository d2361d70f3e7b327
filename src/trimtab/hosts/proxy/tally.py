"""What one run of the proxy has done, for the line that it ends with."""

from dataclasses import replace

from trimtab.context.prices import Model
from trimtab.pruning.accounting.savings import Savings
from trimtab.pruning.reasons import SENTENCES
from trimtab.reports.limits import limit_sentence
from trimtab.sessions.conversations import Conversations
from trimtab.sessions.recording import OUTGROWS
from trimtab.sessions.stored_session import StoredSession
from trimtab.tools.status import savings_report

NOTHING_SAVED = Savings((), 0, 0, 0, None, 0, 0, missed=False)
STORE_PROBLEMS = ("store_unavailable", "store_replaced")


class RunTally:
    """Its methods are called under the lock of the conversations."""

    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations
        self._requests = 0
        self._first_requests: dict[str, int] = {}  # This run's first request in each conversation, by its index.
        self._largest: tuple[int, Model, str] | None = None  # The largest prompt, its model and its plan's reason.
        self._outgrowing: set[str] = set()
        self._store_problems: dict[str, str] = {}

    def count(self, session: StoredSession) -> None:
        self._requests += 1
        self._first_requests.setdefault(session.id, max(len(session.log.requests) - 1, 0))
        if plan := session.last_plan:
            size = plan.used_tokens or session.log.surface.tokens
            if self._largest is None or size >= self._largest[0]:
                self._largest = (size, session.model, plan.reason)
        self._outgrowing.discard(session.id)
        if "history_outgrows" in session.problems:
            self._outgrowing.add(session.id)
        self._store_problems |= {code: session.problems[code] for code in STORE_PROBLEMS if code in session.problems}

    def line(self) -> str:
        if not self._requests:
            return "No model request was answered through trimtab."
        savings, sentences = self._savings(), [f"{self._requests:,} request{'s' * (self._requests > 1)}."]
        sentences.append(savings_report(savings) if savings.tokens else "Nothing was pruned, so nothing was saved.")
        if self._largest:
            _, model, reason = self._largest
            sentences += [limit_sentence(model)] if savings.tokens else [SENTENCES[reason], limit_sentence(model)]
        if self._outgrowing:
            sentences.append(OUTGROWS)
        return " ".join([*sentences, *self._store_problems.values()])

    def _savings(self) -> Savings:
        total = NOTHING_SAVED
        for session_id, first in self._first_requests.items():
            if (session := self._conversations.session(session_id)) and session.log.changes:
                rows = session.savings().requests[first:]
                net = sum(row.net_tokens for row in rows)
                usd = session.model.usd(net)
                total = replace(
                    total,
                    tokens=total.tokens + sum(row.tokens for row in rows),
                    net_tokens=total.net_tokens + net,
                    net_usd=total.net_usd if usd is None else usd + (total.net_usd or 0),
                )
        return total
