from dataclasses import replace

from tests.support.build import message, person
from tests.support.pruning import SHORT_CACHE
from tests.support.sizes import Conversation
from trimtab.context.change import Change, Reason
from trimtab.context.message import Role, Source, Text
from trimtab.context.prices import CAUTIOUS_CACHE, Model
from trimtab.pruning.accounting.cache import PromptCache

CLAUDE = Model("claude-opus-4-7", cache=SHORT_CACHE)


def is_cold_after(talk, pause_s, model=CLAUDE):
    return PromptCache.of(talk.log).is_cold(talk.now + pause_s, model)


def test_a_provider_that_never_reports_a_hit_has_no_cache_to_lose():
    talk = Conversation()
    talk.step(6, hit=0, writes=False)
    prices = PromptCache.of(talk.log).prices(CLAUDE)
    assert is_cold_after(talk, 1) and prices.hit == prices.write == 1

    talk.step(writes=False)
    assert not is_cold_after(talk, 1)


def test_a_cache_that_outlives_the_guess_is_believed_to_last_longer():
    talk = Conversation()
    talk.step(5)
    talk.step(pause_s=1200, hit=talk.fixed)  # Another conversation may have kept the fixed start warm.
    assert is_cold_after(talk, 1000)

    talk.step(pause_s=1200)
    assert not is_cold_after(talk, 1000) and is_cold_after(talk, 5000)


def test_a_cache_that_ends_early_twice_is_believed_to_last_less():
    talk, unknown = Conversation(), Model(cache=CAUTIOUS_CACHE)
    talk.step(5)
    talk.step(pause_s=700, hit=0)
    assert not is_cold_after(talk, 1000, unknown)

    talk.step(pause_s=900, hit=0)
    assert is_cold_after(talk, 1000, unknown) and not is_cold_after(talk, 800, unknown)


def test_an_entry_lasts_as_long_as_its_own_request_asked_unless_a_person_says_otherwise():
    talk = Conversation()
    talk.step(cache_ttl_s=300)
    talk.step(cache_ttl_s=3600)
    assert not is_cold_after(talk, 1000)
    assert is_cold_after(talk, 1000, replace(CLAUDE, cache=replace(SHORT_CACHE, ttl_s=60)))


def test_a_mark_keeps_its_entry_alive_while_the_ends_of_old_requests_expire():
    for marks, hit in ((True, 3), (False, 0)):
        talk = Conversation()
        _, settled = talk.step()
        _, later = talk.step()
        talk.step(5, pause_s=200, marks=(settled.origin,) * marks)
        talk.trim(later)
        assert next(PromptCache.of(talk.log).hits(talk.now, CLAUDE)) == hit


def test_a_users_message_costs_the_turns_cache_where_reasoning_is_forgotten():
    talk = Conversation()
    talk.step(4, thinking=500)
    talk.log.append(person("Go on."))
    cache = PromptCache.of(talk.log)
    for name, hit in (("gpt-5.5", 1), ("gpt-5.6", 7)):
        model = Model(name, cache=SHORT_CACHE, caches_any_prefix=True)
        assert (next(cache.hits(talk.now, model)), cache.lost_from(5, model)) == (hit, min(hit, 5))


def test_a_system_message_leaves_the_cache_when_a_receipt_takes_the_reply_after_it():
    talk = Conversation()
    talk.step()
    talk.log.append(message(Role.SYSTEM, Source.INJECTED, Text("The folder holds many files.")))
    step = talk.step()
    talk.step()
    before = PromptCache.of(talk.log)
    receipt = message(Role.USER, Source.RECEIPT, Text("A receipt."))
    talk.log.append(Change(batch="b", reason=Reason.RECEIPT, span=tuple(one.id for one in step), messages=(receipt,)))
    for model, hit in ((CLAUDE, 1), (replace(CLAUDE, name="gpt-5.6"), 4)):
        assert next(PromptCache.of(talk.log).hits(talk.now, model)) == hit
        assert before.unmoved_length(4, model) == max(hit, 3)


def test_another_models_entries_are_no_hits():
    talk = Conversation()
    talk.step(2)
    _, old = talk.step()
    talk.model = "claude-sonnet-4-6"
    talk.step(hit=0)
    talk.trim(old)
    assert list(PromptCache.of(talk.log).hits(talk.now, replace(CLAUDE, name=talk.model))) == [0]
