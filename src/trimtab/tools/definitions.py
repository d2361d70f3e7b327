"""The tools that a model can call. Every definition costs tokens in every request, so they are short."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from trimtab.sessions.session import Session
from trimtab.tools import restore

RESTORE_TOOL = "context_restore"


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[Struct]
    run: Callable[[Session, Any], str]

    @property
    def schema(self) -> dict[str, Any]:
        (definition,) = msgspec.json.schema_components([self.arguments])[1].values()
        # Only types and descriptions are given, since hosts and providers each support their own part of JSON Schema.
        properties = {
            name: {key: field[key] for key in ("type", "description") if key in field}
            for name, field in definition["properties"].items()
        }
        return {"type": "object", "properties": properties, "required": definition["required"]}


CONTEXT_TOOLS = (
    Tool(
        RESTORE_TOOL,
        "Get back the original behind a [trimtab ID ...] marker, whole or by line range.",
        restore.RestoreArguments,
        restore.context_restore,
    ),
    Tool(
        "context_search",
        "Search the earlier output of this conversation that was pruned or compacted out of view.",
        restore.SearchArguments,
        restore.context_search,
    ),
)


def run_tool(
    session: Session, name: str, arguments: Mapping[str, object] | None, tools: Sequence[Tool] = CONTEXT_TOOLS
) -> str:
    """The reply for the model. A mistake in the call is a reply too, so that the model can correct it."""
    tool = next((tool for tool in tools if tool.name == name), None)
    if tool is None:
        return f"trimtab has no tool named {name!r}."
    given = {key: value for key, value in (arguments or {}).items() if value is not None}
    try:
        parsed = msgspec.convert(given, tool.arguments, strict=False)
    except ValueError as error:
        return f"Bad arguments for {name}: {error}."
    return tool.run(session, parsed)
