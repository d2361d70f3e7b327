"""Signs that pruning cut something that the model still needed.

A restore is one. The other is a read or a command that is repeated after its result was cut, and that returns much the
same text. A repeat that returns something else, such as tests that are run again after an edit, was needed anyway.
So was a read of a file that the model has written since.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum

from trimtab.context.calls import classify, is_restore
from trimtab.context.change import PRUNING, Change
from trimtab.context.log import Log
from trimtab.context.message import Call, Message, Role
from trimtab.context.pairing import OpenCalls
from trimtab.context.paths import file_name, is_same_file

MIN_REPEATED_SHARE = 0.8  # So many of a repeat's lines were in the result that was cut.
# The restore tool answers so when it returns nothing. A client may put a few lines of its own before that.
NOTHING_RESTORED = NO_SUCH_ID, NO_SUCH_RANGE = "Nothing in this conversation has the id", "There is no such range"
OPENING_CHARS = 200


class Harm(StrEnum):
    RESTORE = "restore"
    REPEAT = "repeat"


class HarmDetector:
    """Follows a log's messages and changes in their order."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._open_calls = OpenCalls()
        self._calls: dict[str, Call] = {}  # by the origin of the result
        self._cut: dict[str, dict[str, Message]] = {}  # The whole results that are cut now, by subject and origin.
        self._reads = defaultdict[str, list[tuple[str, str]]](list)  # The path and origin of each, by the file's name.

    def add(self, message: Message) -> Harm | None:
        """Whether a new message is a result that fetched back what was cut."""
        if message.role is Role.ASSISTANT:
            self._open_calls.add(message)
        if message.role is not Role.TOOL or not (answered := self._open_calls.answer(message)):
            return None
        call = self._calls[message.origin] = answered[1]
        if is_restore(call):
            is_empty = message.is_error or any(words in message.text[:OPENING_CHARS] for words in NOTHING_RESTORED)
            return None if is_empty else Harm.RESTORE
        self._follow_files(message, call)
        for subject in _subjects(call) if self._cut else ():
            for cut in self._cut.get(subject, {}).values():
                if _repeats(message.text, cut.text):
                    self._forget(cut.origin)  # Its text is in view again.
                    return Harm.REPEAT
        return None

    def change(self, change: Change, hidden: tuple[Message, ...]) -> None:
        if change.reason not in PRUNING:
            for message in (*hidden, *change.messages):
                self._forget(message.origin)
            return
        shown = {message.origin: message for message in change.messages}
        for result in hidden:
            successor = shown.get(result.origin)
            if result.origin in self._calls and (successor is None or len(successor.text) < len(result.text)):
                for subject in _subjects(self._calls[result.origin]):
                    self._cut.setdefault(subject, {})[result.origin] = self._log.whole(result)

    def _follow_files(self, result: Message, call: Call) -> None:
        action = classify(call)
        for path in () if result.is_error else action.written:
            for viewed, origin in self._reads.get(file_name(path), ()):
                if is_same_file(viewed, path):
                    self._forget(origin)
                    self._calls.pop(origin, None)
        for path in () if action.written else action.viewed:
            self._reads[file_name(path)].append((path, result.origin))

    def _forget(self, origin: str) -> None:
        for subject in _subjects(self._calls[origin]) if self._cut and origin in self._calls else ():
            self._cut.get(subject, {}).pop(origin, None)


def _subjects(call: Call) -> Iterator[str]:
    """Two calls are about the same thing if they are equal, or print the same file."""
    yield f"{call.name}\0{call.arguments}"
    yield from classify(call).viewed


def _repeats(text: str, earlier: str) -> bool:
    lines, known = [line for line in text.splitlines() if line.strip()], set(earlier.splitlines())
    # A one-line answer such as "ok" is equal by chance.
    return len(lines) > 1 and sum(line in known for line in lines) >= MIN_REPEATED_SHARE * len(lines)
