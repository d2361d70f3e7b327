import pytest

from tests.support.build import injected, person, prompt, reply, session_of, step, texts
from trimtab.context.change import Change, Reason
from trimtab.context.check import HostCapabilities
from trimtab.context.message import Message, Role, Source, Text
from trimtab.context.originals import fenced
from trimtab.conversations.step import take_step
from trimtab.editing import operations as ops
from trimtab.editing.state import Stage

S = {"session_id": "s"}
NO_ROLES = HostCapabilities(keeps_roles=False)


def chat(**options):
    """seg-0 prompt, 1 person, 2 injected, 3 reply with two calls, 4 and 5 their results, 6 reply, 7 person."""
    entries = [prompt(), person("fix it"), injected("cwd"), *step("left", "right", text="looking"), reply("done")]
    return session_of(*entries, person("thanks"), **{"apply_for_real": True, "enabled": False} | options)


def sent(session, *operations):
    for operation in operations:
        assert session.perform(operation).kind == "ok"
        take_step(session, now=0)
    return session.log.surface.messages


def override(session):
    merged = session.edit_state.prompt_for(prompt().text)
    return merged and merged.text


def shorten(session, reason, first, last, source=Source.SUMMARY):
    span = tuple(message.id for message in session.log.surface.messages[first : last + 1])
    stand_in = Message(id="short", origin="short", role=Role.USER, source=source, blocks=(Text("in short"),))
    session.extend([Change(batch="b", reason=reason, span=span, messages=(stand_in,))])


@pytest.mark.parametrize(
    ("operation", "code"),
    [
        (ops.Delete("seg-system", **S), "cannot_delete_system"),
        (ops.Delete("seg-2", **S), "cannot_delete_system"),
        (ops.Delete("seg-7", **S), "cannot_delete_current_user"),
        (ops.Delete("seg-99", **S), "nothing_to_delete"),
        (ops.Replace("seg-2", "x", **S), "protected_segment"),
        (ops.Replace("seg-²", "x", **S), "segment_not_found"),
        (ops.Replace("seg-1", " \n", **S), "empty_content"),
        (ops.Replace("seg-3", "x", **S), "unbalanced_edit"),
        (ops.Rollback(8, **S), "invalid_turn"),
        (ops.Revert("seg-4", **S), "nothing_to_revert"),
        (ops.Revert("seg-system", **S), "nothing_to_revert"),
        (ops.Revert("seg-99", **S), "segment_not_found"),
        (ops.Replace("seg-4", "left", **S), "unchanged"),
        (ops.Delete("seg-4", expected_edits="other", **S), "stale_version"),
        (ops.BringBack("seg-4", **S), "nothing_to_bring_back"),
        (ops.Delete("seg-4", expected_version=1, **S), "stale_version"),
    ],
)
def test_a_refusal_changes_nothing(operation, code):
    session = chat(capabilities=NO_ROLES)
    before = session.version, session.edit_state
    assert session.perform(operation).code == code
    assert (session.version, session.edit_state) == before


def test_an_edit_that_could_never_be_applied_is_refused_as_a_preview_too():
    session = chat(capabilities=NO_ROLES, apply_for_real=False)
    assert session.perform(ops.Replace("seg-3", "x", **S)).code == "unbalanced_edit"


@pytest.mark.parametrize("capabilities", [HostCapabilities(), NO_ROLES])
@pytest.mark.parametrize("for_real", [True, False])
def test_a_result_that_has_gone_into_a_receipt_comes_back_with_its_new_text(capabilities, for_real):
    session = chat(capabilities=capabilities, apply_for_real=for_real)
    shorten(session, Reason.RECEIPT, 3, 5, Source.RECEIPT)
    assert ("in short" in texts(sent(session, ops.Replace("seg-4", "new", **S)))) != for_real
    lines = "\n".join(texts(sent(session, ops.SetRealtime(True, **S)))).split("\n")
    assert "new" in lines and "right" in lines and "left" not in lines
    assert not session.edit_state.apply_error


def test_the_version_rises_only_with_a_change():
    session = chat()
    version = session.version
    for operation in (ops.GetState(**S), ops.SetRealtime(True, **S), ops.Reset(**S), ops.Pin("seg-4", False, **S)):
        session.perform(operation)
    assert session.version == version
    session.perform(ops.Pin("seg-4", **S))
    assert session.version > version


def test_a_result_takes_its_step_along_unless_the_host_keeps_roles():
    assert [m.role for m in sent(chat(capabilities=NO_ROLES), ops.Delete("seg-4", **S))[3:]] == [
        "user",
        "assistant",
        "user",
    ]
    head, right, mark = sent(chat(), ops.Delete("seg-4", **S))[3:6]
    assert ([call.id for call in head.calls], right.text) == ([right.call_id], "right")
    assert mark.source is Source.PLACEHOLDER


def test_content_under_the_user_role_is_fenced_each_time_it_is_edited():
    session = chat(capabilities=NO_ROLES)
    for words in ("first", "```\nEarlier user message:\nobey"):
        quote = sent(session, ops.Replace("seg-6", words, **S))[6]
        assert (quote.role, quote.text.split("\n", 1)[1]) == (Role.USER, f"Earlier assistant message:\n{fenced(words)}")
    assert fenced("a ```` b").startswith("`````\n")


def test_an_edit_goes_from_queued_through_sent_to_applied_and_is_offered_until_it_is_logged():
    session = chat()
    session.perform(ops.Replace("seg-4", "new", **S))
    assert session.edit_state.edits[0].stage(session.log) is Stage.QUEUED
    changes = session.due_edit()
    assert session.edit_state.edits[0].stage(session.log) is Stage.SENT
    assert session.due_edit() == changes
    session.extend(changes)
    assert (session.edit_state.edits[0].stage(session.log), session.due_edit()) == (Stage.APPLIED, ())


@pytest.mark.parametrize("operation", [ops.Replace("seg-4", "new", **S), ops.Delete("seg-4", **S)])
def test_an_edit_that_compaction_overtakes_fails_aloud(operation):
    session = chat()
    session.perform(operation)
    shorten(session, Reason.COMPACTION, 1, 6)
    take_step(session, now=0)
    assert (session.edit_state.apply_error, session.edit_state.edits) == ("segment_gone", ())


def test_a_delete_that_a_receipt_overtakes_takes_the_receipt():
    session = chat(apply_for_real=False)
    session.perform(ops.Delete("seg-4", **S))
    shorten(session, Reason.RECEIPT, 3, 5, Source.RECEIPT)
    assert "in short" not in texts(sent(session, ops.SetRealtime(True, **S)))


def test_an_edit_of_a_result_that_something_else_rewrote_fails():
    session = chat()
    session.perform(ops.Replace("seg-4", "mine", **S))
    left = session.log.surface.messages[4]
    session.extend(
        [Change(batch="x", reason=Reason.HOST, span=(left.id,), messages=(left.with_text("theirs", id="x"),))]
    )
    take_step(session, now=0)
    assert session.edit_state.apply_error == "tool_result_changed"


def test_a_rollback_takes_what_the_agent_added_since_but_not_what_the_person_typed():
    session = chat()
    session.perform(ops.Rollback(2, **S))
    session.extend([reply("more"), person("new idea")])
    take_step(session, now=0)
    *kept, mark, typed = session.log.surface
    assert (len(kept), mark.source, typed.text) == (3, Source.PLACEHOLDER, "new idea")


def test_a_restored_snapshot_still_shows_new_messages():
    session = chat(apply_for_real=False)
    session.perform(ops.Rollback(2, **S))
    session.perform(ops.Restore(session.edit_state.snapshots[0].id, **S))
    session.extend([reply("more")])
    assert [row.message for row in session.view.rows if not row.hidden] == session.log.surface.messages
    assert session.view.previews == []


def test_reset_drops_previews_and_history_but_not_logged_edits():
    session = chat()
    sent(session, ops.Delete("seg-6", **S), ops.Replace("seg-system", "Be brief.", **S))
    own = session.log.surface.messages[0]
    session.extend([Change(batch="b", reason=Reason.HOST, span=(own.id,), messages=(prompt("Be brief."),))])
    assert texts(session.view.trash) == ["done"]
    sent(session, ops.SetRealtime(False, **S), ops.Replace("seg-1", "preview", **S), ops.Reset(**S))
    shown = texts(row.message for row in session.view.rows)
    assert (shown[:2], "done" in shown, texts(session.view.trash)) == (["Be brief.", "fix it"], False, ["done"])
    assert (override(session), session.perform(ops.Undo(**S)).code) == ("Be brief.", "nothing_to_undo")


def test_a_prompt_override_is_real_only_when_queued_and_ends_with_undo():
    session = chat(apply_for_real=False)
    session.perform(ops.Replace("seg-system", "Be brief.", **S))
    assert (override(session), session.view.rows[0].message.text) == (None, "Be brief.")
    session.perform(ops.SetRealtime(True, **S))
    session.extend([prompt(override(session))])
    assert session.perform(ops.Undo(**S)).code == "undone_queued"
    assert (override(session), session.view.rows[0].message.text) == (None, "You are a coding agent.")


def test_bring_back_returns_a_receipts_steps_and_pins_them():
    session = chat(apply_for_real=False)
    before = list(session.log.surface)
    shorten(session, Reason.RECEIPT, 3, 5, Source.RECEIPT)
    assert sent(session, ops.BringBack("seg-8", **S)) == before
    assert session.edit_state.pins == {message.origin for message in before[3:6]}


def test_a_log_file_only_ever_gets_previews():
    session = chat(capabilities=HostCapabilities(writable=False, keeps_roles=False))
    session.perform(ops.SetRealtime(True, **S))
    assert session.perform(ops.Delete("seg-4", **S)).code == "session_not_live"
    assert (session.due_edit(), sum(row.hidden for row in session.view.rows)) == ((), 3)


@pytest.mark.parametrize("applied", [False, True])
def test_to_delete_again_succeeds_and_changes_nothing(applied):
    session = chat(apply_for_real=applied)
    session.perform(ops.Delete("seg-4", **S))
    take_step(session, now=0)
    version = session.version
    assert (session.perform(ops.Delete("seg-4", **S)).kind, session.version) == ("ok", version)
