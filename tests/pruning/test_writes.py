import pytest

from tests.support.build import call, listing, message, reply
from tests.support.pruning import SHORT_CACHE, Loop, with_line
from trimtab.context.change import Reason
from trimtab.context.check import HostCapabilities
from trimtab.context.message import Call, Role, Source, Text
from trimtab.context.originals import hidden_originals, restore, searchable_lines
from trimtab.editing.operations import BringBack

CONTENT = with_line(listing("notes"), "def settle_invoice(invoice):")


def write(path="src/notes.py", content=CONTENT):
    return call("Write", file_path=path, content=content)


def settled(loop, steps=26):
    loop.idle(steps)
    loop.send(pause_s=10**7)
    return [change.messages[0] for change in loop.pruned(Reason.SPENT_WRITE)]


def is_in_view(made, loop):
    return any(made in shown.calls for shown in loop.log.surface)


@pytest.mark.parametrize("keeps_roles", [True, False])
def test_a_write_left_alone_becomes_a_receipt_of_what_was_done(keeps_roles):
    loop = Loop(compact_writes=True, capabilities=HostCapabilities(keeps_roles=keeps_roles))
    answer = loop.run(made := write(), "File created.", said="Now the notes.")
    (receipt,) = settled(loop)
    lines = receipt.text.split("\n")
    assert receipt.role is Role.USER and len(receipt.text) < len(CONTENT) / 10
    assert f"- Write wrote to src/notes.py; the arguments had {len(made.arguments)} characters, among them:" in lines
    assert {"Now the notes.", "def settle_invoice(invoice):", "It returned:", "File created."} <= set(lines)
    assert not any(call.id == made.id for shown in loop.log.surface for call in shown.calls)
    assert loop.assessment(answer).reason == "spent_write"
    assert made.arguments in restore(receipt.origin, loop.log.surface, loop.log)
    hidden = [line for found in hidden_originals(loop.log.surface, loop.log) for _, line in searchable_lines(found)]
    assert set(CONTENT.split("\n")) <= set(hidden)


@pytest.mark.parametrize("key", ["old_string", "oldText"])
def test_the_receipt_of_an_edit_says_where_in_the_file_it_was_made(key):
    loop = Loop(compact_writes=True)
    loop.run(
        call("Edit", file_path="Makefile", **{key: f"lint:\n\truff check src tests scripts benchmarks\n{CONTENT}"}),
        "ok",
    )
    (receipt,) = settled(loop)
    assert f'- Edit wrote to Makefile at {key}="lint:\\n\\truff check src tests scripts benc…"; the' in receipt.text


def test_by_default_a_write_stays():
    loop = Loop()
    loop.run(made := write(), "File created.")
    assert not settled(loop) and is_in_view(made, loop)


@pytest.mark.parametrize(
    "made",
    [
        Call("patch", "apply_patch", f"*** Begin Patch\n*** Add File: src/notes.py\n{CONTENT}"),
        call("bash", command=f"python - <<'EOF'\n{CONTENT}\nEOF"),
        call("Agent", description="Look around", prompt=CONTENT),
    ],
)
def test_a_patch_a_script_and_a_brief_are_spent_too(made):
    loop = Loop(compact_writes=True)
    loop.run(made, "It is done.")
    (receipt,) = settled(loop)
    assert "It is done." in receipt.text and not is_in_view(made, loop)


@pytest.mark.parametrize("made", [call("ExitPlanMode", plan=CONTENT), call("mcp__board__post", text=CONTENT)])
def test_a_plan_and_an_unknown_tools_arguments_stay(made):
    loop = Loop(compact_writes=True)
    loop.run(made, "ok")
    assert not settled(loop)


def test_the_newest_write_of_a_file_that_is_being_worked_on_stays():
    loop = Loop(SHORT_CACHE, compact_writes=True)
    first, second = write(content=listing("first")), write()
    for made in first, second, call("Edit", file_path="src/notes.py", old_string="a", new_string="b"):
        loop.run(made, "ok")
    settled(loop, 6)
    assert not is_in_view(first, loop) and is_in_view(second, loop)
    loop.read(listing("reread"), "src/notes.py")
    settled(loop, 2)
    assert not is_in_view(second, loop)


def test_a_receipt_says_that_a_write_failed():
    loop, made = Loop(compact_writes=True), write()
    failure = message(Role.TOOL, Source.TOOL, Text("Permission denied"), call_id=made.id, is_error=True)
    loop.session.extend([reply("", made), failure])
    assert "It failed with:\n```\nPermission denied" in settled(loop)[0].text


def test_a_spent_write_alone_can_pay_and_a_person_can_bring_it_back():
    loop = Loop(SHORT_CACHE, compact_writes=True, apply_for_real=True)
    loop.idle(10)
    loop.run(made := call("bash", command=f"cat <<'EOF'\n{listing('script', 400)}\nEOF"), "ok")
    loop.idle(12)
    (change,) = loop.pruned(Reason.SPENT_WRITE)
    segment = f"seg-{loop.log.seq(change.messages[0])}"
    assert loop.session.perform(BringBack(segment_id=segment, session_id="s")).kind == "ok"
    settled(loop, 6)
    assert is_in_view(made, loop)


TOKENS_LEFT = "<total_tokens>15000 tokens left</total_tokens>"
STILL_CURRENT = " (file state is current in your context — no need to Read it back)"


@pytest.mark.parametrize(
    "answer",
    [
        f"File created successfully at: src/notes.py{STILL_CURRENT}",
        f"The file src/notes.py has been updated successfully.\n\n<system-reminder>\n{TOKENS_LEFT}\n</system-reminder>",
        "Exit code: 0\nWall time: 0.1 seconds\nOutput:\nSuccess. Updated the following files:\nA src/notes.py\n",
        "Wrote file successfully.",
        "Successfully replaced 2 block(s) in src/notes.py.",
    ],
)
def test_an_answer_that_only_confirms_the_write_is_not_quoted(answer):
    loop = Loop(compact_writes=True)
    loop.run(write(), answer)
    (receipt,) = settled(loop)
    assert "- Write wrote to src/notes.py, which worked; " in receipt.text and "It returned" not in receipt.text


@pytest.mark.parametrize(
    "answer",
    [
        "The file src/notes.py has been updated successfully. The user modified your proposed changes.",
        "Wrote file successfully.\n\nLSP errors detected in this file, please fix:\nline 3: no such name",
        "File created successfully at: src/notes.py.bak",
        "apply_patch verification failed",
    ],
)
def test_an_answer_that_says_more_is_quoted(answer):
    loop = Loop(compact_writes=True)
    loop.run(write(), answer)
    (receipt,) = settled(loop)
    assert answer in receipt.text and "which worked" not in receipt.text


@pytest.mark.parametrize("tool", ["TodoWrite", "update_plan"])
def test_a_todo_list_is_spent_once_a_later_one_has_been_accepted(tool):
    loop = Loop(compact_writes=True)
    first, second, refused = (call(tool, todos=listing(name).split("\n")) for name in ("one", "two", "three"))
    loop.run(first, "Plan updated")
    loop.run(second, "Plan updated")
    failure = message(Role.TOOL, Source.TOOL, Text("Invalid input"), call_id=refused.id, is_error=True)
    loop.session.extend([reply("", refused), failure])
    settled(loop)
    assert not is_in_view(first, loop) and is_in_view(second, loop)
