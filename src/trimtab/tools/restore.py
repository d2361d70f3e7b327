"""`context_restore` and `context_search`: the model's way back to what left its view."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, islice
from typing import Annotated

from msgspec import Meta, Struct

from trimtab.context.folds import turn_id
from trimtab.context.message import Message, Source
from trimtab.context.originals import (
    behind,
    folds_within,
    hidden_originals,
    images_of,
    restore,
    searchable_lines,
    transcript,
)
from trimtab.context.turns import split_turns
from trimtab.editing.view import View
from trimtab.editing.withheld import withheld_origins
from trimtab.formats.wire.content import portable
from trimtab.pruning.accounting.harm import NO_SUCH_ID, NO_SUCH_RANGE
from trimtab.sessions.session import Session
from trimtab.tools import outlines

MAX_PIECE_CHARS = 60_000  # Agents refuse or cut a tool's output from about 25,000 tokens on.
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


def original_text(session: Session, origin: str) -> str | None:
    """The text behind a marker's id, without what a person has removed or redacted."""
    messages, withheld = in_view(session), withheld_origins(session.edit_state, session.log)
    if origin in withheld and all(message.origin != origin for message in messages):
        return None
    if (outline := _folded_text(origin, messages, withheld, session)) is not None:
        return outline
    text = restore(origin, messages, session.log)
    if text is not None and withheld and origin in session.log.covers:
        covered = behind(session.log.versions[origin][-1], session.log)
        text = transcript(message for message in covered if message.origin not in withheld) or None
    return text and session.edit_state.redactor.text(text)


def _folded_text(origin: str, messages: list[Message], withheld: frozenset[str], session: Session) -> str | None:
    """None unless the id is a fold's or a folded turn's. An earlier fold's id stands for the turns that it had."""
    log, redactor = session.log, session.edit_state.redactor
    turns = [turn for fold in folds_within(messages, log) for turn in split_turns(log.quoted(fold))]

    def originals(turn: Sequence[Message]) -> list[Message]:
        return [redactor.message(message) for message in log.originals(turn) if message.origin not in withheld]

    if turn := next((turn for turn in turns if turn_id(turn) == origin), None):
        return outlines.of_turn(originals(turn))
    if origin not in log.versions or log.versions[origin][-1].source is not Source.FOLD:
        return None
    own = set(map(turn_id, split_turns(log.covers[origin])))
    turns = [turn for turn in turns if turn_id(turn) in own]
    return outlines.of_fold(turns, originals) if turns else None


def restorable(session: Session) -> list[Message]:
    """All the originals that the model may have back, the oldest first."""
    messages, withheld = in_view(session), withheld_origins(session.edit_state, session.log)
    redactor = session.edit_state.redactor
    originals = (one for one in hidden_originals(messages, session.log) if one.source is not Source.FOLD)
    return [redactor.message(one) for one in originals if one.origin not in withheld]


def marker_id(text: str) -> str:
    """Models also pass a whole marker for its id."""
    return text.strip().removeprefix("[").removeprefix("trimtab").strip(" ]").partition(" ")[0]


def original_images(session: Session, origin: str) -> list[str]:
    """The images behind a marker's id, each as a URL, which is most often a `data:` one."""
    images = [image for message in restorable(session) if message.origin == origin for image in images_of(message)]
    return [part for part in portable(images, images=True) if isinstance(part, str)]


def context_restore(session: Session, arguments: RestoreArguments) -> str:
    origin = marker_id(arguments.id)
    text = original_text(session, origin)
    if text is None:
        return f"{NO_SUCH_ID} {origin[:40]!r}. What the user deleted cannot be restored."
    lines = text.split("\n")
    first, last = max(arguments.start_line, 1), arguments.end_line if arguments.end_line > 0 else len(lines)
    if first > min(last, len(lines)):
        return f"{NO_SUCH_RANGE}: the original has lines 1 to {len(lines)}."
    wanted = lines[first - 1 : last]
    count = max(bisect_right(list(accumulate(len(line) + 1 for line in wanted)), MAX_PIECE_CHARS), 1)
    more = [f"[trimtab: that was up to line {first + count - 1} of {len(lines)}. Ask for more with start_line.]"]
    return "\n".join(wanted[:count] + more * (count < len(wanted))) or "(empty)"


def context_search(session: Session, arguments: SearchArguments) -> str:
    query = arguments.query.lower()
    newest_first = reversed(restorable(session))
    matches = (
        f"{message.origin}{place}: {_around(line, line.lower().find(query))}"
        for message in newest_first
        for place, line in searchable_lines(message)
        if query in line.lower()
    )
    found = list(islice(matches, MAX_MATCHES + 1))
    if not found:
        return "No match in what was pruned or compacted. Text that is still in view was not searched."
    more = ["There are more matches: use a narrower query."] if len(found) > MAX_MATCHES else []
    return "\n".join(["Matches as ID:LINE, newest first. The restore tool takes both.", *found[:MAX_MATCHES], *more])


def _around(line: str, at: int) -> str:
    start = max(0, min(at - MAX_MATCH_CHARS // 4, len(line) - MAX_MATCH_CHARS))
    stop = start + MAX_MATCH_CHARS
    return "…" * (start > 0) + line[start:stop] + "…" * (stop < len(line))
