"""Reads many logs side by side."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, TypeVar

PARALLEL_FROM_BYTES = 32 << 20
MAX_WORKERS = 4  # Each holds a whole log in memory.
BATCHES_PER_WORKER = 32
PIPE_BYTES, LENGTH_BYTES = 1 << 20, 8
OBJECTS_BETWEEN_COLLECTIONS = 500_000  # At the usual 700, a fifth of the time for reading a log goes to the collector.

Task = TypeVar("Task")


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """Modules, bills and the table of prices are many small objects that stay in use, so the collector is no help."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()
        atexit.register(gc.freeze)  # Or else Python walks all later objects once more before it ends.


@contextmanager
def results_of(
    work: Callable[[Task], bytes], tasks: Sequence[Task], sizes_bytes: Sequence[int], *, may_fork: bool
) -> Iterator[Iterator[bytes]]:
    """The results in order. Where there is enough to read, workers are busy with it as soon as the block begins.

    A process with other threads must not fork. Nor is forking safe outside Linux, so workers start afresh there.
    """
    workers = min(os.cpu_count() or 1, MAX_WORKERS, len(tasks))
    if not may_fork or workers < 2 or sum(sizes_bytes) < PARALLEL_FROM_BYTES:
        yield map(work, tasks)
        return
    with ExitStack() as stack:
        if sys.platform == "linux":
            numbers = list(_dealt(sizes_bytes, workers))
            shares = ([task for task, one in zip(tasks, numbers, strict=True) if one == n] for n in range(workers))
            results = [stack.enter_context(_forked(work, share)) for share in shares]
            yield (next(results[number]) for number in numbers)
        else:
            from concurrent.futures import ProcessPoolExecutor
            from multiprocessing import get_context

            pool = ProcessPoolExecutor(workers, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_DFL))
            stack.callback(pool.shutdown, cancel_futures=True)
            yield pool.map(work, tasks, chunksize=max(len(tasks) // (workers * BATCHES_PER_WORKER), 1))


def _dealt(sizes_bytes: Sequence[int], workers: int) -> Iterator[int]:
    """For each task, the number of the worker that has the least to read so far."""
    loads_bytes = [0] * workers
    for size_bytes in sizes_bytes:
        yield (number := loads_bytes.index(min(loads_bytes)))
        loads_bytes[number] += size_bytes + 1


@contextmanager
def _forked(work: Callable[[Task], bytes], tasks: Sequence[Task]) -> Iterator[Iterator[bytes]]:
    """The standard library's pool would take a tenth of a search's time to load and to start."""
    import fcntl

    reading_end, writing_end = os.pipe()
    with suppress(OSError):  # With the usual size, a worker would wait while this process loads its modules.
        fcntl.fcntl(writing_end, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    if not (pid := os.fork()):
        try:
            os.close(reading_end)  # If the parent is killed, the next write then fails and ends the worker.
            pipe = os.fdopen(writing_end, "wb")
            for result in map(work, tasks):
                pipe.write(len(result).to_bytes(LENGTH_BYTES) + result)
                pipe.flush()
        finally:
            os._exit(0)
    os.close(writing_end)
    try:
        with os.fdopen(reading_end, "rb") as results:
            # What a worker did not finish is done here, where an error reaches the person.
            yield (work(task) if (sent := _received(results)) is None else sent for task in tasks)
    finally:
        with suppress(ProcessLookupError, ChildProcessError):  # Whoever started this process may ignore SIGCHLD.
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _received(pipe: BinaryIO) -> bytes | None:
    """None means that the worker has ended before it sent a whole result."""
    length = pipe.read(LENGTH_BYTES)
    result = pipe.read(int.from_bytes(length))
    return result if len(result).to_bytes(LENGTH_BYTES) == length else None
