"""A fold keeps more lines for a model that edits from memory."""

import pytest

from tests.pruning.test_folds import folded, folding
from tests.support.build import call
from tests.support.pruning import prose
from trimtab.context.prices import CachePrices

FREE_HITS = CachePrices(hit=0, write=1.25, ttl_s=300)  # With these, no fold pays until the cache is cold.


def kept_lines(model, habit):
    """The model edits one file in each of eight turns. Return how many lines of another file the fold then keeps."""
    loop, lines = folding(model=model, cache=FREE_HITS, min_chars_to_prune=10**9), prose(1, 8).split("\n")
    loop.read("\n".join(lines), "totals.py")
    for line in lines:
        loop.end_turn()
        loop.idle(5)
        if habit != "edits from memory":
            loop.run(
                call("context_restore", id="x") if habit == "restores" else call("read", file_path="totals.py"), line
            )
        loop.run(call("Edit", file_path="totals.py", old_string=line, new_string="pass"), "ok")
    other = prose(2, 1500)
    loop.read(other, "ledger.py")
    loop.run(call("Edit", file_path="ledger.py", old_string="x", new_string="y"), "ok")
    text = folded(loop).text
    return sum(line in text for line in other.split("\n"))


@pytest.mark.parametrize("habit", ["edits from memory", "restores"])
def test_a_fold_keeps_more_for_a_model_that_has_reached_back(habit):
    assert kept_lines("claude-sonnet-4-6", habit) > kept_lines("claude-sonnet-4-6", "reads again") + 30


def test_the_past_says_nothing_about_gpt():
    assert kept_lines("gpt-5.6", "edits from memory") == pytest.approx(kept_lines("gpt-5.6", "reads again"), rel=0.1)
