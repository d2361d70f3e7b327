"""The limits on a log, and the reasons why one cannot be read. To find and scan logs needs these, and no decoder."""

from trimtab.errors import TrimtabError

MAX_LOG_BYTES = 2 << 30  # This is the size after decompression.
MAX_RECORD_BYTES = 128 << 20  # A record is one line, or a log that is one JSON document.
MAX_RECORD_VALUES = 16_000_000  # Once decoded, a small value takes 30 times its size in the file.
MAX_LOG_LINES = 5_000_000
MAX_DAMAGED_LINES = 10_000
MAX_NESTING_LEVELS = 200

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Unreadable(TrimtabError):
    """Its message is a clause, to follow the file's name."""


class PastLimit(Unreadable):
    pass


class NotALog(Unreadable):
    pass


class OtherJson(NotALog):
    """Agents keep such files among their logs: journals, indexes and the history of prompts."""


class NoMessages(Unreadable):
    """The file is an agent's log. Agents leave such files behind when a session ends before its first message."""


class DamagedRow(Exception):
    """A row is JSON, but not what its type promises. The reader can go on."""


def check_size(size_bytes: int) -> None:
    if size_bytes > MAX_LOG_BYTES:
        raise PastLimit(f"its content is larger than the limit of {MAX_LOG_BYTES >> 30} GiB")
