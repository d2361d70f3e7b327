from enum import StrEnum

from msgspec import Struct

from trimtab.context.message import Message


class Reason(StrEnum):
    EDIT = "edit"
    DELETE = "delete"
    ROLLBACK = "rollback"
    UNDO = "undo"  # also restoring a snapshot
    BRING_BACK = "bring_back"
    TRIM = "trim"  # a result keeps only some of its lines
    RECEIPT = "receipt"  # steps that only read become a list of what was read
    SPENT_WRITE = "spent_write"  # the receipt of a write; stored logs hold these, and no rule makes new ones
    FOLD = "fold"  # a run of turns becomes one message
    UNFOLD = "unfold"  # for an edit that follows, a fold is opened or closed again, or a returned read is withdrawn
    OLD_REASONING = "old_reasoning"  # a reply loses its reasoning, and nothing else
    OLD_IMAGE = "old_image"  # a result's images give way to a marker, and its text may be trimmed too
    OLD_REMINDER = "old_reminder"  # a reminder of the host's gives way to a marker, since a later one replaces it
    REREAD = "reread"  # the host's note that a file is unchanged gets the text that pruning had cut from the first read
    COMPACTION = "compaction"  # the host shortened its history
    HOST = "host"  # any other change by the host: a rewind, a new system prompt


MANUAL = frozenset({Reason.EDIT, Reason.DELETE, Reason.ROLLBACK, Reason.UNDO, Reason.BRING_BACK, Reason.UNFOLD})
# These turn whole steps into one message from `Source.RECEIPT`.
RECEIPTS = frozenset({Reason.RECEIPT, Reason.SPENT_WRITE})
PRUNING = RECEIPTS | {
    Reason.TRIM,
    Reason.FOLD,
    Reason.OLD_REASONING,
    Reason.OLD_IMAGE,
    Reason.OLD_REMINDER,
    Reason.REREAD,
}
# After one of these, the messages in view stand for longer originals, which the model may ask to have back.
SHORTENING = (PRUNING - {Reason.REREAD}) | {Reason.COMPACTION}


class Change(Struct, frozen=True, kw_only=True, tag="change", omit_defaults=True):
    """This span of the surface becomes these messages."""

    batch: str  # shared by the changes of one edit or one rewrite
    reason: Reason
    span: tuple[str, ...]  # ids of neighbouring messages, in order; empty appends at the tail
    messages: tuple[Message, ...]
    time: float | None = None
    # For a trim, the start and stop of each range of characters that stays of the original text.
    kept: tuple[tuple[int, int], ...] | None = None


class Refusal(Exception):
    """A change or an operation that may not happen. `code` is its notice code on the wire."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code
