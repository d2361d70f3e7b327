"""Reads many logs side by side."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, TypeVar

PARALLEL_FROM_BYTES = 32 << 20
MAX_WORKERS = 4  # Each holds a whole log in memory.
BATCHES_PER_WORKER = 32
OBJECTS_BETWEEN_COLLECTIONS = 500_000  # At the usual 700, a fifth of the time for reading a log goes to the collector.

Task = TypeVar("Task")
Result = TypeVar("Result")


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
    work: Callable[[Task], Result], tasks: Sequence[Task], total_bytes: int, *, may_fork: bool
) -> Iterator[Iterator[Result]]:
    """The results in order. Where there is enough to read, workers are busy with it as soon as the block begins.

    A process with other threads must not fork. Nor is forking safe outside Linux, so workers start afresh there.
    """
    if not (workers := _worker_count(len(tasks), total_bytes, may_fork)):
        yield map(work, tasks)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    context = get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(workers, context, signal.signal, (signal.SIGINT, signal.SIG_DFL))
    try:
        yield pool.map(work, tasks, chunksize=max(len(tasks) // (workers * BATCHES_PER_WORKER), 1))
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def verdicts_of(
    may_pass: Callable[[Task], bool], sizes_bytes: Mapping[Task, int], *, may_fork: bool
) -> Iterator[Iterator[bool]]:
    """This is `results_of` for a test so quick that the start of a process pool would take a tenth of its time.

    Each worker sends one byte for each of its tasks. If one dies, the rest of its tasks count as passed.
    """
    total_bytes = sum(sizes_bytes.values())
    if sys.platform != "linux" or not (workers := _worker_count(len(sizes_bytes), total_bytes, may_fork)):
        with results_of(may_pass, list(sizes_bytes), total_bytes, may_fork=may_fork) as verdicts:
            yield verdicts
        return
    workers += (
        1  # This process is busy too at first. With equal shares, one more worker evens out the processors' loads.
    )
    loads_bytes, worker_of = [0] * workers, dict[Task, int]()
    for task, size_bytes in sizes_bytes.items():
        worker_of[task] = loads_bytes.index(min(loads_bytes))
        loads_bytes[worker_of[task]] += size_bytes
    with ExitStack() as stack:
        shares = ([task for task, worker in worker_of.items() if worker == number] for number in range(workers))
        pipes = [stack.enter_context(_forked(may_pass, share)) for share in shares]
        yield (pipes[worker].read(1) != b"\0" for worker in worker_of.values())


@contextmanager
def _forked(may_pass: Callable[[Task], bool], tasks: Sequence[Task]) -> Iterator[BinaryIO]:
    reading_end, writing_end = os.pipe()
    if not (pid := os.fork()):
        try:
            os.close(reading_end)  # If the parent is killed, the next write then fails and ends the worker.
            for task in tasks:
                os.write(writing_end, bytes([may_pass(task)]))
        finally:
            os._exit(0)
    os.close(writing_end)
    try:
        with os.fdopen(reading_end, "rb") as pipe:
            yield pipe
    finally:
        with suppress(ProcessLookupError, ChildProcessError):  # Whoever started this process may ignore SIGCHLD.
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _worker_count(tasks: int, total_bytes: int, may_fork: bool) -> int:
    workers = min(os.cpu_count() or 1, MAX_WORKERS, tasks)
    return workers if may_fork and workers > 1 and total_bytes >= PARALLEL_FROM_BYTES else 0
