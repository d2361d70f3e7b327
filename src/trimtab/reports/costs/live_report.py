"""Keeps the ledger current for the page, which must not wait while large logs are read."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from trimtab.context.redaction import Redaction
from trimtab.past.agent_folders import unread_agents
from trimtab.past.discovery import Places
from trimtab.reports.costs.days import Filter
from trimtab.reports.costs.detail_reading import read_details
from trimtab.reports.costs.estimates import Estimates
from trimtab.reports.costs.ledger import Ledger, redact_projects
from trimtab.reports.costs.sources import Source
from trimtab.reports.costs.standing import Standings
from trimtab.sessions.catalog import Listing
from trimtab.settings.schema import Settings

FRESH_FOR_S = 3
IDLE_FOR_S = 10
FIRST_WAIT_S = 1.0
WATCHED_FOR_S = 30  # Replays stop when nobody has looked at the front page for this long.
REPLAY_AGAIN_AFTER_S = 120  # A log that an agent is writing is replayed no more often than this.
GIVE_WAY_S = 0.1
AWAITED_BYTES = 50_000_000  # More logs than this would not be read in that time, so the page does not wait for them.

logger = logging.getLogger(__name__)


class LiveReport:
    """It reads and replays in threads of its own, and only while somebody looks at the page."""

    def __init__(
        self,
        places: Places,
        environ: Mapping[str, str],
        settings: Settings,
        idle_s: Callable[[], float] = lambda: math.inf,
    ) -> None:
        """`idle_s` says for how long a proxy in this process has had no request. Later readings wait for a pause."""
        self._idle_s = idle_s
        self.ledger = Ledger(places, environ, settings, may_fork=False)
        self.environ, self.estimates, self.standings = environ, Estimates(self.ledger), Standings(())
        self.version = 0  # It grows whenever the figures have changed, and is 0 until there are any.
        self.done_share = 0.0  # So much of the logs has been read for what each thing cost.
        self.is_reading = self.is_replaying = False
        self.read_at = 0.0  # The figures hold all that had happened by this Unix time.
        self._left_out: list[str] = []
        self._starting = threading.Lock()
        self._stop_waiting = threading.Event()
        self._fresh_until = -math.inf
        self._wants_details = False
        self._redactions: tuple[Redaction, ...] = ()
        self._file_states: object = None
        self._asked_at = self._watched_at = -math.inf
        self._replayed_at: dict[str, float] = {}

    @property
    def is_behind(self) -> bool:
        """Whether the proxy has had a request since the last reading."""
        return self.read_at < time.time() - self._idle_s()

    @property
    def left_out(self) -> list[str]:
        """A sentence for each agent, log or store whose sessions the figures lack, with the reason."""
        return list(map(self.ledger.redactor().text, self._left_out)) if self._left_out else []

    def refresh(self, *, with_details: bool = True) -> None:
        """Start to read what is new. The first call waits a moment, in which a few logs are read whole."""
        with self._starting:
            self._asked_at = time.monotonic()
            self._watched_at = self._asked_at if with_details else self._watched_at
            self._follow_redactions()
            is_first = self._fresh_until == -math.inf or with_details > self._wants_details
            is_due = time.monotonic() >= self._fresh_until and self._idle_s() >= IDLE_FOR_S
            self._wants_details |= with_details
            if self.is_reading or not (is_first or is_due):
                return
            self.is_reading = True
            self._stop_waiting.clear()
            threading.Thread(target=self._read, name="trimtab report", daemon=True).start()
        if is_first:
            self._stop_waiting.wait(FIRST_WAIT_S)

    def priced(self, listing: Listing) -> Listing:
        """A host's own figure stands where the ledger lacks the session, or is behind it."""
        cost = self.standings.cost(listing.id)
        is_stale = self.is_behind and (listing.time or 0) > self.read_at
        return listing if cost is None or is_stale else replace(listing, cost=cost)

    def _follow_redactions(self) -> None:
        redactor = self.ledger.redactor()
        if redactor.redactions != self._redactions:
            redact_projects(self.ledger.accounts, redactor)
            self._redactions = redactor.redactions
            self.version += bool(self.version)

    def _read(self) -> None:
        try:
            started = time.time()
            places = self.ledger.places
            left_out = list(unread_agents(self.environ)) if places.has_logs and not places.paths else []
            self.ledger.read(
                lambda path, error: left_out.append(f"{path}: {error}." if path else str(error)), self._on_progress
            )
            self._left_out = left_out
            self.standings, self.read_at = Standings(self.ledger.sources), started
            file_states = [(source.record.key, source.reading.file_state) for source in self.ledger.sources]
            has_changed, self._file_states = file_states != self._file_states, file_states
            self.version = self.version or 1  # Later, the advice would be without a changed log until that is read.
            self.estimates.keep()
            self.ledger.save()
            for done_bytes, total_bytes in read_details(self.ledger, Filter()) if self._wants_details else ():
                self.done_share = done_bytes / max(total_bytes, 1)
                self.version += 1
            self.version += has_changed
            if not self.is_replaying and (sources := self._due_replays()):
                self.is_replaying = True
                threading.Thread(target=self._replay, args=(sources,), name="trimtab replays", daemon=True).start()
            self.ledger.save()
        except Exception:
            logger.exception("The report could not be brought up to date")
        self.done_share, self._fresh_until = 1, time.monotonic() + FRESH_FOR_S
        self.is_reading = False
        self._stop_waiting.set()

    def _due_replays(self) -> list[Source]:
        now = time.monotonic()
        return [
            source
            for source in (self.estimates.waiting(Filter()) if now - self._watched_at < WATCHED_FOR_S else ())
            if now - self._replayed_at.get(source.record.key, -math.inf) > REPLAY_AGAIN_AFTER_S
            or not self.estimates.has_replayed(source)
        ]

    def _replay(self, sources: Sequence[Source]) -> None:
        for source in sources:
            if time.monotonic() - self._watched_at < WATCHED_FOR_S:
                self.estimates.work_out(source, self._give_way)
                self._replayed_at[source.record.key] = time.monotonic()
        self._fresh_until, self.is_replaying = 0, False  # The next reading keeps the results.

    def _give_way(self) -> None:
        """Python runs one thread at a time, and the person must not wait for a replay."""
        time.sleep(max(self._asked_at + GIVE_WAY_S - time.monotonic(), 0))

    def _on_progress(self, done_bytes: int, total_bytes: int) -> None:
        if total_bytes > AWAITED_BYTES:
            self._stop_waiting.set()
