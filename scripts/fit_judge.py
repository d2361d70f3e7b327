"""Fit the local judge on agents' logs, and write src/trimtab/pruning/judge.json.

    pip install lightgbm scikit-learn
    python -m scripts.fit_judge LOG_OR_FOLDER... [--validate SOURCES.tsv]

At sampled moments of each session, each line and name of an earlier result gets a label: whether the model went on
to write it. No person or model labels anything. Only thresholds and weights are written, never text from a log.

`--validate` takes a table with the columns `file` and `repo`. It writes nothing, and prints the AUC on each
repository and each agent of a judge that was fitted without it.
"""

import argparse
import csv
import math
import os
import random
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import msgspec
import numpy
from sklearn.metrics import roc_auc_score

from trimtab.context.log import Log, Request
from trimtab.context.message import Message, Role
from trimtab.hosts.files.discovery import candidates
from trimtab.hosts.files.sessions import FileSession, read_sessions
from trimtab.pruning import pieces
from trimtab.pruning.features import ResultFeatures, focus_of
from trimtab.pruning.holdings import FactCounts, words_of
from trimtab.pruning.judge import LINE_FEATURES, NAME_FEATURES
from trimtab.pruning.ledger import ResultIndex
from trimtab.pruning.trees import DEPTH, TESTS, Tree
from trimtab.settings.schema import Settings
from trimtab.store.sessions import Store

PARAMETERS = Path(__file__).parents[1] / "src" / "trimtab" / "pruning" / "judge.json"
FEATURES = {"lines": LINE_FEATURES, "names": NAME_FEATURES}

MIN_RESULTS = 25  # in a session
MIN_RESULT_CHARS = 300
UNUSED_SHARE = 0.08  # of the facts that were never used, this share is sampled
FADE_STEPS = 50  # a use this far ahead counts for 1/e
SHOWN_AGAIN_SHARE = 0.3  # of a use that came after the fact was shown again
OLDER_COPY_WEIGHT = 0.3  # pruning mostly decides about the latest copy of a fact
LABEL_SCALE = 1.7  # makes up for the fading, on average
TREES = 100

# Directions that are known beforehand keep the trees from learning the accidents of a small corpus.
FALLING = """age turns_since steps_since_edit session_output_tokens chars replies_since_file lines_to_focus
    lines_to_quote"""
RISING = """said_name_share said_line_share said_names topic near_topic wide_topic goal asked near_said copies repeats
    name_topic name_goal name_heat name_copies name_repeats"""


class Example(NamedTuple):
    model: str  # a key of FEATURES
    row: Sequence[float]
    label: float
    weight: float


class Future:
    """Where each fact of a session occurs."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages, self._places = messages, defaultdict[str, list[int]](list)
        self._steps, self._taken = list[int](), list[int]()
        step, shown, said = 0, set[str](), set[str]()
        for at, message in enumerate(messages):
            found = pieces.facts(words_of(message))
            for fact in found:
                self._places[fact].append(at)
            step += message.role is Role.ASSISTANT
            self._steps.append(step)
            self._taken.append(len((found & shown) - said))
            (shown if message.role is Role.TOOL else said).update(found)

    def label(self, fact: str, now: int) -> float:
        """A reply that takes many facts fails once, so they share its weight in part."""
        places = self._places[fact]
        for count, at in enumerate(places[bisect_left(places, now) :]):
            if self._messages[at].role is Role.ASSISTANT:
                fade = math.exp((self._steps[now] - self._steps[at]) / FADE_STEPS)
                share = (SHOWN_AGAIN_SHARE if count else 1) / math.sqrt(self._taken[at] or 1)
                return min(LABEL_SCALE * fade * share, 1)
            if self._messages[at].role is not Role.TOOL:
                break
        return 0

    def is_latest_copy(self, fact: str, origin: str, now: int) -> bool:
        count = bisect_left(self._places[fact], now)
        return not count or self._messages[self._places[fact][count - 1]].origin == origin


def examples(recorded: Log) -> Iterator[Example]:
    messages = [entry for entry in recorded.entries if isinstance(entry, Message)]
    if sum(message.role is Role.TOOL for message in messages) < MIN_RESULTS:
        return
    log, future, dice, now = Log(), Future(messages), random.Random(0), 0
    ledger, holdings = ResultIndex(log), FactCounts(log)
    for entry in recorded.entries:
        log.append(entry)
        now += isinstance(entry, Message)
        if not isinstance(entry, Request) or now == len(messages):
            continue
        ledger.follow()
        holdings.follow()
        focus = focus_of(ledger)
        for result in log.surface:
            output = ledger.outputs.get(result.origin)
            age = ledger.age(output) if output else 0
            if output and age and len(result.text) >= MIN_RESULT_CHARS and dice.random() < 2 / (age + 2):
                sheet = ResultFeatures(output, result.text, ledger, holdings, focus)
                yield from _sample(sheet, result.origin, future, now, dice)


def _sample(sheet: ResultFeatures, origin: str, future: Future, now: int, dice: random.Random) -> Iterator[Example]:
    lines = [("lines", line, at) for at, line in enumerate(sheet.contents) if len(line) >= pieces.MIN_QUOTE_CHARS]
    for model, fact, at in [*lines, *(("names", name, sheet.home(name)) for name in sheet.places)]:
        label = future.label(fact, now)
        if fact not in sheet.said and (label or dice.random() < UNUSED_SHARE):
            row = (*sheet.row, *sheet.line_row(at), *(sheet.name_row(fact) if model == "names" else ()))
            weight = 1 if future.is_latest_copy(fact, origin, now) else OLDER_COPY_WEIGHT
            yield Example(model, row, label, weight if label else weight / UNUSED_SHARE)


def fit(model: str, sample: Sequence[Example]) -> lightgbm.Booster:
    _, rows, labels, weights = zip(*(example for example in sample if example.model == model), strict=True)
    options = {
        "objective": "cross_entropy",
        "max_depth": DEPTH,
        "num_leaves": TESTS + 1,
        "learning_rate": 12 / TREES,
        "min_sum_hessian_in_leaf": 10,
        "lambda_l2": 50,
        "feature_fraction": 0.4,
        "monotone_constraints": [(name in RISING.split()) - (name in FALLING.split()) for name in FEATURES[model]],
        "max_bin": 31,
        "num_threads": 1,
        "verbose": -1,
    }
    return lightgbm.train(
        options, lightgbm.Dataset(numpy.array(rows, float), list(labels), weight=list(weights)), TREES
    )


def parameters(sample: Sequence[Example]) -> bytes:
    """JSON, with one tree on each line."""
    forests = []
    for model, features in FEATURES.items():
        roots = (tree["tree_structure"] for tree in fit(model, sample).dump_model()["tree_info"])
        trees = b",\n".join(msgspec.json.encode(_tree(root, features)) for root in roots)
        forests.append(b'"%s": [\n%s\n]' % (model.encode(), trees))
    return b"{%s}\n" % b", ".join(forests)


def _tree(root: dict[str, Any], features: Sequence[str]) -> Tree:
    tree, pending = Tree([None] * TESTS, [0.0] * (TESTS + 1)), [(0, root)]
    while pending:
        at, node = pending.pop()
        if at >= TESTS:
            tree.leaves[at - TESTS] = round(node["leaf_value"], 3)
        elif "leaf_value" in node:  # a missing test is never passed
            pending.append((2 * at + 1, node))
        else:
            tree.tests[at] = (features[node["split_feature"]], round(node["threshold"], 4))
            pending += (2 * at + 1, node["left_child"]), (2 * at + 2, node["right_child"])
    return tree


def validate(groups: dict[str, list[Example]]) -> None:
    for name, held_out in sorted(groups.items()):
        rest = [example for other, sample in groups.items() if other != name for example in sample]
        figures = []
        for model in FEATURES:
            _, rows, labels, weights = zip(*(example for example in held_out if example.model == model), strict=True)
            scores = fit(model, rest).predict(numpy.array(rows, float))
            figures.append(f"{roc_auc_score(numpy.array(labels) > 0, scores, sample_weight=weights):.2f}")
        print(f"| {name} | {' | '.join(figures)} |", flush=True)


def read(paths: Sequence[Path]) -> Iterator[tuple[FileSession, list[Example]]]:
    def complain(path: Path, error: Exception) -> None:
        print(f"{path}: {error}", file=sys.stderr)

    found = sorted(candidates(paths, os.environ), key=lambda candidate: candidate.path)
    for sessions in read_sessions(found, Settings(), Store(None), complain, lambda _: None):
        yield from ((session, sample) for session in sessions if (sample := list(examples(session.log))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--validate", type=Path, metavar="TSV")
    arguments = parser.parse_args()
    samples = list(read(arguments.logs))
    if not arguments.validate:
        PARAMETERS.write_bytes(parameters([example for _, sample in samples for example in sample]))
        return
    with arguments.validate.open(encoding="utf-8-sig") as table:
        repositories = {Path(row["file"]).name: row["repo"] for row in csv.DictReader(table, delimiter="\t")}
    by_repository, by_agent = defaultdict[str, list[Example]](list), defaultdict[str, list[Example]](list)
    for session, sample in samples:
        by_repository[repositories[session.file.path.name]] += sample
        by_agent[session.facts.agent] += sample
    print("| Left out | AUC, lines | AUC, names |")
    validate(by_repository)
    validate(by_agent)


if __name__ == "__main__":
    main()
