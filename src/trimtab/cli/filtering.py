"""The filter and the reading of the ledger that `report` and `apply` share."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trimtab.errors import TrimtabError
from trimtab.past.workers import without_cycle_collection
from trimtab.settings.schema import Settings

if TYPE_CHECKING:
    from trimtab.hosts.tuning.review import Review
    from trimtab.reports.costs.days import Filter
    from trimtab.reports.costs.ledger import Ledger

HELP = {
    "since": "The first day, in local time: 2026-12-01, today, or 7d for seven days.",
    "until": "The last day, which is included.",
    "project": "Only this project: its path, its folder's name, or . for the one that you are in.",
    "agent": "Only this agent, such as claude or codex.",
    "model": "Only this model. A part of its name will do.",
}


class Day(click.ParamType[date]):
    name = "day"

    def convert(self, value: str | date, param: click.Parameter | None, ctx: click.Context | None) -> date:
        from trimtab.reports.costs.days import parse_day

        try:
            return parse_day(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


def with_filter(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command the filter's options, and pass it the whole as `chosen`."""

    @functools.wraps(function)
    def command(**arguments: Any) -> None:
        with without_cycle_collection():
            from trimtab.reports.costs.days import Filter

        chosen = Filter(**{name: arguments.pop(name) or None for name in HELP})
        if chosen.since and chosen.until and chosen.since > chosen.until:
            raise click.UsageError("--since is later than --until.")
        function(chosen=chosen, **arguments)

    for name, text in reversed(HELP.items()):
        click.option(f"--{name}", type=Day() if name in ("since", "until") else str, help=text)(command)
    return command


@contextmanager
def opened_ledger(
    paths: Sequence[Path], store: str | None, settings: Settings, chosen: "Filter"
) -> Iterator[tuple["Ledger", "Filter"]]:
    """The ledger, brought up to date, and the filter with whole names. At the end a log that failed sets the status."""
    with without_cycle_collection():
        from trimtab.cli import terminal
        from trimtab.cli.reading import Reading
        from trimtab.past.discovery import Places
        from trimtab.reports.costs.choosing import LISTED_NAMES, known_names, resolved
        from trimtab.reports.costs.ledger import Ledger

    places = Places.of(paths, os.environ, store)
    reading, ledger = Reading(paths), Ledger(places, os.environ, settings, may_fork=True)
    try:
        with terminal.progress("Reading") as bar, without_cycle_collection():
            ledger.read(reading.fail, bar.set)
        for log in ledger.sources:
            reading.note_damage(log.path, log.reading.damaged_lines)
        if not ledger.accounts and not reading.has_failed:
            raise reading.nothing_found() if places.has_logs else TrimtabError("The store holds no session.")
        chosen = resolved(chosen, ledger.accounts)
        for field in ("project", "agent", "model"):
            if (name := getattr(chosen, field)) and name not in (known := known_names(ledger.accounts)[field]):
                terminal.warn(
                    f"No session has the {field} {name!r}. Some that do exist: {', '.join(known[:LISTED_NAMES])}."
                )
        yield ledger, chosen
    finally:
        ledger.save()
    reading.exit_if_failed()


def read_review(ledger: "Ledger", chosen: "Filter", *, of_all_time: bool) -> "Review":
    """The sessions of all projects and models are read, since a server that one never calls may serve another."""
    from trimtab.cli import terminal
    from trimtab.hosts.tuning.applied import AppliedChanges
    from trimtab.hosts.tuning.review import Review
    from trimtab.reports.costs.days import Filter
    from trimtab.reports.costs.detail_reading import read_details, whole_breakdown
    from trimtab.reports.costs.effects import COMPARED_S

    for path in ledger.places.paths:
        if os.path.exists(path) and path.is_fifo():  # noqa: PTH110 (`Path` raises for a folder that is off limits.)
            raise TrimtabError(
                terminal.one_line(f"{path} is a pipe, which can be read only once. Save the log to a file first.")
                + " `trimtab report --totals` also reads a pipe."
            )
    changes = AppliedChanges(ledger.home).in_force()
    compared = [date.fromtimestamp(change.time - COMPARED_S) for change in changes]
    since = None if of_all_time or not chosen.since else min([chosen.since, *compared])
    with terminal.progress("Working out what each thing cost") as bar:
        for done_bytes, total_bytes in read_details(ledger, Filter(since, agent=chosen.agent)):
            bar.set(done_bytes, total_bytes)
    return Review(ledger, whole_breakdown(ledger), chosen, os.environ)
