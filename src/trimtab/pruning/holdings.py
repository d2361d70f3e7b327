"""How many messages hold each fact."""

from array import array
from collections.abc import Iterable

from trimtab.context.calls import argument_text
from trimtab.context.change import Change
from trimtab.context.log import Log
from trimtab.context.message import Message, Role
from trimtab.pruning.pieces import facts

FIRST_BUCKETS = 16
BUCKET_SIZE = 32


class Tally:
    """Counts strings by a 64-bit hash. A `Counter` would take ten times the memory, and a proxy holds many."""

    def __init__(self) -> None:
        self._buckets = [array("q") for _ in range(FIRST_BUCKETS)]
        self._size = 0

    def __getitem__(self, fact: str) -> int:
        key = hash(fact)
        return self._buckets[key % len(self._buckets)].count(key)

    def add(self, added: Iterable[str]) -> None:
        keys = list(map(hash, added))
        self._size += len(keys)
        if self._size > len(self._buckets) * BUCKET_SIZE:
            keys += (key for bucket in self._buckets for key in bucket)
            self._buckets = [array("q") for _ in range(2 * self._size // BUCKET_SIZE | 1)]
        buckets, count = self._buckets, len(self._buckets)
        for key in keys:
            buckets[key % count].append(key)

    def remove(self, removed: Iterable[str]) -> None:
        for key in map(hash, removed):
            self._buckets[key % len(self._buckets)].remove(key)
            self._size -= 1


class FactCounts:
    """Follows a log only when asked, since most steps need none of this."""

    def __init__(self, log: Log) -> None:
        self.shown = Tally()  # by results in view
        self.said = Tally()  # by every other message in view, calls included
        self.seen = Tally()  # by results as they first came, in view or not
        self._log, self._position, self._changes = log, 0, 0

    def follow(self) -> None:
        for entry in self._log.entries[self._position :]:
            if isinstance(entry, Message):
                found = facts(words_of(entry))
                self._tally(entry).add(found)
                if entry.role is Role.TOOL:
                    self.seen.add(found)
            elif isinstance(entry, Change):
                for message in self._log.changes[self._changes].hidden:
                    self._tally(message).remove(facts(words_of(message)))
                for message in entry.messages:
                    self._tally(message).add(facts(words_of(message)))
                self._changes += 1
        self._position = len(self._log.entries)

    def _tally(self, message: Message) -> Tally:
        return self.shown if message.role is Role.TOOL else self.said


def words_of(message: Message) -> str:
    return "\n".join([message.text, *map(argument_text, message.calls)]) if message.calls else message.text
