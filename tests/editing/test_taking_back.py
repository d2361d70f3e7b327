"""Revert, undo and restore after the session has moved on, and what the page may claim about an edit."""

import pytest
from msgspec import structs

from tests.editing.test_editor import NO_ROLES, S, chat, override, sent, shorten
from tests.support.build import call, person, prompt, reply, result, session_of, texts
from trimtab.context.change import Change, Reason
from trimtab.context.check import HostCapabilities
from trimtab.context.entries import Request
from trimtab.context.message import Source
from trimtab.context.redaction import REDACTED
from trimtab.conversations.step import take_step
from trimtab.editing import operations as ops
from trimtab.editing.state import Stage

ORIGINAL = texts(chat().log.surface)


def rewind(session, kept_count):
    span = tuple(message.id for message in session.log.surface.messages[kept_count:])
    session.extend([Change(batch="rewind", reason=Reason.HOST, span=span, messages=(person("again"),))])


def request(session):
    """The host writes its prompt, and the provider accepts the request."""
    take_step(session, now=0)
    old, text = session.log.surface.messages[0], override(session) or ORIGINAL[0]
    if old.text != text:
        session.extend([Change(batch=text, reason=Reason.HOST, span=(old.id,), messages=(prompt(text),))])
    session.extend([Request()])


def stages(session):
    return [session.view.delivery.stage(edit) for edit in session.view.edits]


def test_revert_returns_one_original_and_leaves_later_edits():
    session = chat()
    edits = ops.Replace("seg-6", "one", **S), ops.Replace("seg-6", "two", **S), ops.Delete("seg-6", **S)
    sent(session, *edits, ops.Replace("seg-1", "mend it", **S))
    trashed = session.view.segment_id(session.view.trash[0])
    mended = [text.replace("fix", "mend") for text in ORIGINAL]
    assert texts(sent(session, ops.Revert(trashed, **S))) == [text.replace("done", "two") for text in mended]
    assert session.view.trash == []
    assert texts(sent(session, ops.Revert(trashed, **S))) == mended


@pytest.mark.parametrize("capabilities", [HostCapabilities(), NO_ROLES])
@pytest.mark.parametrize("segment", ["seg-1", "seg-4", "seg-6"])
@pytest.mark.parametrize("state", ["previewed", "applied", "rewound"])
def test_revert_in_the_trash_returns_what_the_trash_shows(capabilities, segment, state):
    session = chat(capabilities=capabilities)
    edited_out = session.view.find(segment).message.text
    sent(session, ops.Replace(segment, "CLEANED", **S), ops.SetRealtime(state != "previewed", **S))
    sent(session, ops.Delete(segment, **S), ops.SetRealtime(False, **S))
    if state == "rewound":
        rewind(session, 1)
    (trashed,) = [message for message in session.view.trash if "CLEANED" in message.text]
    shown = "\n".join(texts(sent(session, ops.Revert(session.view.segment_id(trashed), **S))))
    assert "CLEANED" in shown and edited_out not in shown.split("\n")


def test_revert_of_one_parallel_result_does_not_return_the_reply_that_was_deleted_later():
    session = chat()
    shown = sent(session, ops.Delete("seg-4", **S), ops.Delete("seg-3", **S), ops.Revert("seg-4", **S))
    assert "left" in texts(shown)
    assert not {"looking", "right"} & set(texts(shown))


def test_revert_reaches_into_a_later_rollback():
    session = chat()
    shown = sent(session, ops.Delete("seg-6", **S), ops.Rollback(2, **S), ops.Revert("seg-6", **S))
    assert (texts(shown)[3], shown[4].source, len(shown)) == ("done", Source.PLACEHOLDER, 5)


def test_revert_of_the_prompt_and_of_the_trash_works_after_a_reset():
    session = chat()
    sent(session, ops.Replace("seg-system", "Use {{x}}.", **S), ops.Delete("seg-6", **S))
    request(session)
    assert texts(session.log.surface)[0] == "Use {{x}}."
    sent(session, ops.Reset(**S), ops.Revert("seg-system", **S), ops.Revert("seg-6", **S))
    request(session)
    assert texts(session.log.surface) == ORIGINAL


@pytest.mark.parametrize("later", [ops.Replace("seg-6", "third", **S), ops.Delete("seg-6", **S)])
@pytest.mark.parametrize("move_on", [lambda s: rewind(s, 6), lambda s: shorten(s, Reason.COMPACTION, 2, 6)])
@pytest.mark.parametrize("is_restore", [False, True])
def test_undo_and_restore_skip_an_edit_that_no_longer_stands(later, move_on, is_restore):
    session = chat()
    sent(session, ops.TakeSnapshot(**S), ops.Replace("seg-1", "first", **S), later)
    move_on(session)
    taking_back = ops.Restore(session.edit_state.snapshots[0].id, **S) if is_restore else ops.Undo(**S)
    assert texts(sent(session, taking_back))[1] == "fix it"
    assert is_restore or session.perform(ops.Undo(**S)).code == "nothing_to_undo"


@pytest.mark.parametrize("edits", [["Replace"], ["Delete"], ["Replace", "Delete"]])
@pytest.mark.parametrize("move_on", [lambda s: rewind(s, 3), lambda s: shorten(s, Reason.COMPACTION, 2, 6)])
@pytest.mark.parametrize("keeps_roles", [False, True])
def test_an_original_whose_place_has_gone_comes_back_as_a_quote_and_can_be_undone(edits, move_on, keeps_roles):
    session = chat() if keeps_roles else chat(capabilities=NO_ROLES)
    operations = {"Replace": ops.Replace("seg-6", "third", **S), "Delete": ops.Delete("seg-6", **S)}
    sent(session, *map(operations.get, edits))
    move_on(session)
    before = texts(session.log.surface)
    after = texts(sent(session, ops.Revert("seg-6", **S)))
    ((old, new),) = [pair for pair in zip(before, after, strict=True) if pair[0] != pair[1]]
    assert old in ("again", "in short") and new.startswith(old)
    assert f"assistant message:\n```\n{'third' if len(edits) == 2 else 'done'}\n```" in new
    assert session.view.trash == []
    assert texts(sent(session, ops.Undo(**S))) == before


def test_a_quote_holds_only_its_own_call_and_outlasts_a_revert_of_the_summary():
    session = chat()
    sent(session, ops.Delete("seg-4", **S))
    shorten(session, Reason.COMPACTION, 2, 6)
    summary = session.view.segment_id(session.log.surface.messages[2])
    shown = sent(session, ops.Replace(summary, "mine", **S), ops.Revert("seg-4", **S), ops.Revert(summary, **S))
    assert shown[2].text.startswith("in short") and "left" in shown[2].text and "right" not in shown[2].text


def test_a_waiting_revert_that_a_compaction_overtakes_still_returns_the_original():
    session = chat()
    sent(session, ops.Delete("seg-6", **S))
    session.perform(ops.Revert("seg-6", **S))
    shorten(session, Reason.COMPACTION, 2, 6)
    take_step(session, now=0)
    assert "done" in session.log.surface.messages[2].text and session.edit_state.apply_error is None


def test_undo_of_a_deleted_call_works_after_the_rest_of_its_step_became_a_receipt():
    session = chat()
    sent(session, ops.Delete("seg-4", **S))
    shorten(session, Reason.RECEIPT, 3, 4, Source.RECEIPT)
    assert texts(sent(session, ops.Undo(**S)))[3:7] == ["in short", "", "left", "done"]


def test_undoing_a_bring_back_unpins_only_what_it_pinned():
    session = chat()
    sent(session, ops.Pin("seg-6", **S))
    pins = session.edit_state.pins
    shorten(session, Reason.RECEIPT, 3, 5, Source.RECEIPT)
    assert "in short" in texts(sent(session, ops.BringBack("seg-8", **S), ops.Undo(**S)))
    assert session.edit_state.pins == pins


@pytest.mark.parametrize("segment", ["seg-6", "seg-system"])
def test_an_edit_is_applied_only_while_the_last_accepted_request_carries_it(segment):
    session = chat()
    for _ in range(2):  # The second time, the log holds the same text already.
        sent(session, ops.Replace(segment, "Be brief.", **S))
        assert (stages(session)[-1] is Stage.APPLIED, session.view.delivery.shows_edits) == (False, False)
        request(session)
        assert (stages(session)[-1], session.view.delivery.shows_edits) == (Stage.APPLIED, True)
        sent(session, ops.Undo(**S))
        assert stages(session)[-1] is not Stage.APPLIED
        assert texts(row.message for row in session.view.rows) == ORIGINAL
        request(session)
        assert (set(stages(session)), session.view.delivery.shows_edits) == ({Stage.APPLIED}, False)


def test_a_step_is_no_conflict_for_expected_edits():
    session = chat()
    session.perform(ops.Delete("seg-6", **S))
    seen = session.edit_state.fingerprint
    request(session)
    assert session.perform(ops.Undo(expected_edits=seen, **S)).kind == "ok"
    assert session.perform(ops.Undo(expected_edits=seen, **S)).code == "stale_version"


def test_only_the_snapshots_of_rollbacks_make_room():
    session = chat(apply_for_real=False)
    for number in range(22):
        sent(session, ops.TakeSnapshot(f"mine {number}", **S), ops.Rollback(6, **S), ops.Undo(**S))
    kinds = [snapshot.is_before_rollback for snapshot in session.edit_state.snapshots]
    assert (kinds.count(False), kinds.count(True)) == (22, 20)


@pytest.mark.parametrize("for_real", [False, True])
def test_a_rollback_to_a_reply_with_calls_keeps_their_results(for_real):
    session = chat(apply_for_real=for_real, capabilities=NO_ROLES)
    sent(session, ops.Rollback(0, last_kept="seg-3", **S))
    assert texts(session.view.surface)[:-1] == ORIGINAL[:6]


@pytest.mark.parametrize("shared_id", ["", "same"])
@pytest.mark.parametrize("segment", ["seg-2", "seg-3"])
def test_calls_that_share_an_id_are_deleted_together(shared_id, segment):
    calls = [structs.replace(call(path=path), id=shared_id) for path in "ab"]
    session = session_of(person("go"), reply("", *calls), *map(result, calls, "ab"), person("on"), apply_for_real=True)
    shown = sent(session, ops.Delete(segment, **S))
    assert [message.source for message in shown] == [Source.PERSON, Source.PLACEHOLDER, Source.PERSON]


def test_the_view_and_an_undo_hold_no_secret_though_the_log_does():
    session = chat()
    session.extend([reply("key hunter2hunter2"), person("so")])
    sent(session, ops.Delete("seg-8", **S), ops.Redact("hunter2hunter2", **S))
    assert texts(session.view.trash) == [f"key {REDACTED}"]
    assert f"key {REDACTED}" in texts(sent(session, ops.Undo(**S)))
    session.extend([reply("hunter2hunter2 again")])
    assert session.view.rows[-1].message.text == f"{REDACTED} again"
