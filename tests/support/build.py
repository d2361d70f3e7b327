"""Short ways to write a history."""

import itertools
import json

from trimtab.context.check import HostCapabilities
from trimtab.context.entries import Request
from trimtab.context.message import Call, Message, Role, Source, Text, short_id
from trimtab.sessions.session import Session
from trimtab.settings.loading import combine
from trimtab.store.records import SessionKey
from trimtab.store.sessions import Store

_numbers = itertools.count()


def message(role, source, *blocks, **fields):
    name = f"m{next(_numbers)}"
    return Message(id=name, origin=short_id(name), role=role, source=source, blocks=blocks, **fields)


def prompt(text="You are a coding agent."):
    return message(Role.SYSTEM, Source.PROMPT, Text(text))


def person(text):
    return message(Role.USER, Source.PERSON, Text(text))


def injected(text):
    return message(Role.USER, Source.INJECTED, Text(text))


def reply(text, *calls):
    return message(Role.ASSISTANT, Source.MODEL, *([Text(text)] if text else []), *calls)


def call(name="read", **arguments):
    return Call(f"call_{next(_numbers)}", name, json.dumps(arguments))


def result(answered, text):
    return message(Role.TOOL, Source.TOOL, Text(text), call_id=answered.id)


def step(*outputs, text="", tool="read"):
    """A request, the reply with one call per output, and the results."""
    calls = [call(tool, file_path=f"src/file_{next(_numbers)}.py") for _ in outputs]
    return [Request(), reply(text, *calls), *map(result, calls, outputs)]


def listing(name, lines=300):
    return "\n".join(f"the {name} file says something plain on line {n}" for n in range(1, lines + 1))


def session_of(*entries, store=None, capabilities=None, id="s", **settings):
    session = Session(
        SessionKey("test", id),
        capabilities or HostCapabilities(),
        combine([("the test", settings)]),
        store or Store(None),
        stores_log=True,
    )
    session.refresh()
    session.extend(entries)
    session.save()
    return session


def texts(messages):
    return [message.text for message in messages]
