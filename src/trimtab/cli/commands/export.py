import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trimtab.cli.options import with_settings
from trimtab.errors import TrimtabError
from trimtab.settings.folders import store_path
from trimtab.settings.schema import Settings

if TYPE_CHECKING:
    from trimtab.context.message import Message
    from trimtab.past.discovery import Places
    from trimtab.past.stored import StoredConversations
    from trimtab.reports.export.exporting import Exported
    from trimtab.sessions.session import Session

START_OF_ID = re.compile(r"[\w-]+")
EXAMPLES = """\b
Examples:
  trimtab export session.jsonl
  trimtab export session.jsonl --request 12 --format messages -o request.json
  trimtab export --last --max-tokens 30000 -o handoff.md
  trimtab export 3f2a
"""


@click.command("export", epilog=EXAMPLES)
@click.argument("path", required=False, type=click.Path(path_type=Path, readable=False))
@click.option("--request", type=int, help="The context of this request: 1 is the first, -1 the last. Default: the end.")
@click.option(
    "--format",
    "shape",
    type=click.Choice(["markdown", "messages", "chat", "responses"]),
    default="markdown",
    show_default=True,
    help="Markdown, or JSON for Anthropic Messages, Chat Completions or Responses.",
)
@click.option("--session", "session_id", help="The session's id, or its start. Default: a file's main session.")
@click.option("--last", is_flag=True, help="The latest session: of this folder's project, or else of any.")
@click.option("--max-tokens", type=click.IntRange(min=1), help="Fold it into this many tokens, to hand the work on.")
@click.option("-o", "--output", type=click.Path(path_type=Path, dir_okay=False), help="Write to this file.")
@click.option("--force", is_flag=True, help="Overwrite the output file if it exists.")
@with_settings
def command(
    path: Path | None,
    request: int | None,
    shape: str,
    session_id: str | None,
    last: bool,
    max_tokens: int | None,
    output: Path | None,
    force: bool,
    settings: Settings,
) -> None:
    """Write what the model saw, with your edits, and without what you deleted or redacted.

    PATH is a log, a folder of logs or a store. Without it, --session and --last look in trimtab's store and in the
    agents' usual folders. The start of a session's id may stand in its place.
    """
    from trimtab.cli import terminal
    from trimtab.past.discovery import Places
    from trimtab.past.opencode_database import is_session
    from trimtab.past.sessions import FileSession
    from trimtab.past.stored import StoredConversations
    from trimtab.reports.export.exporting import exported_context

    if path and not last and session_id is None and START_OF_ID.fullmatch(str(path)) and not os.path.lexists(path):
        path, session_id = None, str(path)
    if last and session_id is not None:
        raise click.UsageError("Give either --last or --session.")
    if path is None and not session_id and not last:
        raise click.UsageError("Give a PATH, --last, or --session with an id from `trimtab stats --json`.")
    places = Places.of([path] if path else [], os.environ)
    store = StoredConversations.at(places.store, settings) if places.has_store else None
    session = _session(places, store, session_id, last, settings)
    session.refresh()
    if "store_unavailable" in session.problems:
        raise TrimtabError(f"The edits cannot be read. {session.problems['store_unavailable']}")
    index = None if request is None else _index(request, len(session.log.requests))
    exported = exported_context(session, index, store, unpruned=bool(max_tokens))
    messages = exported.messages
    if max_tokens:
        messages = _folded(session, exported, max_tokens, lambda kept: _text(kept, shape, index), settings)
    text = _text(messages, shape, index)
    if output is None:
        click.echo(terminal.printable(text).encode(), nl=False)
    else:
        logs = [session.file.path] if isinstance(session, FileSession) else []
        sources = [Path(places.store), *(log.parent if is_session(log) else log for log in logs)]
        _write(output, terminal.well_formed(text), force, sources)


def _text(messages: Sequence["Message"], shape: str, index: int | None) -> str:
    from trimtab.cli import terminal
    from trimtab.formats.markdown import document
    from trimtab.formats.wire import DIALECTS
    from trimtab.formats.wire.export import request_body

    if shape == "markdown":
        return document("The context" + ("" if index is None else f" of request {index + 1}"), messages)
    return terminal.printable_json(request_body(DIALECTS[shape], messages)) + "\n"


def _folded(
    session: "Session",
    exported: "Exported",
    max_tokens: int,
    text_of: Callable[[Sequence["Message"]], str],
    settings: Settings,
) -> list["Message"]:
    from trimtab.context.tokens import estimate_tokens
    from trimtab.past.sessions import FileSession
    from trimtab.reports.export.handover import handover
    from trimtab.reports.export.opening import Workplace, opening

    if isinstance(session, FileSession):
        place = Workplace(session.id, session.transcript.format, session.transcript.project, session.transcript.branch)
    else:
        place = Workplace(session.id, session.profile.agent or session.key.host, session.profile.project, None)
    first = opening(place, [*exported.summarised, *exported.messages], max_tokens, exported.redactor)
    scale = max(session.log.sizes.scale, 1)

    def size_of(kept: Sequence["Message"]) -> float:
        return scale * estimate_tokens(text_of([first, *kept]))

    return [first, *handover(exported.messages, max_tokens, size_of, settings, session.edit_state.spared)]


def _session(
    places: "Places", store: "StoredConversations | None", session_id: str | None, last: bool, settings: Settings
) -> "Session":
    from trimtab.cli import terminal
    from trimtab.cli.reading import Reading
    from trimtab.formats.logs.unreadable import Unreadable
    from trimtab.past.log_file import LogFile
    from trimtab.past.sessions import FileSession
    from trimtab.reports.export.choosing import Chooser
    from trimtab.store.sessions import Store

    reading = Reading(places.paths)
    chooser = Chooser(places, os.environ, store, reading.fail)
    try:
        if last:
            choice = chooser.last(None if places.paths else Path.cwd())
        else:
            choice = chooser.named(session_id) if session_id else chooser.only()
    except TrimtabError:
        if len(places.paths) == 1 and not places.paths[0].is_dir():
            reading.exit_if_failed()  # The reason has been given.
        raise
    if last:
        said = f"This is the session {choice.id}" + (f" in {choice.project}." if choice.project else ".")
        terminal.warn(store.redactor.text(said) if store else said)
    if not isinstance(file := choice.source, LogFile):
        assert store
        return store.open(file)
    try:
        file.read_rest()
    except Unreadable as error:
        raise TrimtabError(terminal.one_line(f"{file.path}: {error}.")) from error
    reading.note_damage(file.path, file.reader.damaged_lines)
    transcript = file.reader.transcripts[choice.position]
    return FileSession(choice.id, file, transcript, settings, Store(store_path(os.environ)))


def _index(request: int, count: int) -> int:
    if not 1 <= abs(request) <= count:
        raise TrimtabError(f"There is no request {request}: the session has {count}, counted from 1.")
    return request - 1 if request > 0 else count + request


def _write(output: Path, text: str, force: bool, sources: Sequence[Path]) -> None:
    try:
        if output.exists() and any(source.exists() and output.samefile(source) for source in sources):
            raise TrimtabError("The output file is the log itself or the store, which an export never overwrites.")
        with output.open("wb" if force else "xb") as file:
            file.write(text.encode())
    except FileExistsError:
        raise TrimtabError(f"{output} exists. Add --force to overwrite it.") from None
    except OSError as error:
        raise TrimtabError(f"{output} cannot be written: {error.strerror}.") from error
