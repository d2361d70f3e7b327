"""Whether a request may go on while the store cannot be read, and so cannot say what a person has removed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from trimtab.errors import TrimtabError
from trimtab.formats.wire.history import History
from trimtab.matching.match import Threads, first_reply_position
from trimtab.sessions.session import Session
from trimtab.store.database import RemovalRow, StoreBusy, StoreError
from trimtab.store.encoding import column_text


class MayResendRemoved(TrimtabError):
    """The request was not sent, because it may hold text that a person removed. It can be tried again."""


class Standing(Enum):
    """What memory alone can tell of a request's history."""

    WITHOUT_HISTORY = auto()  # Only a redaction can concern it.
    OPENS = auto()  # It has no reply yet.
    CONTINUES = auto()  # It goes on with a conversation that is in memory.
    UNKNOWN = auto()


@dataclass(frozen=True)
class Outage:
    error: StoreError
    owner: str
    threads: Threads
    standing: Standing
    in_memory: Sequence[Session]
    redactions_version: int  # This is of the owner's redactions in memory.
    removals: Sequence[RemovalRow] | None  # This is the store's table as far as it is known. None means that it is not.


OutagePolicy = Callable[[Outage], bool]


def standing_alone(history: History) -> Standing:
    """That of a history which continues no conversation in memory."""
    return Standing.OPENS if first_reply_position(history) == len(history) else Standing.UNKNOWN


def local_outage_policy(outage: Outage) -> bool:
    """Someone who never removed anything is not held up. For anyone else a lock is worth waiting for."""
    if outage.removals is None:
        return False
    own = [row for row in outage.removals if row.owner == outage.owner]
    has_history = outage.standing in (Standing.CONTINUES, Standing.UNKNOWN)
    if own and has_history and isinstance(outage.error, StoreBusy):
        return False
    return _knows_all(outage, own)


def _knows_all(outage: Outage, removals: Iterable[RemovalRow]) -> bool:
    """Whether memory is up to date with each of these rows that may concern the request."""
    threads = {column_text(thread) for thread in outage.threads if thread}
    # A history without a thread may be a fork of any conversation, and so may one that memory does not know.
    may_be_any = outage.standing is Standing.UNKNOWN or (outage.standing is Standing.CONTINUES and not threads)
    known = {session.key.row_key: session.cursor.edit_version for session in outage.in_memory}
    known[""] = outage.redactions_version
    concerned = (row for row in removals if not row.session or row.thread in threads or may_be_any)
    return all(known.get(row.session, 0) >= row.version for row in concerned)
