"""Writing a session's surface into the body that goes to the provider."""

from operator import is_
from typing import NamedTuple

from trimtab.context.message import Source
from trimtab.context.redaction import Redaction
from trimtab.conversations.describing import Incoming
from trimtab.conversations.intake import unpruned
from trimtab.conversations.reasoning import redacted_item
from trimtab.formats.wire.content import Json, Object
from trimtab.formats.wire.finishing import finish_body
from trimtab.formats.wire.history import History
from trimtab.formats.wire.writer import Writer
from trimtab.models.facts import CACHE_MARKS, EARLIER_PRUNING, HIDDEN_TOOLS
from trimtab.sessions.session import Session

DOCUMENTS_BREAKPOINTS = "api.openai.com"  # The backend of ChatGPT and many gateways refuse them, for the same models.


class Written(NamedTuple):
    body: Object | None  # None means that the client's own bytes can go out.
    marks: tuple[str, ...] = ()  # trimtab has put a cache mark of its own behind the messages with these origins.
    has_own_marks: bool = False


class Outgoing:
    """It serves one conversation, and remembers what it wrote for the last request."""

    def __init__(self) -> None:
        self._writer = Writer()
        self._redactions: tuple[Redaction, ...] = ()
        self._redacted: dict[int, tuple[Json, Json]] = {}  # Each item and its redacted form, by the item's `id`.

    def write(self, session: Session, request: Incoming, now: float, *, may_mark: bool = True) -> Written:
        dialect, history, body = request.dialect, request.history, request.body
        items, facts = self._items(session, history), session.profile.model_facts
        if session.edit_state.redactions:
            body = self._redact(session, body, history, history.items if items is None else items)
        elif items is not None:
            body = with_items(body, history, items)
        if merged := session.edit_state.prompt_for(dialect.prompt(request.body)):
            body = dialect.with_prompt(body, merged.text)
        if session.profile.hidden_tools and HIDDEN_TOOLS not in facts.suspected_changes:
            body = dialect.without_tools(body, session.profile.hidden_tools)
        if items is None:
            return Written(None if body is request.body else body)
        finished = finish_body(
            dialect,
            body,
            session.log,
            session.model,
            now,
            is_whole=request.caller.is_whole_body,
            may_mark=may_mark and not facts.suspected_changes and CACHE_MARKS not in facts.refused_changes,
            may_add_breakpoints=facts.takes_breakpoints or facts.upstream == DOCUMENTS_BREAKPOINTS,
        )
        return Written(*finished)

    def _items(self, session: Session, history: History) -> list[Json] | None:
        log = session.log
        is_unpruned = EARLIER_PRUNING in session.profile.model_facts.suspected_changes
        if not (log.changes or is_unpruned):
            return None
        shown = [one for one in (unpruned(session) if is_unpruned else log.surface) if one.source is not Source.PROMPT]
        return self._writer.write(shown, [log.messages[node.origin] for node in session.client_history.path], history)

    def _redact(self, session: Session, body: Object, history: History, items: list[Json]) -> Object:
        redactor = session.edit_state.redactor
        known = self._redacted if self._redactions == session.edit_state.redactions else {}
        self._redactions = session.edit_state.redactions
        self._redacted = {id(item): known.get(id(item)) or (item, redacted_item(item, redactor)) for item in items}
        redacted, head = [self._redacted[id(item)][1] for item in items], with_items(body, history, [])
        rest, key = redactor.json(head), history.dialect.history_key
        if rest is head and items is history.items and all(map(is_, redacted, items)):
            return body
        return dict(rest) | {key: [*rest[key], *redacted]}


def with_items(body: Object, history: History, items: list[Json]) -> Object:
    """The body with other items in place of its history. Those that hold the system prompt stay."""
    own = history.dialect.items(body)
    return body | {history.dialect.history_key: [*own[: len(own) - len(history.items)], *items]}
