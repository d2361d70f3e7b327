"""What a large batch costs, and whether anybody else waits for it, beside a bare aiohttp proxy in the same run.

While one request is served, another conversation streams an event every 20 ms and the page's list is fetched again and
again. A gap is the longest wait for either, less the stream's own 20 ms. CPU is that of the whole process.
"""

import asyncio
import base64
import random
import sys
import tempfile
import time
from contextlib import closing

import aiohttp
from aiohttp import web

from benchmarks._proxy import HEADERS, PATHS, Conversation, Server, Upstream, post_ms, serving, trimtab

PATH, TOKEN = PATHS["Messages"], "benchmark"
EVENT_GAP_S, CACHE_TTL_S = 0.02, 3
SUBAGENT_ROUNDS = 4


class PingingUpstream(Upstream):
    async def handle(self, request):
        if "pings" not in request.query:
            return await super().handle(request)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        while True:
            await response.write(b'event: ping\ndata: {"type":"ping"}\n\n')
            await asyncio.sleep(EVENT_GAP_S)


def history_of(steps, name):
    conversation = Conversation("Messages", name, size_chars=3000)
    for _ in range(steps):
        conversation.advance()
    return conversation


async def cost_of(client, server, data, has_page):
    """Return the CPU in seconds, and the longest waits of the stream and the page in milliseconds."""
    gaps_s, waits_s = [], [0.0]

    async def stream():
        body = Conversation("Messages", f" {time.time()}").request()
        async with client.post(f"{server.root}{PATH}?pings", data=body, headers=HEADERS) as answer:
            last = time.perf_counter()
            async for _ in answer.content.iter_any():
                gaps_s.append(time.perf_counter() - last - EVENT_GAP_S)
                last = time.perf_counter()

    async def page():
        while True:
            started = time.perf_counter()
            async with client.get(f"{server.root}/ctm/view?token={TOKEN}", raise_for_status=True) as answer:
                await answer.read()
            waits_s.append(time.perf_counter() - started)
            await asyncio.sleep(0.1)

    others = [asyncio.create_task(other()) for other in ([stream, page] if has_page else [stream])]
    await asyncio.sleep(1)
    del gaps_s[:], waits_s[1:]
    before_s = server.cpu_s
    await post_ms(client, server.root + PATH, data)
    cpu_s = server.cpu_s - before_s
    await asyncio.sleep(0.2)
    for other in others:
        other.cancel()
    return cpu_s, max(gaps_s) * 1000, max(waits_s) * 1000


async def subagent_cpu_ms(client, server, upstream, count):
    parent = history_of(300, f"parent{count}")
    await post_ms(client, server.root + PATH, parent.request())
    children = [Conversation("Messages", f"child{count}_{n}", size_chars=3000) for n in range(count)]
    for child in children:
        child.history, child.steps = list(parent.history), parent.steps
    for number in range(SUBAGENT_ROUNDS):
        if number == 1:  # The first round makes the forks.
            before_s = server.cpu_s
        for child in children:
            data, upstream.reply = child.request(), child.advance()
            await post_ms(client, server.root + PATH, data, {"x-session-id": child.name})
    return (server.cpu_s - before_s) / count / (SUBAGENT_ROUNDS - 1) * 1000


async def main(folder):
    upstream, long, wide = PingingUpstream(), history_of(3000, "long"), history_of(1, "wide")
    wide.history[-1]["content"][0]["content"] = base64.b64encode(random.Random(0).randbytes(3_750_000)).decode()
    first_sight, upstream.reply = long.request(), long.advance()
    usual = history_of(300, "usual")
    cases = {
        "300 steps first seen whole": usual.request(),
        "3,000 steps first seen whole": first_sight,
        "the same on a cold cache": long.request(),
    }
    cases["one result of 5 MB on one line"] = wide.request()
    async with serving(upstream.handle) as address, aiohttp.ClientSession() as client:
        flags = ("--token", TOKEN, "--cache-ttl-s", str(CACHE_TTL_S), "--window", "1000000")
        bare_command = [sys.executable, "-m", "benchmarks._proxy", "{port}", address]
        with closing(trimtab(address, folder, *flags)) as ours, closing(Server(bare_command, {})) as bare:
            for name, data in cases.items():
                await asyncio.sleep(CACHE_TTL_S)
                cpu_s, gap_ms, page_ms = await cost_of(client, ours, data, has_page=True)
                bare_cpu_s, bare_gap_ms, _ = await cost_of(client, bare, data, has_page=False)
                print(f"| Proxy, {name}: CPU | {cpu_s:.1f} s (bare {bare_cpu_s:.2f}) | |")
                waits = f"{gap_ms:.0f} ms (bare {bare_gap_ms:.0f}), {page_ms:.0f} ms"
                print(f"| Proxy, {name}: longest wait of a stream, of the page | {waits} | 100 ms |")
        with closing(trimtab(address, f"{folder}/subagents")) as ours:
            few, many = [await subagent_cpu_ms(client, ours, upstream, count) for count in (10, 20)]
            print(f"| Proxy, CPU a request among 20 subagents | {many:.0f} ms (among 10: {few:.0f}) | 1.3 times |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(scratch))
