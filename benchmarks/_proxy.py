"""What the proxy's benchmarks share: a growing history, a scripted upstream, and a bare proxy.

`python -m benchmarks._proxy PORT UPSTREAM` runs the bare proxy. It parses a request, hashes each message and encodes
it again, which is the least that any proxy does if it recognises histories.
"""

import asyncio
import hashlib
import json
import os
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import msgspec
from aiohttp import web

PATHS = {"Messages": "/v1/messages", "Chat": "/v1/chat/completions"}
HEADERS = {"x-api-key": "dummy", "authorization": "Bearer dummy", "content-type": "application/json"}
NEW_TOKENS = 2200
SOURCES = sorted(path for path in Path(sysconfig.get_path("stdlib")).glob("*.py") if path.stat().st_size > 12_000)


def tool_step(number, size_chars=8000):
    """A call and its output: in turn a file, a search, a test log and JSON, from Python's own sources."""
    path = SOURCES[number // 4 % len(SOURCES)]
    lines = list(enumerate(path.read_text(encoding="utf-8").splitlines(), 1))
    command, output = [
        (None, (f"{n}\t{line}" for n, line in lines)),
        (f"grep -Hn e lib/{path.name}", (f"lib/{path.name}:{n}:{line}" for n, line in lines if "e" in line)),
        (f"pytest -v tests/test_{path.name}", (f"tests/test_{path.name}::test_{n} PASSED" for n, _ in lines)),
        (f"cat rows{number}.json", (json.dumps({"id": n, "title": line.strip()}) for n, line in lines)),
    ][number % 4]
    call = ("Bash", {"command": command}) if command else ("Read", {"file_path": path.name})
    return *call, "\n".join(output)[:size_chars]


class Conversation:
    def __init__(self, api, name="", size_chars=8000):
        self.api, self.name, self.size_chars, self.steps = api, name, size_chars, 0
        self.history = [{"role": "user", "content": [{"type": "text", "text": f"Fix the failing test{name}."}]}]

    def request(self):
        schema, system, names = {"type": "object", "properties": {}}, "You are a coding agent.", ("Read", "Bash")
        if self.api == "Chat":
            tools = [{"type": "function", "function": {"name": name, "parameters": schema}} for name in names]
            body = {"model": "deepseek-v4-pro", "messages": [{"role": "system", "content": system}, *self.history]}
        else:
            tools = [{"name": name, "input_schema": schema} for name in names]
            *earlier, last = self.history
            marked = last | {"content": [last["content"][0] | {"cache_control": {"type": "ephemeral"}}]}
            body = {"model": "claude-opus-5-5", "system": system, "messages": [*earlier, marked]}
        return msgspec.json.encode(body | {"tools": tools, "max_tokens": 1000, "stream": True})

    def advance(self):
        """Add the next step, and return the model's message in it."""
        name, arguments, output = tool_step(self.steps, self.size_chars)
        call_id, thought = f"call{self.name}_{self.steps}", f"Thought {self.steps}."
        if self.api == "Chat":
            call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            reply = {"role": "assistant", "content": "Working.", "reasoning_content": thought, "tool_calls": [call]}
            result = {"role": "tool", "tool_call_id": call_id, "content": output}
        else:
            thinking = {"type": "thinking", "thinking": thought, "signature": call_id}
            call = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
            reply = {"role": "assistant", "content": [thinking, {"type": "text", "text": "Working."}, call]}
            result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": output}]}
        self.history += [reply, result]
        self.steps += 1
        return reply


class Upstream:
    """Streams `reply` after `think_s`, with a usage of one token for four bytes, all but the newest step cached."""

    def __init__(self):
        self.reply, self.think_s, self.thought_ms = None, 0, 0
        self.replies = {}  # Conversations that run at once name their reply in the query.

    async def handle(self, request):
        tokens = len(await request.read()) // 4
        reply, started = self.replies.get(request.query.get("reply"), self.reply), time.perf_counter()
        await asyncio.sleep(self.think_s)
        self.thought_ms = (time.perf_counter() - started) * 1000
        cached = max(tokens - NEW_TOKENS, 0)
        if request.path == PATHS["Chat"]:
            usage = {"prompt_tokens": tokens, "prompt_cache_hit_tokens": cached, "completion_tokens": 20}
            choice = {"index": 0, "delta": reply, "finish_reason": "tool_calls"}
            events = [{"choices": [choice], "usage": usage}]
        elif request.path == PATHS["Messages"]:
            usage = {"input_tokens": tokens - cached, "cache_read_input_tokens": cached, "output_tokens": 20}
            events = [{"type": "message_start", "message": {"usage": usage}}]
            for index, block in enumerate(reply["content"]):
                events.append({"type": "content_block_start", "index": index, "content_block": block})
                events.append({"type": "content_block_stop", "index": index})
            events.append({"type": "message_stop"})
        else:
            return web.json_response({})
        frames = ((f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events)
        return web.Response(text="".join(frames), content_type="text/event-stream")


@asynccontextmanager
async def serving(handler, port=0):
    app = web.Application(client_max_size=2**26)
    app.router.add_route("*", "/{path:.*}", handler)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


class Server:
    """A proxy's process. In its command, `{port}` is filled in."""

    def __init__(self, command, environ):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        words, started = [str(word).format(port=port) for word in command], time.perf_counter()
        self.process = subprocess.Popen(words, env=environ, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while not _is_listening(port):
            if self.process.poll() is not None:
                sys.exit(f"{' '.join(words)} did not start")
            time.sleep(0.01)
        self.root, self.ready_s = f"http://127.0.0.1:{port}", time.perf_counter() - started

    @property
    def resident_mb(self):
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])) / 1024

    @property
    def cpu_s(self):
        """Only Linux has this file. Its fields 14 and 15 count the clock ticks of all the process's threads."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def close(self):
        self.process.terminate()
        self.process.wait()


def trimtab(upstream, home, *flags):
    command = [sys.executable, "-m", "trimtab", "proxy", "--port", "{port}", "--upstream", upstream, *flags]
    return Server(command, {"TRIMTAB_HOME": str(home)})


async def post_ms(client, url, data, headers=None):
    started, headers = time.perf_counter(), HEADERS | (headers or {})
    async with client.post(url, data=aiohttp.BytesPayload(data), headers=headers, raise_for_status=True) as answer:
        await answer.read()
    return (time.perf_counter() - started) * 1000


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def bare_proxy(port, upstream):
    async def forward(request):
        body, node = msgspec.json.decode(await request.read()), b""
        for message in body["messages"]:
            node = hashlib.sha256(node + msgspec.json.encode(message)).digest()
        async with client.post(upstream + request.path_qs, data=msgspec.json.encode(body)) as answer:
            response = web.StreamResponse(headers={"content-type": answer.content_type})
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            return response

    async with aiohttp.ClientSession() as client, serving(forward, port):
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(bare_proxy(int(sys.argv[1]), sys.argv[2]))
