"""`trimtab search` beside ripgrep, on 1 GB of logs. It needs `rg` on PATH.

The logs are made-up Claude Code sessions of about 2 MB, or copies of the `.jsonl` files in the folder BENCH_LOGS. Eight
of them get a rare word. Each command runs as a process, in turns with the others, and the median of 21 counts. The
files are in the system's cache for both. trimtab keeps no index, so its first search and a repeated one are the same.
"""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from benchmarks.report import TRIMTAB, write_session
from tests.support.logs import claude_row, codex_says

TOTAL_BYTES, ROUNDS, PLANTED_LOGS = 10**9, 21, 8
RARE, CHINESE, COMMON, ABSENT = "zebrafish", "斑马鱼", "file", "quokkafish"


def write_logs(folder: Path) -> None:
    write_session(made_up := folder.with_name("made-up.jsonl"), 0, 280)
    originals = cycle(sorted(Path(real).glob("*.jsonl")) if (real := os.environ.get("BENCH_LOGS")) else [made_up])
    folder.mkdir()
    paths, size_bytes = [], 0
    while size_bytes < TOTAL_BYTES:
        paths.append(Path(shutil.copyfile(next(originals), folder / f"{len(paths)}.jsonl")))
        size_bytes += paths[-1].stat().st_size
    text = f"Where is the {RARE}? {CHINESE}在哪里?"
    for path in paths[:: len(paths) // PLANTED_LOGS][:PLANTED_LOGS]:
        with path.open("r+b") as file:
            row = codex_says("user", text) if b"session_meta" in file.readline() else claude_row("user", "z", "", text)
            file.seek(0, os.SEEK_END)
            file.write(f"\n{json.dumps(row, ensure_ascii=False)}\n".encode())


def timed(command: list[object], environ: dict[str, str]) -> tuple[float, float, int]:
    """The seconds that it took, those of the processors, and the number of lines that it printed."""
    start_s, used_s = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(list(map(str, command)), env=environ, stdin=subprocess.DEVNULL, capture_output=True)
    cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used_s
    return time.perf_counter() - start_s, cpu_s, done.stdout.count(b"\n")


def compare(what: str, ours: list[object], theirs: list[object], environ: dict[str, str], lines: int) -> None:
    assert timed(ours, environ)[2] == lines, what  # This run also writes the bytecode, which an installed package has.
    rounds = [(*timed(ours, environ)[:2], *timed(theirs, environ)[:2]) for _ in range(ROUNDS)]
    our_s, our_cpu_s, their_s, their_cpu_s = map(statistics.median, zip(*rounds, strict=True))
    measured = (
        f"{our_s:.2f} s, {our_s / their_s:.2f} times rg's {their_s:.2f} s (CPU: {our_cpu_s / their_cpu_s:.1f} times)"
    )
    print(f"| `search`, {what} | {measured} | at most 2 times, and under 1 s |", flush=True)


def main(folder: Path) -> None:
    rg = shutil.which("rg") or sys.exit("This benchmark needs ripgrep's `rg` on PATH.")
    environ = {"HOME": str(folder)}
    environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
    write_logs(logs := folder / "logs")
    os.sync()  # Or else the system would write the logs out during the first runs.

    def search(what: str, text: str, lines: int, *options: object) -> None:
        ours = [*TRIMTAB, "search", text, logs, "--json", *options]
        compare(what, ours, [rg, "--fixed-strings", "--ignore-case", text, logs], environ, lines)

    search("a word in 8 logs", RARE, PLANTED_LOGS)
    search("a Chinese word in 8 logs", CHINESE, PLANTED_LOGS)
    search("a word in no log", ABSENT, 0)
    search("the first 100 hits of a common word", COMMON, 100, "--limit", 100)
    subprocess.run([*TRIMTAB, "redact"], env=environ, input=b"a-secret-in-no-log", capture_output=True, check=True)
    search("a word in 8 logs, with a redaction in the store", RARE, PLANTED_LOGS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
