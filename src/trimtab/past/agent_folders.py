"""Where each agent keeps its logs."""

# ruff: noqa: PTH111, PTH112 (unlike `Path`'s, these functions do not raise for a folder that is off limits)

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

# These agents keep other files among their logs. The patterns match the ends of the logs' paths.
LOG_PATTERNS = {
    "gemini-cli": ("chats/session-*.json", "chats/*.jsonl", "chats/*/*.json", "chats/*/*.jsonl"),
    "qwen-code": ("chats/*.jsonl", "chats/archive/*.jsonl", "subagents/*/agent-*.jsonl"),
    "copilot-cli": ("events.jsonl", "session-state/*.jsonl"),
}
UNKNOWN_FORMAT = "trimtab does not know their format"
UNREAD_AGENTS = (
    ("Cursor", "~/.cursor/chats", "they hold no counts of tokens"),
    ("Cursor", "~/.cursor/projects", "they hold no counts of tokens"),
    ("Amp", "~/.local/share/amp/threads", UNKNOWN_FORMAT),
    ("Goose", "~/.local/share/goose/sessions", UNKNOWN_FORMAT),
    ("Droid", "~/.factory/sessions", UNKNOWN_FORMAT),
    ("Kimi CLI", "~/.kimi/sessions", UNKNOWN_FORMAT),
)


def usual_folders(environ: Mapping[str, str]) -> dict[str, list[Path]]:
    """The folders of each agent, whether they exist or not."""
    import platformdirs  # A search of named logs starts sooner without it.

    def home(variable: str, default: str | Path) -> Path:
        return Path(os.path.expanduser(environ.get(variable) or default))

    codex, pi = home("CODEX_HOME", "~/.codex"), home("PI_CODING_AGENT_DIR", "~/.pi/agent")
    mini = platformdirs.user_config_path("mini-swe-agent")
    return {
        "dsh": [home("DSH_HOME", "~/.dsh") / "sessions"],
        "claude-code": [home("CLAUDE_CONFIG_DIR", "~/.claude") / "projects"],
        "codex": [codex / "sessions", codex / "archived_sessions"],
        "pi": [home("PI_CODING_AGENT_SESSION_DIR", pi / "sessions")],
        "mini-swe-agent": [home("MSWEA_GLOBAL_CONFIG_DIR", mini)],
        "opencode": [home("XDG_DATA_HOME", "~/.local/share") / "opencode"],
        "gemini-cli": [home("GEMINI_CLI_HOME", "~") / ".gemini" / "tmp"],
        "qwen-code": [home("QWEN_RUNTIME_DIR", home("QWEN_HOME", "~/.qwen")) / "projects"],
        "copilot-cli": [home("COPILOT_HOME", "~/.copilot") / "session-state"],
    }


def opencode_databases(environ: Mapping[str, str]) -> list[Path]:
    """Each channel of OpenCode's releases has its own."""
    (folder,) = usual_folders(environ)["opencode"]
    named = [folder / environ["OPENCODE_DB"]] if environ.get("OPENCODE_DB") else []
    found = sorted(folder.glob("opencode*.db")) if os.path.isdir(folder) else []
    return list(filter(os.path.isfile, (*named, *found)))


def unread_agents(environ: Mapping[str, str]) -> Iterator[str]:
    """A sentence for each agent that has sessions on this machine which trimtab cannot read."""
    folders = usual_folders(environ)
    found = {
        agent: (folder, reason)
        for agent, place, reason in UNREAD_AGENTS
        if os.path.isdir(folder := Path(os.path.expanduser(place)))
    }
    for agent, own in folders.items():
        for folder in own:
            if os.path.isdir(folder) and not os.access(folder, os.R_OK | os.X_OK):
                found[agent] = folder, "you have no permission to read that folder"
    if os.path.isdir(old := folders["opencode"][0] / "storage" / "message") and not opencode_databases(environ):
        found["OpenCode"] = old, "they are from before it had a database. Upgrade OpenCode and start it once"
    for agent, (folder, reason) in found.items():
        yield f"The sessions of {agent} in {folder} are left out, because {reason}."
