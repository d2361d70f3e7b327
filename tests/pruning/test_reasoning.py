import pytest
from msgspec import structs

from tests.support.build import call, listing
from tests.support.pruning import SHORT_CACHE, Loop, prose
from trimtab.context.change import Change, Reason, Refusal
from trimtab.context.check import HostCapabilities, check
from trimtab.context.message import Reasoning, Role

DROPS, BINDS = HostCapabilities(can_drop_reasoning=True), HostCapabilities(binds_reasoning=True)


def think(loop, steps, output="ok"):
    for _ in range(steps):
        loop.run(
            call("bash", command="make"), output, said="Once more.", blocks=[Reasoning(prose(len(loop.sizes), 80))]
        )


def reasoned(loop):
    return [message.has_reasoning for message in loop.log.surface if message.role is Role.ASSISTANT]


@pytest.mark.parametrize("capabilities", [DROPS, BINDS])
@pytest.mark.parametrize("kept", [10, 3])
def test_old_steps_lose_their_reasoning_and_nothing_else(capabilities, kept):
    loop = Loop(SHORT_CACHE, capabilities=capabilities, keep_reasoning_steps=kept)
    think(loop, 16)
    loop.send(pause_s=400)
    assert reasoned(loop) == [False] * (16 - kept) + [True] * kept
    assert {change.reason for change in loop.pruned()} == {Reason.OLD_REASONING}
    assert all(m.text == "Once more." and m.calls for m in loop.log.surface if m.role is Role.ASSISTANT)
    loop.idle(1)
    assert loop.session.savings().hidden_tokens > (16 - kept) * 900


def test_reasoning_alone_can_pay_for_a_rewrite_of_a_warm_cache():
    loop = Loop(SHORT_CACHE, capabilities=DROPS)
    think(loop, 40)
    assert loop.pruned(Reason.OLD_REASONING) and all(reasoned(loop)[-10:])
    assert loop.session.savings().net_tokens > 0


@pytest.mark.parametrize(
    "options",
    [
        {"capabilities": HostCapabilities()},
        {"capabilities": HostCapabilities(keeps_roles=False, can_drop_reasoning=True)},
        {"capabilities": DROPS, "drop_old_reasoning": False},
    ],
)
def test_reasoning_stays_where_the_provider_the_host_or_the_user_wants_it(options):
    loop = Loop(SHORT_CACHE, **options)
    think(loop, 1, listing("build"))
    think(loop, 15)
    loop.send(pause_s=400)
    assert loop.pruned(Reason.TRIM) and all(reasoned(loop))


def test_a_trim_and_old_reasoning_share_one_batch():
    loop = Loop(capabilities=DROPS)
    think(loop, 1, listing("build"))
    think(loop, 12)
    assert {change.reason for change in loop.send(pause_s=10**7)} == {Reason.TRIM, Reason.OLD_REASONING}


def test_a_plan_that_changes_what_bound_reasoning_follows_removes_all_of_it():
    loop = Loop(capabilities=BINDS)
    think(loop, 2)
    think(loop, 1, listing("build", 3000))
    think(loop, 3)
    batch = loop.send(pause_s=10**7)
    assert [change.reason for change in batch].count(Reason.OLD_REASONING) == 6 and not any(reasoned(loop))


@pytest.mark.parametrize("dropped", [1, 2])
def test_the_check_lets_this_rule_take_nothing_but_reasoning(dropped):
    loop = Loop()
    think(loop, 1)
    reply = loop.log.surface.messages[2]
    blocks = tuple(block for n, block in enumerate(reply.blocks) if n != 1 and (dropped == 1 or n))
    shown = structs.replace(reply, id="new", blocks=blocks)
    batch = [Change(batch="b", reason=Reason.OLD_REASONING, span=(reply.id,), messages=(shown,))]
    if dropped == 1:
        assert not check(batch, loop.log.surface, DROPS).current(reply.origin).has_reasoning
    else:
        with pytest.raises(Refusal):
            check(batch, loop.log.surface, DROPS)
