"""Which of the agents' own files hold a text. trimtab never writes those, so a person must hear of them."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from trimtab.context.redaction import Redaction, Redactor
from trimtab.context.secret_pieces import BLOCK_BYTES, counted
from trimtab.formats.logs.unreadable import ZSTD_MAGIC
from trimtab.past.agent_folders import usual_folders

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PIECE_BYTES = 4 << 20
OVERLAP_BYTES = 1 << 17  # The longest secret fits in here, with its escapes.
MAX_NEEDLES = 12
# An agent reads these into every session, so a secret in one of them keeps coming back.
RULES_FILES = (
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "GEMINI.md",
    "QWEN.md",
    ".claude/CLAUDE.md",
)


def files_holding(text: str, environ: Mapping[str, str], projects: Iterable[str] = ()) -> list[Path]:
    """It looks through the agents' logs, histories and rules, and the rules of these projects. Raises `Refusal`."""
    redactor, needles = Redactor([Redaction.of(text)]), _needles(text)
    paths = dict.fromkeys(file for place in _places(environ, projects) for file in _files(place))
    return [path for path in paths if _holds(path, needles, redactor)]


def _places(environ: Mapping[str, str], projects: Iterable[str]) -> Iterator[Path]:
    folders = usual_folders(environ)
    (data,) = folders.pop("opencode")  # It also holds copies of whole repositories.
    yield from (folder for own in folders.values() for folder in own)
    claude, codex = folders["claude-code"][0].parent, folders["codex"][0].parent
    yield from (claude / name for name in ("history.jsonl", "file-history", "paste-cache", "plans", "rules"))
    yield from (codex / "history.jsonl", *codex.glob("*.sqlite*"))
    config = Path(environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "opencode")  # noqa: PTH111
    yield from (data / "storage", data / "tool-output", *data.glob("*.db*"))
    yield from folders["copilot-cli"][0].parent.glob("*.db*")
    homes = [config, *(own[0].parent for own in folders.values())]
    above_projects = (folder for project in projects for folder in (Path(project), *Path(project).parents))
    yield from (folder / name for folder in (*homes, *above_projects) for name in RULES_FILES)


def _files(place: Path) -> Iterator[Path]:
    inside = (Path(parent, name) for parent, _, names in os.walk(place) for name in sorted(names))
    return filter(os.path.isfile, (place, *inside))  # To open a pipe would wait for ever.


def _needles(text: str) -> list[bytes]:
    """Logs can run to gigabytes, so only what holds one of these parts of the text is searched in full."""
    letters = counted(text.encode(errors="surrogatepass"))
    if not letters.isascii():
        return [b""]  # JSON may have escaped any of it.
    # A line break adds a letter where JSON has escaped it, so no needle reaches across one.
    lines = [counted(line.encode()) for line in text.splitlines()]
    needles = [
        line[at : at + BLOCK_BYTES] for line in lines for at in range(0, len(line) - BLOCK_BYTES + 1, BLOCK_BYTES)
    ]
    return needles[:: len(needles) // MAX_NEEDLES + 1] or [max(lines, key=len)]


def _holds(path: Path, needles: list[bytes], redactor: Redactor) -> bool:
    with suppress(OSError, EOFError, zstd.ZstdError), path.open("rb") as raw:
        file = zstd.ZstdFile(raw) if raw.peek(len(ZSTD_MAGIC)).startswith(ZSTD_MAGIC) else raw
        data = b""
        while piece := file.read(PIECE_BYTES):
            data = data[-OVERLAP_BYTES:] + piece
            letters = counted(data)
            if any(needle in letters for needle in needles) and redactor.found(data.decode(errors="replace")):
                return True
    return False
