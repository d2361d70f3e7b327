"""The limits of the agents on this machine, for `doctor` and for a proxy that did not start its agent."""

import shutil
import threading
from collections.abc import Mapping
from contextlib import suppress

from trimtab.errors import TrimtabError
from trimtab.hosts.proxy.agents import AGENTS, default_limits
from trimtab.hosts.proxy.agents.launch import Invocation
from trimtab.hosts.proxy.agents.limits import AgentLimits, RequestedModel


def read_installed_limits(program: str, environ: Mapping[str, str]) -> AgentLimits:
    """`program` is a key of `AGENTS`. This may take seconds, since some agents are asked for their catalogue."""
    path = shutil.which(program, path=environ.get("PATH"))
    return AGENTS[program].read_limits(Invocation(path or program, (), environ))


def describe_limits(program: str, environ: Mapping[str, str]) -> str:
    """One sentence on an installed agent's default model, and the size at which the agent compacts."""
    try:
        agent_limits = read_installed_limits(program, environ)
    except TrimtabError as error:
        return f"Its limits are unknown. {error}"
    name = agent_limits.default_model or ""
    limits = agent_limits.of(RequestedModel(name, has_long_context=name.endswith("[1m]")))
    model = name or "its default model"
    if limits.compacts_at_tokens:
        return f"With {model} it compacts at {limits.compacts_at_tokens:,} tokens, according to {agent_limits.source}."
    if name:
        return f"With {model} it does not compact at any set size, so the model's window is the limit."
    return "Its settings name no model, so the limit is found at its first request."


class InstalledLimits:
    """Reads an agent's limits in the background when its first request arrives. Its defaults hold meanwhile."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._by_agent: dict[str, AgentLimits] = {}

    def __call__(self, agent_name: str) -> AgentLimits:
        if agent_name not in self._by_agent:
            self._by_agent[agent_name] = default_limits(agent_name)
            for program, agent in AGENTS.items():
                if agent.name == agent_name:
                    threading.Thread(target=self._read, args=(program,), daemon=True).start()
        return self._by_agent[agent_name]

    def _read(self, program: str) -> None:
        with suppress(TrimtabError):
            self._by_agent[AGENTS[program].name] = read_installed_limits(program, self._environ)
