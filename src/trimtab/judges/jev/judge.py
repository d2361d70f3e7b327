"""Keeps one session's verdicts up to date without ever making a step wait."""

import contextlib
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

from msgspec import structs

from trimtab.context.log import Log
from trimtab.context.message import Message, short_id
from trimtab.context.redaction import Redactor
from trimtab.judges.jev.questions import Record, goal_of
from trimtab.pruning.plan import Verdict
from trimtab.settings.schema import Settings
from trimtab.store.database import StoreError, Superseded
from trimtab.store.records import SessionKey
from trimtab.store.sessions import Store

if TYPE_CHECKING:
    from trimtab.judges.jev.service import JevReply

FIRST_PAUSE_S, LONGEST_PAUSE_S = 5.0, 600.0  # The pause after a failure doubles from the one to the other.


class RemoteJudge:
    """The thread only ever rebinds attributes to finished values, so readers need no lock."""

    def __init__(self, key: SessionKey, settings: Settings, store: Store) -> None:
        self.failure: str | None = None
        self.model: str | None = None
        self.requests = self.failed_requests = 0
        self._key, self._settings, self._store = key, settings, store
        self._known: tuple[str, Mapping[str, Verdict]] = ("", {})  # This is a goal's digest, with its verdicts.
        self._thread: threading.Thread | None = None
        self._pause_s, self._resume_at = 0.0, 0.0

    def verdicts(self, log: Log) -> Mapping[str, Verdict]:
        """The verdicts for the present goal, which is what the person last asked. A new goal starts with none."""
        goal = short_id(*goal_of(log.surface.messages))
        if self._known[0] != goal:
            self._known = (goal, self._load(goal))
        return self._known[1]

    def consult(self, log: Log, spared: Collection[str], redactor: Redactor) -> None:
        """Start asking for what is missing, unless that is under way or has just failed."""
        if self.busy or time.monotonic() < self._resume_at:
            return
        self.verdicts(log)
        messages = list(log.surface)
        settled = frozenset(spared) | {message.origin for message in messages if log.whole(message) is not message}
        self._thread = threading.Thread(target=self._run, args=(messages, redactor, settled, *self._known), daemon=True)
        self._thread.start()

    @property
    def busy(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def wait(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def _run(
        self,
        messages: list[Message],
        redactor: Redactor,
        settled: frozenset[str],
        goal: str,
        known: Mapping[str, Verdict],
    ) -> None:
        verdicts, failure = dict(known), None
        try:
            for reply in self._replies(Record(list(map(redactor.message, messages)), self._settings), known, settled):
                for question, score in reply.scores.items():
                    verdicts[question.origin] = structs.replace(
                        verdicts.get(question.origin, Verdict()), **{question.axis: score}
                    )
                self._save(goal, {question.origin: verdicts[question.origin] for question in reply.scores})
                if self._known[0] != goal:
                    return
                self._known = (goal, dict(verdicts))
                self.requests += 1
                self.failed_requests += reply.failure is not None
                self.model, failure = reply.model or self.model, failure or reply.failure
        except ImportError:
            failure = "its SDK is missing: install trimtab with the extra `jev`"
        except Exception as error:  # A traceback from this thread would land in the agent's terminal.
            failure = f"its SDK raised {type(error).__name__}"
        self._pause_s = min(max(2 * self._pause_s, FIRST_PAUSE_S), LONGEST_PAUSE_S) if failure else 0
        self.failure, self._resume_at = failure, time.monotonic() + self._pause_s

    def _replies(self, record: Record, known: Mapping[str, Verdict], settled: frozenset[str]) -> Iterator["JevReply"]:
        if questions := record.missing(known, settled):
            from trimtab.judges.jev.service import ask

            yield from ask(record, questions, self._settings)

    def _load(self, goal: str) -> dict[str, Verdict]:
        try:
            return self._store.verdicts(self._key, goal)
        except StoreError:
            return {}  # The session reports the store, and the verdicts can be asked for again.

    def _save(self, goal: str, verdicts: Mapping[str, Verdict]) -> None:
        if verdicts:
            with contextlib.suppress(StoreError, Superseded):
                self._store.save_verdicts(self._key, goal, verdicts)
