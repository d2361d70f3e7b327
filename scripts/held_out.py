"""Print what pruning does to folders of logs when nothing about it was learned from the session being scored.

    pip install lightgbm
    python -m scripts.held_out LOG_OR_FOLDER... [--sources TSV]... [--apart REPOSITORY]... [--choose] [--fold-when WHEN]

The repositories are dealt into groups. Each session is replayed as `trimtab replay` does it, with a judge that was
fitted on the other groups. With and without trimtab, the agent compacts no later than it does by default today. Each
log or folder that is named gets a row, and the repositories named with `--apart` get a further one.

With `--choose`, several values of the schedule's constants are tried, and each group is scored with the values that did
best on the other groups. The values that did best on all groups are named too, and those are the ones to ship.

A session's repository is its working folder, unless `--sources` names a table with the columns `file` and `repo`.
"""

import argparse
import csv
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from scripts import fit_judge
from trimtab.past.sessions import FileSession
from trimtab.pruning.policy import Policy
from trimtab.reports.replay.agent_limit import default_limit_tokens, own_limit_tokens
from trimtab.reports.replay.replaying import EARLIER_TOKENS, Variant, replays
from trimtab.settings.schema import Settings

GROUPS = 4
MISS_WEIGHT = 2  # In choosing constants, one point of `intact` is worth this many points of `bill`.
SCALED_TOGETHER = {
    "the cost of a need": ("need_written_tokens", "need_cached_tokens"),
    "the horizon": ("horizon_base", "horizon_per_step", "horizon_most"),
    "the size of a fold's excerpts": ("usual_excerpts_share", "usual_excerpts_tokens"),
    "the worth that an excerpt needs": ("excerpt_worth",),
}
PRESENT = "the present constants"
EARLIER = "no pruning, and an earlier compaction"
FACTORS = (0.7, 1.4)


class Case(NamedTuple):
    session: FileSession
    folder: str  # This is the argument under which the log was found.
    repository: str
    group: int


class Outcome(NamedTuple):
    case: Case
    plain_cost: float
    pruned_cost: float
    dependent_replies: int
    intact_replies: int


def candidate_policies() -> dict[str, Policy]:
    """By name: the present constants, and those with one group of them lower or higher."""
    present = Policy()
    candidates = {PRESENT: present}
    for (subject, names), factor in product(SCALED_TOGETHER.items(), FACTORS):
        values = {name: getattr(present, name) * factor for name in names}
        candidates[f"{subject} times {factor}"] = structs.replace(present, **values)
    return candidates


def deal(repositories: Sequence[str]) -> list[int]:
    """A group for each session. The repository with the most sessions goes first, each to the smallest group."""
    sizes, group_of = [0] * GROUPS, {}
    for repository, count in Counter(repositories).most_common():
        group_of[repository] = smallest = sizes.index(min(sizes))
        sizes[smallest] += count
    return [group_of[repository] for repository in repositories]


def figures(outcomes: Iterable[Outcome]) -> tuple[float, float]:
    """`bill` and `intact`."""
    _, plain, pruned, dependent, intact = zip(*outcomes, strict=True)
    return sum(pruned) / sum(plain), sum(intact) / sum(dependent) if sum(dependent) else 1


def best_policy(by_policy: Mapping[str, Sequence[Outcome]], without_group: int | None = None) -> str:
    def loss(name: str) -> float:
        bill, intact = figures(outcome for outcome in by_policy[name] if outcome.case.group != without_group)
        return bill - MISS_WEIGHT * intact

    return min(by_policy, key=loss)


def chosen_elsewhere(by_policy: Mapping[str, Sequence[Outcome]]) -> list[Outcome]:
    """Each group's outcomes under the policy that did best on the other groups."""
    for name, outcomes in by_policy.items():
        print("With {}, bill is {:.3f} and intact is {:.3f}.".format(name, *figures(outcomes)))
    chosen = []
    for group in sorted({outcome.case.group for outcome in by_policy[PRESENT]}):
        name = best_policy(by_policy, without_group=group)
        print(f"Group {group + 1} is scored with {name}.")
        chosen += [outcome for outcome in by_policy[name] if outcome.case.group == group]
    print(f"On all groups, the best choice is {best_policy(by_policy)}.\n")
    return chosen


def replayed(case: Case, settings: Mapping[str, Settings]) -> Iterator[tuple[str, Outcome]]:
    """Older agents went on to a larger prompt than today's do, and a baseline that did so would flatter pruning."""
    session, alone = case.session, Settings(enabled=False)
    limit_tokens = min(filter(None, (own_limit_tokens(session), default_limit_tokens(session))), default=None)
    variants = {name: Variant(one, limit_tokens) for name, one in settings.items()}
    variants[EARLIER] = Variant(alone, min(limit_tokens or EARLIER_TOKENS, EARLIER_TOKENS))
    baseline, *others = replays(session, [Variant(alone, limit_tokens), *variants.values()], lambda: None)
    for name, replay in zip(variants, others, strict=True):
        if baseline.pruned.cost:
            counts = replay.dependent_replies, replay.intact_replies
            yield name, Outcome(case, baseline.pruned.cost, replay.pruned.cost, *counts)


def print_table(title: str, outcomes: Sequence[Outcome], apart: Sequence[str]) -> None:
    rows = defaultdict[str, list[Outcome]](list)
    for outcome in outcomes:
        rows[outcome.case.folder].append(outcome)
        if outcome.case.repository in apart:
            rows[f"{outcome.case.folder}, apart"].append(outcome)
    print(f"\n| {title} | Sessions | `bill` | `intact` | `bill` of the unluckiest |\n|---|---|---|---|---|")
    for name, found in sorted(rows.items()):
        (bill, intact), worst = figures(found), max(one.pruned_cost / one.plain_cost for one in found)
        print(f"| {name} | {len(found)} | {bill:.3f} | {intact:.3f} | {worst:.3f} |")


def repositories_of(sessions: Sequence[FileSession], sources: Sequence[Path]) -> list[str]:
    listed: dict[tuple[str, ...], str] = {}
    for path in sources:
        with path.open(encoding="utf-8-sig", newline="") as table:
            listed |= {Path(row["file"]).parts[-2:]: row["repo"] for row in csv.DictReader(table, delimiter="\t")}
    return [
        listed.get(session.file.path.parts[-2:])
        or listed.get(session.file.path.parts[-1:])
        or session.transcript.project
        or session.facts.agent
        for session in sessions
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--sources", type=Path, metavar="TSV", action="append", default=[])
    parser.add_argument("--apart", metavar="REPOSITORY", action="append", default=[])
    parser.add_argument("--choose", action="store_true", help="also choose the schedule's constants on other sessions")
    parser.add_argument("--fold-when", choices=("pays", "full", "never"), default="pays")
    arguments = parser.parse_args()
    found = [
        (str(folder), session, sample) for folder in arguments.logs for session, sample in fit_judge.read([folder])
    ]
    repositories = repositories_of([session for _, session, _ in found], arguments.sources)
    groups, samples = deal(repositories), [sample for _, _, sample in found]
    cases = [Case(session, folder, repositories[at], groups[at]) for at, (folder, session, _) in enumerate(found)]
    if len(set(groups)) < 2:
        sys.exit("This needs sessions of 25 results or more from at least two repositories.")
    policies = candidate_policies() if arguments.choose else {PRESENT: Policy()}
    by_policy: dict[str, list[Outcome]] = {name: [] for name in (*policies, EARLIER)}
    with tempfile.TemporaryDirectory() as folder:
        for group in sorted(set(groups)):
            print(f"Fitting and replaying group {group + 1}.", file=sys.stderr)
            parameters = fit_judge.fit([sample for sample, own in zip(samples, groups, strict=True) if own != group])
            variants = {}
            for number, (name, policy) in enumerate(policies.items()):
                path = Path(folder, f"{group}-{number}.json")
                fit_judge.write(structs.replace(parameters, policy=policy), path)
                variants[name] = Settings(parameters_file=str(path), fold_when=arguments.fold_when)
            for case in (case for case in cases if case.group == group):
                for name, outcome in replayed(case, variants):
                    by_policy[name].append(outcome)
    earlier = by_policy.pop(EARLIER)
    print_table(
        "With trimtab", chosen_elsewhere(by_policy) if arguments.choose else by_policy[PRESENT], arguments.apart
    )
    print_table(f"Alone, compacting at {EARLIER_TOKENS:,} tokens", earlier, arguments.apart)


if __name__ == "__main__":
    main()
