import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trimtab.cli.options import with_settings
from trimtab.errors import TrimtabError
from trimtab.settings.loading import store_path
from trimtab.settings.schema import Settings

if TYPE_CHECKING:
    from trimtab.hosts.files.sessions import FileSession

EXAMPLES = """\b
Examples:
  trimtab export session.jsonl
  trimtab export session.jsonl --request 12 --format messages -o request.json
"""


@click.command("export", epilog=EXAMPLES)
@click.argument("path", type=click.Path(path_type=Path, readable=False))
@click.option("--request", type=int, help="The context of this request: 1 is the first, -1 the last. Default: the end.")
@click.option(
    "--format",
    "shape",
    type=click.Choice(["markdown", "messages", "chat", "responses"]),
    default="markdown",
    show_default=True,
    help="Markdown, or JSON for Anthropic Messages, Chat Completions or Responses.",
)
@click.option("--session", "session_id", help="The session's id, where PATH holds several. Default: a file's main one.")
@click.option("-o", "--output", type=click.Path(path_type=Path, dir_okay=False), help="Write to this file.")
@click.option("--force", is_flag=True, help="Overwrite the output file if it exists.")
@with_settings
def command(
    path: Path,
    request: int | None,
    shape: str,
    session_id: str | None,
    output: Path | None,
    force: bool,
    settings: Settings,
) -> None:
    """Write what the model saw, with the page's previews applied."""
    from trimtab.cli import terminal
    from trimtab.formats.markdown import document
    from trimtab.formats.wire import DIALECTS
    from trimtab.formats.wire.export import request_body

    session = _choose(path, session_id, settings)
    session.refresh()
    if "store_unavailable" in session.problems:
        raise TrimtabError(f"The previews cannot be read. {session.problems['store_unavailable']}")
    index = None if request is None else _index(request, len(session.log.requests))
    messages = session.previewed(index)
    if shape == "markdown":
        text = document("The context" + ("" if index is None else f" of request {index + 1}"), messages)
        text = terminal.well_formed(text) if output else terminal.printable(text)
    else:
        text = terminal.printable_json(request_body(DIALECTS[shape], messages)) + "\n"
    if output is None:
        click.echo(text.encode(), nl=False)
    else:
        _write(output, text, force, session.file.path)


def _choose(path: Path, session_id: str | None, settings: Settings) -> "FileSession":
    from trimtab.cli import terminal
    from trimtab.cli.reading import Reading
    from trimtab.store.sessions import Store

    reading = Reading([path])
    with terminal.progress("Reading") as bar:
        sessions = reading.sessions(settings, Store(store_path(os.environ)), bar)
        session = next((session for session in sessions if session_id in (None, session.id)), None)
        if session and session_id is None and any(other.file is not session.file for other in sessions):
            raise TrimtabError(
                "The folder holds several logs. Name one, or give --session an id from `trimtab stats --json`."
            )
    if session is None:
        reading.exit_if_failed()
        raise TrimtabError(f"There is no session {session_id!r} there. `trimtab stats --json` prints the ids.")
    return session


def _index(request: int, count: int) -> int:
    if not 1 <= abs(request) <= count:
        raise TrimtabError(f"There is no request {request}: the session has {count}, counted from 1.")
    return request - 1 if request > 0 else count + request


def _write(output: Path, text: str, force: bool, log: Path) -> None:
    try:
        if output.exists() and output.samefile(log):
            raise TrimtabError("The output file is the log itself, which trimtab never writes.")
        with output.open("wb" if force else "xb") as file:
            file.write(text.encode())
    except FileExistsError:
        raise TrimtabError(f"{output} exists. Add --force to overwrite it.") from None
    except OSError as error:
        raise TrimtabError(f"{output} cannot be written: {error.strerror}.") from error
