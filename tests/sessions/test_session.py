"""Whatever editing or pruning proposes, a host gets only what the check has passed."""

from contextlib import closing

from tests.support.build import person, prompt, session_of, step
from trimtab.context.change import Change, Reason
from trimtab.context.check import HostCapabilities
from trimtab.context.log import Log
from trimtab.context.redaction import REDACTED
from trimtab.conversations.step import take_step
from trimtab.editing import operations as ops
from trimtab.editing import planning
from trimtab.pruning.plan import Plan
from trimtab.pruning.pruner import Pruner
from trimtab.sessions.redacting import add_redaction
from trimtab.sessions.session import Session
from trimtab.settings.schema import Settings
from trimtab.store.records import LOCAL_OWNER, SessionKey
from trimtab.store.sessions import Store


def orphaning(session, batch, reason):
    """Hides a result, and leaves its call."""
    return (Change(batch=batch, reason=reason, span=(session.log.surface.messages[3].id,), messages=(person("x"),)),)


def test_a_faulty_batch_of_pruning_is_refused_and_reported(monkeypatch):
    session = session_of(prompt(), person("go"), *step("a"), *step("b"))
    monkeypatch.setattr(Pruner, "plan", lambda *_: Plan(orphaning(session, "b", Reason.RECEIPT), "pays"))
    assert (take_step(session, now=0), session.log.changes) == ((), [])
    assert session.problems == {"pruning_refused": "unbalanced_edit"}


def test_an_edit_is_checked_again_when_it_is_due(monkeypatch):
    session = session_of(prompt(), person("go"), *step("a"), *step("b"), apply_for_real=True)
    assert session.perform(ops.Delete("seg-3", session_id="s")).code == "deleted_queued"
    monkeypatch.setattr(planning, "plan", lambda edit, *_: orphaning(session, edit.id, Reason.DELETE))
    assert (session.due_edit(), session.edit_state.apply_error) == ((), "unbalanced_edit")


def test_a_session_that_is_only_shown_hides_a_secret_though_the_store_is_damaged(tmp_path):
    path, secret = tmp_path / "store.db", "hunter2hunter2"
    with closing(Store(path)) as store:
        add_redaction(store, LOCAL_OWNER, secret)
    path.write_bytes(b"damaged" * 1000)
    with closing(Store(path)) as store:
        log = Log([person(f"The key is {secret}.")])
        session = Session(SessionKey("file", "s"), HostCapabilities(writable=False), Settings(), store, log)
        session.refresh()
    assert "store_unavailable" in session.problems
    assert [row.message.text for row in session.view.rows] == [f"The key is {REDACTED}."]
