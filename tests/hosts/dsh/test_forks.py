"""Forks from points that DSH's web UI offers, on logs that the test writes as the plugin would."""

import copy
import time

from tests.hosts.dsh.plugin import Plugin, history
from trimtab.editing import operations as ops


def fork(parent, event_count=None):
    rows = copy.deepcopy(parent.rows)
    rows.events = rows.events[:event_count]
    rows.header |= {"id": "fork", "parentSession": "s", "isSeeded": True, "createdAt": time.time() * 1000}
    return Plugin(rows, store=parent.session.store)


def end_of_turn(plugin, turn):
    return 1 + next(e["seq"] for e in plugin.rows.events if e["type"] == "turn/end" and e["data"]["turn"] == turn)


def texts(plugin):
    return [message.text for message in plugin.session.log.surface]


def test_an_edit_that_was_logged_after_the_branching_point_is_made_again_if_the_fork_has_its_message():
    parent = Plugin(history())
    parent.do(ops.Replace, parent.segment("left a"), "Early.")
    parent.do(ops.Replace, parent.segment("left c"), "Late.")
    parent.run_step()
    child = fork(parent, end_of_turn(parent, 2))
    child.run_step()
    assert "Early." in texts(child) and "left a" not in texts(child)
    assert child.session.edit_state.apply_error is None and len(child.session.edit_state.edits) == 1


def test_an_edit_that_the_seed_shows_can_be_undone_in_the_fork_alone():
    parent = Plugin(history())
    parent.do(ops.Replace, parent.segment("left a"), "New.")
    parent.run_step()
    child = fork(parent)
    assert child.run_step() == [] and child.do(ops.Undo) == "undone_queued"
    child.run_step()
    assert "left a" in texts(child) and parent.run_step() == []


def test_a_rollback_that_reaches_past_the_fork_hides_the_forks_tail():
    parent = Plugin(history())
    kept = next(at for at, row in enumerate(parent.session.view.rows) if row.message.text == "Answer a.")
    parent.do(ops.Rollback, kept)
    child = fork(parent, end_of_turn(parent, 2))
    child.run_step()
    assert "Answer a." in texts(child) and not any(text.endswith(("b", "b.")) for text in texts(child))


def test_after_the_fork_only_a_redaction_crosses_over():
    parent = Plugin(history())
    child = fork(parent)
    parent.do(ops.Pin, parent.segment("left b"), True)
    parent.do(ops.Delete, parent.segment("left a"))
    parent.do(ops.Redact, "Question c")
    restarted = Plugin(child.rows, store=parent.session.store)
    restarted.run_step()
    assert "left a" in texts(restarted) and not restarted.session.edit_state.pins
    assert "[redacted]." in [message.text for message in restarted.mirror.reader.messages.values()]
