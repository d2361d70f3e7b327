"""What the log says about each result: its call, its age, and what has happened to its files since."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from trimtab.context.calls import Action, Kind, classify
from trimtab.context.change import Change, Reason
from trimtab.context.log import Log
from trimtab.context.message import Call, Message, Role, Source
from trimtab.pruning.accounting.cache import PromptCache

MIN_READ_CHARS = 300
UNKNOWN_ACTION = Action(Kind.OTHER, reads_only=None)


@dataclass(frozen=True, slots=True)
class Output:
    """One result, in whatever version."""

    origin: str
    call: Call | None
    action: Action
    step: int  # replies of the model so far, when it arrived
    turn: int  # and messages from the person


class Touch(NamedTuple):
    path: str
    output: Output


class ResultIndex:
    """`follow` reads only the entries that are new."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.cache = PromptCache()
        self.outputs: dict[str, Output] = {}  # by origin
        self.step = self.turn = self.output_tokens = 0
        self.goal_origin, self.turn_step = "", 0  # of the person's last message
        self.edit_step: int | None = None  # of the last edit to any file
        self.rewrite_step: int | None = None  # of the last change, other than the host's own small ones
        self._position = 0
        self._last_role: Role | None = None
        self._waiting: dict[str | None, Call] = {}
        self._reads: dict[str, list[Touch]] = defaultdict(list)  # by file name
        self._writes: dict[str, list[Touch]] = defaultdict(list)
        self._latest_by_text: dict[int, str] = {}
        self._latest_by_call: dict[int, str] = {}

    def follow(self) -> None:
        for entry in self.log.entries[self._position :]:
            self.cache.follow(entry)
            if isinstance(entry, Message):
                self._add(entry)
            elif isinstance(entry, Change):
                if entry.reason is not Reason.HOST:
                    self.rewrite_step = self.step
                for message in entry.messages:
                    if self.log.versions[message.origin][0] is message and message.source is not Source.RECEIPT:
                        self._add(message)
        self._position = len(self.log.entries)

    def recent_output_tokens(self, steps: int) -> int:
        recent = takewhile(lambda output: self.age(output) < max(steps, 1), reversed(self.outputs.values()))
        return sum(self.log.versions[output.origin][0].tokens for output in recent)

    def age(self, output: Output) -> int:
        """How many replies the model has written with this result in view."""
        return self.step - output.step

    def last_edit(self, output: Output) -> int | None:
        """The step of the last edit to a file that this result shows."""
        edits = (next(_touching(self._writes, path), None) for path in output.action.viewed)
        return max((edit.step for edit in edits if edit), default=None)

    def is_latest_read(self, output: Output) -> bool:
        """Whether it shows a file that no later result in view shows."""
        return any(
            next((read for read in _touching(self._reads, path) if self.log.surface.current(read.origin)), None)
            is output
            for path in output.action.viewed
        )

    def read_count(self, output: Output) -> int:
        return max((len(self._reads.get(file_name(path), ())) for path in output.action.viewed), default=0)

    def twin(self, result: Message) -> Message | None:
        """A later result with the same text, whole and in view."""
        text = self.log.whole(result).text
        later = self.log.surface.current(self._latest_by_text.get(hash(text), ""))
        return later if later and later.origin != result.origin and later.text == text else None

    def is_repeated(self, output: Output) -> bool:
        """Whether the same call was made again, and that result is in view."""
        later = self._latest_by_call.get(_key(output.call)) if output.call else None
        return later is not None and later != output.origin and self.log.surface.current(later) is not None

    def _add(self, message: Message) -> None:
        self.step += message.role is Role.ASSISTANT and self._last_role is not Role.ASSISTANT
        self._last_role = message.role
        self._waiting.update((call.id, call) for call in message.calls)
        if message.source is Source.PERSON:
            self.turn, self.turn_step, self.goal_origin = self.turn + 1, self.step, message.origin
        if message.role is Role.TOOL:
            self._add_result(message, self._waiting.pop(message.call_id, None))

    def _add_result(self, result: Message, call: Call | None) -> None:
        action = classify(call) if call else UNKNOWN_ACTION
        self.outputs.pop(result.origin, None)  # a host may log a message again, and the newest must come last
        self.outputs[result.origin] = output = Output(result.origin, call, action, self.step, self.turn)
        self.output_tokens += result.tokens
        self._latest_by_text[hash(result.text)] = result.origin
        for path in action.written:
            self._writes[file_name(path)].append(Touch(_plain(path), output))
            self.edit_step = self.step
        # A short answer to a repeated read is an error, or a host's note that the file has not changed.
        if call and not result.is_error and len(result.text) >= MIN_READ_CHARS:
            self._latest_by_call[_key(call)] = result.origin
            for path in action.viewed:
                self._reads[file_name(path)].append(Touch(_plain(path), output))


def _key(call: Call) -> int:
    return hash((call.name, call.arguments))


def file_name(path: str) -> str:
    return _plain(path).rpartition("/")[2]


def _plain(path: str) -> str:
    return "/" + path.strip().replace("\\", "/").removeprefix("./").lstrip("/")


def _touching(touches: dict[str, list[Touch]], path: str) -> Iterator[Output]:
    """Newest first. The working folder is unknown, so a path names the same file as any path that ends in it."""
    path = _plain(path)
    for other, output in reversed(touches.get(file_name(path), ())):
        if other.endswith(path) or path.endswith(other):
            yield output
