"""trimtab for the OpenAI Agents SDK. It needs the package `openai-agents`."""

from trimtab.hosts.frameworks.openai_agents import TrimtabModel

__all__ = ["TrimtabModel"]
