from collections.abc import Sequence

from trimtab.context.message import Message, Role
from trimtab.formats.wire.content import Json
from trimtab.formats.wire.history import History


class Writer:
    """Writes one conversation's requests. Between rewrites the changed part is the same, so it is written once."""

    def __init__(self) -> None:
        self._given: tuple[object, ...] = ()
        self._written: list[Json] = []

    def write(self, shown: Sequence[Message], sent: Sequence[Message], history: History) -> list[Json] | None:
        """The items for `shown`, where `sent` are the history's messages with their ids. None if the two are equal."""
        # The unchanged end of the history is passed through. It must begin with a reply, which always starts an item.
        equal = tail = 0
        for ours, theirs in zip(reversed(shown), reversed(sent), strict=False):
            if ours.id != theirs.id:
                break
            equal += 1
            if ours.role is Role.ASSISTANT:
                tail = equal
        if equal == len(shown) == len(sent):
            return None
        shown, sent = shown[: len(shown) - tail], sent[: len(sent) - tail]
        cut = history.pieces[len(sent)].items.start if tail else len(history.items)
        given = (history.dialect, shown, sent, history.items[:cut])
        if given != self._given:
            pieces = [piece._replace(message=message) for piece, message in zip(history.pieces, sent, strict=False)]
            self._given, self._written = given, history.dialect.write(shown, history.items[:cut], pieces)
        return [*self._written, *history.items[cut:]]
