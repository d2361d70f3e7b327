"""How large a prompt an agent allows, as its own settings and its catalogue of models say."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class PromptLimits:
    """None means that the agent does not say, or that it does not compact by itself."""

    window_tokens: int | None = None
    compacts_at_tokens: int | None = None


@dataclass(frozen=True)
class RequestedModel:
    name: str
    output_tokens: int | None = None  # the most that the request allows for the reply
    has_long_context: bool = False  # whether the request asks for Anthropic's window of a million tokens


@dataclass(frozen=True, kw_only=True)
class AgentLimits:
    """The limits for each model in an agent's catalogue. An agent that computes its limits overrides `of`."""

    by_model: Mapping[str, PromptLimits] = field(default_factory=dict)
    default_model: str | None = None
    source: str = "its defaults"  # This completes the sentence "It compacts at this size according to ...".

    def of(self, model: RequestedModel) -> PromptLimits:
        return self.by_model.get(model.name, PromptLimits())
