"""A real `trimtab proxy` process, the page's API, and a small agent that speaks all three model APIs."""

import copy
import http.client
import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing, suppress
from urllib.parse import urlsplit

from tests.support.provider import PATHS, Call, Turn
from trimtab.store.conversations import ConversationIndex
from trimtab.store.sessions import Store

TOKEN, KEY = "page-token", "sk-dummy-key-0123456789"
TRIMTAB = [sys.executable, "-m", "trimtab"]
# With free cache hits no rewrite pays, so there is none until the tenth step or so crosses the limit.
ONLY_FOLDS = ("--min-chars-to-prune", "100000", "--never-compact-tools", "read")
LIMIT = ("--soft-limit", "14000", "--cache-hit", "0")
AGENT_FOLDERS = ("DSH_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR", "MSWEA_GLOBAL_CONFIG_DIR")
APIS = list(PATHS)
MODELS = {"messages": "claude-opus-5-5", "chat": "deepseek-v4-pro", "responses": "gpt-5.5"}


def until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return value


def fetch(root, path, data=None, headers=None, method="POST"):
    with closing(http.client.HTTPConnection(urlsplit(root).netloc, timeout=120)) as connection:
        connection.request(method, path, data, headers or {})
        response = connection.getresponse()
        response.data = response.read()
        return response


def no_agents(home):
    """After a redaction trimtab searches the agents' folders, and those must not be the developer's."""
    return dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", *AGENT_FOLDERS), str(home / "no agents"))


def file_text(name, lines=120):
    return "\n".join(f"the {name} file says something plain on line {n}" for n in range(1, lines + 1))


def reading(seen):
    """A script that reads one more file at each step, until the user says stop."""
    if "Stop here" in json.dumps(seen.history[-1]):
        return Turn(f"I have stopped after step {seen.step}.")
    return Turn(f"Reading at step {seen.step + 1}.", [Call("read", {"path": f"part{seen.step + 1}", "limit": 500})])


class Page:
    def __init__(self, root, home):
        self.root, self.home = root, home

    @property
    def summaries(self):
        self.wait_for_store()
        with closing(Store(self.home / "store.db")) as store:
            return ConversationIndex(store, "proxy", "").summaries()

    @property
    def sessions(self):
        """Ids, newest first."""
        return [summary.id for summary in self.summaries]

    def wait_for_store(self):
        """A call of a tool goes out before it is stored, and the page answers only after that."""
        with suppress(OSError, http.client.HTTPException):  # The proxy may have ended.
            self.get("/ctm/events?session=none")

    def get(self, path):
        return fetch(self.root, path, None, {"Authorization": f"Bearer {TOKEN}"}, "GET").data.decode()

    def ctm(self, op, session=None, **fields):
        body = json.dumps({"op": op, "sessionId": session or self.sessions[0], **fields})
        response = fetch(self.root, "/ctm", body, {"Authorization": f"Bearer {TOKEN}"})
        assert response.status == 200, response.data
        return json.loads(response.data)["state"]

    def segment(self, text, session=None):
        return next(s for s in self.ctm("getState", session)["segments"] if text in s["content"])

    def edit(self, op, text, session=None, **fields):
        """Apply an operation for real to the first segment that holds a text."""
        self.ctm("setRealtime", session, enabled=True)
        state = self.ctm(op, session, segmentId=self.segment(text, session)["id"], **fields)
        assert state["notice"]["kind"] == "ok", state["notice"]
        return state


class Proxy(Page):
    def __init__(self, upstream, home, *flags, environ=None, **popen):
        self.command = [*TRIMTAB, "proxy", "--port", "0", "--upstream", upstream, "--token", TOKEN, *flags]
        own = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        self.environ = own | {"TRIMTAB_HOME": str(home)} | no_agents(home) | (environ or {})
        self.home, self.popen = home, popen
        self.start()

    def start(self):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(self.command, env=self.environ, **pipes, **self.popen)
        line = self.process.stdout.readline()
        assert line, self.process.communicate()[1]
        self.root = re.search(r"http://[\d.:]+", line)[0]

    def stop(self):
        """Return what it wrote to stderr."""
        self.process.terminate()
        return self.process.communicate(timeout=60)[1]

    def restart(self):
        self.process.kill()
        self.process.communicate()
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if not self.process.stdout.closed:
            errors = self.stop()
            assert "Traceback" not in errors, errors


class Agent:
    """Keeps its whole history and resends it, as real clients do."""

    key = KEY

    def __init__(self, proxy, api="chat", task="Survey the files.", *, thread=None, name="", tools=("read",)):
        self.proxy, self.api, self.thread, self.name, self.tools = proxy, api, thread, name, tools
        self.model, self.system, self.history, self.extra = MODELS[api], "You are a careful agent.", [], {}
        self.say(task)

    def fork(self, length=None, **changes):
        other = copy.copy(self)
        other.history = copy.deepcopy(self.history[:length])
        vars(other).update(changes)
        return other

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def body(self):
        schema, body = {"type": "object"}, {"model": self.model, **self.extra}
        if self.api == "chat":
            tools = [{"type": "function", "function": {"name": name, "parameters": schema}} for name in self.tools]
            return body | {"tools": tools, "messages": [{"role": "system", "content": self.system}, *self.history]}
        if self.api == "responses":
            tools = [{"type": "function", "name": name, "parameters": schema} for name in self.tools]
            return body | {"tools": tools, "instructions": self.system, "input": self.history, "store": False}
        mark, last = {"cache_control": {"type": "ephemeral"}}, self.history[-1]
        parts = [{"type": "text", "text": last["content"]}] if isinstance(last["content"], str) else last["content"]
        return {
            "max_tokens": 1000,
            **body,
            "tools": [{"name": name, "input_schema": schema} for name in self.tools],
            "system": [{"type": "text", "text": self.system, **mark}],
            "messages": [*self.history[:-1], last | {"content": [*parts[:-1], parts[-1] | mark]}],
        }

    def post(self, suffix="", **headers):
        self.sent = json.dumps(self.body()).encode()
        headers |= {"Authorization": f"Bearer {self.key}"} | ({"x-session-id": self.thread} if self.thread else {})
        return fetch(self.proxy.root, PATHS[self.api] + suffix, self.sent, headers)

    def step(self, count=1):
        for _ in range(count):
            response = self.post()
            assert response.status == 200, response.data
            self.take(json.loads(response.data))
        if isinstance(self.proxy, Page):
            self.proxy.wait_for_store()
        return self

    def take(self, reply):
        """Add a reply, and the results of its calls."""
        if self.api == "chat":
            message = reply["choices"][0]["message"]
            self.history.append(message)
            for call in message.get("tool_calls") or ():
                output = self.run(json.loads(call["function"]["arguments"]))
                self.history.append({"role": "tool", "tool_call_id": call["id"], "content": output})
        elif self.api == "responses":
            self.history += reply["output"]
            for call in (item for item in reply["output"] if item["type"] == "function_call"):
                output = self.run(json.loads(call["arguments"]))
                self.history.append({"type": "function_call_output", "call_id": call["call_id"], "output": output})
        else:
            self.history.append({"role": "assistant", "content": reply["content"]})
            calls = [block for block in reply["content"] if block["type"] == "tool_use"]
            results = [{"type": "tool_result", "tool_use_id": c["id"], "content": self.run(c["input"])} for c in calls]
            self.history += [{"role": "user", "content": results}] * bool(results)

    def run(self, arguments):
        return file_text(self.name + arguments.get("path", "other"))


def cache_held(requests):
    """Assert that each request which changed nothing hit all of the one before. Return how many did change it."""
    rewrites = 0
    for before, after in zip(requests, requests[1:], strict=False):  # noqa: RUF007
        if after.extends(before):
            assert after.hit >= before.tokens, f"a miss after step {before.step}"
        else:
            rewrites += 1
    return rewrites


def has_fold(seen):
    return " earlier turn" in seen.text


def work_until_folded(agent, provider):
    """Take turns of a dozen reads until a request holds a fold. Return the history's length at each turn's start."""
    turn_starts = [0]
    for number in range(1, 9):
        agent.step(12).say("Stop here.")
        turn_starts.append(len(agent.step().history))
        agent.say(f"Task {number}.")
        agent.step()
        if has_fold(provider.last):
            return turn_starts
    raise AssertionError("No fold was made.")
