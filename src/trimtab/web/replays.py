"""Simulated replays of log files. One takes too long to wait for, so the page is drawn again when it is ready."""

import asyncio
import logging
import threading
import time
from contextlib import suppress
from weakref import WeakKeyDictionary

from trimtab.reports.replay import Replay, replay
from trimtab.sessions.session import Session

GIVE_WAY_S = 0.3

logger = logging.getLogger(__name__)


class Replays:
    def __init__(self) -> None:
        self._latest: WeakKeyDictionary[Session, Replay] = WeakKeyDictionary()
        self._started: WeakKeyDictionary[Session, tuple[int, int]] = WeakKeyDictionary()
        self._running: set[Session] = set()
        self._resume_at = 0.0

    def pause(self) -> None:
        """Call it for each request. Python runs one thread at a time, and the person must not wait for a replay."""
        self._resume_at = time.monotonic() + GIVE_WAY_S

    def latest(self, session: Session) -> Replay | None:
        """It may lack the newest requests."""
        known = self._latest.get(session)
        return known if known and len(known.steps) <= len(session.log.requests) else None

    def renew(self, session: Session) -> None:
        state = (id(session.log), len(session.log.entries))
        if session not in self._running and self._started.get(session) != state:
            self._started[session] = state
            self._running.add(session)
            # A daemon, so that Ctrl-C need not wait for it.
            threading.Thread(target=self._run, args=(session, asyncio.get_running_loop()), daemon=True).start()

    def _run(self, session: Session, loop: asyncio.AbstractEventLoop) -> None:
        try:
            result: Replay | Exception = replay(session, self._give_way)
        except Exception as error:
            logger.exception("The replay of %r failed", session.id)
            result = error
        with suppress(RuntimeError):  # the server has stopped
            loop.call_soon_threadsafe(self._finish, session, result)

    def _give_way(self) -> None:
        while (rest_s := self._resume_at - time.monotonic()) > 0:
            time.sleep(rest_s)

    def _finish(self, session: Session, result: Replay | Exception) -> None:
        self._running.discard(session)
        if isinstance(result, Replay):
            self._latest[session] = result
            session.resolve("replay_failed")
            session.notify()
        else:
            session.report("replay_failed", repr(result))
