"""The prompt size at which Claude Code compacts.

It has no catalogue that can be read, so these rules were measured by reporting ever larger prompts to it. It takes a
window for the model, caps that by its auto-compact window, and keeps room free for the reply and the summary.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab.formats.wire.content import dig
from trimtab.hosts.proxy.agents.claude_settings import SettingsLayer
from trimtab.hosts.proxy.agents.limits import AgentLimits, PromptLimits, RequestedModel

SHORT_WINDOW_TOKENS, LONG_WINDOW_TOKENS = 200_000, 1_000_000
TUNED_WINDOW_TOKENS = 400_000  # the auto-compact window of the models whose own window is long
SMALLEST_WINDOW_TOKENS = 100_000
REPLY_RESERVE_TOKENS, SUMMARY_RESERVE_TOKENS = 20_000, 13_000
FIRST_COMPACTED_EARLY, FIRST_WITH_LONG_WINDOW = (4, 6), (4, 7)  # versions of models
NEWEST = (99, 0)
ALIASES = ("", "default", "best", "opus", "opusplan", "sonnet", "haiku", "fable")  # Each means the newest of its kind.
_VERSION = re.compile(r"claude-(?:(?:opus|sonnet|haiku|fable|mythos)-)?(\d+)(?:[-.](\d{1,2})(?!\d))?")
_SIZE = re.compile(r"(\d{1,12}(?:\.\d+)?)([km]?)")


@dataclass(frozen=True, kw_only=True)
class ClaudeLimits(AgentLimits):
    layers: Sequence[SettingsLayer] = ()
    window_flag: str | None = None  # the value of `--autocompact`

    def of(self, model: RequestedModel) -> PromptLimits:
        version = _version_of(model.name)
        # Claude Code takes this variable only for a model that it does not recognise.
        stated_window = None if version else _number(self._variable("CLAUDE_CODE_MAX_CONTEXT_TOKENS"))
        window = stated_window or self._assumed_window(model, version)
        percent = _number(self._variable("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"))
        cap = self._chosen_cap(model) or self._default_cap(model, version, has_percent=percent is not None)
        if cap is None or self._is_switched_off():
            return PromptLimits(stated_window)
        usable = min(window, cap) - min(model.output_tokens or REPLY_RESERVE_TOKENS, REPLY_RESERVE_TOKENS)
        compacts_at = min(usable - SUMMARY_RESERVE_TOKENS, usable * (percent or 100) // 100)
        return PromptLimits(stated_window, compacts_at if compacts_at > 0 else None)

    def _assumed_window(self, model: RequestedModel, version: tuple[int, int] | None) -> int:
        is_long = model.has_long_context or version is None or version >= FIRST_WITH_LONG_WINDOW
        if is_long and not self._is_set("CLAUDE_CODE_DISABLE_1M_CONTEXT"):
            return LONG_WINDOW_TOKENS
        return SHORT_WINDOW_TOKENS

    def _chosen_cap(self, model: RequestedModel) -> int | None:
        """The auto-compact window that the user chose. Within one file, the model's own entry comes first."""
        choices = [self._variable("CLAUDE_CODE_AUTO_COMPACT_WINDOW"), self.window_flag]
        for layer in self.layers:
            by_model = layer.values.get("modelSettings")
            names = by_model if isinstance(by_model, dict) else ()
            own = [name for name in names if name in model.name and _version_of(name) == _version_of(model.name)]
            choices += [dig(by_model, name, "autoCompactWindow") for name in own]
            choices.append(layer.values.get("autoCompactWindow"))
        tokens = _number(next(filter(None, choices), None))
        if tokens is None:
            return None  # Nothing was chosen, or "auto" was.
        return max(tokens * 1000 if tokens <= 1000 else tokens, SMALLEST_WINDOW_TOKENS)  # "250" means 250k.

    def _default_cap(self, model: RequestedModel, version: tuple[int, int] | None, has_percent: bool) -> int | None:
        """None where Claude Code waits for the provider to refuse a prompt, and only then compacts."""
        if version is None:
            return None if self._is_set("CLAUDE_CODE_DISABLE_UNKNOWN_MODEL_WINDOW_ENFORCEMENT") else LONG_WINDOW_TOKENS
        if version >= FIRST_WITH_LONG_WINDOW:
            return LONG_WINDOW_TOKENS if has_percent else TUNED_WINDOW_TOKENS
        return SHORT_WINDOW_TOKENS if version >= FIRST_COMPACTED_EARLY and not model.has_long_context else None

    def _is_switched_off(self) -> bool:
        switches = (layer.values.get("autoCompactEnabled") for layer in self.layers)
        is_enabled = next((switch for switch in switches if switch is not None), True)
        return not is_enabled or self._is_set("DISABLE_AUTO_COMPACT") or self._is_set("DISABLE_COMPACT")

    def _variable(self, name: str) -> str:
        return next((value for layer in self.layers if (value := layer.variable(name)) is not None), "")

    def _is_set(self, name: str) -> bool:
        return self._variable(name).lower() in ("1", "true", "yes", "on")


def _version_of(model: str) -> tuple[int, int] | None:
    if model.removesuffix("[1m]") in ALIASES:
        return NEWEST
    found = _VERSION.search(model.lower()[:200])
    return (int(found[1]), int(found[2] or 0)) if found else None


def _number(value: object) -> int | None:
    """Claude Code reads 200000, "200k" and "0.2m" alike."""
    found = _SIZE.fullmatch(str(value).strip().lower())
    if found is None:
        return None
    return round(float(found[1]) * {"": 1, "k": 1000, "m": 1_000_000}[found[2]]) or None
