"""How each agent is pointed at the proxy and given the tools, for one run, with none of its files changed.

Each recipe first finds the address that the agent would have used, so that its own provider stays the upstream.
"""

import json
import re
import subprocess
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trimtab.errors import TrimtabError
from trimtab.formats.wire.content import Json, Object, dig, string
from trimtab.hosts.proxy.upstream import ANTHROPIC, OPENAI, Routes
from trimtab.tools.definitions import CONTEXT_TOOLS, RESTORE_TOOL

SERVER = "trimtab"  # the MCP server's name, which agents put in front of the tools'
ASK_TIMEOUT_S = 60
MCP_START_TIMEOUT_S = 60  # on a busy machine the agents' own limits are too short for the SDK to load


@dataclass(frozen=True)
class Start:
    """What a recipe is given."""

    program: str
    args: Sequence[str]
    environ: Mapping[str, str]
    root: str  # the proxy's address
    routes: Routes
    mcp: Sequence[str]  # the command that serves the tools
    scratch: Path  # a private folder that lasts as long as the agent

    def via(self, base_url: str) -> str:
        return self.root + self.routes.add(base_url)

    def folder(self, variable: str, default: str) -> Path:
        return Path(self.environ.get(variable) or Path.home() / default)


@dataclass(frozen=True)
class Launch:
    args: Sequence[str]
    variables: dict[str, str] = field(default_factory=dict)
    restore_tool: str | None = None  # where the model has it, but the requests do not declare it


@dataclass(frozen=True)
class Agent:
    title: str
    name: str  # in the page's list
    tried_version: str
    recipe: Callable[[Start], Launch]


def _claude(start: Start) -> Launch:
    args, given = _without_option(start.args, "--settings")
    own = {} if not given else _json(given, "--settings") if given.lstrip().startswith("{") else _json_file(Path(given))
    files = [Path(".claude/settings.local.json"), Path(".claude/settings.json")]
    files.append(start.folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json")
    # Claude Code lets its settings override the environment, so the proxy's address must be in both.
    layers = [own, *(_json_file(file) for file in files if file.exists()), {"env": dict(start.environ)}]
    upstream = next(filter(None, (string(layer, "env", "ANTHROPIC_BASE_URL") for layer in layers)), ANTHROPIC)
    variables = {"ANTHROPIC_BASE_URL": start.via(upstream)}
    allowed = [f"mcp__{SERVER}__{tool.name}" for tool in CONTEXT_TOOLS]
    settings = start.scratch / "settings.json"
    settings.write_text(json.dumps(_merged(own, {"env": variables, "permissions": {"allow": allowed}})), "utf-8")
    servers = {"mcpServers": {SERVER: {"command": start.mcp[0], "args": start.mcp[1:]}}}
    return Launch([f"--mcp-config={json.dumps(servers)}", "--settings", str(settings), *args], variables)


def _codex(start: Start) -> Launch:
    args, home = list(start.args), start.folder("CODEX_HOME", ".codex")
    config = _toml_file(home / "config.toml")
    if profile := _without_option(args, "--profile", "-p")[1] or string(config, "profile"):
        config = _merged(
            _merged(config, dig(config, "profiles", profile) or {}), _toml_file(home / f"{profile}.config.toml")
        )
    at = 0
    for n, arg in enumerate(args):
        is_apart = n > 0 and args[n - 1] in ("-c", "--config")
        if is_apart or arg.startswith("--config="):
            config, at = _merged(config, _override(arg.removeprefix("--config="))), n + 1
    provider = string(config, "model_provider") or "openai"
    if provider == "openai":
        key, upstream = "openai_base_url", string(config, "openai_base_url") or start.environ.get("OPENAI_BASE_URL")
    else:
        key, upstream = f"model_providers.{provider}.base_url", string(config, "model_providers", provider, "base_url")
        if dig(config, "model_providers", provider) is None:
            raise TrimtabError(f"Codex's provider {provider!r} has no entry under model_providers in its config.toml.")
    overrides = {
        key: start.via(upstream) if upstream else start.root + start.routes.add_openai(),
        f"mcp_servers.{SERVER}.command": start.mcp[0],
        f"mcp_servers.{SERVER}.args": start.mcp[1:],
        f"mcp_servers.{SERVER}.startup_timeout_sec": MCP_START_TIMEOUT_S,
    }
    # Beside the user's own: Codex reads these only from the last subcommand that has any.
    args[at:at] = [
        word for name, value in overrides.items() for word in ("-c", f"{name}={json.dumps(value, ensure_ascii=False)}")
    ]
    return Launch(args, restore_tool=f"mcp__{SERVER}__{RESTORE_TOOL}")


def _opencode(start: Start) -> Launch:
    # Its settings come from many layers and its addresses from a catalogue, so it is asked for the outcome.
    config, models = _ask(start, "debug", "config"), _ask(start, "models", "--verbose")
    defaults = {
        "@ai-sdk/anthropic": start.environ.get("ANTHROPIC_BASE_URL") or f"{ANTHROPIC}/v1",
        "@ai-sdk/openai": start.environ.get("OPENAI_BASE_URL") or f"{OPENAI}/v1",
    }
    configured, addresses = _json(config[config.find("{") :], "OpenCode's settings"), dict[str, set[str]]()
    for found in re.finditer(r"^\{$.*?^\}$", models, re.MULTILINE | re.DOTALL):
        model = _json(found[0], "OpenCode's models")
        provider = string(model, "providerID")
        address = string(configured, "provider", provider, "options", "baseURL") or string(model, "api", "url")
        addresses.setdefault(provider, set()).add(address or defaults.get(string(model, "api", "npm"), ""))
    # A provider whose models have several addresses, or one that is still a template, stays as it is.
    providers = {
        provider: {"options": {"baseURL": start.via(address)}}
        for provider, (address, *others) in addresses.items()
        if address.startswith("http") and "{" not in address and not others
    }
    variable = "OPENCODE_CONFIG_CONTENT"
    ours = {
        "provider": providers,
        "mcp": {SERVER: {"type": "local", "command": start.mcp, "timeout": MCP_START_TIMEOUT_S * 1000}},
    }
    content = _merged(_json(start.environ.get(variable) or "{}", variable), ours)
    return Launch(start.args, {variable: json.dumps(content)})


def _pi(start: Start) -> Launch:
    launch = {"relay": start.root + start.routes.add_chosen(), "mcp": start.mcp}
    extension = Path(__file__).with_name("pi_extension.js")
    return Launch(["--extension", str(extension), *start.args], {"PI_TRIMTAB": json.dumps(launch)})


def any_program(start: Start) -> Launch:
    """For whatever reads the official SDKs' variables. It gets no tools."""
    environ = start.environ
    openai = start.via(environ.get("OPENAI_BASE_URL") or environ.get("OPENAI_API_BASE") or f"{OPENAI}/v1")
    anthropic = start.via(environ.get("ANTHROPIC_BASE_URL") or ANTHROPIC)
    return Launch(start.args, {"ANTHROPIC_BASE_URL": anthropic, "OPENAI_BASE_URL": openai, "OPENAI_API_BASE": openai})


AGENTS = {  # by the name of the program
    "claude": Agent("Claude Code", "claude-code", "2.1.358", _claude),
    "codex": Agent("Codex", "codex", "0.177.3", _codex),
    "opencode": Agent("OpenCode", "opencode", "1.19.5", _opencode),
    "pi": Agent("pi", "pi", "1.10.0", _pi),
}


def _without_option(args: Sequence[str], *names: str) -> tuple[list[str], str]:
    """The other arguments, and the option's last value."""
    others, value, rest = [], "", iter(args)
    for arg in rest:
        name, equals, attached = arg.partition("=")
        if arg == "--":
            others += [arg, *rest]
        elif name in names:
            value = attached if equals else next(rest, "")
        else:
            others.append(arg)
    return others, value


def _merged(under: Json, over: Json) -> Json:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _merged(under.get(key), value) for key, value in over.items()}
    return under + over if isinstance(under, list) and isinstance(over, list) else over


def _override(text: str) -> Object:
    """Codex's `key.path=value`. What is no TOML value is a string."""
    path, _, literal = text.partition("=")
    try:
        value = tomllib.loads(f"value = {literal}")["value"]
    except ValueError:
        value = literal.strip()
    for key in reversed(path.strip().split(".")):
        value = {key: value}
    return dict(value)


def _json(text: str, where: str) -> Object:
    try:
        return dict(json.loads(text.strip() or "{}"))
    except (ValueError, TypeError) as error:
        raise TrimtabError(f"Cannot read {where} as a JSON object: {error}.") from None


def _json_file(path: Path) -> Object:
    return _json(_text(path), str(path))


def _toml_file(path: Path) -> Object:
    try:
        return tomllib.loads(_text(path)) if path.exists() else {}
    except ValueError as error:
        raise TrimtabError(f"Cannot read {path} as TOML: {error}.") from None


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise TrimtabError(f"Cannot read {path}: {error}.") from None


def _ask(start: Start, *args: str) -> str:
    # Into a file, because OpenCode exits without draining a pipe.
    answer = start.scratch / f"{args[0]}.txt"
    try:
        with answer.open("wb") as file:
            subprocess.run(
                [start.program, *args],
                env=start.environ,
                timeout=ASK_TIMEOUT_S,
                check=True,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.DEVNULL,
            )
    except (OSError, subprocess.SubprocessError) as error:
        raise TrimtabError(
            f"`opencode {' '.join(args)}` failed, so its provider is not known. Run it to see why."
        ) from error
    return _text(answer)
