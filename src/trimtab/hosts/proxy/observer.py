"""What a proxy on the user's own machine does after each exchange: it counts, warns, and updates the status line."""

import threading
from collections.abc import Callable
from pathlib import Path

from trimtab.conversations.conversations import Conversations
from trimtab.conversations.exchange import Exchange
from trimtab.hosts.proxy.tally import RunTally
from trimtab.reports.replay.dry_runs import DryRuns
from trimtab.reports.status import status_of, write_status
from trimtab.sessions.session import Session

STATUS_DELAY_S = 0.1  # An agent's next request often follows at once, and must not wait for the status line.


class LocalObserver:
    def __init__(self, conversations: Conversations, home: Path, warn: Callable[[str], None]) -> None:
        self.tally = RunTally(conversations)
        self._conversations, self._home, self._warn = conversations, home, warn
        self._dry_runs, self._writing, self._lock = DryRuns(), threading.Lock(), threading.Lock()
        self._warnings: set[str] = set()
        self._stale: dict[Session, str | None] = {}  # Each has the agent's own name for its session.

    def after(self, exchange: Exchange) -> None:
        assert exchange.session
        with self._conversations.working(exchange.session), self._lock:
            session, caller = exchange.session, exchange.caller
            self._say_problems(session)
            if exchange.was_accepted:
                self.tally.count(session, exchange.request_id)
                if not self._stale:
                    timer = threading.Timer(STATUS_DELAY_S, self.write_statuses)
                    timer.daemon = True
                    timer.start()
                self._stale[session] = caller.parent_thread or caller.thread

    def write_statuses(self) -> None:
        with self._writing:
            with self._lock:
                stale, self._stale = self._stale, {}
            for session, name in stale.items():
                self._dry_runs.renew(session)
                with self._conversations.working(session):
                    status = (
                        None if session.storage.is_forgotten else status_of(session, self._dry_runs.saved_usd(session))
                    )
                if status:
                    write_status(self._home, name, session.id, status)

    def _say_problems(self, session: Session) -> None:
        warnings = set(filter(None, [session.problems.get("store_replaced")]))
        if failure := session.problems.get("store_unavailable"):
            warnings.add(f"{failure} Nothing more is pruned until it works again.")
        if (refusal := session.problems.get("provider_refused", "")).startswith("From now on"):
            warnings.add(refusal)
        for warning in warnings - self._warnings:
            self._warn(warning)
        self._warnings = warnings
