import json
from pathlib import Path

import click

from trimtab.cli.options import with_settings
from trimtab.settings.schema import Settings

EXAMPLES = """\b
Examples:
  trimtab replay session.jsonl
  trimtab replay --soft-limit 60000 ~/.claude/projects     try a setting
"""


@click.command("replay", epilog=EXAMPLES)
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False), metavar="PATH...")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line for each session.")
@with_settings
def command(paths: tuple[Path, ...], as_json: bool, settings: Settings) -> None:
    """Simulate what pruning would have saved in past sessions.

    The real engine runs over the recorded replies. Nothing is changed, and nothing leaves the machine.
    """
    from trimtab.cli import terminal
    from trimtab.cli.reading import Reading
    from trimtab.cli.replay_tables import Replayed, print_replays
    from trimtab.hosts.files.report import replay_json
    from trimtab.reports.replay import replay
    from trimtab.store.sessions import Store

    reading, sessions, lines = Reading(paths), [], []
    with terminal.progress("Reading") as bar:
        for session in reading.sessions(settings, Store(None), bar):
            with bar.beside("Replaying", len(session.log.requests)) as requests:
                outcome = replay(session, requests.advance)
            sessions.append(Replayed(session.file.path.name + " (subagent)" * bool(session.facts.parent_id), outcome))
            lines.append(replay_json(session, outcome))
    if as_json:
        for line in lines:
            click.echo(json.dumps(line))
    elif sessions:
        print_replays(terminal.console(), sessions)
    reading.exit_if_failed()
