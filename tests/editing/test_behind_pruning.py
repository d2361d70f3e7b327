"""A removal holds where pruning has hidden the message, or has hidden what stands in its place."""

import json
from contextlib import closing

import pytest

from tests.editing.test_through_a_compaction import SECRET, WORDING, Client, assert_edited, each_edit, user
from tests.support.build import message
from trimtab.context.change import Change, Reason
from trimtab.context.message import Role, Source, Text
from trimtab.editing import operations as ops
from trimtab.store.archive import Archive
from trimtab.tools.restore import original_text, restorable

PATH, KEPT, RECEIPT = "garden/hiding-place.txt", "The pear is on the wall.", "One file was read."
NOTES = "\n".join(f"Note {number} is about the weather." for number in range(2000))


def reading(path, output):
    function = {"name": "read", "arguments": json.dumps({"path": path})}
    calls = [{"id": f"call_{path}", "type": "function", "function": function}]
    return {"role": "assistant", "tool_calls": calls}, {
        "role": "tool",
        "tool_call_id": f"call_{path}",
        "content": output,
    }


def retold(history):
    """The history as one text, in the words of pi and OpenCode."""
    labels = {"user": "User", "assistant": "Assistant", "tool": "Tool result"}
    lines = [
        f"[Assistant tool call]: read({one['tool_calls'][0]['function']['arguments']})"
        if "tool_calls" in one
        else f"[{labels[one['role']]}]: {one['content'][:2000]}"
        for one in history
    ]
    return "<conversation>\n" + "\n\n".join(lines) + "\n</conversation>"


@pytest.fixture
def client(tmp_path):
    with closing(Archive(tmp_path / "store.db")) as store:
        client = Client(store)
        client.send(user("Find the quince."), *reading(PATH, SECRET), *reading("wall.txt", KEPT), reply="I have it.")
        read_notes(client, "monday.txt")
        yield client


def read_notes(client, path):
    client.send(user(f"Read {path}."), *reading(path, f"{path}\n{NOTES}"), reply=f"I have read {path}.")


def make_receipt(client):
    client.send(user("Go on."), reply="I go on.")
    span = tuple(one.id for one in client.session.log.surface.messages[1:3])
    receipt = message(Role.USER, Source.RECEIPT, Text(RECEIPT))
    client.session.extend([Change(batch="receipt", reason=Reason.RECEIPT, span=span, messages=(receipt,))])
    client.send(user("Go further."), reply="I go further.")


def fold(client):
    """Return the fold's closing words."""
    client.session.perform(ops.PruneNow(session_id=client.session.id))
    client.send(user("Rest."), reply="I rest.")
    (made,) = (one for one in client.session.log.surface if one.source is Source.FOLD)
    return made.blocks[-1].text


@each_edit
@pytest.mark.parametrize("moment", ["waiting", "applied", "folded", "forgotten"])
@pytest.mark.parametrize("target", [SECRET, RECEIPT], ids=["result", "receipt"])
def test_a_request_for_a_summary_in_one_text(target, moment, wording, client):
    if target == RECEIPT:
        make_receipt(client)
    client.edit(target, wording)
    if moment != "waiting":
        read_notes(client, "tuesday.txt")
    if moment == "folded":
        fold(client)
    if moment == "forgotten":
        client.forget()
    sent = client.retell(retold(client.history))
    assert_edited(sent, None if moment == "forgotten" else wording, KEPT, "wall.txt")
    assert PATH not in sent or (wording and target == SECRET)


def test_what_pruning_alone_has_taken_is_retold_whole(client):
    make_receipt(client)
    client.edit(KEPT, None)
    sent = client.retell(retold(client.history))
    assert SECRET in sent and PATH in sent and KEPT not in sent


@pytest.mark.parametrize("is_applied", [False, True], ids=["waiting", "applied"])
def test_the_model_cannot_restore_what_stood_behind_a_reworded_receipt(is_applied, client):
    make_receipt(client)
    session, receipt = client.session, client.session.log.surface.messages[1]
    assert SECRET in original_text(session, receipt.origin)
    client.edit(RECEIPT, WORDING)
    if is_applied:
        client.send(user("Look."), reply="I look.")
    assert not original_text(session, receipt.origin) and not any(SECRET in one.text for one in restorable(session))


def test_the_originals_of_a_reworded_receipt_are_retold_once_they_are_brought_back(client):
    make_receipt(client)
    client.edit(RECEIPT, WORDING)
    session = client.session
    client.send(user("Look."), reply="I look.")
    receipt = session.view.segment_id(session.view.surface.messages[1])
    assert session.perform(ops.BringBack(session_id=session.id, segment_id=receipt)).kind == "ok"
    assert SECRET in client.send(user("Look again."), reply="I look.")
    assert SECRET in client.retell(retold(client.history))


@pytest.mark.parametrize("thread", ["one", "fork"])
@pytest.mark.parametrize("is_applied", [False, True], ids=["waiting", "applied"])
@pytest.mark.parametrize("edit", ["deleted receipt", "reworded receipt", "deleted fold", "deleted later fold"])
def test_a_branch_from_before_the_pruning(edit, is_applied, thread, client):
    start = client.history
    if "receipt" in edit:
        make_receipt(client)
        client.edit(RECEIPT, WORDING if "reworded" in edit else None)
    else:
        read_notes(client, "tuesday.txt")
        if "later" in edit:
            fold(client)
            read_notes(client, "wednesday.txt")
            start = client.history
            read_notes(client, "thursday.txt")
        client.edit(fold(client), None)
    if is_applied:
        client.send(user("And now?"), reply="Nothing.")
    client.thread = thread
    for sent in client.compact(*start, user("Try another way."), reply="I try."), client.send(user("Well?")):
        assert SECRET not in sent and PATH not in sent and "Try another way." in sent
        assert (KEPT in sent) == ("receipt" in edit)
