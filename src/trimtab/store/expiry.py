"""Keeping the store from growing without bound."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trimtab.store.archive import Archive
from trimtab.store.database import StoreError, Superseded
from trimtab.store.sessions import Store

INTERVAL_S = 3600
LARGE_STORE_BYTES = 10**9


@contextmanager
def expiring(store: Store, keep_days: float | None) -> Iterator[None]:
    """Remove old sessions now and once an hour, for as long as the block runs."""
    stopped = threading.Event()

    def run(days: float) -> None:
        while True:
            with suppress(StoreError, Superseded):  # The sessions report a failing store, and this is tried again.
                Archive(store.database).expire(days)
            if stopped.wait(INTERVAL_S):
                return

    thread = threading.Thread(target=run, args=(keep_days,), daemon=True)
    if keep_days:
        thread.start()
    try:
        yield
    finally:
        stopped.set()
        if keep_days:
            thread.join()


def size_advice(path: Path, keep_days: float | None) -> str | None:
    size_bytes = path.stat().st_size if path.is_file() else 0
    if keep_days or size_bytes < LARGE_STORE_BYTES:
        return None
    return (
        f"The store holds {size_bytes / 1e9:.1f} GB. Set `keep_days` to remove old sessions, or run `trimtab forget`."
    )
