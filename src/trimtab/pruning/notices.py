"""Claude Code's notices that a file has changed on disk, or that a background task has ended.

Each may hold thousands of tokens of the file's lines or of the task's report. A notice arrives as a system message, as
a user's message or inside a result, depending on the model. A fold keeps what it says, and judges its lines like those
of a read or of a subagent's answer.
"""

import re
from typing import NamedTuple

from trimtab.context.carriers import carried_parts, names_rules_file, reminder_topic
from trimtab.context.message import Message, Role, Source

_FILE_HEADING = " Here are the relevant changes (shown with line numbers):\n"
_TASK_OPENING = "<task-notification>\n"
_NOTICE = re.compile(
    r"\s*+(?:<system-reminder[^>\n]*+>\s*+)?(?:"
    r"(?P<note>Note: (?P<path>[^\n]{1,500}?) (?:was modified|changed on disk)[^\n]{0,600}?)"
    rf"{re.escape(_FILE_HEADING)}"
    r"(?P<lines>(?:(?: *+\d++(?:[\t→][^\n]*+)?|\.\.\.[^\n]*+)(?:\n++|\Z))*+)"
    r"|(?:\[SYSTEM NOTIFICATION - NOT USER INPUT\]\n(?:[^\n]++\n)++\n)?"
    rf"{_TASK_OPENING}(?P<task>(?s:.*?))</task-notification>\s*+"
    r")(?:</system-reminder[^>\n]*+>)?"
)
_BOOKKEEPING = re.compile(r"^<(tool-use-id|usage)>.*</\1>$", re.MULTILINE)


class AgentNotice(NamedTuple):
    path: str | None  # A notice about a task has none.
    note: str  # These are the agent's own words, which say how the task ended or tell the model to leave the change.
    lines: str


def notices_in(text: str) -> list[AgentNotice]:
    """The notices of a text that holds no other instruction. One about a file of rules is such an instruction."""
    found, position = list[AgentNotice](), 0
    while (match := _NOTICE.match(text, position)) and not names_rules_file(match["path"] or ""):
        found.append(
            AgentNotice(match["path"], match["note"], match["lines"]) if match["path"] else _of_task(match["task"])
        )
        position = match.end()
    return found if not found or not (rest := text[position:].strip()) or reminder_topic(rest) else []


def split_notices(message: Message) -> tuple[str, list[AgentNotice]]:
    """A message's text without its notices, and those notices."""
    text, found = message.text, list[AgentNotice]()
    if message.source is Source.INJECTED and (found := notices_in(text)):
        return "", found
    if message.role is Role.TOOL and (_FILE_HEADING in text or _TASK_OPENING in text):
        for part in reversed(carried_parts(text)):
            if notices := notices_in(text[part.start : part.stop]):
                text, found = text[: part.start] + text[part.stop :], notices + found
    return text, found


def is_notice(message: Message) -> bool:
    return message.source is Source.INJECTED and bool(notices_in(message.text))


def _of_task(tags: str) -> AgentNotice:
    before, _, rest = tags.partition("<result>")
    report, _, after = rest.rpartition("</result>")
    return AgentNotice(None, "\n".join(filter(None, _BOOKKEEPING.sub("", before + after).split("\n"))), report)
