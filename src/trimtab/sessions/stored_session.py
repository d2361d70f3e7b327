from collections.abc import Iterable, Sequence

from msgspec import structs

from trimtab.context.change import Change, Reason
from trimtab.context.log import Entry, Log
from trimtab.context.message import Message, Reasoning, short_id
from trimtab.context.surface import Surface
from trimtab.sessions.session import Session
from trimtab.store.database import StoreError


class StoredSession(Session):
    """A session whose log trimtab holds itself.

    Whatever stores raises `Superseded` if another process has appended first. Call `start_over` then.
    With a failing store the entries stay in memory, and are stored once it works again.
    """

    _stored_count = 0

    @property
    def is_stored(self) -> bool:
        return self._stored_count == len(self.log.entries)

    def refresh(self) -> None:
        super().refresh()
        if self.is_stored:
            try:
                super().extend(self._read(self._stored_count))
                self._stored_count = len(self.log.entries)
            except StoreError as error:
                self.report("store_unavailable", str(error))

    def start_over(self) -> None:
        """Drop what is only in memory. An edit among that is still on the desk, and is made again."""
        self._stored_count = 0
        self.reload(Log())
        self.refresh()

    def hold(self, entries: Iterable[Entry]) -> None:
        """Log the entries, and leave them to the next `save`."""
        super().extend(entries)

    def extend(self, entries: Iterable[Entry]) -> None:
        self.hold(entries)
        self.save()

    def save(self, coming: Sequence[Entry] = ()) -> bool:
        """Store what is held. The `coming` entries are logged only if they could be stored with it."""
        entries = [*self.log.entries[self._stored_count :], *coming]
        try:
            self._write(self._stored_count, entries)
        except StoreError as error:
            self.report("store_unavailable", str(error))
            return False
        self._stored_count += len(entries)
        self.hold(coming)
        if entries:
            self.resolve("store_unavailable")
        return True

    def step(self, now: float) -> tuple[Change, ...]:
        """Bring the surface to what the next request should carry. Return the new pruning batch, if any."""
        self.apply_edits(now)
        changes = self.due_pruning(now)
        # Stored before it takes effect, with the originals, so that every marker can be restored.
        return changes if self.save([*changes, *self._unbinding(changes, now)]) else ()

    def apply_edits(self, now: float) -> None:
        while changes := self.due_edit():
            self.hold([*changes, *self._unbinding(changes, now)])

    def _unbinding(self, changes: Sequence[Change], now: float) -> list[Change]:
        """What must go along with changes that are about to be logged, where reasoning is bound to its past."""
        if not changes or not self.capabilities.binds_reasoning:
            return []
        first = min(self.log.surface.locate(change.span).start for change in changes)
        after = Surface(self.log.surface)
        for change in changes:
            after.apply(change)
        return (
            drop_reasoning(after.messages, changes[0].batch, now)
            if any(map(has_reasoning, after.messages[first:]))
            else []
        )

    def _read(self, start: int) -> Sequence[Entry]:
        return self.store.entries(self.key, start)

    def _write(self, start: int, entries: Sequence[Entry]) -> None:
        if entries:
            self.store.append(self.key, start, entries)


def has_reasoning(message: Message) -> bool:
    return any(type(block) is Reasoning for block in message.blocks)


def drop_reasoning(messages: Iterable[Message], batch: str, now: float) -> list[Change]:
    """Take out all reasoning so far: the provider lets the oldest go, but none from the middle."""
    changes = []
    for message in filter(has_reasoning, messages):
        blocks = tuple(block for block in message.blocks if type(block) is not Reasoning)
        bare = structs.replace(message, id=short_id(message.id, "unbound"), blocks=blocks)
        changes.append(Change(batch=batch, reason=Reason.HOST, span=(message.id,), messages=(bare,), time=now))
    return changes
