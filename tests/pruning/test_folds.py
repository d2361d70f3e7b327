"""What a fold holds, and when it is made."""

from dataclasses import replace

import pytest
from msgspec import structs

from tests.support.build import call, injected, listing, message, person, reply, result
from tests.support.pruning import COSTLY_REWRITES, SHORT_CACHE, Loop, code, prose
from trimtab.context.change import Reason, Refusal
from trimtab.context.check import HostCapabilities, check
from trimtab.context.message import Opaque, Reasoning, Role, Source, Text
from trimtab.context.prices import CachePrices
from trimtab.editing.operations import Pin, PruneNow, Replace
from trimtab.settings.loading import load

IMAGE = Opaque("image", {"type": "image", "source": {"type": "url", "url": "https://example.org/a.png"}}, 1500)


def folding(**options):
    return Loop(**{"cache": SHORT_CACHE, "fold_when": "pays", "apply_for_real": True} | options)


def bulk(loop, seed=0):
    """Enough output for a fold to pay once the cache is cold. No trim takes it first."""
    loop.step((call("read", file_path=f"bulk{seed}.txt"), prose(seed, 2500)))


def folded(loop):
    """End the turn, let the cache expire, and return the fold."""
    bulk(loop, len(loop.sizes))
    loop.end_turn("The last answer.", "The newest question.")
    (fold,) = (change.messages[0] for change in loop.send(pause_s=400) if change.reason is Reason.FOLD)
    return fold


def in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


@pytest.mark.parametrize("keeps_roles", [True, False])
def test_a_fold_keeps_the_persons_words_the_rules_and_the_answers_in_order(keeps_roles):
    loop = folding(capabilities=HostCapabilities(keeps_roles=keeps_roles))
    loop.read("Write every weight in grams.", "AGENTS.md")
    loop.end_turn("The first answer.", "Never touch ```the ledger```.")
    loop.session.extend([injected("<system-reminder>Plan mode is on.</system-reminder>")])
    typed = "<system-reminder>\nThe user sent a new message while you were working:\nUse metres.\n</system-reminder>"
    loop.read(f"{prose(1, 50)}\n{typed}", said="A remark on the way.", blocks=[Reasoning("A private thought.")])
    loop.end_turn("The second answer.")
    fold = folded(loop)

    sources = [one.source for one in loop.log.surface]
    assert sources == [Source.PROMPT, Source.PERSON, Source.FOLD, Source.MODEL, Source.PERSON]
    wanted = (
        "in grams.",
        "The first answer.",
        "Never touch ```the ledger```.",
        "Plan mode",
        typed,
        "The second answer.",
    )
    assert in_order(fold.text, *wanted)
    assert "A private thought." not in fold.text and "A remark on the way." not in fold.text


def test_a_fold_keeps_attachments_pins_and_edits():
    loop = folding()
    pinned, edited = loop.read(prose(1, 20)), loop.read(prose(2, 20))
    place = {"session_id": "s", "segment_id": loop.session.view.segment_id(pinned)}
    loop.session.perform(Pin(**place))
    loop.session.perform(Replace(content="Reworded.", **place | {"segment_id": loop.session.view.segment_id(edited)}))
    loop.end_turn()
    loop.session.extend([message(Role.USER, Source.PERSON, IMAGE, Text("Like this."))])
    fold = folded(loop)
    assert pinned.text in fold.text and "Reworded." in fold.text and IMAGE in fold.blocks
    assert not set(edited.text.split("\n")) & set(fold.text.split("\n"))


def test_a_fold_says_what_was_written_and_what_ran_and_keeps_only_the_newest_plan():
    loop = folding()
    loop.run(call("TodoWrite", todos=["An outdated task"]), "ok")
    loop.run(call("Write", file_path="a.py", content="x"), "File created successfully at: a.py")
    loop.run(call("Edit", file_path="c.py", old_string="x", new_string="y"), "Something odd happened.")
    for made in call("Edit", file_path="b.py", old_string="x", new_string="y"), call("bash", command="make test"):
        loop.session.extend([reply("", made), structs.replace(result(made, "No."), is_error=True)])
    loop.run(
        call("exec_command", cmd="make lint"), "Chunk ID: a1\nWall time: 1 s\nProcess exited with code 2\nOutput:\n"
    )
    loop.run(call("bash", command="git push"), "ok")
    loop.run(call("bash", command="cat notes.txt"), "ok")
    loop.run(call("TodoWrite", todos=["The present task"]), "ok")
    text = folded(loop).text

    assert 'Wrote to "a.py", which worked.' in text and 'Wrote to "b.py", which failed.' in text
    assert 'Wrote to "c.py", which returned "Something odd happened.".' in text
    assert 'Commands that ran:\n"git push"\nCommands that failed:\n"make test"\n"make lint"' in text
    assert "The present task" in text and "An outdated task" not in text


def test_system_messages_and_steps_that_load_tools_stay_behind_the_fold():
    loop, made = folding(), call("ToolSearch", query="select:WebFetch")
    loop.idle(1)
    order = message(Role.SYSTEM, Source.INJECTED, Text("Approvals are off."))
    counts = [
        message(Role.SYSTEM, Source.INJECTED, Text(f"<total_tokens>{n} tokens left</total_tokens>")) for n in (9, 8)
    ]
    loading = [reply("", made), message(Role.TOOL, Source.TOOL, Opaque("tool_reference"), call_id=made.id)]
    loop.session.extend([order, counts[0], *loading, counts[1]])
    fold = folded(loop)
    assert loop.log.surface.messages[2:-2] == [fold, order, *loading, counts[1]]


@pytest.mark.parametrize(
    ("model", "lines", "folds"),
    [("claude-sonnet-4-6", 6000, False), ("claude-sonnet-4-6", 1, True), ("gpt-5.6", 6000, True)],
)
def test_a_fold_must_also_pay_for_the_system_message_that_it_moves(model, lines, folds):
    loop = folding(model=model)
    loop.session.extend([message(Role.SYSTEM, Source.INJECTED, Text(prose(9, lines)))])
    for seed in range(7):
        bulk(loop, seed)
    loop.end_turn()
    assert any(change.reason is Reason.FOLD for change in loop.send()) == folds


def test_each_fold_is_chosen_anew_from_the_originals_and_starts_as_the_last_one_did():
    loop, line = folding(), "def settle_invoice(invoice_total, rounding_mode):"
    loop.read(f"{prose(1, 30)}\n{line}\n{prose(2, 30)}", "totals.py")
    loop.end_turn("The first answer.")
    first = folded(loop)
    second = folded(loop)
    assert second.blocks[:1] == first.blocks[:1] and first.origin not in second.text
    assert line in first.text and second.text.count(line) == 1
    assert set(first.quotes) < set(second.quotes) and first.id not in second.quotes


def test_the_excerpts_keep_to_their_budget_and_leave_out_a_line_that_an_edit_replaced():
    loop, old, new = (
        folding(window=150_000),
        "total_amount = sum_of_items(the_items)",
        "total_amount = fold_items(xs, 0)",
    )
    loop.step((call("read", file_path="big.py"), code(0, 2500)), (call("read", file_path="totals.py"), f"{old}\n" * 9))
    loop.run(call("Edit", file_path="totals.py", old_string=old, new_string=new), "ok")
    fold = folded(loop)
    assert new in fold.text and old not in fold.text
    assert 5000 < fold.tokens < 0.2 * 150_000 + 1000


def test_excerpts_of_a_numbered_read_are_the_files_own_lines_with_the_brackets_between_them():
    loop, lines = (
        folding(),
        ["fn settle_invoice(invoice_total: u32) {", "}", "", "fn refund_invoice(invoice_total: u32) {"],
    )
    loop.read("\n".join(f"{n}\t{line}" for n, line in enumerate(lines, 1)), "totals.rs")
    assert 'Lines of "totals.rs":\n```\n' + "\n".join(lines) in folded(loop).text


def test_very_old_answers_give_way_and_what_the_person_typed_never_does():
    loop = folding()
    for n in range(40):
        loop.session.extend([reply(f"Answer {n}.\n{prose(n, 30)}"), person(f"Question {n}.")])
    text = folded(loop).text
    assert in_order(text, *(f"Question {n}." for n in range(40)))
    assert "Answer 0." not in text and in_order(text, *(f"Answer {n}." for n in range(32, 40)))


def test_the_check_refuses_a_fold_that_lacks_what_a_person_typed():
    loop = folding()
    loop.end_turn(next_prompt="Keep the ledger.")
    folded(loop)
    applied = next(one for one in loop.log.changes if one.change.reason is Reason.FOLD)
    (fold,), before = applied.change.messages, loop.log.surface_at(applied.position)
    check([applied.change], before, HostCapabilities())
    for flawed in fold.with_text(fold.text.replace("ledger", "books"), id="x"), structs.replace(fold, quotes=()):
        with pytest.raises(Refusal):
            check([structs.replace(applied.change, messages=(flawed,))], before, HostCapabilities())


def many_turns(loop, turns=12, steps=8):
    for turn in range(turns):
        for n in range(steps):
            loop.read(prose(f"{turn}.{n}", 60), blocks=[Reasoning("Next.")])
        loop.end_turn()
    loop.send()


def test_a_fold_that_pays_comes_when_a_turn_starts_and_does_pay():
    loop = folding(capabilities=HostCapabilities(binds_reasoning=True), min_chars_to_prune=10**9)
    many_turns(loop)
    assert len(loop.pruned(Reason.FOLD)) >= 1 and all(request % 9 == 0 for request in loop.rewrites)
    assert loop.session.savings().net_tokens > 0


@pytest.mark.parametrize("fold_when", ["full", "never"])
def test_below_the_limit_only_pays_folds(fold_when):
    loop = folding(fold_when=fold_when)
    bulk(loop)
    loop.end_turn()
    loop.send(pause_s=400)
    assert not loop.pruned(Reason.FOLD)


@pytest.mark.parametrize(
    ("fold_when", "lines", "reason"),
    [("pays", 1500, Reason.FOLD), ("pays", 300, Reason.TRIM), ("full", 1500, Reason.TRIM)],
)
def test_a_person_gets_the_fold_that_was_previewed_in_the_pause_whether_it_pays_or_not(fold_when, lines, reason):
    loop = folding(fold_when=fold_when, compact_receipts=False, cache=COSTLY_REWRITES)
    loop.read(prose(1, lines))
    loop.idle(3)
    loop.session.extend([reply("The answer.")])
    preview = loop.session.dry_run().changes
    loop.session.extend([person("Go on.")])
    assert not loop.due_batch()

    loop.session.perform(PruneNow(session_id="s"))

    (previewed,), (made,) = preview, loop.send()
    assert previewed.reason is made.reason is reason
    assert reason is Reason.TRIM or previewed.messages == made.messages  # Only a trim heeds the next prompt.


def test_a_young_session_stakes_little_on_a_fold():
    loop = folding(cache=replace(SHORT_CACHE, write=2), never_prune_tools="none", min_chars_to_prune=10**9)
    loop.idle(30)
    loop.step(*((call("read", file_path=f"{n}.py"), code(n, 600)) for n in range(9)))
    loop.end_turn()
    assert not loop.send()
    loop.idle(120)
    loop.end_turn()
    assert loop.send() and loop.reason == "turn_ended"


def at_the_agents_limit(**options):
    loop = folding(**{"cache": CachePrices(0.02, 1.25, 10**6), "fold_when": "full", "window": 200_000} | options)
    loop.session.facts.learn(compacts_at_tokens=60_000)
    return loop


def test_at_the_agents_limit_one_deep_fold_takes_the_place_of_its_compaction():
    loop = at_the_agents_limit(capabilities=HostCapabilities(binds_reasoning=True))
    reads = [loop.read(listing(n, 200), blocks=[Reasoning("Next.")]) for n in range(62)]
    assert max(loop.sizes) < 60_000 and len(loop.rewrites) == len(loop.pruned(Reason.FOLD)) == 3
    assert all(loop.sizes[request] < 20_000 for request in loop.rewrites)
    assert reads[-2].text in "".join(message.text for message in loop.log.surface)


def test_no_call_stays_without_its_bound_reasoning_and_no_result_goes_unseen():
    loop = at_the_agents_limit(capabilities=HostCapabilities(binds_reasoning=True))
    for n in range(25):
        newest = loop.read(listing(n, 200), blocks=[Reasoning("Next.")])
        loop.send()
        assert all(message.has_reasoning for message in loop.log.surface if message.calls)
        assert newest.text in loop.log.surface.messages[-1].text
    assert loop.pruned(Reason.FOLD)


def test_with_full_trims_do_not_put_off_the_fold_past_the_turn_in_which_the_agent_would_have_compacted():
    loop = at_the_agents_limit(compact_receipts=False)
    loop.read(prose(0, 2200))
    loop.idle(3)
    assert [change.reason for change in loop.prune_now()] == [Reason.TRIM]
    loop.read(prose(1, 1000))
    loop.end_turn()
    assert not loop.send()
    loop.read(prose(2, 1200))
    loop.end_turn()
    assert [change.reason for change in loop.send()] == [Reason.FOLD] and loop.sizes[-2] < 35_000


def test_the_agent_compacts_where_no_cut_is_deep_enough():
    loop = at_the_agents_limit()
    loop.end_turn(next_prompt=prose(0, 3000))
    while loop.log.surface.tokens < 62_000:
        loop.read(prose(len(loop.sizes), 100))
    loop.send()
    assert not loop.rewrites and loop.reason == "agent_compacts"


def test_in_dsh_the_default_is_full_and_any_setting_wins(tmp_path):
    environ = {"TRIMTAB_HOME": str(tmp_path)}
    assert (load(environ).fold_when, load(environ, plugin_row={}).fold_when) == ("pays", "full")
    (tmp_path / "settings.toml").write_text('fold_when = "pays"')
    assert load(environ, plugin_row={}).fold_when == "pays"
