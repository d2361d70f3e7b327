import pytest

from trimtab.formats.dsh.events import Route
from trimtab.hosts.dsh.compaction import CompactionPolicy, ModelPolicy

ROUTE = Route("deepseek-official", "deepseek-flash", context_window=1_000_000, max_tokens=256_000)
HALF = ModelPolicy("deepseek-official", "deepseek-flash", threshold_ratio=0.5)


@pytest.mark.parametrize(
    ("policy", "tokens"),
    [
        (CompactionPolicy(True, 0.8, 65_536), 678_464),  # These are the defaults of DSH 0.2.
        (CompactionPolicy(True, 0.8), 800_000),  # These are the defaults of DSH 0.1.
        (CompactionPolicy(True, 0.8, 65_536, (HALF,)), 500_000),
        (CompactionPolicy(True, 0.8, 65_536, (ModelPolicy("other", "deepseek-flash", 0.5),)), 678_464),
        (CompactionPolicy(True, 0.8, 65_536, (ModelPolicy(HALF.provider, HALF.model, headroom_tokens=0),)), 744_000),
        (CompactionPolicy(False, 0.8, 65_536), None),
        (CompactionPolicy(True, 0.8, 900_000), None),
        (CompactionPolicy(True), None),
    ],
)
def test_the_threshold_is_the_one_that_dsh_works_out(policy, tokens):
    assert policy.threshold_tokens(ROUTE) == tokens
