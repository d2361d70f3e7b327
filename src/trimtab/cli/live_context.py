"""A live session's context as text, for `trimtab context` and for the list to pick from."""

from collections.abc import Sequence

from msgspec import Struct

from trimtab.analysis.composition import composition, last_measured
from trimtab.cli.terminal import one_line
from trimtab.context.figures import counted, percent, tokens
from trimtab.context.message import Message
from trimtab.context.pairing import pairs
from trimtab.editing.editor import is_protected
from trimtab.editing.view import View
from trimtab.hosts.service.leaving import summary_request_at
from trimtab.sessions.session import Session

TEXT_CHARS = 200
SHORT_ID_CHARS = 4
PART_NAMES = {"fixed": "fixed start", "system": "system prompt", "tools": "tool definitions", "results": "tool results"}
FOLD_WAITS = "A fold waits for the agent's next request, and is not shown yet."
MAY_BE_COMPACTED = (
    "The agent's last request was for a summary. If it has compacted, these figures are out of date, and the summary "
    "may repeat what you drop now. The new context shows after its next request."
)


class Segment(Struct):
    id: str
    role: str
    tokens: int
    text: str
    tool: str | None  # For a result, this is the name of its tool.
    pinned: bool
    protected: bool


def segments_of(session: Session) -> list[Segment]:
    """What the model will see next, without the page's previews."""
    view, messages = real_view(session), _messages(session)
    tools = {result: call.name for _, result, call in pairs(messages)}
    return [
        Segment(
            message.origin,
            message.role.value,
            view.log.sizes.tokens(message),
            _start_of(message),
            tools.get(at),
            message.origin in session.edit_state.pins,
            is_protected(message),
        )
        for at, message in enumerate(messages)
    ]


def title(session: Session) -> str:
    profile = session.profile
    place = f" in {profile.project}" if profile.project else ""
    return one_line(
        f"{profile.agent or 'A'} session {session.id}{place}: {' '.join(profile.first_prompt.split())[:60]}"
    )


def overview(session: Session) -> list[str]:
    log = real_view(session).log
    parts = composition(_messages(session), last_measured(log), log.sizes)
    limit = session.model.limit_tokens
    share = f" of {tokens(limit)} ({percent(parts.visible, limit)})" if limit else ""
    lines = [title(session), f"About {tokens(parts.visible)} tokens{share}:"]
    for part, size in sorted(parts.parts.items(), key=lambda pair: -pair[1]):
        if size:
            lines.append(f"  {tokens(size):>7}  {percent(size, parts.visible):>4}  {PART_NAMES.get(part, part)}")
    return lines + [FOLD_WAITS] * session.edit_state.prune_requested + outdated_note(session)


def outdated_note(session: Session) -> list[str]:
    return [] if summary_request_at(session) is None else [MAY_BE_COMPACTED]


def table(
    segments: Sequence[Segment],
    all_segments: Sequence[Segment],
    width: int,
    *,
    numbered: bool = False,
    counts_rest: bool = True,
) -> list[str]:
    """An id is cut to as many characters as tell it from the others."""
    from rich.cells import set_cell_size

    ids = {segment.id for segment in all_segments}
    length = next(size for size in range(SHORT_ID_CHARS, 99) if len({id[:size] for id in ids}) == len(ids))
    lines = [f"{'#' if numbered else 'ID':<{length}}  {'Tokens':>7}  {'Role':<9}  Text"]
    for number, segment in enumerate(segments, 1):
        name = str(number) if numbered else segment.id[:length]
        labels = "(pinned) " * segment.pinned + (f"{segment.tool}: " if segment.tool else "")
        text = labels + " ".join(segment.text.split())
        lines.append(f"{name:<{length}}  {tokens(segment.tokens):>7}  {segment.role:<9}  {text}")
    if counts_rest and len(segments) < len(all_segments):
        lines.append(f"This leaves out {counted(len(all_segments) - len(segments), 'segment')}.")
    return [set_cell_size(one_line(line), width).rstrip() for line in lines]


def largest(segments: Sequence[Segment], count: int) -> list[Segment]:
    """They stay in their order."""
    chosen = {segment.id for segment in sorted(segments, key=lambda segment: -segment.tokens)[:count]}
    return [segment for segment in segments if segment.id in chosen]


def real_view(session: Session) -> View:
    return View(session.log, session.edit_state, session.capabilities, with_previews=False)


def _messages(session: Session) -> list[Message]:
    return [row.message for row in real_view(session).rows if not row.hidden]


def _start_of(message: Message) -> str:
    calls = (f"{call.name} {call.arguments[:TEXT_CHARS]}" for call in message.calls)
    return " ".join(filter(None, [message.text.strip()[:TEXT_CHARS], *calls]))[:TEXT_CHARS]
