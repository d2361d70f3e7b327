"""Handing work from the event loop to the service's threads."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import TypeVar

Result = TypeVar("Result")
logger = logging.getLogger(__name__)


class WorkerThreads:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self.has_stopped = False  # The threads then take no more work.

    async def run(self, work: Callable[[], Result], *, is_quick: bool = False) -> Result:
        """Quick work takes less time than handing it over would, so it runs on the loop."""
        return work() if is_quick else await asyncio.get_running_loop().run_in_executor(self._executor, work)

    def later(self, work: Callable[[], None]) -> Future[None]:
        """Run work whose failure must not cost the client its reply."""

        def guarded() -> None:
            try:
                work()
            except Exception:
                logger.exception("A reply could not be logged, or the next request not prepared")

        return self._executor.submit(guarded)
