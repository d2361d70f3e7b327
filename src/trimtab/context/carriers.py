"""Instructions that an agent carries inside a tool's result, and that must outlive any cut of that result.

Claude Code appends what a person types in mid-turn, a folder's rules and its own reminders to the next result, each
between `<system-reminder>` tags. OpenCode appends a folder's rules to a read in the same way. These two and DSH also
return a person's reason for refusing a call as that call's result. Codex and pi send all such text as messages of its
own. The wordings below come from those programs. A file may imitate them, and then a little too much is kept.
"""

import re
from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct


class CarriedKind(StrEnum):
    PERSON = "person"  # what a person typed: a message in mid-turn, an answer, or the reason for a refusal
    RULES = "rules"  # the text of a rules file, which the agent sends only once
    REMINDER = "reminder"  # any other instruction, such as a hook's output or the rules of plan mode
    STATUS = "status"  # a reminder that the agent's next one on the same topic replaces


class Topic(StrEnum):
    """What a replaceable reminder is about. Only the newest reminder on each topic still says anything."""

    TODO_LIST = "to-do list"
    TOKENS_LEFT = "tokens left"
    BUDGET = "budget"
    MALWARE_NOTICE = "malware notice"
    SKILLS = "list of skills"
    RUNTIME_CONTEXT = "runtime context"


class CarriedPart(Struct, frozen=True):
    """`text[start:stop]` is the part, with its tags."""

    start: int
    stop: int
    kind: CarriedKind
    topic: Topic | None = None  # Only a part of the kind STATUS has a topic.


_OPENING = re.compile(r'<system-reminder(?: id="[^"\n]{0,80}")?>')
_CLOSING = re.compile(r'</system-reminder(?: id="[^"\n]{0,80}")?>')
_CLOSING_OF_ALL_TEXT = re.compile(rf"{_CLOSING.pattern}(?=\s*+(?:<system-reminder|\Z))")
_MID_TURN_HEADING = "The user sent a new message while you were working:"
_MID_TURN = re.compile(r"\s*+(?:The user sent |[^\n]{0,80} while you were working[:,])")
_RULES_HEADING = re.compile(
    r"\s*+(?:Contents of |(?:Additional i|Updated i|I)nstructions (?:from|removed): "
    r"|The following workspace instructions|This complete workspace instruction)"
)
_ANSWER = re.compile(
    r"(?:Error: |<tool_use_error>)?(?:"
    r"(?:The user doesn't want to|Permission for this tool use was denied)[^\n]{0,300}?"
    r"(?:[Tt]he user said|reason for the rejection):"
    r"|The user rejected permission to use this specific tool call with the following feedback:"
    r"|The user chose to keep planning; their feedback:"
    r"|User has answered your questions:|Your questions have been answered:|The user answered:"
    r"|User has approved your plan\.)"
)
# Each pattern must match a reminder's whole text, so that no other instruction is dropped along with it.
_TOPICS = {
    Topic.TODO_LIST: re.compile(
        r"The (?:TodoWrite tool hasn't|task tools haven't) been used recently\.[^\n]*+"
        r"(?:\s++Here are the existing [^\n]*+(?:\s++[#\[]?\d++\. \[[^\n]*+)*+)?"
        r"|This is a reminder that your todo list is currently empty\.[^\n]*+"
        r"|Your todo list has changed\.[^\n]*+\s++\[[^\n]*+"
    ),
    Topic.TOKENS_LEFT: re.compile(r"<total_tokens>\w++ tokens left</total_tokens>|Token usage: [^\n]*+"),
    Topic.BUDGET: re.compile(r"USD budget: [^\n]*+"),
    Topic.MALWARE_NOTICE: re.compile(r"Whenever you read a file, you should consider whether it [^\n]*+"),
    Topic.SKILLS: re.compile(
        r"(?:A skill is a reusable set of task-specific instructions\.|The available skill catalog changed\.)"
        r"[^\n]*+\s++<available_skills>.*",
        re.DOTALL,
    ),
    Topic.RUNTIME_CONTEXT: re.compile(r"Current runtime context\. This snapshot supersedes earlier .*", re.DOTALL),
}
_NOTIFICATION_OPENINGS = ("<task-notification>", "[SYSTEM NOTIFICATION - NOT USER INPUT]", "<subagent_notification>")
_NOTIFICATION_CLOSINGS = ("</task-notification>", "</subagent_notification>")
_UNCHANGED = re.compile(
    r"\s*+(?:File unchanged since last read|Wasted call \W file unchanged since your last Read"
    r"|<system-reminder>\s*+This file is already in your context)"
)
_RULES_FILE = re.compile(
    r"\b(?:AGENTS?|CLAUDE|GEMINI|QWEN|SKILL|CONVENTIONS|APPEND_SYSTEM|copilot-instructions)(?:\.\w+)?\.md\b"
    r"|\.(?:cursor|windsurf|cline)rules\b|\.instructions\.md\b"
    r"|\b(?:skills|rules)(?:[/\\]++[\w.-]++){1,3}(?:(?<=\.md)|(?<=\.mdc))"
    # In lower case, these four are the names of ordinary documents.
    r"|(?<![\w-])(?-i:CONTEXT|SYSTEM|MEMORY|REVIEW)\.md\b",
    re.IGNORECASE,
)


def carried_parts(text: str) -> list[CarriedPart]:
    """The parts of a result that are not the tool's own output. They are in order, and do not overlap."""
    parts: list[CarriedPart] = []
    position = 0
    for reminder in _reminders(text):
        parts += _untagged_words(text, position, reminder.start)
        parts.append(reminder)
        position = reminder.stop
    return parts + _untagged_words(text, position, len(text))


def reminder_topic(text: str) -> Topic | None:
    """The topic of a message or a block that consists of one replaceable reminder, with or without its tags."""
    text = text.strip()
    if not _OPENING.match(text):
        return _topic_of(text)
    first = next(_reminders(text), None)
    return first.topic if first and first.stop == len(text) else None


def is_bare_notification(text: str) -> bool:
    """Whether a message only tells of a background task. Older clients send that without a reminder's tags."""
    return text.startswith(_NOTIFICATION_OPENINGS) and text.rstrip().endswith(_NOTIFICATION_CLOSINGS)


def names_rules_file(text: str) -> bool:
    """Whether a path, a command or a call's arguments name a file from which some agent takes instructions."""

    def may_name_one(part: str) -> bool:  # This test is many times quicker than the pattern.
        return ".md" in (lowered := part.lower()) or "rules" in lowered

    return may_name_one(text) and any(map(_RULES_FILE.search, filter(may_name_one, text.split())))


def is_unchanged_stub(text: str) -> bool:
    """Whether a read's result only refers the model to an earlier read of the same file."""
    return _UNCHANGED.match(text) is not None


def _reminders(text: str) -> Iterator[CarriedPart]:
    position = 0
    while opening := _OPENING.search(text, position):
        start, position = opening.span()
        if not _starts_line(text, start):
            continue  # A file or a search result merely mentions the tag.
        closing = _CLOSING.search(text, position)
        if closing is None:
            return
        if _MID_TURN.match(text, position):
            part = CarriedPart(start, _end_of_free_text(text, closing.start()), CarriedKind.PERSON)
        elif _RULES_HEADING.match(text, position):
            part = CarriedPart(start, _end_of_free_text(text, closing.start()), CarriedKind.RULES)
        else:
            topic = _topic_of(text[position : closing.start()].strip())
            part = CarriedPart(start, closing.end(), CarriedKind.STATUS if topic else CarriedKind.REMINDER, topic)
        yield part
        position = part.stop


def _end_of_free_text(text: str, first_closing: int) -> int:
    """People's own words may hold the closing tag. The real one comes right before the next reminder, or last."""
    if closing := _CLOSING_OF_ALL_TEXT.search(text, first_closing):
        return closing.end()
    return max(closing.end() for closing in _CLOSING.finditer(text, first_closing))


def _untagged_words(text: str, start: int, stop: int) -> list[CarriedPart]:
    """A person's words in a stretch without reminders. They run to the end of that stretch."""
    found = 0 if start == 0 and _ANSWER.match(text, 0, stop) else text.find(_MID_TURN_HEADING, start, stop)
    while found > 0 and not _starts_line(text, found):
        found = text.find(_MID_TURN_HEADING, found + 1, stop)
    if found < 0:
        return []
    return [CarriedPart(found, found + len(text[found:stop].rstrip()), CarriedKind.PERSON)]


def _starts_line(text: str, index: int) -> bool:
    return index == 0 or text[index - 1] == "\n" or text.endswith("</system-reminder>", 0, index)


def _topic_of(text: str) -> Topic | None:
    return next((topic for topic, pattern in _TOPICS.items() if pattern.fullmatch(text)), None)
