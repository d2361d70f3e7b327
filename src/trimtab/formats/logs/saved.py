"""A saved request or message list for one of the three APIs, with the reply if that was saved too."""

from collections.abc import Iterator

from trimtab.context.message import Role
from trimtab.formats.logs.transcript import Transcript, seconds
from trimtab.formats.wire import CHAT, MESSAGES, RESPONSES, dialect_of, read_usage
from trimtab.formats.wire.content import Json, Object, dig, objects, string
from trimtab.formats.wire.dialect import Dialect

WRAPPERS = ("request", "body", "params")  # Proxies' logs and batch files put the request under these keys.
HISTORY_KEYS = ("messages", "input", "history")  # The last is SWE-agent's.


def is_message(item: Json) -> bool:
    if dig(item, "role") in ("system", "developer", "user", "assistant", "tool"):
        return "content" in item or "tool_calls" in item
    return string(item, "type").endswith(("_call", "_call_output")) and "call_id" in item


def recognises(document: Object) -> bool:
    return bool(_history(_body(document)))


def read(document: Object) -> Iterator[Transcript]:
    """Each earlier reply stands for a request too, though the file holds no usage for it."""
    body = _body(document)
    items = _history(body)
    dialect = _dialect(body, items)
    response = document["response"] if isinstance(document.get("response"), dict) else document
    model = string(response, "model") or string(body, "model")
    transcript = Transcript(dialect.name)
    body = body | {dialect.history_key: items}
    transcript.set_prompt(dialect.prompt(body))
    transcript.set_tools(dialect.tools(body))
    for piece in dialect.read(items, dialect.head_size(items)):
        if piece.message.role is Role.ASSISTANT:
            item = items[piece.items.start]
            transcript.request(None, string(item, "model") or model, read_usage(dig(item, "usage")))
        transcript.add(piece.message)
    usage = read_usage(response.get("usage"))
    reply = [piece.message for piece in dialect.read(dialect.reply_items(response))]
    if usage or reply or (transcript.tip and transcript.tip.message.role is not Role.ASSISTANT):
        transcript.request(seconds(response.get("created") or response.get("created_at")), model, usage)
    for message in reply:
        transcript.add(message)
    yield transcript


def _body(document: Object) -> Object:
    return next((_body(document[key]) for key in WRAPPERS if isinstance(document.get(key), dict)), document)


def _history(body: Object) -> list[Json]:
    if isinstance(body.get("input"), str) and "model" in body:
        return RESPONSES.items(body)
    items: list[Json] = next((body[key] for key in HISTORY_KEYS if any(map(is_message, objects(body.get(key))))), [])
    return [_with_call_id(item) for item in items]


def _with_call_id(item: Json) -> Json:
    """SWE-agent gives a result a list of ids."""
    ids = dig(item, "tool_call_ids")
    return item | {"tool_call_id": ids[0]} if isinstance(ids, list) and ids else item


def _dialect(body: Object, items: list[Json]) -> Dialect:
    if "input" in body and "messages" not in body:
        return RESPONSES
    dialect = dialect_of(items)
    is_messages = "system" in body or any("input_schema" in tool for tool in objects(body.get("tools")))
    return MESSAGES if dialect is CHAT and is_messages and not any(dig(i, "tool_calls") for i in items) else dialect
