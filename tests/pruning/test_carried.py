"""What a result carries besides a tool's output, and output that is wrapped in JSON."""

import json
from functools import partial

import pytest

from tests.support.build import call, listing
from tests.support.pruning import Loop, code, prose, with_line
from trimtab.context.change import Reason
from trimtab.context.check import HostCapabilities
from trimtab.context.originals import hidden_originals, restore
from trimtab.editing.operations import Delete, Replace

TYPED = "<system-reminder>\nThe user sent a new message while you were working:\nLeave the totals.\n</system-reminder>"
RULES = f"<system-reminder>\nContents of /repo/notes/CLAUDE.md:\n\n{prose('rules', 30)}\n</system-reminder>"
UNCHANGED = "File unchanged since last read. Use the earlier result."


@pytest.mark.parametrize("part", [TYPED, RULES])
@pytest.mark.parametrize("has_twin", [False, True])
def test_a_carried_part_stays_whole_however_full_the_window(part, has_twin):
    loop = Loop(window=9000, compact_quantile=1)
    tail = "<system-reminder>\n<total_tokens>900 tokens left</total_tokens>\n</system-reminder>"
    carriers = [loop.read(f"{listing('a')}\n\n{part}\n\n{tail}") for _ in range(1 + has_twin)]
    for n in range(10):
        loop.read(prose(n))
    assert all(part in loop.shown(one) and len(loop.shown(one)) < len(part) + 400 for one in carriers)
    assert loop.assessment(carriers[0]).receipt_blocker == "carries_text"


@pytest.mark.parametrize("as_receipt", [False, True])
@pytest.mark.parametrize("keeps_roles", [True, False])
def test_a_cut_read_comes_back_when_the_agent_says_that_the_file_is_unchanged(as_receipt, keeps_roles):
    loop = Loop(compact_receipts=as_receipt, capabilities=HostCapabilities(keeps_roles=keeps_roles))
    first = loop.read(listing("a"), "a.txt")
    loop.idle(5)
    loop.prune_now()
    assert (loop.shown(first) is None) == as_receipt and not loop.is_whole(first)
    answer = loop.read(UNCHANGED, "a.txt")
    (change,) = loop.send()
    assert (change.reason, change.span, loop.reason) == (Reason.REREAD, (answer.id,), "reread")
    assert loop.shown(answer).startswith(UNCHANGED) and loop.shown(answer).endswith(first.text)
    assert not loop.send()
    loop.idle(25)
    loop.prune_now()
    assert first.text not in (loop.shown(answer) or "")
    assert first.text in restore(answer.origin, loop.log.surface, loop.log)


def test_a_read_that_an_unchanged_answer_points_to_is_not_cut_right_after():
    loop = Loop()
    first = loop.read(listing("a"), "a.txt")
    loop.idle(5)
    answer = loop.read(UNCHANGED, "a.txt")
    loop.idle(3)
    loop.prune_now()
    assert loop.is_whole(first) and loop.is_whole(answer) and loop.assessment(first).reason == "read_again"


def test_a_read_that_a_person_deleted_does_not_come_back():
    loop = Loop(apply_for_real=True, compact_receipts=False)
    first = loop.read(listing("secret"), "a.txt")
    loop.idle(3)
    (change,) = loop.prune_now()
    assert (
        loop.session.perform(Delete(segment_id=f"seg-{loop.log.seq(change.messages[0])}", session_id="s")).kind == "ok"
    )
    loop.read(UNCHANGED, "a.txt")
    loop.send()
    assert not loop.is_whole(first) and not any("secret file" in shown.text for shown in loop.log.surface)


@pytest.mark.parametrize("remove", [Delete, partial(Replace, content="Nothing here.")])
@pytest.mark.parametrize(
    ("keeps_roles", "since"), [(True, "nothing"), (False, "nothing"), (True, "trim"), (False, "trim"), (True, "fold")]
)
def test_the_copies_in_later_answers_leave_with_the_read_that_a_person_removes(remove, keeps_roles, since):
    capabilities, fold_when = HostCapabilities(keeps_roles=keeps_roles), "pays" if since == "fold" else "never"
    loop = Loop(apply_for_real=True, compact_receipts=False, capabilities=capabilities, fold_when=fold_when)
    copies = [first := loop.read(listing("secret"), "a.txt")]
    for _ in range(2):  # The second answer gets the text of the first, once that is cut too.
        loop.idle(25)
        loop.prune_now()
        copies.append(loop.read(UNCHANGED, "a.txt"))
        loop.send()
        assert first.text in loop.shown(copies[-1])
        if since == "fold":
            loop.read(prose(len(copies), 2000))
            loop.end_turn()
            loop.prune_now()
    loop.idle(25 * (since != "nothing"))
    loop.prune_now()
    assert (loop.shown(copies[-1]) is None) == (since == "fold")

    assert loop.session.perform(remove(segment_id=f"seg-{loop.log.seq(first)}", session_id="s")).kind == "ok"
    previewed = list(loop.session.view.surface)
    loop.send()

    surface = loop.log.surface
    assert not any("secret file" in one.text for one in (*previewed, *surface, *hidden_originals(surface, loop.log)))
    assert [loop.shown(answer) for answer in copies[1:]] == [UNCHANGED] * 2


@pytest.mark.parametrize("indent", [None, 2])
def test_output_wrapped_in_json_is_trimmed_by_the_lines_inside_and_stays_json(indent):
    out = with_line(listing("build"), 'def settle("invoice"):')
    err = with_line(listing("log"), "ValueError: the totals differ")
    loop = Loop(compact_receipts=False)
    old = loop.run(call("bash", command="make"), json.dumps({"out": out, "err": err, "exit": 2}, indent=indent))
    loop.idle(2)
    loop.prune_now()
    shown = json.loads(loop.shown(old))
    assert shown["exit"] == 2 and len(loop.shown(old)) < len(old.text) / 5
    for text, key, telling in (out, "out", 'def settle("invoice"):'), (err, "err", "ValueError: the totals differ"):
        kept = [line for line in shown[key].split("\n") if not line.startswith("[")]
        assert telling in kept and set(kept) <= set(text.split("\n"))


def test_a_line_inside_json_counts_as_a_copy_of_the_same_line_outside():
    loop = Loop()
    text = code(0).replace("(", '("')
    older = loop.read(text, "a.py")
    loop.run(call("bash", command="cat a.py"), json.dumps({"output": f"\n{text}\n"}))
    loop.idle(1)
    assert loop.assessment(older).reason == "superseded"
