from dataclasses import replace

import pytest
from msgspec import structs

from tests.support.build import call, listing, person
from tests.support.pruning import SHORT_CACHE, Loop, prose
from tests.support.sizes import Conversation, without_reasoning
from trimtab.context.entries import Measurement
from trimtab.context.prices import Model
from trimtab.context.usage import Usage
from trimtab.pruning.accounting.harm import NO_SUCH_ID
from trimtab.pruning.accounting.savings import SavingsTracker, savings
from trimtab.sessions.rows import session_total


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
    assert session_total(loop.session).is_loss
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


CLAUDE = Model("claude-opus-4-7", cache=SHORT_CACHE, input_usd_per_mtok=5)


def test_without_a_cache_every_hidden_token_is_saved_and_a_rewrite_costs_nothing():
    talk = Conversation()
    _, old = talk.step(hit=0, writes=False)
    talk.step(6, hit=0, writes=False)
    freed = talk.trim(old)
    talk.step(2, hit=0, writes=False)
    saved = savings(talk.log, CLAUDE)
    assert (saved.net_tokens, saved.resent_tokens) == (pytest.approx(2 * freed), 0)


def test_a_rewrite_is_charged_what_the_provider_really_wrote_again():
    talk = Conversation(scale=2)
    talk.step(4)
    _, old = talk.step()
    talk.step(2)
    freed, cached = 2 * talk.trim(old), talk.last_prompt
    talk.step(hit=talk.fixed)
    saved = savings(talk.log, CLAUDE)
    assert saved.hidden_tokens == pytest.approx(freed, rel=0.03)
    assert saved.resent_tokens == pytest.approx(cached - freed - talk.fixed, rel=0.03)


def test_dropped_reasoning_is_saved_until_the_provider_would_have_forgotten_it():
    talk = Conversation()
    said, _ = talk.step(thinking=4000)
    talk.step(2, thinking=2000)
    talk.log.append(without_reasoning(said))
    talk.step(2, thinking=2000)
    talk.end_turn()
    talk.step()
    assert [row.tokens for row in savings(talk.log, CLAUDE).requests] == [0, 0, 0, 4000, 4000, 0]


@pytest.mark.parametrize(
    ("tool", "arguments", "is_same_output", "harms"),
    [
        ("bash", {"command": "cat notes.txt"}, True, (0, 1)),
        ("read", {"file_path": "notes.txt"}, True, (0, 1)),
        ("read", {"file_path": "notes.txt"}, False, (0, 0)),
        ("context_restore", {"id": "abcdefghij"}, True, (1, 0)),
    ],
)
def test_fetching_back_what_was_cut_is_counted_and_charged(tool, arguments, is_same_output, harms):
    talk = Conversation()
    _, old = talk.step(made=call("read", file_path="notes.txt"))
    talk.step()
    talk.trim(old)
    talk.step(made=call(tool, **arguments), output=old.text if is_same_output else listing("edited"))
    talk.step()

    saved = savings(talk.log, CLAUDE)

    assert (saved.restores, saved.repeats) == harms
    charge = 1.25 * old.tokens + 0.1 * (talk.last_prompt - old.tokens)
    assert saved.harm_tokens == pytest.approx(charge if any(harms) else 0)


@pytest.mark.parametrize(("written", "repeats"), [("/work/src/cart.py", 0), ("/work/lib/cart.py", 1)])
def test_reading_a_file_again_after_writing_it_is_no_harm(written, repeats):
    talk, read = Conversation(), call("read", file_path="src/cart.py")
    _, old = talk.step(made=read)
    talk.step(made=call("edit", file_path=written, old_string="a", new_string="b"), output="ok")
    talk.trim(old)
    talk.step(made=call("read", file_path="src/cart.py"), output=old.text)
    talk.step()
    assert savings(talk.log, CLAUDE).repeats == repeats


def test_a_restore_that_returned_nothing_is_no_harm():
    talk = Conversation()
    _, old = talk.step()
    talk.trim(old)
    talk.step(made=call("context_restore", id="abcdefghij"), output=f"{NO_SUCH_ID} 'abcdefghij'.")
    talk.step()

    assert (savings(talk.log, CLAUDE).restores, savings(talk.log, CLAUDE).harm_tokens) == (0, 0)


def test_attempts_that_failed_save_nothing_and_leave_the_rewrite_to_the_one_that_was_paid():
    def saved_after(failures):
        talk = Conversation()
        _, old = talk.step()
        talk.step(4)
        talk.trim(old)
        for _ in range(failures):
            talk.log.append(structs.replace(talk.log.requests[-1].request, usage=None))
        talk.step(hit=talk.fixed)
        talk.step()
        saved = savings(talk.log, CLAUDE)
        return saved.net_tokens, saved.resent_tokens, sum(one.rewrites for one in saved.requests)

    assert saved_after(10) == pytest.approx(saved_after(0)) and saved_after(0)[1] > 0


def test_a_tracker_that_follows_the_log_prices_each_request_by_its_own_model():
    talk, cheap = Conversation(), Model("claude-haiku-4-5", cache=SHORT_CACHE, input_usd_per_mtok=1)
    tracker = SavingsTracker(talk.log, cheap, {CLAUDE.name: CLAUDE, cheap.name: cheap}.get)
    _, old = talk.step()
    talk.step()
    talk.trim(old)
    for model in (CLAUDE, CLAUDE, cheap):
        talk.model = model.name
        talk.step()
        saved = tracker.savings()

    assert saved.requests == savings(talk.log, cheap).requests


def test_a_rewrite_is_not_charged_for_a_cache_that_the_provider_had_lost():
    talk = Conversation()
    _, old = talk.step()
    talk.step(4)
    freed = talk.trim(old)
    talk.step(hit=talk.fixed // 4)
    saved = savings(talk.log, CLAUDE)
    assert (saved.resent_tokens, saved.net_tokens) == (0, pytest.approx(1.25 * freed, rel=0.03))


def test_a_miss_that_leaves_only_the_fixed_start_is_a_miss_however_large_that_start_is():
    talk = Conversation(fixed=60_000)
    freed = talk.trim(talk.step()[1])
    talk.step(6)
    talk.step(hit=talk.fixed)
    *_, warm, cold = savings(talk.log, CLAUDE).requests
    assert (warm.net_tokens, cold.net_tokens) == pytest.approx((0.1 * freed, 1.25 * freed), rel=0.03)


@pytest.mark.parametrize(
    ("pause_s", "has_kept_prefix", "is_charged"), [(10, False, True), (400, False, False), (10, True, False)]
)
def test_a_miss_ahead_of_a_rewrite_is_charged_unless_it_has_another_cause(pause_s, has_kept_prefix, is_charged):
    talk, model = Conversation(), replace(CLAUDE, cache=replace(SHORT_CACHE, ttl_s=3600))
    talk.step(6)
    for batch, hits in [("first", True)] * has_kept_prefix + [("second", False)]:
        old = talk.step()[1]
        before = talk.last_prompt
        talk.step(2)
        talk.trim(old, batch)
        talk.step(hit=before if hits else talk.fixed, pause_s=pause_s)
    assert bool(savings(talk.log, model).requests[-1].resent_tokens) == is_charged


def test_where_the_provider_forgets_a_turns_reasoning_the_agent_alone_loses_that_turns_cache_too():
    def saving_of_rewrite(model):
        talk = Conversation(model=model)
        _, old = talk.step(thinking=1)
        talk.step(4, thinking=1)
        turn_tokens = talk.last_prompt - talk.fixed
        talk.log.append(person("Go on."))
        talk.trim(old)
        talk.step(hit=talk.fixed)
        return savings(talk.log, replace(CLAUDE, name=model)).requests[-1].net_tokens, turn_tokens

    (forgetting, turn_tokens), (keeping, _) = map(saving_of_rewrite, ["gpt-5.5", "gpt-5.6"])
    assert forgetting - keeping == pytest.approx(1.15 * turn_tokens, rel=0.03)


def trimmed_throughout(steps, kept_steps=0):
    """Each result but the first few is cut before it is ever sent, so no cache is lost."""
    talk = Conversation()
    talk.step(kept_steps + 1)
    for n in range(steps):
        talk.trim(talk.step()[1], batch=f"batch{n}")
    return talk


def test_the_agent_alone_compacts_at_its_own_size_and_pays_for_it():
    talk, model = trimmed_throughout(52), replace(CLAUDE, compacts_at_tokens=80_000)
    endless, saved = savings(talk.log, CLAUDE), savings(talk.log, model)
    alone = [
        sent.request.usage.prompt + row.tokens for sent, row in zip(talk.log.requests, saved.requests, strict=True)
    ]
    compacting = [at for at, row in enumerate(saved.requests) if row.compactions_avoided]
    assert (endless.compactions_avoided, saved.compactions_avoided) == (0, len(compacting)) == (0, 2)
    assert max(tokens for at, tokens in enumerate(alone) if at not in compacting) < 80_000
    assert alone[compacting[0] + 1] < talk.fixed + 20_000
    assert (
        saved.requests[compacting[0]].net_tokens > 0.1 * 75_000 + 5 * 5000
    )  # It reads the prompt, and writes a summary.
    assert 0 < saved.net_tokens < 0.8 * endless.net_tokens


def test_staying_just_under_the_agents_limit_is_a_loss():
    talk = trimmed_throughout(8, kept_steps=20)
    saved = savings(talk.log, replace(CLAUDE, compacts_at_tokens=talk.last_prompt + 2000))
    assert saved.compactions_avoided == 1 and any(row.tokens < -20_000 and row.net_tokens < 0 for row in saved.requests)


def test_the_agent_alone_never_exceeds_its_window():
    saved = savings(trimmed_throughout(52).log, replace(CLAUDE, window_tokens=80_000))
    assert saved.compactions_avoided == 2


def test_nothing_is_saved_or_lost_where_nothing_was_cut_although_the_stated_limit_is_wrong():
    talk = Conversation()
    talk.step(30)
    saved = savings(talk.log, replace(CLAUDE, compacts_at_tokens=40_000))
    assert (saved.tokens, saved.net_tokens, saved.compactions_avoided) == (0, 0, 0)
