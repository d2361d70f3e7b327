"""Boosted trees, evaluated in plain Python at a few microseconds a row.

Walking a hundred trees for each row would be slow. So all the tests that a row passes are collected in one integer,
with one byte for each tree and one bit for each of its tests. A feature's value selects its share of those bits by a
binary search among the feature's thresholds, and each byte then selects its tree's leaf from a table.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, repeat
from operator import getitem

from msgspec import Struct

DEPTH = 3  # A tree of this depth has seven tests, which fit in one byte.
TESTS: int = 2**DEPTH - 1

Columns = Mapping[str, Sequence[float]]  # Each feature has one value for each row.


class Tree(Struct, array_like=True):
    """Test `n` leads to `2n + 1`, or to `2n + 2` if its feature is above its threshold. Leaves follow the tests."""

    tests: list[tuple[str, float] | None]
    leaves: list[float]  # These are log odds.


class Forest:
    def __init__(self, trees: Sequence[Tree]) -> None:
        bits = defaultdict[str, list[tuple[float, int]]](list)
        for number, tree in enumerate(trees):
            for at, test in enumerate(tree.tests):
                if test:
                    feature, threshold = test
                    bits[feature].append((threshold, 1 << (8 * number + at)))
        self._thresholds = {feature: sorted(threshold for threshold, _ in tests) for feature, tests in bits.items()}
        # A value that is above the first n thresholds of its feature passes the tests in the nth of these.
        self._passed = {
            feature: list(accumulate((bit for _, bit in sorted(tests)), initial=0)) for feature, tests in bits.items()
        }
        self._leaves = [[tree.leaves[leaf] for leaf in _LEAF_BY_BYTE] for tree in trees]

    def probabilities(self, shared: Mapping[str, float], columns: Columns, count: int) -> list[float]:
        """One probability for each of `count` rows. The `shared` features have the same value in all of them."""
        passed_by_all = 0
        for feature in shared.keys() & self._passed.keys():
            passed_by_all += self._passed[feature][bisect_left(self._thresholds[feature], shared[feature])]
        shares: list[Iterable[int]] = [repeat(passed_by_all, count)]
        for feature in columns.keys() & self._passed.keys():
            ranks = map(bisect_left, repeat(self._thresholds[feature]), columns[feature])
            shares.append(map(self._passed[feature].__getitem__, ranks))
        leaves, size = self._leaves, len(self._leaves)
        log_odds = (sum(map(getitem, leaves, sum(row).to_bytes(size, "little"))) for row in zip(*shares, strict=True))
        return [1 / (1 + math.exp(-value)) for value in log_odds]


def _leaf(byte: int) -> int:
    at = 0
    while at < TESTS:
        has_passed = byte >> at & 1
        at = 2 * at + 1 + has_passed
    return at - TESTS


_LEAF_BY_BYTE = [_leaf(byte) for byte in range(2**TESTS)]
