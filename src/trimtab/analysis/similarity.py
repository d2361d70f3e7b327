"""Near-copies among many texts, in time that grows with their total length.

Two texts are near-copies when their sets of character bigrams have a Jaccard similarity above `THRESHOLD`. Comparing
every pair would be quadratic. So each text's bigrams are scattered over a bitmap, and the text is filed under short
runs of set bits (a form of MinHash). Only the texts that share most runs are compared: first by their bitmaps, then
exactly. That can miss a pair, rarely; it never invents one.
"""

import re
from array import array
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

THRESHOLD = 0.92
BITMAP_THRESHOLD = 0.91  # It is lower, because bigrams that share a bit make a bitmap a little inexact.
# A run is shared with a probability of about similarity ** RUN_BITS: at the threshold, 6 of 16 are.
RUNS, RUN_BITS = 16, 12
MAX_TEXTS_PER_RUN = 8
MAX_GLANCES, MAX_COMPARISONS = 8, 2  # How many candidates a new text is compared with by bitmap, and exactly.

_BITMAP_BITS, _FACTOR = 11927, 127  # With these primes, few pairs of ASCII characters share a bit.
_ONE = ord("1")
_RUN = re.compile(rb"(?:0*+1){1,%d}" % RUN_BITS)
_RUN_STARTS = range(0, _BITMAP_BITS, _BITMAP_BITS // RUNS + 1)


class _Print(NamedTuple):
    bitmap: int
    bigrams: Sequence[int]


def bigrams(text: str) -> set[int]:
    """Each pair of neighbouring UTF-16 units, as JavaScript counts characters, as one number."""
    words = text.split(" ")
    if len(words) > 2:  # A word that is repeated brings no new pair.
        text = " ".join([words[0], *set(words[1:-1]), words[-1]])
    units = text.encode("utf-16-le", "surrogatepass")
    pairs = set(array("I", units[: len(units) // 4 * 4]))
    pairs.update(array("I", units[2 : 2 + (len(units) - 2) // 4 * 4]))
    return pairs


class NearCopies:
    """Remembers each text that it has seen, so that a growing session pays only for its new ones."""

    def __init__(self) -> None:
        self._prints: dict[str, _Print] = {}
        self._near: dict[str, list[str]] = {}
        self._by_run: dict[int, tuple[str, ...]] = {}

    def newer_copies(self, texts: Sequence[str]) -> dict[int, int]:
        """For each position whose text has a near-copy later on, the position of that copy."""
        for text in texts:
            if text not in self._prints:
                self._add(text)
        newest = {text: at for at, text in enumerate(texts) if len(text) > 1}
        copies = {at: newest[text] for at, text in enumerate(texts) if newest.get(text, at) > at}
        for text, others in self._near.items():
            if text in newest and (copy := max(newest.get(other, -1) for other in others)) > newest[text]:
                copies[newest[text]] = copy
        return copies

    def _add(self, text: str) -> None:
        own, digits = bigrams(text), bytearray(b"0") * _BITMAP_BITS
        for pair in own:
            digits[pair * _FACTOR % _BITMAP_BITS] = _ONE
        bitmap = int(digits, 2)
        self._prints[text] = _Print(bitmap, array("I", own))
        votes = Counter(self._file(text, bytes(digits)))
        likely = (
            other for other, _ in votes.most_common(MAX_GLANCES) if _look_alike(bitmap, self._prints[other].bitmap)
        )
        for other in islice(likely, MAX_COMPARISONS):
            theirs = self._prints[other].bigrams
            shared = len(own.intersection(theirs))
            if shared > THRESHOLD * (len(own) + len(theirs) - shared):
                self._near.setdefault(text, []).append(other)
                self._near.setdefault(other, []).append(text)

    def _file(self, text: str, digits: bytes) -> list[str]:
        """Return the texts that were filed under the same runs, once for each run."""
        found: list[str] = []
        for start in _RUN_STARTS:
            if run := _RUN.match(digits, start):
                key = hash((start, run[0]))
                filed = self._by_run.get(key, ())
                self._by_run[key] = (text, *filed[: MAX_TEXTS_PER_RUN - 1])
                found += filed
        return found


def _look_alike(one: int, other: int) -> bool:
    return (one & other).bit_count() > BITMAP_THRESHOLD * (one | other).bit_count()
