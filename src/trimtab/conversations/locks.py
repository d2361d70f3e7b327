"""Locks by name, so that work on one conversation never holds up work on another."""

import threading
from collections.abc import Hashable, Iterator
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
        wanted = own.union(names)
        with self._released:
            if not self._taken.isdisjoint(wanted - own):
                self._release(own)
                self._released.wait_for(lambda: self._taken.isdisjoint(wanted))
            self._taken |= wanted
            own |= wanted

    def is_taken(self, name: Hashable) -> bool:
        return name in self._taken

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
