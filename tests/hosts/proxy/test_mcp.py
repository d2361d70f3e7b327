"""`trimtab mcp`, asked by the official client, about conversations that went through the proxy."""

import asyncio
import base64
import json
import uuid

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from tests.support.provider import Call, Turn
from tests.support.proxy import TRIMTAB, file_text, reading


@pytest.fixture
def converse(proxy, provider):
    """Run a test's coroutine, giving it `ask(agent, tool, **arguments)`. With an agent, its model makes that call."""

    async def run(test, **environ):
        server = StdioServerParameters(
            command=TRIMTAB[0], args=[*TRIMTAB[1:], "mcp"], env={"TRIMTAB_HOME": str(proxy.home), **environ}
        )
        async with stdio_client(server) as streams, ClientSession(*streams) as client:

            async def ask(agent, tool, **arguments):
                if agent:
                    provider.script = lambda seen: Turn("", [Call(f"mcp__t__{tool}", arguments)])
                    reply = json.loads(agent.post().data)
                    provider.script = reading
                ask.content = (await client.call_tool(tool, arguments)).content
                text = ask.content[0].text
                if agent:
                    agent.take(reply)
                    agent.step()
                return text

            await client.initialize()
            assert [tool.name for tool in (await client.list_tools()).tools] == ["context_restore", "context_search"]
            await test(ask)

    return lambda test, **environ: asyncio.run(run(test, **environ))


def test_the_model_reaches_only_its_own_history(converse, start, proxy, provider, thread):
    async def test(ask):
        agent = start(thread=thread).step(2)
        early = agent.fork()
        agent.step(12)
        first, *_, last = provider.last.markers
        other = start(name="other-").step(14)
        assert file_text("part1") in await ask(agent, "context_restore", id=first)
        assert "part3 file" in await ask(agent, "context_search", query="PART3 file says something plain on line 60")
        assert "Nothing in this" in await ask(other, "context_restore", id=first)
        assert "No match" in await ask(other, "context_search", query="the part3 file")
        early.say("Take another way.")
        assert "Nothing in this" in await ask(early, "context_restore", id=last)
        assert "No match" in await ask(early, "context_search", query="the part3 file")

    converse(test)


def test_what_was_deleted_stays_gone_and_what_was_compacted_comes_back(converse, start, proxy, provider):
    async def test(ask):
        agent = start(thread=str(uuid.uuid4())).step(14)
        first, *_, last = provider.last.markers
        proxy.edit("delete", f"[trimtab {first}")
        agent.step()
        agent.history[:] = [
            {"role": "user", "content": "This session is being continued from a previous conversation."}
        ]
        assert "Nothing in this" in await ask(agent, "context_restore", id=first)
        assert "No match" in await ask(agent, "context_search", query="the part1 file")
        assert "plain on line 60" in await ask(agent, "context_restore", id=last)
        assert "part14 file" in await ask(agent, "context_search", query="the part14 file")

    converse(test)


def test_without_a_waiting_call_a_marker_still_restores_but_nothing_is_guessed(converse, start, proxy, provider):
    async def test(ask):
        start().step(2)
        start().step(14)
        proxy.restart()
        assert file_text("part1") in await ask(None, "context_restore", id=provider.last.markers[0])
        assert "cannot tell" in await ask(None, "context_search", query="plain")

    converse(test)


@pytest.mark.parametrize("environ", [{}, {"CLAUDE_CODE_SESSION_ID": "a thread that trimtab has not seen"}])
def test_a_caller_that_is_not_known_gets_nothing_of_a_named_thread(environ, converse, start, provider):
    async def test(ask):
        agent = start(thread=str(uuid.uuid4()), name="own-").step(14)
        marker = provider.last.markers[0]
        assert "cannot tell" in await ask(None, "context_restore", id=marker)
        assert "cannot tell" in await ask(None, "context_search", query="own-part1")
        assert ("cannot tell" in await ask(agent, "context_restore", id=marker)) == bool(environ)

    converse(test, **environ)


def test_an_old_screenshot_comes_back_as_an_image(converse, start, proxy, provider):
    def screenshot(arguments):
        data = base64.b64encode(arguments.get("path", "other").encode()).decode()
        return [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}]

    async def test(ask):
        agent = start("messages")
        agent.run, provider.script = screenshot, lambda seen: Turn("", [Call("screenshot", {"path": f"{seen.step}"})])
        agent.step(14)
        await ask(agent, "context_restore", id=provider.last.markers[0])
        assert (ask.content[1].mime_type, base64.b64decode(ask.content[1].data)) == ("image/png", b"0")

    converse(test)
