"""A scripted model on loopback. DSH 0.2 speaks the Messages API to it, and 0.1 Chat Completions."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import NamedTuple

SUMMARY = "A summary that the model wrote."
CACHED_TOKENS = 64
TOO_LONG = {"type": "invalid_request_error", "message": "The prompt exceeds this model's maximum context length."}


class Thought(NamedTuple):
    text: str


class Use(NamedTuple):
    tool: str
    arguments: dict


def use(tool, **arguments):
    return Use(tool, arguments)


class Part(NamedTuple):
    """One block of a request, the same for both APIs."""

    kind: str  # system, user, assistant, reasoning, call, result or image
    text: str
    id: str = ""  # of a call; for reasoning, its signature


@dataclass
class Seen:
    """One request."""

    body: dict

    @property
    def parts(self):
        system = [Part("system", _text(self.body["system"]))] if "system" in self.body else []
        return system + [part for message in self.body["messages"] for part in _parts(message)]

    @property
    def history(self):
        return [part for part in self.parts if part.kind != "system"]

    @property
    def text(self):
        return "\n".join(part.text for part in self.parts)

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body["tools"]]

    @property
    def size(self):
        return len(json.dumps([self.body.get(key) for key in ("system", "tools", "messages")]))

    def texts(self, kind):
        return [part.text for part in self.parts if part.kind == kind]

    def is_paired(self):
        """What providers demand: each call is answered before anything else is said."""
        waiting = set()
        for before, part in zip([None, *self.parts], self.parts, strict=False):
            if part.kind == "call":
                waiting.add(part.id)
            elif part.kind == "result":
                if part.id not in waiting:
                    return False
                waiting.remove(part.id)
            elif waiting and part.kind != "image" and not (part.kind == "assistant" and before.kind == "call"):
                return False
        return not waiting


def _text(content):
    return "".join(block.get("text", "") for block in content) if isinstance(content, list) else content or ""


def _parts(message):
    role, content = message["role"], message["content"]
    if role == "tool":
        yield Part("result", _text(content), message["tool_call_id"])
        return
    if message.get("reasoning_content"):
        yield Part("reasoning", message["reasoning_content"])
    for block in content if isinstance(content, list) else [{"type": "text", "text": content}] * bool(content):
        match block["type"]:
            case "text":
                yield Part(role, block["text"])
            case "thinking":
                yield Part("reasoning", block["thinking"], block.get("signature", ""))
            case "tool_use":
                yield Part("call", f"{block['name']} {json.dumps(block['input'])}", block["id"])
            case "tool_result":
                yield Part("result", _text(block["content"]), block["tool_use_id"])
                yield from (Part("image", json.dumps(inner)) for inner in block["content"] if inner["type"] == "image")
            case "image" | "image_url":
                yield Part("image", json.dumps(block))
    for call in message.get("tool_calls", ()):
        yield Part("call", f"{call['function']['name']} {call['function']['arguments']}", call["id"])


def _messages_events(reply, prompt_tokens, ids):
    usage = {"input_tokens": prompt_tokens - CACHED_TOKENS, "cache_read_input_tokens": CACHED_TOKENS}
    yield {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}}
    for index, part in enumerate(reply):
        if isinstance(part, Use):
            block = {"type": "tool_use", "id": f"call_{next(ids)}", "name": part.tool, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(part.arguments)}]
        elif isinstance(part, Thought):
            block = {"type": "thinking", "thinking": ""}
            deltas = [
                {"type": "thinking_delta", "thinking": part.text},
                {"type": "signature_delta", "signature": f"signed {part.text}"},
            ]
        else:
            block, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": part}]
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    reason = "tool_use" if isinstance(reply[-1], Use) else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 20}}
    yield {"type": "message_stop"}


def _chat_events(reply, prompt_tokens, ids):
    for index, part in enumerate(reply):
        if isinstance(part, Use):
            function = {"name": part.tool, "arguments": json.dumps(part.arguments)}
            delta = {"tool_calls": [{"index": index, "id": f"call_{next(ids)}", "function": function}]}
        else:
            delta = {"reasoning_content": part.text} if isinstance(part, Thought) else {"content": part}
        yield {"choices": [{"index": 0, "delta": delta}]}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 20, "prompt_cache_hit_tokens": CACHED_TOKENS}
    reason = "tool_calls" if isinstance(reply[-1], Use) else "stop"
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if not self.path.endswith(("/messages", "/chat/completions")):  # DSH tries to upload images first
            self.send_error(404)
            return
        seen = Seen(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        reply = self.server.reply_to(seen, compacting="x-deepseek-harness-compact" in self.headers)
        if reply == [TOO_LONG]:
            self.send_response(400)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"type": "error", "error": TOO_LONG}).encode())
            return
        arguments = reply, CACHED_TOKENS + seen.size // 4, self.server.call_ids
        if self.path.endswith("/messages"):
            frames = [f"event: {event['type']}\ndata: {json.dumps(event)}" for event in _messages_events(*arguments)]
        else:
            frames = [*(f"data: {json.dumps(event)}" for event in _chat_events(*arguments)), "data: [DONE]"]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"{frame}\n\n" for frame in frames).encode())

    def log_message(self, *arguments):
        pass


class Model(ThreadingHTTPServer):
    """A reply in `script` is a text, a `Thought`, a `Use`, a list of them, `TOO_LONG`, or a function of the request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests, self.compactions, self.call_ids = [], [], [], count(1)
        self.while_compacting = lambda: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reply_to(self, seen, compacting):
        if compacting:
            self.compactions.append(seen)
            self.while_compacting()
            return [SUMMARY]
        self.requests.append(seen)
        reply = self.script.pop(0) if self.script else "Done."
        reply = reply(seen) if callable(reply) else reply
        return reply if isinstance(reply, list) else [reply]

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
