"""The setting `keep_roles`: the tail is hidden and logged again."""

import base64
import re

import pytest
from pydantic import RootModel

from tests.e2e.dsh.model import SUMMARY, Part, Thought, use
from tests.e2e.dsh.plays import perform
from tests.e2e.dsh.rig import NEW, PIXEL, read


def begin(chat):
    """Three turns with reasoning. Gives the history as the next request would have it."""
    chat.say(
        "First question.",
        [Thought("I need both."), "Two at once.", read("apple"), read("banana")],
        [Thought("One more."), read("cherry")],
        "First answer.",
    )
    chat.say("Second question.", [Thought("A command."), use("bash", command="exit 3", description="Fail")], "Second.")
    chat.do("setRealtime", enabled=True)
    return [*chat.say("Third question.", "Third answer.").history, Part("assistant", "Third answer.")]


def next_history(chat):
    """Without the new question, and what DSH adds behind it."""
    question = f"Question {len(chat.requests)}."
    history = chat.say(question, f"Answer {len(chat.requests)}.").history
    return history[: history.index(Part("user", question))]


def edited(history, old, new):
    assert Part("assistant", old) in history
    return [Part("assistant", new) if part == Part("assistant", old) else part for part in history]


def an_assistant_edit_keeps_roles_reasoning_and_later_turns(chat):
    before = begin(chat)
    assert chat.replace("Two at once.", "Other words.") == "replaced_queued"
    assert next_history(chat) == edited(before, "Two at once.", "Other words.")
    assert chat.segment("Second question.")["source"] == "user_input"
    assert chat.ctm()["summary"]["total"]["output"] == 20 * len(chat.requests)
    chat.do("undo")
    assert next_history(chat)[: len(before)] == before


def one_parallel_call_goes_and_the_other_stays(chat):
    before = begin(chat)
    chat.delete("of the apple")
    after = next_history(chat)
    assert [part for part in after if "the user deleted" not in part.text] == [
        p for p in before if "apple" not in p.text
    ]
    chat.do("undo")
    assert next_history(chat)[: len(before)] == before


def undo_of_a_rollback_returns_every_role(chat):
    before = begin(chat)
    chat.do("rollback", turnIndex=chat.segment("First answer.")["turn_index"])
    assert Part("user", "Second question.") not in next_history(chat)
    chat.do("undo")
    assert next_history(chat)[: len(before)] == before


def two_edits_land_in_mid_turn(chat):
    before = begin(chat)

    def edit_then_read(seen):
        chat.replace("First answer.", "A better answer.")
        chat.replace("Two at once.", "Other words.")
        return read("apple")

    seen = chat.say("Fourth question.", edit_then_read, "Fourth answer.")
    expected = edited(edited(before, "First answer.", "A better answer."), "Two at once.", "Other words.")
    assert seen.history[: len(before)] == expected
    assert [part.kind for part in seen.history[len(before) :]] == ["user", "call", "result"]


def images_survive(chat):
    chat.say("First question.", "First answer.")
    picture = [{"type": "text", "text": "And this?"}, {"type": "image", "data": PIXEL, "mimeType": "image/png"}]
    before = chat.say(picture, use("read_image", file_path="pixel.png"), "A dot.").history
    assert sum(part.kind == "image" for part in before) == 2
    shown = re.findall(r'src="(image\?[^"]+)"', chat.page())
    images = [chat.dsh.opener.open(f"{chat.dsh.root}/ctm/{address}").read() for address in shown]
    assert len(images) == 2 and all(image.startswith((b"\x89PNG", b"RIFF", b"\xff\xd8")) for image in images)
    chat.do("setRealtime", enabled=True)
    chat.replace("First answer.", "A better answer.")
    assert next_history(chat)[:-1] == edited(before, "First answer.", "A better answer.")


def a_fork_inherits_the_edit(chat):
    before = begin(chat)
    chat.replace("First answer.", "A better answer.")
    next_history(chat)
    task = {"description": "Look again", "prompt": "The fork's task."}
    if chat.dsh.version == NEW:
        chat.say("Fork now.", use("subagent_fork", **task))
        chat.dsh.harness.client.request("session/wait", {"sessionId": chat.id}, response_model=RootModel[dict])
    else:
        chat.say("Fork now.", use("subagent_fork", **task, run_in_background=False))
    forked = next(seen for seen in chat.dsh.model.requests if any(task["prompt"] in t for t in seen.texts("user")))
    next_history(chat)
    assert forked.history[: len(before)] == edited(before, "First answer.", "A better answer.")
    fork_id = next(iter(chat.dsh.harness.client._session_parents))
    assert chat.dsh.chat(fork_id).segment("A better answer.")["role"] == "assistant"


def a_summary_can_open_the_replay(chat):
    begin(chat)
    chat.say("Read on.", read(0), read(1), "Read.")
    chat.command("/compact")
    assert SUMMARY in chat.say("After the summary.", "Late answer.").text
    before = next_history(chat)
    chat.replace("Read.", "Both read.")
    assert next_history(chat)[: len(before)] == edited(before, "Read.", "Both read.")


PLAYS = [
    an_assistant_edit_keeps_roles_reasoning_and_later_turns,
    one_parallel_call_goes_and_the_other_stays,
    undo_of_a_rollback_returns_every_role,
    two_edits_land_in_mid_turn,
    images_survive,
    a_fork_inherits_the_edit,
    a_summary_can_open_the_replay,
]


@pytest.fixture(scope="module")
def outcomes(rig):
    (rig.project / "pixel.png").write_bytes(base64.b64decode(PIXEL))
    return perform(rig, PLAYS, config={"keep_roles": True})


@pytest.mark.parametrize("play", PLAYS)
def test_live_and_after_resuming_with_and_without_the_plugin(outcomes, play):
    outcomes[play].check()


def test_it_falls_back_and_says_so_behind_a_change_of_tools(new_rig):
    """Only the new release logs such a change."""
    with new_rig.start(plugin=False) as dsh:
        dsh.chat("s").say("First question.", "First answer.")
    with new_rig.start(config={"keep_roles": True}, resumes=["s"]) as dsh:
        chat = dsh.chat("s")
        chat.say("Second question.", "Second answer.")
        assert any(event["type"] == "developer/message" for event in chat.events())
        chat.do("setRealtime", enabled=True)
        chat.replace("First answer.", "A better answer.")
        seen = chat.say("Third question.")
        assert seen.texts("assistant") == ["Second answer."]
        assert any("```\nA better answer.\n```" in text for text in seen.texts("user"))
        assert "could not keep its roles" in chat.page()
