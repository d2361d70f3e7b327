"""`redact`, on the requests that a strict provider gets and on the store's files."""

import json
import subprocess

import pytest

from tests.support.jev import Jev
from tests.support.provider import Call, Provider, Turn
from tests.support.proxy import APIS, LIMIT, TRIMTAB, Agent, Proxy, file_text, until

SECRET = "hunter2-walrus-tusk"


@pytest.fixture
def provider():
    def script(seen):
        knows = SECRET in seen.text
        return Turn(
            f"I use {SECRET}." if knows else "On.", [Call("read", {"path": f"part{seen.step}", "key": SECRET * knows})]
        )

    with Provider(script) as provider:
        yield provider


def leaking(proxy, api="chat", **options):
    agent = Agent(proxy, api, f"Log in with {SECRET}.", **options)
    agent.system += f" The key is {SECRET}."
    agent.run = lambda arguments: f"key={SECRET}\n{file_text(arguments['path'])}"
    return agent


def on_disk(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())


def redact(*arguments, text):
    return subprocess.run([*TRIMTAB, "redact", *arguments], input=text.encode(), capture_output=True)


@pytest.mark.parametrize("api", APIS)
def test_it_reaches_the_session_its_forks_all_that_comes_later_and_the_store(api, provider, home, thread):
    with Proxy(provider.url, home, *LIMIT) as proxy:
        agent = leaking(proxy, api, thread=thread).step(3)
        session, early = proxy.sessions[0], agent.fork(thread=thread and "early")
        late = agent.fork(thread=thread and "late")
        agent.step(10)
        early.say("An early fork.")
        early.step()
        assert proxy.ctm("redact", session, text=SECRET)["notice"]["code"] == "redacted"
        assert SECRET.encode() not in on_disk(home)
        provider.seen.clear()
        for _ in range(2):
            late.say(f"A late fork, with {SECRET}.")
            for client in (agent, early, late):
                client.step(2)
            agent.post("/count_tokens" if api == "messages" else "")
            proxy.restart()
        assert "[redacted]" in provider.last.text and not any(SECRET in seen.text for seen in provider.seen)
        assert SECRET not in json.dumps(proxy.ctm("getState", session)) + proxy.get("/ctm/view")
    assert provider.refusals == [] and SECRET.encode() not in on_disk(home)


def test_the_command_reads_standard_input_and_reaches_a_running_proxy_and_jev(provider, home):
    with Jev() as jev:
        judge = ("--judge", "jev", "--jev-api-key", "dummy", "--jev-base-url", jev.url)
        with Proxy(provider.url, home, "--no-enabled") as proxy:
            agent, other = leaking(proxy, thread="thread").step(2), Agent(proxy, task="Another task.").step()
            refused = [redact(text=text) for text in ("", "never said here", "part")]
            done = redact(text=f"\ufeff{SECRET}\r\n")
            assert [one.returncode for one in (*refused, done)] == [1, 1, 1, 0]
            assert (
                b"1 session(s)" in done.stdout and b"cannot reach" in done.stdout and SECRET.encode() not in done.stdout
            )
            provider.seen.clear()
            agent.step()
            Agent(proxy, task=f"Give a title for {SECRET}.", thread="thread", tools=()).post()
            assert not any(SECRET in seen.text for seen in provider.seen)
            other.post()
            assert provider.last.data == other.sent
        with Proxy(provider.url, home, *judge) as agent.proxy:
            agent.step(3)
            until(lambda: jev.requests)
    assert SECRET not in str(jev.requests) and SECRET.encode() not in on_disk(home)
