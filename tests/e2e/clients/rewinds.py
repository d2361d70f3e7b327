"""Each client's own way to take back its last turn, without a terminal.

A function is given the client, a request of that turn and the next prompt. It returns the next run's arguments.
"""

import json
import re
import subprocess
from contextlib import contextmanager

from tests.support.proxy import fetch

PI_COMMAND = """export default (pi) => pi.registerCommand("rewind", { handler: async (_, context) => {
  const prompts = context.sessionManager.getBranch().filter((entry) => entry.message?.role === "user");
  await context.navigateTree(prompts.at(-1).id);
}});"""


@contextmanager
def started(client, *args):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([client.name, *args], cwd=client.work, env=client.environ, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def claude(client, seen, prompt):
    session = seen.headers["x-claude-code-session-id"]
    (log,) = client.home.glob(f".claude/projects/*/{session}.jsonl")
    records = [json.loads(line) for line in log.read_text().splitlines()]
    prompts = [record for record in records if record["type"] == "user" and "toolUseResult" not in record]
    return ["--resume", session, "--resume-session-at", prompts[-1]["parentUuid"], *client.ask(prompt)]


def codex(client, seen, prompt):
    turn = json.loads(seen.headers["x-codex-turn-metadata"])
    calls = {
        "initialize": {"clientInfo": {"name": "test", "version": "1"}, "capabilities": {"experimentalApi": True}},
        "thread/resume": {"threadId": turn["thread_id"]},
        "thread/revert": {"threadId": turn["thread_id"], "beforeTurnId": turn["turn_id"]},
    }
    with started(client, "app-server") as server:
        for method, params in calls.items():
            print(json.dumps({"id": method, "method": method, "params": params}), file=server.stdin, flush=True)
            answer = next(message for message in map(json.loads, server.stdout) if message.get("id") == method)
            assert "result" in answer, answer
    return client.ask(prompt, resume=True)


def opencode(client, seen, prompt):
    session = f"/session/{seen.headers['x-session-id']}"
    with started(client, "serve", "--hostname", "127.0.0.1", "--port", "0") as server:
        root = next(found[0] for line in server.stdout if (found := re.search(r"http://[\d.:]+", line)))
        messages = json.loads(fetch(root, f"{session}/message", method="GET").data)
        last = [message["info"] for message in messages if message["info"]["role"] == "user"][-1]
        body = json.dumps({"messageID": last["id"]})
        assert fetch(root, f"{session}/revert", body, {"Content-Type": "application/json"}).status == 200
    return client.ask(prompt, resume=True)


def pi(client, seen, prompt):
    client.write({".pi/agent/extensions/rewind.js": PI_COMMAND})
    return [*client.ask("/rewind", resume=True), prompt]
