"""`context_restore` and `context_search`: the model's way back to what left its view."""

from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct

from trimtab.context.message import Message
from trimtab.context.originals import hidden_originals, restore
from trimtab.editing.view import View
from trimtab.sessions.session import Session

MAX_MATCHES = 40
MAX_MATCH_CHARS = 240


class RestoreArguments(Struct):
    id: Annotated[str, Meta(description="The id in a [trimtab ID ...] marker.")]
    start_line: Annotated[int, Meta(description="First line wanted, from 1.")] = 1
    end_line: Annotated[int, Meta(description="Last line wanted.")] = 0


class SearchArguments(Struct):
    query: Annotated[str, Meta(min_length=1, description="Literal text; case is ignored.")]


def in_view(session: Session) -> list[Message]:
    """What the next request will hold. A delete counts from the moment that it is queued."""
    session.refresh()
    return View(session.log, session.edit_state, session.capabilities, with_previews=False).surface.messages


def context_restore(session: Session, arguments: RestoreArguments) -> str:
    origin = arguments.id.strip().removeprefix("[").removeprefix("trimtab").strip(" ]").partition(" ")[0]
    text = restore(origin, in_view(session), session.log)
    if text is None:
        return f"Nothing in this conversation has the id {origin[:40]!r}. What the user deleted cannot be restored."
    lines = text.split("\n")
    first, last = max(arguments.start_line, 1), arguments.end_line if arguments.end_line > 0 else len(lines)
    if first > min(last, len(lines)):
        return f"There is no such range: the original has lines 1 to {len(lines)}."
    return "\n".join(lines[first - 1 : last]) or "(empty)"


def context_search(session: Session, arguments: SearchArguments) -> str:
    query = arguments.query.lower()
    newest_first = reversed(list(hidden_originals(in_view(session), session.log)))
    matches = (
        f"{message.origin}{place}: {_around(line, line.lower().find(query))}"
        for message in newest_first
        for place, line in _lines(message)
        if query in line.lower()
    )
    found = list(islice(matches, MAX_MATCHES + 1))
    if not found:
        return "No match in what was pruned or compacted. Text that is still in view was not searched."
    more = ["There are more matches: use a narrower query."] if len(found) > MAX_MATCHES else []
    return "\n".join(["Matches as ID:LINE, newest first. The restore tool takes both.", *found[:MAX_MATCHES], *more])


def _lines(message: Message) -> list[tuple[str, str]]:
    numbered = [(f":{number}", line) for number, line in enumerate(message.text.split("\n"), 1)]
    return numbered + [(f" ({call.name} call)", call.arguments) for call in message.calls]


def _around(line: str, at: int) -> str:
    start = max(0, min(at - MAX_MATCH_CHARS // 4, len(line) - MAX_MATCH_CHARS))
    stop = start + MAX_MATCH_CHARS
    return "…" * (start > 0) + line[start:stop] + "…" * (stop < len(line))
