"""Locks by name, so that work on one conversation never holds up work on another."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager


class Locks:
    """A thread takes locks as it comes to need them, and keeps them until its `holding` block ends.

    A thread that must wait lets go of all its locks meanwhile, so two threads can never wait for each other. It must
    therefore take a lock only at a moment when what it already holds is consistent.
    """

    def __init__(self) -> None:
        self._released = threading.Condition(threading.Lock())
        self._taken: set[Hashable] = set()
        self._by_thread: dict[int, set[Hashable]] = {}
        self._deferred: dict[Hashable, list[Callable[[], None]]] = {}

    def defer(self, name: Hashable, work: Callable[[], None]) -> None:
        """The next thread to take this lock does the work before its own. The work must not raise or take a lock."""
        with self._released:
            self._deferred.setdefault(name, []).append(work)

    @contextmanager
    def holding(self, *names: Hashable) -> Iterator[None]:
        """Blocks cannot be nested."""
        thread = threading.get_ident()
        assert thread not in self._by_thread
        self._by_thread[thread] = set()
        try:
            self.take(*names)
            yield
        finally:
            with self._released:
                self._release(self._by_thread.pop(thread))

    def take(self, *names: Hashable) -> None:
        """Outside a `holding` block it does nothing, which suits a caller that uses no threads."""
        own = self._by_thread.get(threading.get_ident())
        if own is None or own.issuperset(names):
            return
        wanted, added = own.union(names), set(names) - own
        with self._released:
            if not self._taken.isdisjoint(added):
                self._release(own)
                self._released.wait_for(lambda: self._taken.isdisjoint(wanted))
            self._taken |= wanted
            own |= wanted
            deferred = [work for name in added for work in self._deferred.pop(name, ())]
        for work in deferred:
            work()

    @contextmanager
    def let_go(self) -> Iterator[None]:
        """Other threads may take this thread's locks meanwhile."""
        own = self._by_thread.get(threading.get_ident(), set())
        names = tuple(own)
        with self._released:
            self._release(own)
        try:
            yield
        finally:
            self.take(*names)

    def _release(self, own: set[Hashable]) -> None:
        self._taken -= own
        own.clear()
        self._released.notify_all()
