"""mini-swe-agent's trajectories. Up to version 1, a call is a command in the reply's text."""

import json
import re
from collections.abc import Iterator

from trimtab.context.message import Call, Message, Role, Source, Text
from trimtab.formats.logs.transcript import Transcript, said, seconds
from trimtab.formats.wire import chat, read_usage, responses
from trimtab.formats.wire.content import Object, dig, objects, result, spoken, string

FORMAT = "mini-swe-agent"

_OPENING = re.compile(r"```(?:bash|mswea_bash_command)[ \t\r]*\n|<mswea_bash_command>")


def recognises(document: Object) -> bool:
    named = string(document, "trajectory_format").startswith(FORMAT) or string(document, "info", "mini_version")
    return bool(named) and "messages" in document


def read(document: Object) -> Iterator[Transcript]:
    transcript = Transcript(FORMAT)
    transcript.project = string(document, "instance_id") or string(document, "info", "config", "environment", "cwd")
    model = string(document, "info", "config", "model", "model_name")
    open_call: Call | None = None
    for item in objects(document["messages"]):
        response = item if item.get("object") == "response" else dig(item, "extra", "response")
        time = seconds(dig(item, "extra", "timestamp") or item.get("timestamp") or dig(response, "created"))
        message = _message(item)
        # A reply in the wrong format is dropped, and its usage goes with the message that says so.
        if message.role is Role.ASSISTANT or response:
            transcript.request(time, string(response, "model") or model, read_usage(dig(response, "usage")))
        if item.get("role") == "exit":
            continue
        if message.role is Role.SYSTEM and not transcript.entries:
            transcript.set_prompt(message.text, time)
            continue
        if message.role is Role.USER and open_call:
            message = result(open_call.id, message.blocks)
        elif message.role is Role.USER and transcript.path and dig(item, "extra", "interrupt_type") == "FormatError":
            message = said(Source.INJECTED, *message.blocks)
        open_call = None
        if message.role is Role.ASSISTANT and not message.calls:
            message = _with_command(message, f"call_{len(transcript.path)}")
            open_call = next(iter(message.calls), None)
        transcript.add(message, time)
    yield transcript


def _message(item: Object) -> Message:
    if item.get("object") == "response":
        output = objects(item.get("output"))
        return spoken("assistant", tuple(block for part in output for block in responses.reply_blocks(part)))
    return responses.message_of(item) if "call_id" in item else chat.message_of(item)


def _with_command(reply: Message, call_id: str) -> Message:
    """The first command moves out of the text. The agent refuses a reply with several, and that is its result."""
    text = reply.text
    opening = _OPENING.search(text)
    closer = "</mswea_bash_command>" if opening and opening[0].startswith("<") else "\n```"
    command, closed, rest = text[opening.end() if opening else 0 :].partition(closer)
    if not opening or not closed:
        return reply
    said_around = (text[: opening.start()] + rest).strip()
    others = (block for block in reply.blocks if type(block) is not Text)
    call = Call(call_id, "bash", json.dumps({"command": command.strip()}, ensure_ascii=False))
    return spoken("assistant", (*others, *([Text(said_around)] if said_around else []), call))
