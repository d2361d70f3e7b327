"""The real LiteLLM proxy with two workers, and a client whose requests go to each worker in turn."""

import http.client
import json
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import cycle

from tests.e2e.frameworks.installs import ROOT, environment_with
from tests.support.build import listing
from tests.support.provider import PATHS
from tests.support.proxy import KEY, Agent, until
from trimtab.formats.wire import DIALECTS

START_TIMEOUT_S = 240
# Without these, LiteLLM fetches each of the five from the internet.
LOCAL_COPIES = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in LOCAL_COPIES} | {"LITELLM_TELEMETRY_DISABLED": "true"}
AIDS = "tests.e2e.frameworks.litellm_aids"


class Gateway:
    def __init__(self, port, home):
        self.port, self.home = port, home
        self._connections = {}  # A connection stays with the worker that accepted it.

    def connect_to_both_workers(self, model):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=START_TIMEOUT_S)
        with suppress(OSError):
            body = {"model": model, "messages": [{"role": "user", "content": "Who is there?"}]}
            worker = _post(connection, PATHS["chat"], body, "sk-of-nobody").headers["x-worker"]
            if self._connections.setdefault(worker, connection) is connection:
                self._turns = cycle(self._connections.items())
                return len(self._connections) == 2
        connection.close()
        return False

    def post(self, path, body, key):
        worker, connection = next(self._turns)
        response = _post(connection, path, body, key)
        assert response.headers.get("x-worker", worker) == worker
        return response

    def close(self):
        for connection in self._connections.values():
            connection.close()


def _post(connection, path, body, key):
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    connection.request("POST", path, json.dumps(body), headers)
    response = connection.getresponse()
    response.data = response.read()
    return response


@contextmanager
def litellm_proxy(folder, models, router_settings, environment):
    config = {
        "model_list": models,
        "litellm_settings": {"callbacks": ["trimtab.litellm.callback", f"{AIDS}.worker_header"], "telemetry": False},
        "router_settings": router_settings,
        "general_settings": {"custom_auth": f"{AIDS}.accept_key", "master_key": "sk-master-of-this-test-0123456789"},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [sys.executable, ROOT / ".tools" / "litellm" / "bin" / "litellm", "--config", "config.yaml"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--num_workers", "2", "--keepalive_timeout", "600"]
    command += ["--timeout_worker_healthcheck", str(START_TIMEOUT_S)]
    environment = environment_with("litellm", folder) | OFFLINE | environment
    log, gateway = folder / "litellm.log", Gateway(port, folder / "trimtab")
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)

    def is_ready():
        assert process.poll() is None, log.read_text()
        both_started = log.read_text().count("Application startup complete") == 2
        return both_started and gateway.connect_to_both_workers(models[0]["model_name"])

    try:
        until(is_ready, START_TIMEOUT_S)
        yield gateway
    finally:
        gateway.close()
        process.terminate()
        process.wait(START_TIMEOUT_S)


class Client(Agent):
    """An agent that calls a model by its alias."""

    def __init__(self, gateway, api, alias, topic, *, streams=False, key=KEY):
        super().__init__(gateway, api, f"Look into {topic}.")
        self.model, self.key, self.extra = alias, key, {"stream": streams}

    def step(self, count=1):
        for _ in range(count):
            response = self.proxy.post(PATHS[self.api], self.body(), self.key)
            assert response.status == 200, response.data
            self.take(self._assembled(response.data.decode()) if self.extra["stream"] else json.loads(response.data))
        return self

    def run(self, arguments):
        return listing(arguments["file_path"])

    def _assembled(self, stream):
        events = [json.loads(line[5:]) for line in stream.splitlines() if line.startswith("data: {")]
        reply = DIALECTS[self.api].assemble(events)
        for choice in reply.get("choices", ()):
            choice["message"]["tool_calls"] = [call | {"type": "function"} for call in choice["message"]["tool_calls"]]
        return reply
