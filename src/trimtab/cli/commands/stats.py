import gc
import json
import os
from pathlib import Path

import click

from trimtab.cli.options import with_settings
from trimtab.errors import TrimtabError
from trimtab.settings.schema import Settings

COLLECT_AFTER_BYTES = 16 << 20
EXAMPLES = """\b
Examples:
  trimtab stats                      every session in the agents' usual folders
  trimtab stats session.jsonl
  trimtab stats --json ~/.codex/sessions
"""


@click.command("stats", epilog=EXAMPLES)
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False), metavar="[PATH]...")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line for each session.")
@with_settings
def command(paths: tuple[Path, ...], as_json: bool, settings: Settings) -> None:
    """Show where the tokens of past sessions went.

    A PATH is a log, a folder of logs or a store. Without one, it reads the agents' usual folders and trimtab's store.
    A file that fails is named on standard error, and the exit status is then 1.
    """
    from trimtab.past.workers import without_cycle_collection

    with without_cycle_collection():
        from trimtab.cli import terminal
        from trimtab.cli.reading import Reading
        from trimtab.cli.stats_tables import print_stats
        from trimtab.past.discovery import Places
        from trimtab.reports.costs.ledger import Ledger
        from trimtab.reports.costs.read_logs import ReadLogs
        from trimtab.reports.stats import Stats, linked, stats_json, stats_of
        from trimtab.store.sessions import Store

    def on_failure(path: Path | None, error: TrimtabError) -> None:
        terminal.warn(f"{error} The figures come from the logs alone.")
        reading.has_failed |= places.lists_store

    places, read = Places.of(paths, os.environ), ReadLogs()
    reading = Reading(places.paths, only_figures=True, may_be_empty=places.lists_store)
    with terminal.progress("Reading") as bar:
        found = reading.sessions(settings, Store(None), bar) if places.has_logs else ()
        logs, uncollected_bytes = list[Stats](), 0
        for session in found:
            # The collector seldom runs by itself here, and only it can free the sessions that are done.
            if uncollected_bytes > COLLECT_AFTER_BYTES:
                gc.collect()
                uncollected_bytes = 0
            logs.append(stats_of(read.add(session)))
            uncollected_bytes += session.file.size_bytes // len(session.file.reader.transcripts)
    ledger = Ledger(places, os.environ, settings, may_fork=False)
    ledger.read(on_failure, read_already=read.bills)
    sessions = linked(logs, ledger)
    if not sessions and not reading.has_failed:
        raise reading.nothing_found() if places.has_logs else TrimtabError("The store holds no session.")
    if as_json:
        for stats in sessions:
            click.echo(json.dumps(stats_json(stats)))
    elif sessions:
        print_stats(terminal.console(), sessions)
    reading.exit_if_failed()
