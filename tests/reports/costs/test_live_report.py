import os

from tests.support.proxy import until
from trimtab.past.discovery import Places
from trimtab.reports.costs.live_report import IDLE_FOR_S, LiveReport
from trimtab.settings.schema import Settings


def test_a_proxy_reads_its_report_again_only_in_a_pause(home, monkeypatch):
    monkeypatch.setattr("trimtab.reports.costs.live_report.FRESH_FOR_S", 0)
    places = Places.of_store(home / "store.db")
    report, times = LiveReport(places, os.environ, Settings(), lambda: idle_s), []

    for idle_s in (0, 0, IDLE_FOR_S):  # noqa: B007 (The report reads it.)
        report.refresh()
        until(lambda: not report.is_reading)
        times.append(report.read_at)

    assert times[0] == times[1] < times[2] and report.version == 2
