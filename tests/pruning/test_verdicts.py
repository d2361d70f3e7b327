from tests.support.build import call, listing
from tests.support.pruning import Loop, code
from trimtab.context.change import Reason
from trimtab.context.check import HostCapabilities
from trimtab.pruning.plan import PruneInput, Verdict
from trimtab.pruning.pruner import Pruner
from trimtab.pruning.remote import excerpt, useful_axes


def judged(loop, verdicts, forced=True):
    pruner = Pruner(loop.log, loop.session.settings)
    by_origin = {result.origin: verdict for result, verdict in verdicts}
    situation = PruneInput(loop.now, loop.session.model, HostCapabilities(), verdicts=by_origin, forced=forced)
    return pruner.plan(situation), pruner.assess(situation)


def test_low_scores_rank_and_do_not_empty_the_context():
    loop = Loop(compact_receipts=False)
    reads = [loop.read(code(n)) for n in range(4)]
    loop.idle(2)
    plan, assessments = judged(loop, zip(reads, map(Verdict, (0.4, 0.1, 0.3, 0.2)), strict=True))
    loop.session.extend(plan.changes)
    highest, lowest, *_ = (len(loop.shown(read)) for read in reads)
    assert highest > len(reads[0].text) / 2 > lowest
    assert (assessments[reads[0].origin].judge, assessments[reads[0].origin].needed) == ("jev", 0.4)


def test_a_late_verdict_changes_nothing_until_a_rewrite_is_due():
    loop = Loop()
    reads = [loop.read(code(n)) for n in range(6)]
    plan, _ = judged(loop, [(reads[0], Verdict(0, 0))], forced=False)
    assert not plan.changes


def test_high_scores_keep_a_result_whole_and_a_call_out_of_receipts():
    loop = Loop(compact_quantile=1)
    needed, effective, plain = (loop.read(listing(name)) for name in "abc")
    loop.idle(4)
    plan, assessments = judged(loop, [(needed, Verdict(0.9, 0)), (effective, Verdict(0.1, 0.9))])
    assert [(change.reason, change.span[-1]) for change in plan.changes] == [
        (Reason.TRIM, effective.id),
        (Reason.RECEIPT, plain.id),
    ]
    assert assessments[plain.origin].judge == "local"


def test_only_scores_that_could_matter_are_asked_for():
    loop = Loop()

    def axes(made, output):
        return useful_axes(made, loop.run(made, output), loop.session.settings)

    assert axes(call("read", path="a"), listing("a")) == ("needed", "effect")
    assert axes(call("bash", command="make"), listing("a")) == ("needed",)
    assert axes(call("read", path="a"), "short") == axes(call("read", path="AGENTS.md"), listing("a")) == ()


def test_an_excerpt_is_bounded_and_holds_the_error():
    text = f"{listing('a')}\nValueError: no total\n{listing('b')}"
    assert "ValueError: no total" in excerpt(text, 240) and len(excerpt(text, 240)) <= 240
    assert excerpt(text, 0) == ""
