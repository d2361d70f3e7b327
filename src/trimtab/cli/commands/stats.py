import json
from pathlib import Path

import click

from trimtab.cli.options import with_settings
from trimtab.settings.schema import Settings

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

    A PATH is a log or a folder of logs. A file that fails is named on standard error, and the exit status is then 1.
    """
    from trimtab.cli import terminal
    from trimtab.cli.reading import Reading
    from trimtab.cli.stats_tables import print_stats
    from trimtab.hosts.files.report import linked, stats_json, stats_of
    from trimtab.models.pricing import PriceList
    from trimtab.store.sessions import Store

    reading = Reading(paths, only_figures=True)
    with terminal.progress("Reading") as bar:
        sessions = linked(
            [stats_of(session) for session in reading.sessions(settings, Store(None), bar)], PriceList(settings)
        )
    if as_json:
        for stats in sessions:
            click.echo(json.dumps(stats_json(stats)))
    elif sessions:
        print_stats(terminal.console(), sessions)
    reading.exit_if_failed()
