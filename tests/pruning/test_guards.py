import pytest

from tests.support.build import call, listing, reply, result
from tests.support.pruning import Loop, prose
from trimtab.context.change import Change, Reason
from trimtab.context.check import HostCapabilities
from trimtab.context.message import Call
from trimtab.editing.operations import BringBack, Pin


def press(loop, steps=12):
    """Go on until batches have come and gone."""
    before = len(loop.rewrites)
    for n in range(steps):
        loop.read(prose(f"{len(loop.sizes)}.{n}"))
    assert len(loop.rewrites) > before


@pytest.mark.parametrize(
    "made",
    [
        call("Read", file_path="/repo/AGENTS.md"),
        call("read", path="C:\\repo\\CLAUDE.md"),
        call("bash", command="cd repo && sed -n '1,200p' .agents/skills/review/SKILL.md"),
        call("read", path=".claude/skills/review/references/checklist.md"),
        call("read", path=".cursor/rules/style.mdc"),
        call("mcp__files__open", uri="AGENTS.md"),
        call("Skill", skill="review"),
    ],
)
def test_instructions_stay_however_full_the_window(made):
    loop = Loop(window=12000)
    rules = loop.run(made, listing("rules"))
    press(loop)
    assert loop.is_whole(rules) and loop.assessment(rules).reason == "instructions"


def test_instructions_that_were_read_again_stay_once():
    loop = Loop(soft_limit=15000)
    first, second = (loop.read(listing("rules"), "AGENTS.md") for _ in range(2))
    press(loop)
    assert not loop.is_whole(first) and loop.is_whole(second)


def test_instructions_stay_if_reading_them_again_gave_only_a_note():
    loop = Loop(soft_limit=15000)
    first = loop.read(listing("rules"), "AGENTS.md")
    loop.read("The file has not changed since it was last read.", "AGENTS.md")
    press(loop)
    assert loop.is_whole(first)


@pytest.mark.parametrize(
    ("read", "edit"),
    [
        (call("Read", file_path="/repo/src/totals.py"), lambda: call("Edit", file_path="/repo/src/totals.py")),
        (
            call("exec_command", cmd="nl -ba src/totals.py | sed -n '1,300p'"),
            lambda: Call("patch", "apply_patch", "*** Begin Patch\n*** Update File: /repo/src/totals.py\n"),
        ),
        (call("bash", command="cat ./src/totals.py"), lambda: call("bash", command="sed -i s/a/b/ src/totals.py")),
    ],
)
def test_the_latest_read_of_a_file_that_is_being_edited_stays(read, edit):
    loop = Loop(soft_limit=20000)
    earlier, latest = loop.run(read, listing("earlier")), loop.run(read, listing("latest"))
    namesake = loop.read(listing("namesake"), "/repo/tests/totals.py")
    for _ in range(4):
        loop.run(edit(), "done")
        press(loop, 6)
    assert loop.is_whole(latest) and loop.assessment(latest).reason == "being_edited"
    assert not loop.is_whole(earlier) and not loop.is_whole(namesake)


def test_a_large_write_is_never_replaced():
    loop = Loop(window=14000)
    write = call("write", file_path="notes.txt", content=listing("notes"))
    answer = loop.run(write, listing("echo", 20))
    press(loop)
    assert any(write in message.calls for message in loop.log.surface) and loop.is_whole(answer)


@pytest.mark.parametrize("tool", ["mcp__trimtab__context_restore", "get_back"])
def test_a_restored_original_is_not_pruned_at_once(tool):
    loop = Loop(soft_limit=15000, capabilities=HostCapabilities(restore_tool="get_back"))
    old = loop.read(listing("old"))
    press(loop)
    again = loop.run(call(tool, id=old.origin), old.text)
    press(loop)
    assert loop.is_whole(again) and loop.assessment(again).reason == "restored"


@pytest.mark.parametrize("operation", [Pin, BringBack])
def test_a_pinned_result_stays(operation):
    loop = Loop(soft_limit=15000, apply_for_real=True, compact_receipts=False)
    old = loop.read(listing("old"))
    if operation is BringBack:
        press(loop)
    segment = f"seg-{loop.log.seq(loop.log.surface.current(old.origin))}"
    assert loop.session.perform(operation(segment_id=segment, session_id="s")).kind == "ok"
    press(loop)
    assert loop.is_whole(old) and loop.assessment(old).reason == "pinned"


def test_pruning_works_around_a_call_without_a_result_and_a_result_without_a_call():
    loop = Loop(soft_limit=15000)
    answered, unanswered = call("read", path="a"), call("read", path="b")
    head, orphan = reply("", answered, unanswered), result(call("read", path="c"), listing("orphan"))
    loop.session.extend([head, half := result(answered, listing("half")), orphan])
    press(loop)
    assert loop.log.surface.current(head.origin) is head and not loop.is_whole(half)
    assert loop.is_whole(orphan) and loop.assessment(orphan).reason == "unknown_call"


def test_a_result_that_the_host_shortened_is_left_as_it_is():
    loop = Loop(soft_limit=15000)
    old = loop.read(listing("old"))
    short = old.with_text(f"{old.text[:4000]}\n(cut)", id="short")
    loop.session.extend([Change(batch="host", reason=Reason.COMPACTION, span=(old.id,), messages=(short,))])
    press(loop)
    assert loop.shown(old) == short.text and loop.assessment(old).reason == "host_shortened"


@pytest.mark.parametrize(("steps", "whole"), [(0, 1), (1, 1), (4, 4)])
def test_preserve_recent_counts_steps(steps, whole):
    loop = Loop(preserve_recent=steps)
    reads = [loop.read(listing(name)) for name in "abcdef"]
    loop.prune_now()
    assert list(map(loop.is_whole, reads)) == [False] * (6 - whole) + [True] * whole
