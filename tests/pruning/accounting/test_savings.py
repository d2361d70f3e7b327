import pytest

from tests.support.build import call, listing
from tests.support.pruning import SHORT_CACHE, Loop, prose
from trimtab.context.log import Measurement
from trimtab.context.usage import Usage


def pruned_once():
    loop = Loop(SHORT_CACHE, enabled=False, never_prune_tools="keep")
    old = loop.run(call("bash", command="make"), listing("build"))
    loop.run(call("keep"), prose(0))
    loop.idle(1)
    loop.send()
    loop.prune_now()
    loop.send()
    return loop, old


def test_savings_are_net_of_the_lost_cache_and_start_out_negative():
    loop, _ = pruned_once()
    freed, resent = loop.sizes[-2] - loop.sizes[-1], loop.sizes[-1] - loop.sizes[0]
    assert loop.session.savings().net_tokens == pytest.approx(0.1 * freed - 1.15 * resent)
    assert loop.session.savings().net_usd < 0
    loop.idle(20)
    assert loop.session.savings().net_tokens == pytest.approx(21 * 0.1 * freed - 1.15 * resent)


def test_what_the_model_fetches_back_is_no_saving():
    loop, old = pruned_once()
    loop.run(call("context_restore", id=old.origin), old.text)
    loop.send()
    assert loop.session.savings().requests[-1].tokens < 0


@pytest.mark.parametrize("missed", [False, True])
def test_no_saving_is_claimed_for_a_batch_that_the_measured_prompt_does_not_show(missed):
    loop, _ = pruned_once()
    last = len(loop.sizes) - 1
    measured = {last - 1: loop.sizes[-2], last: loop.sizes[-2 if missed else -1]}
    loop.session.extend(Measurement(request, Usage(uncached=size)) for request, size in measured.items())
    savings = loop.session.savings()
    assert savings.missed == missed and (savings.tokens == 0) == missed
