"""The wording of receipts. A receipt holds only facts that code computed, and text that is quoted verbatim."""

import json
from collections.abc import Iterable

from trimtab.context.calls import arguments_of
from trimtab.context.message import Call, Message, Role, Source, Text, marker, short_id
from trimtab.context.originals import fenced
from trimtab.pruning.snapshot import Snapshot

SHOWN_ARGUMENTS = 3
SHORT_ARGUMENT_CHARS = 40
_MAIN_ARGUMENTS = "command cmd file_path filePath notebook_path pattern query path url glob input"
_REPLACED_ARGUMENTS = ("old_string", "oldString", "old_str", "oldText")
_UNSHOWN_ARGUMENTS = frozenset({"content", "old_string", "new_string", "prompt", "description"})


def receipt(first_reply: Message, subject: str, lines: Iterable[str], snapshot: Snapshot) -> Message:
    """The user message that stands in place of whole steps."""
    origin = short_id(snapshot.batch, first_reply.origin)
    heading = marker(origin, f"receipt for {subject} by the assistant; {snapshot.note}")
    return Message(
        id=origin,
        origin=origin,
        role=Role.USER,
        source=Source.RECEIPT,
        blocks=(Text("\n".join([heading, *lines])),),
        turn=first_reply.turn,
        step=first_reply.step,
        time=first_reply.time,
    )


def what_was_said(reply: Message) -> list[str]:
    return [f"The assistant said:\n{fenced(reply.text)}"] if reply.text else []


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def size_of(text: str) -> str:
    line_count = text.removesuffix("\n").count("\n") + 1
    return f"{len(text)} characters in {counted(line_count, 'line')}"


def describe(call: Call, most_chars: int) -> str:
    """The tool's name and the start of its most telling arguments."""
    arguments = arguments_of(call)
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
    main = [key for key in _MAIN_ARGUMENTS.split() if key in texts]
    short = [key for key, text in texts.items() if len(text) <= SHORT_ARGUMENT_CHARS and key not in _UNSHOWN_ARGUMENTS]
    keys = list(dict.fromkeys(main + short))[:SHOWN_ARGUMENTS]
    return " ".join([call.name, *(_argument(key, arguments[key], most_chars) for key in keys)])


def describe_write(call: Call, paths: Iterable[str]) -> str:
    """The files that a call wrote. For an edit, the start of the text that it replaced says where in the file."""
    arguments, action = arguments_of(call), f"{call.name} wrote to {', '.join(dict.fromkeys(paths))}"
    key = next((key for key in _REPLACED_ARGUMENTS if arguments.get(key)), None)
    return f"{action} at {_argument(key, arguments[key], SHORT_ARGUMENT_CHARS)}" if key else action


def _argument(key: str, value: object, most_chars: int) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    text = text if len(text) <= most_chars else f"{text[:most_chars]}…"
    return f"{key}={json.dumps(text, ensure_ascii=False) if isinstance(value, str) else text}"
