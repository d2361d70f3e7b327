from collections.abc import Iterable, Iterator

from trimtab.context.change import Change, Refusal
from trimtab.context.message import Message


class Surface:
    """The messages that the model sees, in order."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.messages = list(messages)
        self.tokens = sum(message.tokens for message in self.messages)
        self._positions: dict[str, int] | None = None
        self._shift = 0  # Changes have made the surface longer by this much since the positions were noted.
        self._origins: dict[str, Message] = {message.origin: message for message in self.messages}

    def __iter__(self) -> Iterator[Message]:
        return iter(self.messages)

    def __len__(self) -> int:
        return len(self.messages)

    def position(self, message_id: str) -> int | None:
        """A batch goes from front to back, so a noted position is nearly always right, or off by `_shift`."""
        if self._positions is not None:
            if (noted := self._positions.get(message_id)) is None:
                return None
            for at in (noted + self._shift, noted):
                if 0 <= at < len(self.messages) and self.messages[at].id == message_id:
                    return at
        self._positions, self._shift = {message.id: at for at, message in enumerate(self.messages)}, 0
        return self._positions.get(message_id)

    def current(self, origin: str) -> Message | None:
        """The version of a message that is in view."""
        return self._origins.get(origin)

    def locate(self, span: tuple[str, ...]) -> slice:
        """Where these messages stand. It raises `Refusal` unless they are all here, side by side and in order."""
        start = self.position(span[0]) if span else len(self)
        if start is None or tuple(message.id for message in self.messages[start : start + len(span)]) != span:
            raise Refusal("segment_gone")
        return slice(start, start + len(span))

    def append(self, message: Message) -> None:
        if self._positions is not None:
            self._positions[message.id] = len(self.messages) - self._shift
        self.messages.append(message)
        self._origins[message.origin] = message
        self.tokens += message.tokens

    def apply(self, change: Change) -> tuple[Message, ...]:
        """Return the messages that the change hid."""
        where = self.locate(change.span)
        hidden = tuple(self.messages[where])
        self.messages[where] = change.messages
        self.tokens += sum(m.tokens for m in change.messages) - sum(m.tokens for m in hidden)
        for message in hidden:
            self._origins.pop(message.origin, None)
        self._origins.update((message.origin, message) for message in change.messages)
        if self._positions is not None:
            self._shift += len(change.messages) - len(hidden)
            for message in hidden:
                self._positions.pop(message.id, None)
            self._positions.update((m.id, at) for at, m in enumerate(change.messages, where.start - self._shift))
        return hidden
