"""`trimtab replay` for people."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Console

from trimtab.cli.terminal import UNKNOWN, print_table, tokens, usd
from trimtab.pruning.reasons import SCHEDULE
from trimtab.reports.replay import Bill, Replay, total

TOP = 15
CAVEAT = "Simulated: the replies are the recorded ones, and the prompt cache is a model of the provider's rules."


class Replayed(NamedTuple):
    name: str
    replay: Replay


def print_replays(out: Console, sessions: Sequence[Replayed]) -> None:
    if len(sessions) > 1:
        _print_sessions(out, sessions)
    _print_totals(out, [replay for _, replay in sessions])
    _print_rewrites(out, sessions)
    if any(replay.is_estimated for _, replay in sessions):
        out.print("Where a log holds no usage, the figures without pruning are estimates too.")
    out.print(CAVEAT)


def _print_sessions(out: Console, sessions: Sequence[Replayed]) -> None:
    headings = (">Rewrites", ">Tokens", ">Pruned", ">Cost", ">Pruned", ">Input cost", "~Session")
    rows = []
    for name, replay in sessions:
        plain, pruned = replay.plain, replay.pruned
        figures = (tokens(plain.tokens), tokens(pruned.tokens), usd(plain.usd), usd(pruned.usd))
        rows.append((str(len(replay.rewrites)), *figures, _change(plain.input_cost, pruned.input_cost), name))
    print_table(out, f"{len(sessions):,} sessions (simulated)", headings, rows)


def _print_totals(out: Console, replays: Sequence[Replay]) -> None:
    plains, pruneds = [replay.plain for replay in replays], [replay.pruned for replay in replays]
    plain, pruned = total(plains), total(pruneds)
    rows = [
        ("Prompt tokens", f"{plain.tokens:,}", f"{pruned.tokens:,}", _change(plain.tokens, pruned.tokens)),
        (
            "Input cost, in uncached tokens",
            f"{plain.input_cost:,.0f}",
            f"{pruned.input_cost:,.0f}",
            _change(plain.input_cost, pruned.input_cost),
        ),
    ]
    before, after = _priced(plains), _priced(pruneds)
    if before is not None and after is not None:
        label = "Cost, with output" if plain.usd is not None else "Cost on known models, with output"
        rows.append((label, usd(before), usd(after), _change(before, after)))
    title = f"{sum(len(replay.steps) for replay in replays):,} requests (simulated)"
    print_table(out, title, ("", ">Without pruning", ">With pruning", ">Change"), rows)


def _print_rewrites(out: Console, sessions: Sequence[Replayed]) -> None:
    rewrites = [rewrite for _, replay in sessions for rewrite in replay.rewrites]
    if not rewrites:
        out.print("Pruning would have made no rewrite.")
    if len(sessions) == 1:
        rows = (
            (str(one.request + 1), str(len(one.cuts)), f"{one.freed_tokens:,}", SCHEDULE.get(one.reason, one.reason))
            for one in rewrites
        )
        print_table(out, "Rewrites", (">Before request", ">Cuts", ">Tokens freed", "~Why"), rows)
    cuts = [cut for rewrite in rewrites for cut in rewrite.cuts]
    title = "What was cut" + (f" (the largest {TOP} of {len(cuts):,}; --json lists all)" if len(cuts) > TOP else "")
    largest = heapq.nlargest(TOP, cuts, key=lambda cut: cut.freed_tokens)
    rows = ((f"{cut.freed_tokens:,}", cut.kind.value, cut.tool, cut.label) for cut in largest)
    print_table(out, title, (">Tokens freed", "How", "~Tool", "~Call"), rows)


def _priced(bills: Sequence[Bill]) -> float | None:
    return total(bill for bill in bills if bill.usd is not None).usd


def _change(before: float, after: float) -> str:
    return f"{after / before - 1:+.1%}" if before else UNKNOWN
