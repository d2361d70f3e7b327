"""What a shell command does. Only a command that is understood in full counts as a read."""

import functools
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_COMMAND_CHARS = 20_000  # a longer command is not parsed, and counts as an effect

VIEWERS = frozenset({"cat", "nl", "head", "tail", "sed", "tac"})
_SHELLS = frozenset({"bash", "sh", "zsh", "/bin/bash", "/bin/sh", "/bin/zsh"})
# Anything else in the tree is a doubt: redirects, substitutions, variables, loops, functions, background jobs.
_PLAIN_NODES = frozenset(
    {"program", "list", "pipeline", "command", "command_name", "comment", "&&", "||", "|", ";", '"'}
    | {"word", "number", "string", "string_content", "raw_string", "concatenation"}
)
# The parser and the shell disagree on where a word ends around these two.
_ODD_SPACE, _JOINED_LINE = re.compile(r"[\0\r\v\f]"), re.compile(r"\\\n(?<=\S\\\n)")
_HERE_DOCUMENT = re.compile(r"""(?<!<)(<< ?['"](\w++)['"][^\n<]*+\n)(?:(?!\2$)[^\n]*+\n)*+(\2)$""", re.MULTILINE)
_EXPANDS = re.compile(r"[{`$\n]")
_QUOTES = re.compile(r"""['"\\]""")
_SIMPLY_QUOTED = re.compile(r"""'[^']*'|"[^"\\]*(?:\\[^"\\][^"\\]*)*["]""")  # Nothing is escaped, and `shlex` is slow.
_SED_ADDRESS = r"(?:\d+|\$|/(?:[^/\\\[\n]|\\.|\[[^]/\n]+\])*/)"
_SED_PRINT = rf"\s*(?:{_SED_ADDRESS}(?:,(?:{_SED_ADDRESS}|\+\d+))?)?\s*[pq=]\s*"
_SED_SCRIPT = re.compile(rf"{_SED_PRINT}(?:;{_SED_PRINT})*;?")
_GIT_READS = frozenset(
    {"diff", "log", "show", "status", "blame", "grep", "ls-files", "ls-tree", "rev-parse", "rev-list", "merge-base"}
    | {"shortlog", "describe", "cat-file", "show-ref", "diff-tree"}
)
_GIT_LISTINGS = frozenset({"-a", "-r", "-v", "-vv", "--all", "--list", "--show-current"})

Rule = Callable[[Sequence[str]], bool]


class Command(Struct, frozen=True):
    reads_only: bool
    programs: tuple[str, ...] = ()  # the first of each pipeline; git comes with its subcommand
    viewed: tuple[str, ...] = ()  # files whose text is printed
    written: tuple[str, ...] = ()  # files that it plainly changes; there may be others


def parse(command: str) -> Command:
    if len(command) > MAX_COMMAND_CHARS:
        return Command(reads_only=False)
    # A here-document is a doubt whatever it holds, and its text is slow to parse.
    command, here_documents = _HERE_DOCUMENT.subn(r"\1\3", command) if "<<" in command else (command, 0)
    root = _parser().parse(command.encode(errors="replace")).root_node
    plain = not here_documents and not root.has_error
    plain = plain and not _ODD_SPACE.search(command) and not _JOINED_LINE.search(command)
    programs, viewed, written = list[str](), list[str](), list[str]()
    pending = [root]
    while pending:
        node = pending.pop()
        kind, children = node.type, node.children
        # Once the command is in doubt, only nodes with children can still tell a program or a path.
        pending += reversed(children) if plain else [child for child in reversed(children) if child.child_count]
        plain = plain and kind in _PLAIN_NODES and not (kind == "word" and _EXPANDS.search(_text(node)))
        if kind == "file_redirect" and children[0].type in (">", ">>"):
            written += (path for path in _words(children[1:2]) if not path.startswith("/dev/"))
        if kind != "command" or (program := next(words := _words(children), None)) is None:
            continue
        # To unquote a long script is slow, and the arguments of an unknown program tell nothing.
        arguments = list(words) if program in _RULES or program in _SHELLS else []
        if program in _SHELLS and len(arguments) == 2 and arguments[0] in ("-c", "-lc"):
            inner = parse(arguments[1])
            plain &= inner.reads_only
            programs, viewed, written = (
                [*programs, *inner.programs],
                [*viewed, *inner.viewed],
                [*written, *inner.written],
            )
            continue
        plain &= program in _RULES and _RULES[program](arguments)
        if node.prev_sibling is None or node.prev_sibling.type != "|":
            programs.append(" ".join(["git", *_git_words(arguments)[:1]]) if program == "git" else program)
        operands = [word for word in arguments if not word.startswith("-") and not word.isdigit()]
        if program == "sed" and any(word.startswith(("-i", "--in-place")) for word in arguments):
            written += operands[-1:]
        elif program in VIEWERS:
            viewed += operands[1:] if program == "sed" else operands
    return Command(plain and bool(programs), tuple(programs), tuple(viewed), tuple(written))


@functools.cache
def _parser() -> "Parser":
    import tree_sitter_bash  # A search and the totals of a report parse no command, and start sooner without these.
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _words(nodes: Sequence["Node"]) -> Iterator[str]:
    """Words as the program gets them. One that cannot be unquoted, or that runs a command, stays as it is written."""
    for text in (_text(node) for node in nodes if node.type != "variable_assignment"):
        if not _QUOTES.search(text):
            yield text
        elif _SIMPLY_QUOTED.fullmatch(text):
            yield text[1:-1]
        elif text.startswith('"$('):
            yield text
        else:
            try:
                yield from shlex.split(text)
            except ValueError:
                yield text


def _without(letters: str = "", *options: str) -> Rule:
    """A program that only reads unless it has one of these options. A long option may be abbreviated."""

    def is_barred(word: str) -> bool:
        if word.startswith("--"):
            return len(word) > 2 and any(option.startswith(word.partition("=")[0]) for option in options)
        return word.startswith("-") and any(letter in word for letter in letters)

    return lambda arguments: not any(map(is_barred, arguments))


def _sed(arguments: Sequence[str]) -> bool:
    """Scripts can write and run things, so only those that print ranges of lines pass."""
    options = {word for word in arguments if word.startswith("-")}
    script = next((word for word in arguments if word not in options), "")
    return options <= {"-n", "-E", "-r", "-nE", "--quiet"} and bool(_SED_SCRIPT.fullmatch(script))


def _find(arguments: Sequence[str]) -> bool:
    return not any(word.startswith(("-exec", "-ok", "-delete", "-fprint", "-fls")) for word in arguments)


def _git_words(arguments: Sequence[str]) -> Sequence[str]:
    while arguments and arguments[0] in ("-C", "--no-pager"):
        arguments = arguments[2 if arguments[0] == "-C" else 1 :]
    return arguments


def _git(arguments: Sequence[str]) -> bool:
    subcommand, *rest = _git_words(arguments) or [""]
    if subcommand in ("branch", "remote", "tag"):
        return set(rest) <= _GIT_LISTINGS
    runs_nothing = _without("O", "--output", "--ext-diff", "--open-files-in-pager", "--textconv", "--filters")
    return subcommand in _GIT_READS and runs_nothing(rest)


_HARMLESS = (
    "cat nl head tail tac ls wc grep egrep fgrep cut tr diff cmp comm stat du pwd cd echo which basename dirname "
    "realpath readlink jq column od true"
)
_RULES: dict[str, Rule] = dict.fromkeys(_HARMLESS.split(), _without()) | {
    "sed": _sed,
    "find": _find,
    "git": _git,
    "rg": _without("", "--pre", "--hostname-bin"),
    "fd": _without("xX", "--exec", "--exec-batch"),
    "sort": _without("o", "--output", "--compress-program"),
    "tree": _without("oR"),
    "file": _without("C", "--compile"),
    "printf": _without("v"),
    "uniq": lambda arguments: all(re.fullmatch("-[a-z]+", word) for word in arguments),  # a second operand is written
}
