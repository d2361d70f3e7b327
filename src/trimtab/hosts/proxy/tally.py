"""What one run of the proxy has done, for the line that it ends with."""

from collections.abc import Mapping

from trimtab.billing.totals import total
from trimtab.context.figures import usd
from trimtab.context.prices import Model
from trimtab.conversations.conversations import Conversations
from trimtab.conversations.recording import OUTGROWS
from trimtab.pruning.reasons import SENTENCES
from trimtab.reports.limits import limit_sentence
from trimtab.reports.replay import charge as bill
from trimtab.reports.replay.replaying import replay
from trimtab.sessions.rows import session_total
from trimtab.sessions.session import Session
from trimtab.tools.status import savings_report

NOTHING_PRUNED = "Nothing was pruned."
STORE_PROBLEMS = ("store_unavailable", "store_replaced")


class RunTally:
    """Only one thread at a time may call its methods."""

    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations
        self.requests = 0
        self._first_requests: dict[str, int] = {}  # This run's first request in each conversation, by its index.
        self._largest: tuple[int, Model, str] | None = None  # The largest prompt, its model and its plan's reason.
        self._outgrowing: set[str] = set()
        self._store_problems: dict[str, str] = {}

    def count(self, session: Session, request_id: str) -> None:
        """The request is found by its id, since later ones may have been logged and counted by now."""
        self.requests += 1
        logged = session.log.requests
        own = (at for at in reversed(range(len(logged))) if logged[at].request.id == request_id)
        index = next(own, max(len(logged) - 1, 0))
        self._first_requests[session.id] = min(index, self._first_requests.get(session.id, index))
        if plan := session.last_plan:
            size = plan.used_tokens or session.log.surface.tokens
            if self._largest is None or size >= self._largest[0]:
                self._largest = (size, session.model, plan.reason)
        self._outgrowing.discard(session.id)
        if "history_outgrows" in session.problems:
            self._outgrowing.add(session.id)
        self._store_problems |= {code: session.problems[code] for code in STORE_PROBLEMS if code in session.problems}

    def line(self, *, is_brief: bool) -> str:
        """A brief line leaves out the limit and why nothing was pruned, which `doctor` also gives."""
        if not self.requests:
            return "No model request was answered through trimtab."
        sessions = {
            session: first for id, first in self._first_requests.items() if (session := self._conversations.session(id))
        }
        is_dry_run = self._conversations.settings.dry_run
        saved = _would_have_saved(sessions) if is_dry_run else _saved(sessions)
        sentences = [f"{self.requests:,} request{'s' * (self.requests > 1)}.", saved or NOTHING_PRUNED]
        if self._largest and not is_brief:
            _, model, reason = self._largest
            sentences += [limit_sentence(model)] if saved else [SENTENCES[reason], limit_sentence(model)]
        if self._outgrowing:
            sentences.append(OUTGROWS)
        return " ".join([*sentences, *self._store_problems.values()])


def _saved(first_requests: Mapping[Session, int]) -> str | None:
    summed = total(session_total(session, first_request=first) for session, first in first_requests.items())
    restores, repeats = summed.saving.restores, summed.saving.repeats
    harm = f" That is after charging for {restores} restore(s) and {repeats} repeated read(s) or command(s)."
    return savings_report(summed) + (harm if restores or repeats else "") if summed.saving.tokens else None


def _would_have_saved(first_requests: Mapping[Session, int]) -> str | None:
    steps = [step for session, first in first_requests.items() for step in replay(session).steps[first:]]
    plain, pruned = bill.total(step.plain for step in steps), bill.total(step.pruned for step in steps)
    if plain.tokens == pruned.tokens:
        return None
    money = ""
    if plain.usd is not None and pruned.usd is not None:
        money = f", and the bill would have been {usd(pruned.usd)} in place of {usd(plain.usd)}"
    return f"Dry run: pruning would have saved about {plain.tokens - pruned.tokens:,} prompt tokens{money}."
