import json
import os
import time
from collections.abc import Iterable
from contextlib import closing
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from trimtab.reports.search.hits import Hit

DEFAULT_LIMIT = 100
LEAD_CHARS, TRAIL_CHARS, TITLE_CHARS = 40, 80, 80
EXAMPLES = """\b
Examples:
  trimtab search "connection reset"
  trimtab search 重试 ~/.codex/sessions --json
  trimtab search retry_limit --session 3f2a --open
"""


@click.command("search", epilog=EXAMPLES)
@click.argument("text")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False), metavar="[PATH]...")
@click.option("--session", "session_id", default="", help="Only the sessions whose id starts like this.")
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    help=f"Print at most so many hits; 0 is all. Default: {DEFAULT_LIMIT}, or all with --json.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each hit.")
@click.option("--open", "opens", is_flag=True, help="Open the first hit on the Context page.")
def command(text: str, paths: tuple[Path, ...], session_id: str, limit: int | None, as_json: bool, opens: bool) -> None:
    """Find a text in the prompts, replies, calls and results of past sessions.

    It ignores case, and never finds what you deleted or redacted. A PATH is a log, a folder of logs or a store. Without
    one, it searches the agents' usual folders and trimtab's store, the newest log first.
    """
    from trimtab.past.workers import without_cycle_collection

    with without_cycle_collection():
        from trimtab.cli import terminal
        from trimtab.cli.reading import Reading
        from trimtab.past.discovery import Places
        from trimtab.reports.search.searching import search

    reading, places = Reading(paths), Places.of(paths, os.environ)
    limit = (0 if as_json else DEFAULT_LIMIT) if limit is None else limit
    with closing(search(text, places, os.environ, reading.fail, with_origins=opens, may_fork=True)) as found:
        hits = (hit for hit in found if hit.session.id.startswith(session_id))
        first = next(hits, None) if opens else None
        count = 0 if opens else (_print_json if as_json else _print_lines)(islice(hits, limit or None))
        if count and next(hits, None):
            terminal.warn(f"These are the first {count:,} hits. --limit 0 prints all.")
    if first:
        from trimtab.cli.commands.view import show
        from trimtab.settings.loading import load

        show(paths, load(os.environ, {}), session_id=first.session.id, segment=first.origin, q=text)
    elif not count and not reading.has_failed:
        terminal.warn("Nothing matches.")
    reading.exit_if_failed()


def _print_json(hits: Iterable["Hit"]) -> int:
    count = 0
    for count, hit in enumerate(hits, 1):  # noqa: B007
        session = hit.session
        place = {"path": str(session.path), "id": session.id, "format": session.agent, "project": session.project}
        print(json.dumps(place | {"kind": hit.kind, "line": hit.line}))
    return count


def _print_lines(hits: Iterable["Hit"]) -> int:
    from trimtab.cli.terminal import one_line
    from trimtab.formats.logs.transcript import seconds

    count, color = 0, False if os.environ.get("NO_COLOR") else None
    for session, group in groupby(hits, lambda hit: hit.session):
        own = list(group)  # The time of a file that was copied or restored says nothing of its session.
        day = time.strftime("%Y-%m-%d", time.localtime(seconds(own[0].time) or session.time))
        heading = one_line("  ".join(filter(None, (day, session.agent, session.project, session.id))))
        title = one_line(_start(session.title, TITLE_CHARS))
        lines = [*[""] * bool(count), click.style(heading, bold=True), *[click.style(title, dim=True)] * bool(title)]
        for hit in own:
            before, after = _start(hit.before.lstrip()[::-1], LEAD_CHARS)[::-1], _start(hit.after, TRAIL_CHARS)
            match = click.style(one_line(hit.match), fg="red", bold=True)
            lines.append(f"  {click.style(f'{hit.kind:<9}', dim=True)} {one_line(before)}{match}{one_line(after)}")
            count += 1
        click.echo("\n".join(lines), color=color)
    return count


def _start(text: str, most_chars: int) -> str:
    return text if len(text) <= most_chars else f"{text[:most_chars]}…"
