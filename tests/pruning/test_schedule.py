from itertools import pairwise

import pytest

from tests.support.build import call, injected, listing, person, reply
from tests.support.pruning import SHORT_CACHE, Loop, code, prose
from trimtab.context.change import Change, Reason
from trimtab.context.check import HostCapabilities
from trimtab.context.entries import Measurement
from trimtab.context.message import Reasoning
from trimtab.context.prices import CachePrices
from trimtab.context.usage import Usage
from trimtab.pruning.judge import scores
from trimtab.pruning.reasons import SCHEDULE


@pytest.mark.parametrize("lines", [170, 300, 800])
@pytest.mark.parametrize("output", [prose, code, listing])
def test_fourteen_large_reads_end_a_quarter_smaller_with_the_newest_whole(output, lines):
    loop = Loop(soft_limit=25000, capabilities=HostCapabilities(keeps_roles=False))
    reads = [loop.read(output(f"file{'abcdefghijklmn'[n]}", lines)) for n in range(14)]
    loop.send()
    assert loop.sizes[-1] < 0.75 * sum(read.tokens for read in reads)
    assert all(map(loop.is_whole, reads[-2:]))
    assert any(f"[trimtab {read.origin} " in (loop.shown(read) or "") for read in reads)
    assert 1 <= len(loop.rewrites) <= 3


@pytest.mark.parametrize(
    ("limit", "least_steps"),
    [({"soft_limit": 30000}, 5), ({"window": 40000}, 3), ({"window": 40000, "soft_limit": "100%"}, 3)],
)
def test_over_the_limit_one_batch_makes_room_for_many_requests(limit, least_steps):
    """All of this output is valuable, so a batch at the window settles for less room."""
    loop = Loop(**limit)
    for n in range(40):
        loop.read(code(n, 150))
    assert 0 < len(loop.rewrites) <= 5 and min(b - a for a, b in pairwise(loop.rewrites)) >= least_steps
    assert max(loop.sizes) < 40000


def test_below_the_limit_no_rewrite_is_made_that_would_not_pay():
    loop = Loop()
    for n in range(30):
        loop.read(prose(n))
    assert not loop.rewrites and loop.reason == "would_not_pay"


def test_a_rewrite_that_pays_is_made_below_the_limit_and_does_pay():
    loop = Loop(SHORT_CACHE)
    loop.idle(10)
    loop.run(call("bash", command="make"), listing("build", 2000))
    loop.idle(2)
    assert loop.send() and loop.reason == "pays"
    loop.idle(10)
    assert loop.session.savings().net_tokens > 0


def test_a_paying_rewrite_leaves_the_cached_start_alone():
    loop = Loop(SHORT_CACHE, never_prune_tools="keep")
    early = loop.run(call("bash", command="make"), listing("early", 30))
    loop.run(call("keep"), prose(0, 2000))
    loop.idle(3)
    late = loop.run(call("bash", command="make"), listing("late", 2000))
    loop.idle(3)
    assert loop.is_whole(early) and not loop.is_whole(late)


@pytest.mark.parametrize(("pause_s", "reason"), [(10, "would_not_pay"), (301, "cache_cold")])
def test_a_cold_cache_makes_a_rewrite_free(pause_s, reason):
    loop = Loop(CachePrices(0.1, 50, 300), never_prune_tools="keep")
    loop.step((call("bash", command="make"), listing("build", 100)), (call("keep"), prose(0, 1000)))
    loop.idle(3)
    assert bool(loop.send(pause_s)) == (pause_s > 300) and loop.reason == reason


def test_a_session_that_pauses_waits_longer_for_a_rewrite_that_pays():
    def first_rewrite(pause_s):
        loop = Loop(SHORT_CACHE)
        loop.idle(20)
        loop.send(pause_s)
        for n in range(60):
            loop.step((call("bash", command=f"make {n}"), listing(f"part{n}", 150)), said=prose(n, 20))
        return loop.rewrites[0]

    assert first_rewrite(299) < first_rewrite(301)


def test_an_unknown_window_is_no_reason_to_cut():
    loop = Loop(model="a-model-that-no-table-lists")
    for n in range(10):
        loop.read(prose(n, 1000))
    assert not loop.rewrites and loop.reason == "window_unknown"


def test_the_measured_prompt_counts_against_the_limit():
    loop = Loop(soft_limit=30000)
    for n in range(8):
        loop.read(prose(n))
    assert not loop.rewrites
    loop.session.extend([Measurement(len(loop.log.requests) - 1, Usage(uncached=33000))])
    assert loop.send() and loop.reason == "over_limit"


def test_the_limit_is_a_share_of_what_the_input_may_use():
    loop = Loop()
    loop.session.facts.learn(window_tokens=20000)  # the model's own window is far larger
    for n in range(20):
        loop.read(prose(n, 100))
    assert max(loop.sizes) < 20000


def test_mostly_prose_gets_a_plain_report_and_no_rewrite():
    loop = Loop(window=20000)
    for n in range(15):
        loop.session.extend([person(prose(n))])
        loop.read("nothing here")
    assert not loop.rewrites and not loop.session.problems
    assert SCHEDULE[loop.reason] == "Nothing is left that pruning may cut."
    assert not loop.prune_now()


def test_a_result_that_cannot_fit_is_cut_before_it_is_seen_and_its_small_neighbour_is_not():
    loop = Loop(window=20000)
    small, huge = loop.step((call("read", path="a"), code(0, 30)), (call("read", path="b"), listing("huge", 5000)))
    loop.send()
    assert loop.reason == "over_window" and loop.sizes[-1] < 20000
    assert loop.is_whole(small) and not loop.is_whole(huge)


def test_a_new_result_that_can_fit_is_shown_whole():
    loop = Loop(window=20000)
    before = loop.read(prose(0, 700))
    newest = loop.read(prose(1, 1000))
    loop.send()
    assert loop.is_whole(newest) and not loop.is_whole(before)


@pytest.mark.parametrize("binds", [False, True])
def test_lost_reasoning_counts_as_a_cost_of_a_rewrite(binds):
    loop = Loop(SHORT_CACHE, capabilities=HostCapabilities(binds_reasoning=binds), drop_old_reasoning=False)
    loop.idle(8)
    for n in range(5):
        loop.run(call("bash", command="make"), "ok", blocks=[Reasoning(prose(n))])
    loop.run(call("bash", command="make"), listing("build", 500))
    loop.run(call("bash", command="make"), "ok", blocks=[Reasoning("Nearly there.")])
    loop.idle(6)
    assert bool(loop.rewrites) != binds


def test_a_hosts_own_small_changes_do_not_put_off_a_batch():
    loop = Loop(soft_limit=20000)
    for n in range(12):
        note = injected("It is noon.")
        loop.session.extend([note, Change(batch=f"host{n}", reason=Reason.HOST, span=(note.id,), messages=())])
        loop.read(prose(n))
    assert loop.rewrites


def test_the_same_history_gives_the_same_batch():
    loop = Loop()
    for n in range(12):
        loop.read(code(n) if n % 2 else prose(n))
    first = loop.session.dry_run().changes
    loop.session.reload(loop.log)
    assert first and [change.messages for change in first] == [c.messages for c in loop.session.dry_run().changes]


@pytest.mark.parametrize("options", [{}, {"soft_limit": 2000}])
def test_the_results_scored_grow_with_the_steps_and_not_with_their_square(monkeypatch, options):
    scored, sheet = [], scores.ResultFeatures
    monkeypatch.setattr(scores, "ResultFeatures", lambda *arguments: scored.append(1) or sheet(*arguments))
    loop = Loop(SHORT_CACHE, **options)
    for n in range(300):
        loop.run(call("bash", command=f"make {n}"), prose(n, 12), said=prose(-n, 4))
    loop.session.extend([reply("Done.")])
    assert 0 < len(scored) < 10 * 300


def test_a_prompt_that_only_might_not_fit_costs_no_recent_result():
    loop = Loop(window=40000)
    loop.session.extend([person(prose(0, 2350))])
    reads = [loop.read(prose(n, 20)) for n in range(5)]
    loop.send()
    assert 0.8 * 40000 < loop.sizes[-1] < 0.9 * 40000 and all(map(loop.is_whole, reads))
