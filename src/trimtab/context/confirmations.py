"""The answers with which agents' tools say that a write worked, and nothing more."""

import re
from collections.abc import Iterable

from trimtab.context.carriers import CarriedKind, carried_parts
from trimtab.context.message import Message

MAX_CONFIRMATION_CHARS = 2000
_PATH = "\0"  # This stands for the path of a file that the call wrote.

# Only whole answers match, since a client may add what matters: a linter's report, or that a person altered the edit.
_WORDINGS = (
    # Claude Code's addition is no longer true once the write has left the history, so a receipt must not quote it.
    rf"(?:The file {_PATH} has been updated successfully\.|File created successfully at: {_PATH})"
    r"(?: \(file state is current in your context — no need to Read it back\))?",
    r"Todos have been modified successfully\. Ensure that you continue to use the todo list to track your progress\. "
    r"Please proceed with the current tasks if applicable",
    r"\(Bash completed with no output\)",
    # Codex answers in these ways.
    rf"(?:Exit code: 0\nWall time: [\d.]+ seconds\nOutput:\n)?"
    rf"Success\. Updated the following files:(?:\n[AM] {_PATH})+",
    r"Plan updated",
    # DSH answers in these ways, and as Claude Code does.
    rf"<path>{_PATH}</path>\n<type>file</type>\n<content>\n(?:Created|Updated) file\n</content>",
    rf"The file {_PATH} has been updated\. All occurrences were successfully replaced\.",
    # OpenCode answers in this way.
    r"(?:Edit applied|Wrote file) successfully\.",
    # pi answers in these ways.
    rf"Successfully wrote (?:\d+ bytes )?to {_PATH}",
    rf"Successfully replaced (?:text|\d+ block\(s\)) in {_PATH}\.(?: Changed \d+ characters to \d+ characters\.)?",
)
_CONFIRMATION = re.compile("|".join(_WORDINGS))


def only_confirms(result: Message, written_paths: Iterable[str]) -> bool:
    """A status that the agent has put into the answer, such as the count of tokens left, is no part of it."""
    if result.is_error or len(result.text) > MAX_CONFIRMATION_CHARS:
        return False
    text = result.text
    for part in reversed(carried_parts(text)):
        if part.kind is CarriedKind.STATUS:
            text = text[: part.start] + text[part.stop :]
    for path in sorted(filter(None, written_paths), key=len, reverse=True):
        # DSH gives the absolute path, even where the call has a relative one.
        text = re.sub(rf"(?<=[ >])(?:/[^\n<]*/)?{re.escape(path)}(?![^\s.<])", _PATH, text)
    return _CONFIRMATION.fullmatch(text.strip()) is not None
