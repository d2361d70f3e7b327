"""What a tool call does, as far as its name and arguments tell."""

import functools
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from trimtab.context import shell
from trimtab.context.carriers import names_rules_file
from trimtab.context.message import Call


class Kind(StrEnum):
    VIEW = "view"  # prints a file
    SEARCH = "search"
    LIST = "list"
    DIFF = "diff"
    WEB = "web"
    EDIT = "edit"
    RUN = "run"  # any other command
    REPORT = "report"  # a subagent's answer
    INSTRUCTIONS = "instructions"  # rules, tool definitions, or a person's answer
    RESTORE = "restore"
    OTHER = "other"


class Action(Struct, frozen=True):
    kind: Kind
    reads_only: bool | None  # None for a tool that trimtab does not know
    viewed: tuple[str, ...] = ()  # paths
    written: tuple[str, ...] = ()


_TOOLS_BY_KIND = {
    Kind.VIEW: "read view cat readfile readmanyfiles viewfile getcontent readimage viewimage",
    Kind.SEARCH: "grep search searchfiles grepsearch selectstring",
    Kind.LIST: "glob list ls find tree stat listdir listdirectory listfiles getchilditem getitem testpath "
    "measureobject resolvepath",
    Kind.WEB: "fetch webfetch websearch",
    Kind.EDIT: "edit write multiedit applypatch notebookedit editfile writefile createfile strreplace replace "
    "create strreplaceeditor strreplacebasededittool",
    Kind.RUN: "bash shell execcommand shellcommand runshellcommand runcommand executebash localshell terminal "
    "exec writestdin wait bashoutput joboutput powershell pwsh",
    Kind.REPORT: "agent task subagent subagentfork taskoutput waitagent closeagent invokeagent",
    Kind.INSTRUCTIONS: "skill loadskill activateskill toolsearch askuserquestion askuser question requestuserinput "
    "exitplanmode",
}
_KINDS = {name: kind for kind, names in _TOOLS_BY_KIND.items() for name in names.split()}
_READING_KINDS = frozenset({Kind.VIEW, Kind.SEARCH, Kind.LIST, Kind.WEB})
_PROGRAMS_BY_KIND = {
    Kind.VIEW: shell.VIEWERS,
    Kind.DIFF: {"diff", "git diff", "git show"},
    Kind.SEARCH: {"rg", "grep", "egrep", "git grep"},
    Kind.LIST: {"ls", "find", "fd", "tree", "wc", "git status", "git log", "git ls-files", "git branch"},
}
_QUIET_PROGRAMS = frozenset({"cd", "echo", "printf", "pwd", "true"})
_NOT_BASH = frozenset({"powershell", "pwsh", "writestdin"})
_PLAN_TOOLS = frozenset({"todowrite", "writetodos", "updateplan"})
_REPLACED_KEYS = ("old_string", "oldString", "old_str", "oldText")
_REPLACING_KEYS = ("new_string", "newString", "new_str", "newText")
_PATH_KEYS = ("file_path", "filePath", "path", "notebook_path", "absolute_path", "target_file", "file", "filename")
_PATCHED = re.compile(r"\*\*\* (?:Update|Add) File: ([^\n\\\"]+)")
_SCRIPTED_TOOL = re.compile(r"\btools\.(\w+)")
_TYPED_INPUT = re.compile(r"""\bchars\b(?!"?\s*+:\s*+(?:""|''))""")
_SCRIPTED_COMMAND = re.compile(r"""\bcmd"?\s*:\s*("(?:[^"\\\n]|\\["\\nt])*+")""")


def tool_key(name: str) -> str:
    """Tool names compare in lower case, without `_` or `-`."""
    return name.lower().replace("_", "").replace("-", "")


@functools.lru_cache(maxsize=16)
def tool_keys(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(tool_key, names))


def arguments_of(call: Call) -> dict[str, object]:
    """Free text counts as one argument named `input`."""
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        arguments = None
    return arguments if isinstance(arguments, dict) else {"input": call.arguments}


def argument_text(call: Call) -> str:
    """The strings among the arguments, without JSON's escapes."""
    return _text_of(arguments_of(call))


def is_restore(call: Call) -> bool:
    """Hosts put their own prefix before the tool's name, and Codex calls it from a script."""
    name = tool_key(call.name)
    return name.endswith(("contextrestore", "jevrestore")) or (name == "exec" and "context_restore" in call.arguments)


def sets_plan(call: Call) -> bool:
    """Each such call gives the whole plan or to-do list, and so replaces the one before it."""
    name = tool_key(call.name)
    return name in _PLAN_TOOLS or (name == "exec" and "tools.update_plan(" in call.arguments)


def is_task_update(call: Call) -> bool:
    """Claude Code builds its list of tasks from many such calls."""
    return tool_key(call.name) in ("taskcreate", "taskupdate")


def only_waits(call: Call) -> bool:
    """Whether it asks for more output of a command that is running, and types nothing into it."""
    name = tool_key(call.name)
    if name == "writestdin":
        return not arguments_of(call).get("chars")
    if name == "exec":
        script = argument_text(call)
        return set(_SCRIPTED_TOOL.findall(script)) == {"write_stdin"} and not _TYPED_INPUT.search(script)
    return name in ("wait", "bashoutput", "joboutput")


def commands_of(call: Call) -> list[str]:
    """The command lines that a call runs. Codex's `exec` takes JavaScript, which may run several."""
    arguments = arguments_of(call)
    if _KINDS.get(tool_key(call.name)) is not Kind.RUN:
        return []
    return _command_lines(arguments)


class ReplacedLines(NamedTuple):
    quoted: list[str]  # An edit had to quote these exactly.
    gone: list[str]  # Of those, it left these out of the file.


def replaced_lines(call: Call) -> ReplacedLines:
    arguments, old, new = arguments_of(call), list[str](), list[str]()
    edits = arguments.get("edits")
    for edit in [arguments, *(edits if isinstance(edits, list) else ())]:
        for keys, found in (_REPLACED_KEYS, old), (_REPLACING_KEYS, new):
            texts = (edit.get(key) for key in keys if isinstance(edit, dict))
            found += (line for text in texts if isinstance(text, str) for line in text.split("\n"))
    if "*** Update File" in call.arguments:
        for line in re.split(r"\n|\\n", argument_text(call)):
            old += [line] * line.startswith((" ", "-"))
            new += [f"{sign}{line[1:]}" for sign in " -" if line.startswith((" ", "+"))]
    kept = set(map(str.strip, new))
    return ReplacedLines(old, [line for line in old if line.strip() not in kept])


def classify(call: Call) -> Action:
    name, arguments = tool_key(call.name), arguments_of(call)
    kind = _KINDS.get(name, Kind.OTHER)
    paths = tuple(path for key in _PATH_KEYS if isinstance(path := arguments.get(key), str))
    if is_restore(call):
        return Action(Kind.RESTORE, reads_only=False)
    if kind is Kind.EDIT and arguments.get("command") == "view":
        kind = Kind.VIEW
    if kind is Kind.EDIT:
        return Action(kind, reads_only=False, written=(*paths, *_patched(call, arguments)))
    if kind is Kind.RUN:
        action = _run(name, arguments, _patched(call, arguments))
    elif kind is Kind.OTHER:
        action = Action(kind, reads_only=None)
    else:
        action = Action(kind, kind in _READING_KINDS, viewed=paths if kind is Kind.VIEW else ())
    # A search, a listing or a diff that names such a file is work on it, not a reading of the rules.
    may_print = action.kind in (Kind.RUN, Kind.OTHER, Kind.VIEW) and (action.viewed or not action.written)
    if may_print and names_rules_file(call.arguments[: shell.MAX_COMMAND_CHARS]):
        return Action(Kind.INSTRUCTIONS, action.reads_only, action.viewed, action.written)
    return action


def _patched(call: Call, arguments: dict[str, object]) -> list[str]:
    return _PATCHED.findall(_text_of(arguments)) if " File: " in call.arguments else []


def _run(name: str, arguments: dict[str, object], patched: Sequence[str]) -> Action:
    # The commands in a script say what its output is, but the script itself can do anything.
    is_bash = isinstance(arguments.get("command", arguments.get("cmd")), str | list) and name not in _NOT_BASH
    commands = [shell.parse(line) for line in _command_lines(arguments)]
    return Action(
        _kind_of(program for command in commands for program in command.programs),
        reads_only=is_bash and commands[0].reads_only,
        viewed=tuple(path for command in commands for path in command.viewed),
        written=(*(path for command in commands for path in command.written), *patched),
    )


def _command_lines(arguments: dict[str, object]) -> list[str]:
    line = arguments.get("command", arguments.get("cmd"))
    if isinstance(line, list):
        line = shlex.join(map(str, line))
    if isinstance(line, str):
        return [line]
    return [json.loads(quoted, strict=False) for quoted in _SCRIPTED_COMMAND.findall(_text_of(arguments))]


def _kind_of(programs: Iterable[str]) -> Kind:
    loud = set(programs) - _QUIET_PROGRAMS
    if not loud or loud.difference(*_PROGRAMS_BY_KIND.values()):
        return Kind.RUN
    return next(kind for kind, known in _PROGRAMS_BY_KIND.items() if not loud.isdisjoint(known))


def _text_of(arguments: dict[str, object]) -> str:
    return "\n".join(_strings(arguments))


def _strings(value: object) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict | Sequence):
            pending += reversed(item.values() if isinstance(item, dict) else item)
