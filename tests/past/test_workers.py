import os
import sys

import pytest

from trimtab.past.workers import PARALLEL_FROM_BYTES, verdicts_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks its workers.")

SIZES_BYTES = {number: PARALLEL_FROM_BYTES * (1 + number % 7) for number in range(50)}


@pytest.fixture(autouse=True)
def three_processors(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 3)


def test_the_workers_verdicts_come_in_the_order_of_the_tasks():
    parent = os.getpid()

    with verdicts_of(lambda task: task % 3 == 0 and os.getpid() != parent, SIZES_BYTES, may_fork=True) as verdicts:
        assert list(verdicts) == [task % 3 == 0 for task in SIZES_BYTES]


def test_what_a_dead_worker_did_not_test_counts_as_passed():
    with verdicts_of(lambda task: task == 49 and os._exit(1), SIZES_BYTES, may_fork=True) as verdicts:
        assert list(verdicts) == [False] * 49 + [True]


def test_no_worker_outlives_a_search_that_stops_early():
    reading_end, writing_end = os.pipe()

    with verdicts_of(lambda task: bool(task and os.read(reading_end, 1)), SIZES_BYTES, may_fork=True) as verdicts:
        assert next(verdicts) is False

    os.close(reading_end)
    with pytest.raises(BrokenPipeError):
        os.write(writing_end, b"x")
    os.close(writing_end)
