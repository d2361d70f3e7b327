import os
import sys
from types import SimpleNamespace

import pytest

from trimtab.past.workers import PARALLEL_FROM_BYTES, PIPE_BYTES, results_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks its workers.")

TASKS = range(50)
SIZES_BYTES = [PARALLEL_FROM_BYTES * (task % 7) for task in TASKS]


@pytest.fixture(autouse=True)
def two_processors(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)


def test_the_workers_results_come_in_the_order_of_the_tasks():
    parent = os.getpid()

    def work(task):
        return bytes([task]) * (task % 3 * PIPE_BYTES) if os.getpid() != parent else b"not forked"

    with results_of(work, TASKS, SIZES_BYTES, may_fork=True) as results:
        assert [(one[:1], len(one)) for one in results] == [(bytes([n])[: n % 3], n % 3 * PIPE_BYTES) for n in TASKS]


def test_workers_that_start_afresh_give_the_same(monkeypatch):
    monkeypatch.setattr("trimtab.past.workers.sys", SimpleNamespace(platform="darwin"))

    with results_of(bytes, TASKS, SIZES_BYTES, may_fork=True) as results:
        assert list(results) == list(map(bytes, TASKS))


def test_what_a_killed_worker_did_not_finish_is_still_done():
    parent = os.getpid()

    def work(task):
        return os._exit(1) if task == 9 and os.getpid() != parent else bytes(task)

    with results_of(work, TASKS, SIZES_BYTES, may_fork=True) as results:
        assert list(results) == list(map(bytes, TASKS))


def test_a_workers_error_is_raised():
    with (
        pytest.raises(ZeroDivisionError),
        results_of(lambda n: bytes(n // n), TASKS, SIZES_BYTES, may_fork=True) as ones,
    ):
        list(ones)


def test_no_worker_outlives_a_search_that_stops_early():
    reading_end, writing_end = os.pipe()

    with results_of(lambda n: os.read(reading_end, min(n, 1)), TASKS, SIZES_BYTES, may_fork=True) as results:
        assert next(results) == b""

    os.close(reading_end)
    with pytest.raises(BrokenPipeError):
        os.write(writing_end, b"x")
    os.close(writing_end)
