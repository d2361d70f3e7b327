"""Keeping the interpreter from pausing every stream of a proxy for one conversation's work.

A full garbage collection stops all threads, for over 100 ms when a very long conversation is in memory. Python starts
one when many objects have been made, which is in the middle of a large request. Here it waits for an idle moment.
"""

import asyncio
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# While a thread plans, any other waits this long each time that it has work, which is some twenty times for one reply.
THREAD_SWITCH_S = 0.00005
TEAM_THREAD_SWITCH_S = 0.0002  # On a server many threads plan at once, and each switch costs them time.
IDLE_CHECK_S = 5
YOUNG_OBJECTS, YOUNG_COLLECTIONS = 2000, 10
# A full collection is due after this many collections of the middle generation. A server may never be idle.
DUE_WHEN_IDLE, DUE_WHEN_BUSY = 10, 200


@contextmanager
def short_pauses(is_idle: Callable[[], bool], *, for_team: bool = False) -> Iterator[None]:
    loop, thresholds, switch_s = asyncio.get_running_loop(), gc.get_threshold(), sys.getswitchinterval()
    timer: asyncio.TimerHandle

    def collect_if_idle() -> None:
        nonlocal timer
        if is_idle() and gc.get_count()[2] >= DUE_WHEN_IDLE:
            gc.collect()
        timer = loop.call_later(IDLE_CHECK_S, collect_if_idle)

    sys.setswitchinterval(TEAM_THREAD_SWITCH_S if for_team else THREAD_SWITCH_S)
    gc.set_threshold(YOUNG_OBJECTS, YOUNG_COLLECTIONS, DUE_WHEN_BUSY)
    gc.freeze()  # The modules stay for good, so no collection need walk them.
    timer = loop.call_later(IDLE_CHECK_S, collect_if_idle)
    try:
        yield
    finally:
        timer.cancel()
        gc.unfreeze()
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(switch_s)
