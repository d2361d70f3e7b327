"""`trimtab report` beside ccusage, and the time and memory of the other commands on costs.

The logs are 175 MB of made-up Claude Code sessions, or those under the folder in BENCH_CLAUDE_DIR (which holds
`projects`). Each command runs as a process, in turns with the others, and the best of 5 counts. The first run starts
without a ledger. Before each later one, a session has gained a request.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks._logs import steps, write_until
from tests.support.logs import START_S, Step, claude_code, jsonl, pi

MB = 10**6
ROUNDS, SESSIONS, STEPS = 5, 175, 140
MEASURED_IN_MEMORY = (("stats",), ("report", "--json", "--details"))
TRIMTAB = (sys.executable, "-m", "trimtab")
CCUSAGE = Path(__file__).parents[1] / ".tools" / "ccusage" / "node_modules" / "@ccusage"


class Run(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: bytes


def run(command: Sequence[object], environ: dict[str, str], given: bytes = b"") -> Run:
    """It needs `wait4`, which Windows lacks."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), env=environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdin.write(given)
    process.stdin.close()
    output = process.stdout.read()
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, command
    peak_mb = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MB
    return Run(time.perf_counter() - start, used.ru_utime + used.ru_stime, peak_mb, output)


def write_session(path: Path, number: int, count: int = STEPS) -> None:
    """Its replies have ids of their own, and its JSON has no spaces, as in real logs. ccusage needs both."""
    lines = []
    start_s = START_S + number * 20_000
    timed = (replace(step, time_s=start_s + 10 * n) for n, step in enumerate(steps(count, seed=number)))
    for row in claude_code(timed, f"session-{number}"):
        if row["type"] == "assistant":
            row["message"]["id"] += f"_{number:020}"
            row["requestId"] = row["message"]["id"].replace("msg", "req")
        lines.append(json.dumps(row, separators=(",", ":")) + "\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines), encoding="utf-8")


def compare(config: Path, environ: dict[str, str]) -> None:
    ccusage = next(CCUSAGE.glob("*/bin/ccusage"))
    ccusage.chmod(0o755)
    growing = config / "projects" / "benchmark" / "growing.jsonl"
    rounds = []
    for _ in range(ROUNDS):
        shutil.rmtree(environ["TRIMTAB_HOME"], ignore_errors=True)
        write_session(growing, SESSIONS, 1)
        first = run([*TRIMTAB, "report", "--json"], environ)
        write_session(growing, SESSIONS, 2)
        later = run([*TRIMTAB, "report", "--json"], environ)
        details = [run([*TRIMTAB, "report", "--json", "--details"], environ) for _ in range(2)]
        rounds.append((first, later, *details, run([ccusage, "claude", "daily", "--json", "--offline"], environ)))
    first, later, first_details, later_details, theirs = map(min, zip(*rounds, strict=True))
    for what, ours, target in (("first run", first, "at most 1"), ("later run", later, "at most 0.4")):
        measured = f"{ours.wall_s:.2f} s, {ours.wall_s / theirs.wall_s:.2f} times ccusage's {theirs.wall_s:.2f} s"
        print(
            f"| `report`, totals by day, {what} | {measured} (CPU: {ours.cpu_s / theirs.cpu_s:.1f} times) | {target} |"
        )
    our_usd = sum(day["cost_usd"] - day["estimated_usd"] for day in map(json.loads, later.output.splitlines()))
    assert json.loads(theirs.output)["totals"]["totalCost"], "ccusage has read nothing, so its time says nothing"
    # Its report by day also counts the echoes of subagents' replies, which its report by session leaves out.
    by_session = run([ccusage, "claude", "session", "--json", "--offline"], environ)
    their_usd = json.loads(by_session.output)["totals"]["totalCost"]
    print(f"| `report`, total cost less its estimates | ${our_usd:,.2f}, and ${their_usd:,.2f} by ccusage | the same |")
    ratio = first_details.wall_s / theirs.wall_s
    measured = f"{first_details.wall_s:.1f} s, {ratio:.1f} times ccusage's; later {later_details.wall_s:.2f} s"
    print(f"| `report`, what each thing cost | {measured} | at most 8.5 |")


def main(folder: Path) -> None:
    config = folder / "claude"
    environ = {"HOME": str(folder), "TRIMTAB_HOME": str(folder / "trimtab"), "CLAUDE_CONFIG_DIR": str(config)}
    environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")  # An installed package has its bytecode.
    # One emoji makes Python store a whole result at four bytes a character, so this is the worst case.
    with_emoji = (Step(step.prompt, step.text, (f"{step.outputs[0]} 🎉",)) for step in steps(10**6))
    large = write_until(folder / "large.jsonl", pi(with_emoji), 300 * MB)
    peaks = [f"{run([*TRIMTAB, *words, large], environ).peak_mb:.0f} MB" for words in MEASURED_IN_MEMORY]
    print(f"| Memory of `stats` and of `report` on one log of 300 MB | {' and '.join(peaks)} | well under 1,100 MB |")
    large.unlink()
    if real := os.environ.get("BENCH_CLAUDE_DIR"):
        shutil.copytree(Path(real) / "projects", config / "projects")
    else:
        for number in range(SESSIONS):
            write_session(config / "projects" / "shop" / f"{number}.jsonl", number)
    os.sync()  # Or else the system would write the logs out during the first runs.
    compare(config, environ)
    given = jsonl([{"session_id": "s", "transcript_path": str(next(config.rglob("*.jsonl")))}])
    status = min(run([*TRIMTAB, "status"], environ, given) for _ in range(2 * ROUNDS))
    print(f"| `trimtab status` | {1000 * status.wall_s:.0f} ms (CPU: {1000 * status.cpu_s:.0f} ms) | 150 ms |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
