"""Splits what an agent sends with every request by its source: each rules file, each MCP server, the list of skills.

Agents put these into the system prompt or into reminders, each under a heading. The headings below are those of
Claude Code, Codex, OpenCode, pi and DeepSeek Harness.
"""

import functools
import re
from collections import Counter
from enum import StrEnum
from typing import NamedTuple


class StartPart(StrEnum):
    SYSTEM_PROMPT = "system_prompt"
    TOOL_DEFINITION = "tool_definition"
    MCP_SERVER = "mcp_server"
    RULES_FILE = "rules_file"
    SKILLS = "skills"
    SUBAGENT_LIST = "subagent_list"
    NOT_SHOWN = "start_not_shown"


class Part(NamedTuple):
    origin: StartPart
    name: str = ""


_HEADING = re.compile(
    r"^(?:Contents of (?P<claude_rules>[^\n]{1,400}?\.md)(?: \([^\n]*\))?:$"
    r"|# AGENTS\.md instructions(?: for (?P<codex_folder>[^\n]{1,400}))?(?P<codex_rules>)$"
    r"|(?:Additional i|I)nstructions from: (?P<named_rules>[^\n]{1,400})$"
    r'|<project_instructions path="(?P<pi_rules>[^"\n]{1,400})">'
    r"|(?P<skills>The following skills are available|<skills_instructions>|<available_skills>)"
    r"|(?P<subagents>Available agent types)"
    r"|(?P<servers># MCP Server Instructions)"
    r"|(?P<deferred_tool>mcp__[\w.-]+)$"
    r"|</(?:system-reminder|skills_instructions|available_skills|project_instructions|INSTRUCTIONS)>)",
    re.MULTILINE,
)
_SERVER_HEADING = re.compile(r"^## ([^\n]{1,100})$", re.MULTILINE)
_MCP_TOOL = re.compile(r"mcp__(.+?)(?:__|$)")
# Older versions of Claude Code logged these reminders without their headings.
_HEADING_BY_KIND = {
    "skill_listing": "The following skills are available\n",
    "agent_listing_delta": "Available agent types\n",
    "mcp_instructions_delta": "# MCP Server Instructions\n",
}


@functools.lru_cache(maxsize=1024)
def part_of_tool(name: str) -> Part:
    """An MCP server's tools are switched on and off together, so they count as one part."""
    server = _MCP_TOOL.match(name)
    return Part(StartPart.MCP_SERVER, server[1]) if server else Part(StartPart.TOOL_DEFINITION, name)


def split_by_source(text: str, source_kind: str | None = None) -> Counter[Part | None]:
    """How many characters come from each part. None counts those that stand under no known heading."""
    text = _HEADING_BY_KIND.get(source_kind or "", "") + text
    headings = list(_HEADING.finditer(text))
    starts = [heading.start() for heading in headings]
    chars: Counter[Part | None] = Counter({None: starts[0] if starts else len(text)})
    for heading, stop in zip(headings, [*starts[1:], len(text)], strict=False):
        if heading["servers"]:
            chars.update(_split_by_server(text[heading.start() : stop]))
        elif heading["deferred_tool"]:
            chars[part_of_tool(heading[0])] += len(heading[0])
            chars[None] += stop - heading.end()
        else:
            chars[_part_under(heading)] += stop - heading.start()
    return +chars


def _part_under(heading: re.Match[str]) -> Part | None:
    if path := heading["claude_rules"] or heading["named_rules"] or heading["pi_rules"]:
        return Part(StartPart.RULES_FILE, path)
    if heading["codex_rules"] is not None:
        folder = heading["codex_folder"]
        return Part(StartPart.RULES_FILE, f"{folder}/AGENTS.md" if folder else "AGENTS.md")
    if heading["skills"]:
        return Part(StartPart.SKILLS)
    return Part(StartPart.SUBAGENT_LIST) if heading["subagents"] else None


def _split_by_server(text: str) -> Counter[Part | None]:
    opening, *names_and_texts = _SERVER_HEADING.split(text)
    chars: Counter[Part | None] = Counter({None: len(opening)})
    for name, instructions in zip(names_and_texts[::2], names_and_texts[1::2], strict=True):
        # Claude Code spells the server's name in this way when it names the server's tools.
        chars[Part(StartPart.MCP_SERVER, re.sub(r"[^\w-]", "_", name))] += len(instructions)
    return chars
