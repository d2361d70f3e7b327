"""Messages from any log as a request that an API accepts."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, groupby

from msgspec import structs

from trimtab.context.message import Call, Message, Role, Source, Text
from trimtab.context.originals import transcript
from trimtab.context.pairing import pairs
from trimtab.formats.wire import CHAT, MESSAGES
from trimtab.formats.wire.content import Json, Object, result, spoken
from trimtab.formats.wire.dialect import Dialect

NO_RESULT = "(this call got no result)"
NO_OPENING = "(the conversation starts here)"
MAX_CALL_ID_CHARS = 40  # These are OpenAI's limits, which are the stricter ones.
MAX_TOOL_NAME_CHARS = 64


def request_body(dialect: Dialect, messages: Sequence[Message]) -> Object:
    """The system prompt and the history, under the keys that the API gives them."""
    items = dialect.write(_paired([message for message in messages if message.source is not Source.PROMPT]))
    prompt = next((message.text for message in reversed(messages) if message.source is Source.PROMPT), "")
    if dialect is CHAT:
        return {"messages": [{"role": "system", "content": prompt}, *items] if prompt else items}
    if dialect is MESSAGES:
        return ({"system": prompt} if prompt else {}) | {"messages": _alternating(items)}
    return ({"instructions": prompt} if prompt else {}) | {"input": items}


def _paired(messages: Sequence[Message]) -> Iterator[Message]:
    """Logs hold calls without results, results without calls, late results and reused ids. No API takes those."""
    answers: dict[tuple[int, str], list[int]] = {}
    for head, answer, call in pairs(messages):
        answers.setdefault((head, call.id), []).append(answer)
    answered, used_ids = set(chain.from_iterable(answers.values())), set[str]()
    for at, message in enumerate(messages):
        if message.role is Role.TOOL:
            if at not in answered:
                yield spoken("user", (Text(transcript([message])),))
            continue
        calls = [_renamed(call, used_ids) for call in message.calls]
        yield structs.replace(message, blocks=(*(b for b in message.blocks if not isinstance(b, Call)), *calls))
        for old, new in zip(message.calls, calls, strict=True):
            if waiting := answers.get((at, old.id)):
                yield structs.replace(messages[waiting.pop(0)], call_id=new.id)
            else:
                yield result(new.id, (Text(NO_RESULT),), is_error=True)


def _renamed(call: Call, used_ids: set[str]) -> Call:
    call_id, serial = _plain(call.id)[:MAX_CALL_ID_CHARS], len(used_ids)
    while not call_id or call_id in used_ids:
        call_id, serial = f"call_{serial}", serial + 1
    used_ids.add(call_id)
    return Call(call_id, _plain(call.name)[:MAX_TOOL_NAME_CHARS] or "tool", call.arguments)


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def _alternating(items: Sequence[Json]) -> list[Json]:
    """All the results of a reply must be in the one message after it, and the user must speak first."""
    merged = [
        {"role": role, "content": [part for item in run for part in item["content"]]}
        for role, run in groupby(items, lambda item: item["role"])
    ]
    return merged if merged and merged[0]["role"] == "user" else [{"role": "user", "content": NO_OPENING}, *merged]
