import os
import sqlite3
from contextlib import closing

import pytest

from tests.support.build import person, prompt, session_of, step
from trimtab.conversations.step import take_step
from trimtab.editing import operations as ops
from trimtab.store import sqlite
from trimtab.store.database import StoreError, Superseded
from trimtab.store.records import Commit, Cursor, SessionKey
from trimtab.store.sessions import Store

S = {"session_id": "s"}


def used_store(path):
    store = Store(path)
    session = session_of(prompt(), person("go \ud83d"), *step("a"), *step("b"), store=store)
    for operation in (ops.Replace("seg-3", "new \ud83d", **S), ops.Pin("seg-5", **S), ops.Rollback(3, **S)):
        assert session.perform(operation).kind == "ok"
    return store, session


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(statement)


def test_everything_survives_a_restart(home):
    store, session = used_store(home / "store.db")
    store.close()
    again = session_of(store=Store(store.database.path))
    assert (again.edit_state, again.version, again.log.entries) == (
        session.edit_state,
        session.version,
        session.log.entries,
    )
    assert again.perform(ops.Undo(**S)).code == "undone"


def test_the_files_are_private(home):
    store, _ = used_store(home / "new" / "store.db")
    paths = [store.database.path.parent, *store.database.path.parent.iterdir()]
    assert len(paths) == 4
    assert os.name == "nt" or [path.name for path in paths if path.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("revision", [0, 2, 3])
def test_entries_are_appended_only_at_the_end_of_the_stored_log(home, revision):
    store, key, stored = Store(home / "store.db"), SessionKey("proxy", "s"), [prompt(), person("first")]
    store.commit(key, Cursor(), Commit(entries=stored))
    with pytest.raises(Superseded):
        store.commit(key, Cursor(revision), Commit(entries=[person("late")]))
    assert store.entries(key) == stored


def test_two_processes_never_lose_each_others_edits(home):
    _, one = used_store(home / "store.db")
    other = session_of(store=Store(home / "store.db"))
    version = other.version
    one.perform(ops.Pin("seg-1", **S))
    assert other.perform(ops.Pin("seg-2", expected_version=version, **S)).code == "stale_version"
    assert other.perform(ops.Pin("seg-2", **S)).code == "pinned"
    one.refresh()
    assert len(one.edit_state.pins) == 3


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: sql(path, "PRAGMA user_version = 999"), "upgrade trimtab"),
        (lambda path: sql(path, "PRAGMA application_id = 7"), "another program"),
        (lambda path: path.write_bytes(b"not SQLite" + path.read_bytes()[10:]), "not a database"),
        (lambda path: sql(path, "UPDATE sessions SET edit_state = '{'"), "damaged record"),
    ],
)
def test_a_store_that_cannot_be_used_is_left_untouched(home, spoil, cause):
    store, _ = used_store(home / "store.db")
    store.close()
    spoil(store.database.path)
    before = store.database.path.read_bytes()
    session = session_of(prompt(), person("go"), store=store) if cause != "damaged record" else session_of(store=store)
    assert session.perform(ops.Pin("seg-1", **S)).code == "store_unavailable"
    assert cause in session.problems["store_unavailable"]
    assert take_step(session, now=0) == ()
    store.close()
    assert store.database.path.read_bytes() == before


def test_a_migration_runs_once_and_a_failed_one_changes_nothing(home, monkeypatch):
    store, session = used_store(home / "store.db")
    store.close()
    released, addition = sqlite.migrations("sqlite"), "ALTER TABLE sessions ADD COLUMN note TEXT;\n"
    monkeypatch.setattr(sqlite, "migrations", lambda _: [*released, addition + "NONSENSE;\n"])
    with pytest.raises(StoreError):
        store.entries(SessionKey("test", "s"))
    monkeypatch.setattr(sqlite, "migrations", lambda _: [*released, addition])
    for _ in range(2):
        assert store.entries(session.key) == session.log.entries
        store.close()


def test_a_store_that_stays_locked_is_waited_for_only_once(home):
    def patience_ms():
        return store.database.read("PRAGMA busy_timeout")[0][0]

    store, session = used_store(home / "store.db")
    with closing(sqlite3.connect(store.database.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        session.extend(step("c"))
        session.save()
        assert ("locked" in session.problems["store_unavailable"], patience_ms()) == (True, sqlite.SHORT_PATIENCE_MS)
    session.extend(step("d"))
    session.save()
    assert (session.problems, patience_ms()) == ({}, sqlite.PATIENCE_MS)
    assert store.entries(session.key) == session.log.entries
