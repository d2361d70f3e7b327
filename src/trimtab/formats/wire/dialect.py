"""What the three APIs have in common.

An API's history is a list of *items*, which do not match trimtab's messages one to one: on Messages an item may hold
several results, and on Responses a reply is a run of items. Reading gives a `Piece` for each message, which says where
it came from. Writing walks the messages that the model should see, and for each one reuses the client's items, patches
them, or makes new ones.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec import structs

from trimtab.context.entries import ToolDefinition
from trimtab.context.message import Message, Opaque, Role, Source, Text, short_id
from trimtab.context.tokens import estimate_tokens
from trimtab.context.usage import Usage
from trimtab.formats.wire.content import MARK, Json, Object, as_text, dig, objects, string, text_of, without
from trimtab.formats.wire.marks import Mark, mark_last, marks_in, requested_ttl_s
from trimtab.formats.wire.prompt_parts import content_with_text, split_like


class Piece(NamedTuple):
    """A message, and where in a request's history it stands."""

    message: Message
    items: range
    parts: range | None = None  # These are its parts of the content, where one item holds several messages.


class Dialect(ABC):
    name: str
    path: str  # The API's address ends with this.
    history_key = "messages"
    splits_replies = False  # Whether a reply may go on in the next item.
    text_type = "text"  # This is the type of a part that holds a user's text.

    # Requests.

    def items(self, body: Object) -> list[Json]:
        items = body.get(self.history_key)
        return items if isinstance(items, list) else []

    def head_size(self, items: Sequence[Json]) -> int:
        """How many of the first items belong to the system prompt."""
        roles = (dig(item, "role") for item in items)
        return next((at for at, role in enumerate(roles) if role not in ("system", "developer")), len(items))

    def prompt(self, body: Object) -> str:
        items = self.items(body)
        return "\n\n".join(filter(None, (text_of(item.get("content")) for item in items[: self.head_size(items)])))

    def with_prompt(self, body: Object, text: str) -> Object:
        """The request with `text` in place of its whole system prompt."""
        items = self.items(body)
        size = self.head_size(items)
        old = tuple(filter(None, (text_of(item.get("content")) for item in items[:size])))
        texts, head = iter(split_like(old, text, "\n\n") if old else ()), []
        for item in items[:size]:
            if not text_of(item.get("content")):
                head.append(item)
            elif (new := next(texts)).strip():
                head.append(item | {"content": content_with_text(item["content"], new)})
        if not old:
            head.insert(0, {"role": "system", "content": text})
        return body | {self.history_key: [*head, *items[size:]]}

    def tools(self, body: Object) -> list[Object]:
        return objects(body.get("tools"))

    def tool_definitions(self, body: Object) -> tuple[ToolDefinition, ...]:
        return tuple(ToolDefinition(tool_name(tool), estimate_tokens(as_text(tool))) for tool in self.tools(body))

    def without_tools(self, body: Object, names: Collection[str]) -> Object:
        """The request without the definitions of these tools. A tool that `tool_choice` names stays."""
        choice = as_text(body.get("tool_choice"))
        hidden = {name for name in names if f'"{name}"' not in choice}
        if not any(tool_name(tool) in hidden for tool in self.tools(body)):
            return body
        kept = [tool for tool in self.tools(body) if tool_name(tool) not in hidden]
        if kept and all(tool.get("defer_loading") for tool in kept):  # Anthropic wants one tool that is not deferred.
            return body
        items = self.items(body)
        size = self.head_size(items)
        if any("tools" in item for item in items[:size]):
            body = body | {self.history_key: [*(_without_tools(item, hidden) for item in items[:size]), *items[size:]]}
        body = _without_tools(body, hidden)
        # Providers refuse an empty list of tools, and options for tools that are not there.
        return body if self.tools(body) else without(body, "tools", "tool_choice", "parallel_tool_calls")

    def cache_ttl_s(self, body: Object) -> float | None:
        """The lifetime that the request asks for the cache of its history. None means that it does not say."""
        return requested_ttl_s(body, self.items(body))

    def may_keep_reply(self, body: Object) -> bool:
        """Whether the provider may keep the reply, so that the next request only names it."""
        return False

    def server_history(self, body: Object) -> str | None:
        """The provider's name for the part of the history that it holds, if it holds any."""
        return None

    @abstractmethod
    def read(self, items: Sequence[Json], start: int = 0) -> Iterator[Piece]:
        """The messages from `items[start]` on, without ids. An item that says nothing may yield none."""

    def messages(self, body: Object, scope: str) -> list[Message]:
        """A request's prompt and history, with ids that depend on `scope` and on their position."""
        items = self.items(body)
        found = [piece.message for piece in self.read(items, self.head_size(items))]
        if prompt := self.prompt(body):
            found.insert(0, Message(id="", origin="", role=Role.SYSTEM, source=Source.PROMPT, blocks=(Text(prompt),)))
        names = (short_id(scope, str(at)) for at in range(len(found)))
        return [structs.replace(message, id=name, origin=name) for message, name in zip(found, names, strict=True)]

    def reply_starts(self, items: Sequence[Json]) -> list[int]:
        """The position of each reply's first item."""
        return [at for at, item in enumerate(items) if dig(item, "role") == "assistant"]

    def write(
        self, messages: Iterable[Message], items: Sequence[Json] = (), pieces: Sequence[Piece] = ()
    ) -> list[Json]:
        """The history that shows `messages`, given the one that the client sent and its pieces.

        An item is the very object that the client sent unless its message has changed, and then it is patched, so
        whatever trimtab does not understand stays. Items that are no message, the system prompt too, keep their place.
        """
        places = {(piece.message.origin, piece.message.role): at for at, piece in enumerate(pieces)}
        written: list[Json] = []
        head, passed = pieces[0].items.start if pieces else 0, 0

        def keep_mark(marks: list[Mark]) -> None:
            """What was written last takes over a removed message's mark. The first has the longest lifetime."""
            if marks:
                mark_last(written, marks[0], self.text_type)

        def pass_over(stop: int) -> None:
            """Skip the pieces up to `stop`, which have gone, and write the items between them that are no message."""
            keep_mark([mark for piece in pieces[passed:stop] for mark in _marks(piece, items)])
            for at in range(passed, stop + 1):
                start = pieces[at - 1].items.stop if at else head
                written.extend(items[start : pieces[at].items.start if at < len(pieces) else len(items)])

        shown = [(m, places.get((m.origin, m.role))) for m in messages if m.source is not Source.PROMPT]
        for where, run in groupby(shown, lambda pair: None if pair[1] is None else pieces[pair[1]].items):
            if where is None:
                for message, _ in run:
                    written += self._folded(message) if message.source is Source.FOLD else self._fresh(message)
                continue
            kept = {at: message for message, at in run if at is not None}
            first, last = min(kept), max(kept)
            if first > passed or (first and pieces[first - 1].items.stop < where.start):
                pass_over(first)
            group = [(message, pieces[at]) for at, message in kept.items()]
            rewritten = self._rewritten(group, items[where.start : where.stop])
            written += rewritten
            gone = [pieces[at] for at in range(first, last + 1) if at not in kept or not rewritten]
            keep_mark([mark for piece in gone for mark in _marks(piece, items)])
            passed = max(passed, last + 1)
        pass_over(len(pieces))
        return [*items[:head], *self._arranged(written)]

    def _folded(self, fold: Message) -> list[Json]:
        """A fold keeps its parts, so that a mark can stand among them. Its attachments came from this same client."""
        parts = (
            {"type": self.text_type, "text": block.text} if isinstance(block, Text) else block.raw
            for block in fold.blocks
            if isinstance(block, Text | Opaque)
        )
        return [self._fresh(fold)[0] | {"content": list(parts)}]

    @abstractmethod
    def _fresh(self, message: Message) -> list[Json]:
        """A message that did not come from this API, without reasoning that only its own provider could verify."""

    @abstractmethod
    def _rewritten(self, group: Sequence[tuple[Message, Piece]], items: Sequence[Json]) -> Sequence[Json]:
        """Neighbouring messages that came from the same items, as they are now."""

    def _arranged(self, items: list[Json]) -> list[Json]:
        """The written items in an order that the API accepts."""
        return items

    # Replies.

    @abstractmethod
    def usage(self, usage: Json) -> Usage | None:
        """Read a reply's `usage` object."""

    @abstractmethod
    def reply_items(self, reply: Object) -> list[Json]:
        """What a client adds to its history for this reply."""

    @abstractmethod
    def assemble(self, events: Iterable[Object]) -> Object:
        """The reply that a stream's events add up to. One that was cut short has usage at most."""

    def error(self, status: int, message: str) -> Object:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def output_limit(body: Object) -> int | None:
    limits = (body.get(key) for key in ("max_tokens", "max_completion_tokens", "max_output_tokens"))
    return next((limit for limit in limits if type(limit) is int and limit >= 0), None)


def tool_name(tool: Object) -> str:
    """A tool that the provider runs has only a type."""
    kind = string(tool, "type")
    return string(tool, "name") or string(tool, "function", "name") or string(tool, kind, "name") or kind


def _without_tools(holder: Object, names: Collection[str]) -> Object:
    kept: list[Object] = []
    for tool in objects(holder.get("tools")):
        if tool_name(tool) not in names:
            kept.append(tool)
        elif kept and MARK in tool and not kept[-1].get("defer_loading"):
            kept[-1] = {MARK: tool[MARK]} | kept[-1]
    return holder | {"tools": kept} if "tools" in holder else holder


def _marks(piece: Piece, items: Sequence[Json]) -> list[Mark]:
    if piece.parts is None:
        return marks_in(list(items[piece.items.start : piece.items.stop]))
    return marks_in(items[piece.items.start]["content"][piece.parts.start : piece.parts.stop])
