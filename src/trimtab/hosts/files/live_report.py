"""Keeps a report's figures current for the page, which must not wait while large logs are read."""

import logging
import math
import threading
import time

from trimtab.hosts.files.report_source import ReportSource
from trimtab.reports.totals import Period

FRESH_FOR_S = 5
FIRST_WAIT_S = 1.0

logger = logging.getLogger(__name__)


class LiveReport:
    """It reads in a thread of its own, and only while somebody looks at the report."""

    def __init__(self, source: ReportSource) -> None:
        self.source = source
        self.version = 0  # It grows whenever the figures may have changed, and is 0 until there are any.
        self.done_share = 0.0  # So much of the logs has been read for what each thing cost.
        self._thread: threading.Thread | None = None
        self._finished_at = -math.inf

    @property
    def is_reading(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def refresh(self) -> None:
        """Start to read what is new. The first call waits a moment, in which a few logs are read whole."""
        if self.is_reading or time.monotonic() - self._finished_at < FRESH_FOR_S:
            return
        is_first = self._thread is None
        self._thread = threading.Thread(target=self._read, name="trimtab report", daemon=True)
        self._thread.start()
        if is_first:
            self._thread.join(FIRST_WAIT_S)

    def _read(self) -> None:
        try:
            # The list of sessions has named the files that fail.
            self.source.read_totals(lambda path, error: None)
            self.version += 1
            for done_bytes, total_bytes in self.source.read_details(Period()):
                self.done_share = done_bytes / max(total_bytes, 1)
                self.version += 1
            self.source.save()
        except Exception:
            logger.exception("The report could not be brought up to date")
        self.done_share, self._finished_at = 1, time.monotonic()
