"""OpenCode's database is read session by session, also while OpenCode writes, and is never changed."""

import json
import os
import shutil
import subprocess
from contextlib import closing

import pytest

from tests.support.logs import CONVERSATION, Step, claude_code, opencode, opencode_database, store_in_opencode, write
from tests.support.proxy import TRIMTAB, until
from tests.support.viewing import json_lines, run, viewing
from trimtab.context.usage import Usage
from trimtab.past.file_states import file_state_of
from trimtab.past.opencode_database import _copy


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / ".local" / "share" / "opencode" / "opencode.db"


def files_in(folder):
    return folder.stat().st_mtime_ns, {one.name: (one.stat().st_mtime_ns, one.read_bytes()) for one in folder.iterdir()}


@pytest.mark.parametrize("left", [(), ("-wal", "-shm"), ("-wal",)], ids=["closed", "killed", "backed up"])
def test_reading_changes_no_file_and_makes_none(left, path, tmp_path):
    path.parent.mkdir(parents=True)
    with closing(opencode_database(original := tmp_path / "original.db")) as database:
        store_in_opencode(database, CONVERSATION)
        for suffix in ("", *left) if left else ():
            shutil.copy(f"{original}{suffix}", f"{path}{suffix}")
    if not left:
        shutil.copy(original, path)
    before = files_in(path.parent)

    (stats,), (exported,) = json_lines("stats"), json_lines("stats", write(tmp_path / "a.json", opencode(CONVERSATION)))

    assert stats == exported | {"path": str(path / "ses_1")} and json_lines("stats", path) == [stats]
    assert json_lines("report")[0]["cost_usd"] == stats["cost_usd"] > 0 and json_lines("replay", path)
    assert [hit["id"] for hit in json_lines("search", "完成")] == ["ses_1"]
    assert "Fixed" in run("export", path).stdout and "Fixed" in run("export", "--session", "ses_").stdout
    assert "never overwrites" in run("export", "--last", "-o", path, "--force").stderr
    assert files_in(path.parent) == before


@pytest.mark.parametrize("command", [["search", "cart"], ["report"]])
def test_a_command_that_ends_at_once_prints_all_and_leaves_no_copy_of_a_backup(command, path, tmp_path):
    path.parent.mkdir(parents=True)
    with closing(opencode_database(original := tmp_path / "original.db")) as database:
        store_in_opencode(database, CONVERSATION)
        for suffix in ("", "-wal"):
            shutil.copy(f"{original}{suffix}", f"{path}{suffix}")
    (scratch := tmp_path / "scratch").mkdir()
    environ = os.environ | {"TMPDIR": str(scratch), "PYTHONUNBUFFERED": ""}

    done = subprocess.run([*TRIMTAB, *command, "--json"], env=environ, capture_output=True, check=True)

    assert list(map(json.loads, done.stdout.splitlines())) == json_lines(*command) != []
    assert not list(scratch.iterdir())


def test_workers_search_two_backups_through_their_parents_copies(tmp_path, monkeypatch):
    monkeypatch.setattr("trimtab.past.workers.PARALLEL_FROM_BYTES", 0)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    (backups := tmp_path / "backups").mkdir()
    for name in ("a", "b"):
        with closing(opencode_database(original := tmp_path / f"{name}.db")) as database:
            store_in_opencode(database, CONVERSATION, f"ses_{name}")
            for suffix in ("", "-wal"):
                shutil.copy(f"{original}{suffix}", backups / f"opencode-{name}.db{suffix}")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))

    assert {hit["id"] for hit in json_lines("search", "完成", backups)} == {"ses_a", "ses_b"}
    _copy.cache_clear()
    assert not list(scratch.iterdir())


def test_what_is_only_in_the_write_ahead_log_is_noticed_and_only_for_its_session(path):
    def requests():
        return subprocess.run([*TRIMTAB, "report", "--json"], capture_output=True, text=True).stdout

    with closing(opencode_database(path)) as database:
        store_in_opencode(database, [Step("Help.", "Helped.", usage=Usage(uncached=7))], "ses_2", parent_id="ses_1")
        store_in_opencode(database, CONVERSATION[:2])
        assert '"requests": 3' in requests()
        with viewing() as viewer:
            assert "Fixed" not in str(viewer.ctm("ses_1"))
            file_states = [file_state_of(one) for one in (path, path / "ses_1", path / "ses_2")]
            store_in_opencode(database, CONVERSATION)
            assert [
                file_state_of(one) == old
                for one, old in zip((path, path / "ses_1", path / "ses_2"), file_states, strict=True)
            ] == [False, False, True]
            until(lambda: "Fixed" in str(viewer.ctm("ses_1")))
        assert '"requests": 4' in requests()


def test_a_long_session_is_listed_from_its_start_and_exported_whole(path):
    with closing(opencode_database(path)) as database:
        store_in_opencode(database, [Step(f"Part {n}.", f"Done {n}.") for n in range(9)])

    with viewing() as viewer:
        assert "Part 0." in viewer.page() and "Done 8." in str(viewer.ctm("ses_1"))
    assert "Done 8." in run("export", "--last").stdout


def test_a_damaged_row_is_counted_and_the_rest_is_read(path):
    with closing(opencode_database(path)) as database:
        store_in_opencode(database, CONVERSATION)
        database.execute("UPDATE part SET data = '{' WHERE data LIKE '%Now the tests%'")

    (stats,) = json_lines("stats")

    assert (stats["requests"], stats["unknown_types"]) == (3, {"(damaged row)": 1})


@pytest.mark.parametrize("command", [["stats"], ["report"], ["search", "cart"]])
def test_a_database_that_cannot_be_read_is_named_with_the_reason(command, path):
    with closing(opencode_database(path)) as database:
        database.execute("DROP TABLE part")
    newer = run(*command)
    path.write_text("This is no database. " * 99)

    assert newer.exit_code == 1 and "OpenCode's database has other tables" in newer.stderr
    assert "OpenCode's database cannot be read (file is not a database)" in run(*command).stderr


def test_an_installed_agent_whose_sessions_are_not_read_is_named(path, tmp_path):
    (path.parent / "storage" / "message").mkdir(parents=True)
    (tmp_path / ".cursor" / "chats").mkdir(parents=True)
    write(tmp_path / ".copilot" / "session-state" / "s" / "events.jsonl", [{"form": "of the future"}])

    said = run("report").stderr

    assert all(
        text in said for text in ("sessions of OpenCode", "Upgrade OpenCode", "of Cursor", "events.jsonl: it is")
    )
    write(tmp_path / ".claude" / "projects" / "shop" / "s.jsonl", claude_code(CONVERSATION))
    with viewing() as viewer:
        until(lambda: all(text in viewer.page() for text in ("sessions of Cursor", "events.jsonl: it is")))
