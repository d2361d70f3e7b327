"""Planning a batch without holding up other requests or the page."""

import threading

from trimtab.context.log import Log
from trimtab.pruning.plan import Plan, PruneInput
from trimtab.pruning.pruner import Pruner
from trimtab.settings.schema import Settings


class PlannerCopy:
    """A pruner with its own copy of a session's log, so that it can work while other threads use the session.

    Each call names the length of the log that it is for. A log only grows, so reading that far needs no lock.
    """

    def __init__(self, source: Log, settings: Settings) -> None:
        self._source, self._settings = source, settings
        self._log, self._lock = Log(), threading.Lock()
        self._pruner = Pruner(self._log, settings)

    def serves(self, source: Log, settings: Settings) -> bool:
        return self._source is source and self._settings == settings

    def plan(self, length: int, prune_input: PruneInput) -> Plan:
        with self._lock:
            self._follow(length)
            return self._pruner.plan(prune_input)

    def prepare(self, length: int, prune_input: PruneInput) -> None:
        """Do the work that makes the next plan cheap, while the model is answering."""
        with self._lock:
            self._follow(length)
            self._pruner.prepare(prune_input)

    def _follow(self, length: int) -> None:
        for entry in self._source.entries[len(self._log.entries) : length]:
            self._log.append(entry)
