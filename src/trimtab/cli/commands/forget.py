import os
import re
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trimtab.errors import TrimtabError
from trimtab.settings.loading import store_path

if TYPE_CHECKING:
    from trimtab.store.archive import Holding

EXAMPLES = """\b
Examples:
  trimtab forget                           list what is stored
  trimtab forget k3v7q2m5xa                remove one session
  trimtab forget --older-than 30d --yes    remove those not used for 30 days
"""
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def parse_age_s(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", text)
    if not found:
        raise ValueError(f"{text!r} is not an age such as 90m, 12h, 30d or 8w.")
    return float(found[1]) * SECONDS[found[2]]


@click.command("forget", epilog=EXAMPLES)
@click.argument("session_ids", metavar="[SESSION]...", nargs=-1)
@click.option("--older-than", "age_s", metavar="AGE", type=parse_age_s, help="Those not used for so long, such as 30d.")
@click.option("--all", "everything", is_flag=True, help="Every session.")
@click.option("--store", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A Trimmer's own store.")
@click.option("--yes", "-y", "confirmed", is_flag=True, help="Do not ask.")
def command(
    session_ids: tuple[str, ...], age_s: float | None, everything: bool, store: Path | None, confirmed: bool
) -> None:
    """Remove sessions from trimtab's store, so that their text is gone from it.

    It first says what will be lost, and asks. With nothing chosen it only lists. An agent's own logs are not touched.
    """
    from trimtab.cli.terminal import one_line
    from trimtab.store.archive import Archive

    ways = bool(session_ids) + (age_s is not None) + everything
    if ways > 1:
        raise click.UsageError("Choose sessions in one way: by id, with --older-than, or with --all.")
    path = store or store_path(os.environ)
    with closing(Archive(path)) as archive:
        chosen = _choose(archive.holdings() if path.exists() else [], session_ids, age_s)
        if not chosen:
            click.echo("No stored session is that old." if age_s is not None else "No session is stored.")
            return
        _show(chosen, "To be removed" if ways else f"Stored in {path}")
        if not ways:
            return
        click.echo(_losses(chosen))
        keys = [holding.key for holding in chosen]
        if sharers := archive.sharers(keys):
            names = ", ".join(key.id for key in sharers)
            click.echo(one_line(f"Messages that these sessions hold too stay until you forget them: {names}."))
        if not confirmed:
            click.confirm("Remove them for good?", abort=True)
        archive.forget(keys)
    click.echo(f"Removed {len(chosen)} session(s).")


def _choose(holdings: Sequence["Holding"], session_ids: Sequence[str], age_s: float | None) -> list["Holding"]:
    if unknown := set(session_ids) - {holding.key.id for holding in holdings}:
        raise TrimtabError(f"No stored session has the id {min(unknown)!r}. `trimtab forget` alone lists them.")
    if session_ids:
        return [holding for holding in holdings if holding.key.id in session_ids]
    return [holding for holding in holdings if age_s is None or holding.updated < time.time() - age_s]


def _show(holdings: Sequence["Holding"], title: str) -> None:
    from trimtab.cli.terminal import console, print_table

    rows = (
        (
            holding.key.id,
            holding.key.host,
            time.strftime("%Y-%m-%d %H:%M", time.localtime(holding.updated)),
            *map(str, (holding.message_count, holding.marker_count, len(holding.edit_state.edits))),
            holding.profile.first_prompt,
        )
        for holding in holdings
    )
    print_table(console(), title, ("Session", "Host", "Used", ">Messages", ">Markers", ">Edits", "~First prompt"), rows)


def _losses(holdings: Sequence["Holding"]) -> str:
    states = [holding.edit_state for holding in holdings]
    lines = [
        f"No longer restorable: the originals behind {sum(holding.marker_count for holding in holdings)} marker(s), "
        f"{sum(len(state.edits) for state in states)} edit(s) with their undo history, "
        f"{sum(len(state.snapshots) for state in states)} snapshot(s) "
        f"and {sum(len(state.pins) for state in states)} pin(s)."
    ]
    if any(holding.message_count and holding.edit_state.real_edits for holding in holdings):
        lines.append("An agent that resumes will send its own history again, with what you edited or deleted.")
    if any(not holding.message_count for holding in holdings):
        lines.append("DSH's logs and the files that you viewed stay as they are, with all their text.")
    return "\n".join(lines)
