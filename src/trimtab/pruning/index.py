"""What the log says about each result: its call, its age, and what has happened to its files since.

A *step* is one reply of the model with the results of its calls, and a *turn* begins with each message from a person.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from trimtab.context.calls import Action, Kind, classify
from trimtab.context.carriers import CarriedKind, CarriedPart, Topic, carried_parts, is_unchanged_stub, reminder_topic
from trimtab.context.change import MANUAL, PRUNING, Change, Reason
from trimtab.context.entries import Request
from trimtab.context.log import Log
from trimtab.context.message import Call, Message, Role, Source
from trimtab.context.pairing import OpenCalls
from trimtab.context.paths import file_name, is_same_file
from trimtab.pruning.accounting.cache import PromptCache

MIN_READ_CHARS = 300  # A shorter answer to a read is an error, or a note that the file has not changed.
UNKNOWN_ACTION = Action(Kind.OTHER, reads_only=None)

Span = tuple[int, int]  # These are the start and the stop of a range of characters.


class Arrival(NamedTuple):
    """A message as it first came, and when."""

    message: Message
    number: int  # This many messages came before it.
    step: int
    turn: int


@dataclass(frozen=True, slots=True)
class Output:
    """One result, in whatever version."""

    origin: str
    call: Call | None
    action: Action
    step: int
    turn: int


class _Touch(NamedTuple):
    path: str
    output: Output


class ResultIndex:
    """Follows a log as it grows. `follow` reads only the entries that are new."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.cache = PromptCache(log)
        self.arrivals: list[Arrival] = []
        self.arrival_of: dict[
            str, Arrival
        ] = {}  # by origin; a receipt or a fold has that of the first message behind it
        self.outputs: dict[str, Output] = {}  # by origin
        self.step = self.turn = 0
        self.reply_number = 0  # This is the arrival number of the newest reply.
        self.last_role: Role | None = None
        self.request_step: int | None = None  # The last request was made after this many steps.
        self.rewrite_step: int | None = None  # The last change came then, not counting the host's own small ones.
        self.has_fresh_edit = False  # A person has changed the surface since the last request.
        self.reminder_topics: dict[str, Topic] = {}  # by origin, for each reminder that is a message of its own
        self.latest_reminders: dict[Topic, str] = {}  # This gives the origin of the newest reminder on each topic.
        # For each answer of the newest step which says that a file is unchanged, this gives the read that it means.
        self.unchanged_answers: dict[str, str] = {}
        self.reread_steps: dict[str, int] = {}  # by origin; the model last asked for that read again in this step
        self.cut_steps: dict[str, int] = {}  # by origin; pruning last cut that message in this step
        self._output_tokens = [0]  # For each step, this is the estimated size of all results up to it.
        self._position = self._changes_read = 0
        self._open_calls = OpenCalls()
        self._carried: dict[str, list[CarriedPart]] = {}
        self._reads: dict[str, list[_Touch]] = defaultdict(list)  # by file name
        self._writes: dict[str, list[_Touch]] = defaultdict(list)
        self._latest_by_text: dict[str, str] = {}
        self._latest_by_call: dict[tuple[str, str], str] = {}
        self._cuts: dict[tuple[str, str], Change] = {}  # by origin and text, since a host may give a version a new id

    def follow(self) -> None:
        for entry in self.log.entries[self._position :]:
            self.cache.follow(entry)
            if isinstance(entry, Message):
                self._add(entry)
            elif isinstance(entry, Change):
                self._apply(entry, self.log.changes[self._changes_read].hidden)
                self._changes_read += 1
            elif isinstance(entry, Request):
                self.request_step, self.has_fresh_edit = self.step, False
        self._position = len(self.log.entries)

    def output_tokens(self, step: int) -> int:
        """The estimated size of the results that had come by the end of a step, as they first came."""
        return self._output_tokens[min(step, self.step)] if step >= 0 else 0

    def cut_behind(self, message: Message) -> Change | None:
        """The change by which pruning made this version of a message, if it did."""
        return self._cuts.get((message.origin, message.text))

    def lasting_parts(self, origin: str) -> list[Span]:
        """What a result carries that must outlive any cut: a person's words, rules, and the newest to-do list."""
        has_newest_list = self.latest_reminders.get(Topic.TODO_LIST) == origin
        return [
            (part.start, part.stop)
            for part in self._carried.get(origin, ())
            if part.kind is not CarriedKind.STATUS or (has_newest_list and part.topic is Topic.TODO_LIST)
        ]

    def reads_of(self, path: str) -> Iterator[Output]:
        """The results that show a file, newest first."""
        return _touching(self._reads, path)

    def last_edit_step(self, paths: tuple[str, ...]) -> int | None:
        edits = (next(_touching(self._writes, path), None) for path in paths)
        return max((edit.step for edit in edits if edit), default=None)

    def read_count(self, paths: tuple[str, ...]) -> int:
        return max((len(self._reads.get(file_name(path), ())) for path in paths), default=0)

    def write_count(self, paths: tuple[str, ...]) -> int:
        return max((len(self._writes.get(file_name(path), ())) for path in paths), default=0)

    def is_latest_read(self, output: Output) -> bool:
        """Whether it shows a file that no later result in view shows."""
        for path in output.action.viewed:
            in_view = (read for read in self.reads_of(path) if self.log.surface.current(read.origin))
            if next(in_view, None) is output:
                return True
        return False

    def has_later_twin(self, result: Message) -> bool:
        """Whether a later result has the same text, and is in view and whole."""
        text = self.log.whole(result).text
        later = self.log.surface.current(self._latest_by_text.get(text, ""))
        return later is not None and later.origin != result.origin and later.text == text

    def is_repeated(self, output: Output) -> bool:
        """Whether the same call was made again, and that result is in view."""
        later = self._latest_by_call.get((output.call.name, output.call.arguments)) if output.call else None
        return later is not None and later != output.origin and self.log.surface.current(later) is not None

    def _apply(self, change: Change, hidden: tuple[Message, ...]) -> None:
        if change.reason not in (Reason.HOST, Reason.REREAD):
            self.rewrite_step = self.step
        self.has_fresh_edit |= change.reason in MANUAL
        for message in change.messages:
            if change.reason is Reason.REREAD and message.origin in self.outputs:
                self._add_read(self.outputs[message.origin], message)
                self.reread_steps.pop(self.unchanged_answers.get(message.origin, ""), None)
                self.reread_steps[message.origin] = self.step
            elif change.reason in PRUNING and change.reason is not Reason.FOLD:
                self._cuts[message.origin, message.text] = change
                self.cut_steps[message.origin] = self.step
            if message.origin in self.arrival_of:
                continue
            if message.source not in (Source.RECEIPT, Source.FOLD):
                self._add(message)
            elif hidden and hidden[0].origin in self.arrival_of:
                self.arrival_of[message.origin] = self.arrival_of[hidden[0].origin]

    def _add(self, message: Message) -> None:
        if message.role is Role.ASSISTANT and self.last_role is not Role.ASSISTANT:
            self.step, self.reply_number = self.step + 1, len(self.arrivals)
            self._output_tokens.append(self._output_tokens[-1])
            self.unchanged_answers = {}
        self.last_role = message.role
        self.turn += message.source is Source.PERSON
        self.arrival_of[message.origin] = Arrival(message, len(self.arrivals), self.step, self.turn)
        self.arrivals.append(self.arrival_of[message.origin])
        if message.role is Role.ASSISTANT:
            self._open_calls.add(message)
        elif message.role is Role.TOOL:
            answered = self._open_calls.answer(message)
            self._add_result(message, answered[1] if answered else None)
        # A later list of skills may only add to the first, so it replaces nothing.
        elif message.source is Source.INJECTED and (topic := reminder_topic(message.text)) not in (None, Topic.SKILLS):
            assert topic
            self.reminder_topics[message.origin], self.latest_reminders[topic] = topic, message.origin

    def _add_result(self, result: Message, call: Call | None) -> None:
        action = classify(call) if call else UNKNOWN_ACTION
        self.outputs[result.origin] = output = Output(result.origin, call, action, self.step, self.turn)
        self._output_tokens[-1] += result.tokens
        for path in action.written:
            self._writes[file_name(path)].append(_Touch(path, output))
        if action.viewed and is_unchanged_stub(result.text):
            self._add_unchanged_answer(output)
        else:
            self._add_read(output, result)

    def _add_unchanged_answer(self, output: Output) -> None:
        """The answer means the last read with the same arguments, which may be of one part of the file."""
        same_call = self._latest_by_call.get((output.call.name, output.call.arguments)) if output.call else None
        same_file = (read.origin for read in self.reads_of(output.action.viewed[0]))
        if first := same_call or next(same_file, None):
            self.unchanged_answers[output.origin], self.reread_steps[first] = first, self.step

    def _add_read(self, output: Output, result: Message) -> None:
        if parts := carried_parts(result.text):
            self._carried[result.origin] = parts
            self.latest_reminders.update((part.topic, result.origin) for part in parts if part.topic)
        self._latest_by_text[result.text] = result.origin
        if output.call and not result.is_error and len(result.text) >= MIN_READ_CHARS:
            self._latest_by_call[output.call.name, output.call.arguments] = result.origin
            for path in output.action.viewed:
                self._reads[file_name(path)].append(_Touch(path, output))


def _touching(touches: dict[str, list[_Touch]], path: str) -> Iterator[Output]:
    return (output for other, output in reversed(touches.get(file_name(path), ())) if is_same_file(other, path))
