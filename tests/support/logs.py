"""One conversation, written as each agent writes its log."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

from trimtab.context.log import Log
from trimtab.context.usage import Usage
from trimtab.formats.logs.reader import LogReader

START_S = 1_780_000_000
MODEL = "claude-sonnet-4-5"
PROJECT = "/home/user/shop"


@dataclass(frozen=True)
class Step:
    """What the person says first, if anything, then a reply with one call for each output."""

    prompt: str | None = None
    text: str = "On it."
    outputs: tuple[str, ...] = ()
    usage: Usage = Usage(uncached=10, cache_read=900, output=20)  # noqa: RUF009 (it is frozen)
    # Only Claude Code's writer takes these two. Without a time, the steps are ten seconds apart.
    time_s: float | None = None
    model: str = MODEL


CONVERSATION = (
    Step("Fix the cart total.", "I will read the code.", ("def total(cart):\n    return 0", "def test_total(): ...")),
    Step(None, "Now the tests.", ("1 failed",), Usage(uncached=5, cache_read=1000, output=30)),
    Step(None, "Fixed, café 完成.", (), Usage(uncached=7, cache_read=1100, output=40)),
)


def stamp(n, time_s=None):
    return datetime.fromtimestamp(time_s or START_S + 10 * n, UTC).isoformat().replace("+00:00", "Z")


def calls(n, step):
    return [(f"call_{n}_{k}", {"file_path": f"src/file_{n}_{k}.py"}, output) for k, output in enumerate(step.outputs)]


def text_part(text, kind="text"):
    return {"type": kind, "text": text}


def claude_row(kind, uuid, parent, content=None, **fields):
    row = {"type": kind, "uuid": uuid, "parentUuid": parent, "sessionId": "s1", "isSidechain": False, "cwd": PROJECT}
    if content is not None:
        row["message"] = {"role": kind, "content": content, **fields.pop("message", {})}
    return row | fields


def claude_usage(usage):
    lifetimes = {"cache_creation": {"ephemeral_1h_input_tokens": usage.cache_write_1h}} if usage.cache_write_1h else {}
    return (
        lifetimes
        | ({"speed": usage.speed} if usage.speed else {})
        | {
            "input_tokens": usage.uncached,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write,
            "output_tokens": usage.output,
        }
    )


def claude_code(steps, id="s1"):
    yield {"type": "file-history-snapshot", "messageId": "m", "snapshot": {}}
    parent = None
    for n, step in enumerate(steps):
        common = {"sessionId": id, "timestamp": stamp(n, step.time_s)}
        if step.prompt is not None:
            yield claude_row("user", f"u{n}", parent, step.prompt, **common)
            parent = f"u{n}"
        uses = [{"type": "tool_use", "id": call, "name": "read", "input": given} for call, given, _ in calls(n, step)]
        for k, block in enumerate([text_part(step.text), *uses]):
            usage = claude_usage(step.usage) | ({} if k == len(uses) else {"output_tokens": 0})
            message = {"id": f"msg_{n}", "model": step.model, "usage": usage}
            yield claude_row("assistant", f"a{n}.{k}", parent, [block], message=message, **common)
            parent = f"a{n}.{k}"
        for k, (call, _, output) in enumerate(calls(n, step), 1):
            block = {"type": "tool_result", "tool_use_id": call, "content": output}
            yield claude_row("user", f"r{n}.{k}", f"a{n}.{k}", [block], toolUseResult={"stdout": output}, **common)
            parent = f"r{n}.{k}"


def working_day(start_s, pause_s=0, steps=12, model=MODEL):
    """Each step reads a file of about 6,000 tokens. After a pause in the middle, nothing is in the cache."""
    for n in range(steps):
        prompt, is_cold = 20_000 + 6_100 * n, n == 0 or (pause_s and n == steps // 2)
        read = 0 if is_cold else prompt - 6_100
        usage = Usage(cache_read=read, cache_write=prompt - read, output=60)
        time_s = start_s + 20 * n + (pause_s if n >= steps // 2 else 0)
        output = "\n".join(f"line {line} of the file number {n}, with its text" for line in range(580))
        yield Step("Review the shop." if n == 0 else None, "I will read on.", (output,), usage, time_s, model)


def codex_row(kind, n=0, /, **payload):
    return {"timestamp": stamp(n), "type": kind, "payload": payload}


def codex_says(role, text, n=0):
    part = text_part(text, "output_text" if role == "assistant" else "input_text")
    return codex_row("response_item", n, type="message", role=role, content=[part])


def codex_usage(usage):
    return {"input_tokens": usage.prompt, "cached_input_tokens": usage.cache_read, "output_tokens": usage.output}


def codex_count(total, last, n=0):
    info = {"total_token_usage": codex_usage(total), "last_token_usage": codex_usage(last)}
    return codex_row("event_msg", n, type="token_count", info=info | {"model_context_window": 258_400})


def codex(steps, id="s1"):
    yield codex_row("session_meta", id=id, cwd=PROJECT, model_provider="openai")
    yield codex_row("turn_context", model=MODEL)
    yield codex_row("event_msg", type="token_count", info=None)
    total = Usage()
    for n, step in enumerate(steps):
        if step.prompt is not None:
            yield codex_says("user", step.prompt, n)
            yield codex_row("event_msg", n, type="user_message", message=step.prompt)
        yield codex_says("assistant", step.text, n)
        for call, given, _ in calls(n, step):
            yield codex_row(
                "response_item", n, type="function_call", name="read", call_id=call, arguments=json.dumps(given)
            )
        total += step.usage
        yield codex_count(total, step.usage, n)
        for call, _, output in calls(n, step):
            yield codex_row("response_item", n, type="function_call_output", call_id=call, output=output)
        yield codex_count(total, step.usage, n)


def pi(steps, id="s1"):
    yield {"type": "session", "version": 3, "id": id, "timestamp": stamp(0), "cwd": PROJECT}
    parent = None
    for n, step in enumerate(steps):
        uses = [
            {"type": "toolCall", "id": call, "name": "read", "arguments": given} for call, given, _ in calls(n, step)
        ]
        usage = {"input": step.usage.uncached, "cacheRead": step.usage.cache_read, "output": step.usage.output}
        bodies = [
            *([] if step.prompt is None else [{"role": "user", "content": step.prompt}]),
            {"role": "assistant", "content": [text_part(step.text), *uses], "model": MODEL, "usage": usage},
            *(
                {"role": "toolResult", "toolCallId": call, "content": [text_part(out)]}
                for call, _, out in calls(n, step)
            ),
        ]
        for k, body in enumerate(bodies):
            yield {"type": "message", "id": f"{n}.{k}", "parentId": parent, "timestamp": stamp(n), "message": body}
            parent = f"{n}.{k}"


def dsh(steps, id="s1"):
    yield {"type": "session", "version": 4, "id": id, "createdAt": START_S * 1000, "cwd": PROJECT}
    events = ((n, *event) for n, step in enumerate(steps) for event in _dsh_events(n, step))
    for seq, (n, kind, data) in enumerate(events):
        shown = {"surfaceOp": "append"} if kind.endswith(("/message", "/result")) else {}
        yield {"type": kind, "seq": seq, "time": (START_S + 10 * n) * 1000, "data": data} | shown


def _dsh_events(n, step):
    at = {"turn": 1, "step": n + 1}
    yield "step/start", at
    if step.prompt is not None:
        yield "user/message", {"id": f"u{n}", "content": [text_part(step.prompt)], "source": {"kind": "user"}}
    uses = [
        {"type": "tool-call", "id": call, "name": "read", "arguments": json.dumps(given)}
        for call, given, _ in calls(n, step)
    ]
    usage = {
        "inputTokens": step.usage.uncached,
        "cacheReadTokens": step.usage.cache_read,
        "outputTokens": step.usage.output,
    }
    reply = {"id": f"a{n}", "content": [text_part(step.text), *uses], "source": {"kind": "model", "model": MODEL}}
    yield "assistant/message", at | {"message": reply, "usage": usage}
    for call, given, output in calls(n, step):
        yield "tool/call", at | {"callId": call, "name": "read", "arguments": json.dumps(given)}
        yield "tool/result", at | {"message": {"id": f"r{call}", "toolCallId": call, "content": [text_part(output)]}}
    yield "step/end", at


def atif(steps, id="s1"):
    rows = []
    for n, step in enumerate(steps):
        rows += [] if step.prompt is None else [{"source": "user", "message": step.prompt}]
        usage = step.usage
        rows.append(
            {
                "source": "agent",
                "timestamp": stamp(n),
                "message": step.text,
                "tool_calls": [
                    {"tool_call_id": c, "function_name": "read", "arguments": a} for c, a, _ in calls(n, step)
                ],
                "observation": {"results": [{"source_call_id": c, "content": out} for c, _, out in calls(n, step)]},
                "metrics": {
                    "prompt_tokens": usage.prompt,
                    "cached_tokens": usage.cache_read,
                    "completion_tokens": usage.output,
                },
            }
        )
    yield {"schema_version": "ATIF-v1.7", "session_id": id, "agent": {"name": "a", "model_name": MODEL}, "steps": rows}


def chat_usage(usage):
    details = {"cached_tokens": usage.cache_read}
    return {"prompt_tokens": usage.prompt, "completion_tokens": usage.output, "prompt_tokens_details": details}


def _chat_items(steps, extra=lambda step: {}):
    for n, step in enumerate(steps):
        if step.prompt is not None:
            yield {"role": "user", "content": step.prompt}
        uses = [{"id": c, "function": {"name": "read", "arguments": json.dumps(a)}} for c, a, _ in calls(n, step)]
        yield {"role": "assistant", "content": step.text, "tool_calls": uses} | extra(step)
        yield from ({"role": "tool", "tool_call_id": call, "content": output} for call, _, output in calls(n, step))


def mini_swe_agent(steps):
    items = _chat_items(steps, lambda step: {"extra": {"response": {"model": MODEL, "usage": chat_usage(step.usage)}}})
    yield {"trajectory_format": "mini-swe-agent-1.1", "messages": [*items, {"role": "exit", "content": "done"}]}


def chat(steps):
    yield {"model": MODEL, "messages": list(_chat_items(steps))}


def messages(steps):
    items = []
    for n, step in enumerate(steps):
        items += [] if step.prompt is None else [{"role": "user", "content": step.prompt}]
        uses = [{"type": "tool_use", "id": call, "name": "read", "input": given} for call, given, _ in calls(n, step)]
        results = [{"type": "tool_result", "tool_use_id": call, "content": out} for call, _, out in calls(n, step)]
        items.append({"role": "assistant", "content": [text_part(step.text), *uses]})
        items += [{"role": "user", "content": results}] if results else []
    yield {"model": MODEL, "system": "", "messages": items}


def responses(steps):
    yield {"model": MODEL, "input": [row["payload"] for row in codex(steps) if row["type"] == "response_item"]}


LINE_WRITERS = {"claude-code": claude_code, "codex": codex, "pi": pi, "dsh": dsh}
MEASURED_WRITERS = LINE_WRITERS | {"atif": atif, "mini-swe-agent": mini_swe_agent}
WRITERS = MEASURED_WRITERS | {"chat": chat, "messages": messages, "responses": responses}


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(jsonl(rows))
    return path


def read(*pieces):
    """A reader that has had these bytes, or these rows."""
    reader = LogReader()
    for piece in pieces:
        reader.feed(piece if isinstance(piece, bytes) else jsonl(piece))
    reader.pause()
    return reader


def log_of(rows):
    (transcript,) = read(rows).transcripts
    return Log(transcript.entries)


def seen(log):
    """The texts that each request carried."""
    return [[message.text for message in log.surface_at(sent.position)] for sent in log.requests]
