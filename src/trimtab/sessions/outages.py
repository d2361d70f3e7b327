"""Whether a request may go on while the store cannot be read, and so cannot say what a person has removed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from trimtab.errors import TrimtabError
from trimtab.matching.match import Threads
from trimtab.sessions.stored_session import StoredSession
from trimtab.store.database import StoreBusy, StoreError


class MayResendRemoved(TrimtabError):
    """The request was not sent, because it may hold text that a person removed. It can be tried again."""


class Standing(Enum):
    """What memory alone can tell of a request's history."""

    OPENS = auto()  # It has no reply yet.
    CONTINUES = auto()  # It goes on with a conversation that is in memory.
    UNKNOWN = auto()


@dataclass(frozen=True)
class Outage:
    error: StoreError
    owner: str
    threads: Threads
    standing: Standing
    in_memory: Sequence[StoredSession]


OutagePolicy = Callable[[Outage], bool]


def local_outage_policy(outage: Outage) -> bool:
    """A lock will pass, so it is worth waiting for. A damaged store must not stop a person's work."""
    is_unrelated = outage.standing is Standing.OPENS and not any(outage.threads)
    return is_unrelated or not isinstance(outage.error, StoreBusy)
