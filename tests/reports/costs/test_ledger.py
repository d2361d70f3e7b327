"""The ledger's file: what it spares, what it keeps, and what reaches it."""

import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from dataclasses import replace

import pytest

from tests.support.logs import (
    CONVERSATION,
    LINE_WRITERS,
    PROJECT,
    START_S,
    claude_code,
    claude_row,
    codex,
    copilot_cli,
    dsh,
    opencode_database,
    store_in_opencode,
    working_day,
    write,
)
from tests.support.viewing import json_lines, run
from trimtab import Trimmer
from trimtab.context.entries import Request
from trimtab.context.usage import Usage
from trimtab.conversations.conversations import Conversations
from trimtab.conversations.exchange import Exchange
from trimtab.formats.logs.bills import SessionBill
from trimtab.formats.wire import CHAT
from trimtab.formats.wire.replies import Reply
from trimtab.past.discovery import Places
from trimtab.past.projects import repository_of
from trimtab.reports.costs import sources
from trimtab.reports.costs.ledger import Ledger
from trimtab.reports.costs.settling import Account, BillOutline, settle
from trimtab.sessions.facts import Caller
from trimtab.settings.schema import Settings
from trimtab.store.archive import Archive

CONVERSATION_USD = 0.002316


def conversation(name, days_later=0):
    times = (START_S + 86_400 * days_later + 10 * n for n in range(3))
    return claude_code([replace(step, time_s=time_s) for step, time_s in zip(CONVERSATION, times, strict=True)], name)


@pytest.fixture
def logs(tmp_path):
    write(tmp_path / "logs/old.jsonl", conversation("old"))
    write(tmp_path / "logs/new.jsonl", conversation("new", days_later=9999))
    return tmp_path / "logs"


def costs(*arguments, by="session"):
    return {row[by]: row["cost_usd"] for row in json_lines("report", "--by", by, *arguments)}


def parts(*arguments):
    return {thing["kind"]: thing["cost_usd"] for thing in json_lines("report", "--details", *arguments)[0]["things"]}


def test_only_changed_files_are_read_again_and_no_text_is_kept(logs, home, monkeypatch):
    read, read_bills = [], sources.read_bills
    monkeypatch.setattr(sources, "read_bills", lambda path, *rest: read.append(path.stem) or read_bills(path, *rest))

    assert parts(logs) == parts(logs)
    write(logs / "old.jsonl", [*conversation("old"), claude_row("user", "more", None, "And the cart?")])
    run("report", logs)

    assert read == ["new", "old", "old"]
    assert b"cart" not in (home / "ledger.db").read_bytes() and not (home / "ledger.db").stat().st_mode & 0o077


def test_rows_outlast_their_log_and_an_upgrade_and_follow_new_prices(logs, monkeypatch):
    before = costs(logs), parts(logs)
    (logs / "old.jsonl").unlink()

    assert (costs(logs), parts(logs)) == before
    assert "1 session that only trimtab's ledger still has" in run("report", logs).stdout
    assert list(costs(logs / "new.jsonl")) == ["new"]
    monkeypatch.setattr(sources, "code_version", lambda: "next")
    assert (costs(logs), parts(logs)) == before
    free_output = costs(logs, "--output-price", 0)
    assert free_output["old"] == free_output["new"] < CONVERSATION_USD
    assert parts(logs, "--output-price", 0)["gone"] == free_output["old"]


def test_a_log_that_moved_or_was_overwritten_counts_once(logs):
    run("report", logs)
    shutil.move(logs / "old.jsonl", logs / "archived.jsonl")
    write(logs / "new.jsonl", conversation("newer", days_later=5))

    assert costs(logs) == dict.fromkeys(("old", "new", "newer"), CONVERSATION_USD)
    assert [stats["copied"]["requests"] for stats in json_lines("stats", logs)] == [0, 0]


def test_rows_outlast_the_messages_that_an_undo_in_opencode_deletes(tmp_path):
    with closing(opencode_database(tmp_path / "logs/opencode.db")) as database:
        store_in_opencode(database, CONVERSATION)
        database.execute("UPDATE message SET data = json_remove(data, '$.time.completed') WHERE id LIKE 'msg_002b%'")
        before = costs(tmp_path / "logs")
        store_in_opencode(database, CONVERSATION)
        database.execute("UPDATE session SET time_updated = 2e12 | 0")
        assert costs(tmp_path / "logs") == before
        for undone in ("msg_002%", "msg_001%"):
            for table in ("message", "part"):
                database.execute(f"DELETE FROM {table} WHERE id LIKE ?", [undone])
            assert costs(tmp_path / "logs") == pytest.approx(before) and before["ses_1"]
            assert sum(parts(tmp_path / "logs").values()) == pytest.approx(before["ses_1"], abs=1e-5)
        assert "only trimtab's ledger" not in run("report", tmp_path / "logs").stdout
        store_in_opencode(database, CONVERSATION)
        assert costs(tmp_path / "logs") == pytest.approx(before)


@pytest.mark.parametrize("agent", LINE_WRITERS)
def test_a_log_that_is_read_after_each_row_costs_the_same_as_one_read_whole(tmp_path, agent):
    rows = list(LINE_WRITERS[agent](CONVERSATION))
    for count in range(1, len(rows) + 1):
        write(tmp_path / "growing/log.jsonl", rows[:count])
        run("report", "--json", tmp_path / "growing")

    assert costs(tmp_path / "growing") == costs(write(tmp_path / "whole.jsonl", rows)) != {}


def test_forget_reaches_the_subagents_of_subagents(tmp_path):
    for name, parent in (("top", None), ("child", "top"), ("grandchild", "child"), ("other", None)):
        header, *rows = codex(CONVERSATION, name)
        header["payload"] |= {"parent_thread_id": parent} if parent else {}
        write(tmp_path / f"logs/{name}.jsonl", [header, *rows])
    assert costs(tmp_path / "logs") == pytest.approx({"top": 3 * CONVERSATION_USD, "other": CONVERSATION_USD})
    for log in (tmp_path / "logs").iterdir():
        log.unlink()

    run("forget", "top", "--yes")

    assert list(costs(tmp_path / "logs")) == ["other"]


def test_a_resumed_copy_does_not_pay_for_a_log_that_has_gone(tmp_path):
    first = write(tmp_path / "a.jsonl", claude_code(CONVERSATION[:2], "first"))
    write(tmp_path / "b.jsonl", claude_code(CONVERSATION, "resumed"))
    before = costs(tmp_path)
    first.unlink()

    assert costs(tmp_path) == before and json_lines("stats", tmp_path)[0]["copied"]["requests"] == 2


@pytest.mark.parametrize(("choice", "left"), [(["old"], ["new"]), (["--older-than", "1d"], ["new"]), (["--all"], [])])
def test_forget_reaches_the_rows_of_logs_that_have_gone(logs, home, choice, left):
    run("report", logs)
    for log in logs.iterdir():
        log.unlink()

    assert run("forget", *choice).exit_code == 1 and len(costs(logs)) == 2  # Nobody said yes.
    assert run("forget", *choice, "--yes").exit_code == 0

    assert list(costs(logs)) == left
    assert not any(b"old.jsonl" in path.read_bytes() for path in home.iterdir() if path.is_file())


def test_a_stored_conversations_rows_outlast_its_expiry_but_not_forget(home):
    trimmer, history = Trimmer("claude-haiku-4-5", store=home / "store.db"), []
    for usage in (None, {"input_tokens": 1_000_000, "output_tokens": 0}):
        history += [{"role": "user", "content": "Count the trees."}]
        trimmer.trim(history, last_usage=usage)
        history += [{"role": "assistant", "content": "Done."}]
    (session_id,) = costs(home / "store.db")
    with closing(Archive(home / "store.db")) as archive:
        assert archive.expire(-1) == 1

    assert costs(home / "store.db") == {session_id: 1}
    run("forget", session_id, "--yes")
    assert costs(home / "store.db") == {}


def store_request(home, thread, time_s=START_S):
    """Store a conversation of one request, and return its id."""
    body = {"model": "gpt-5.5", "messages": [{"role": "user", "content": f"Walrus {thread} {time_s}."}]}
    with closing(Archive(home / "store.db")) as store:
        exchange = Exchange(Conversations("proxy", Settings(), store), CHAT, body, Caller(thread=thread)).begin(time_s)
        exchange.finish(time_s, Reply(usage=Usage(1000)))
    return exchange.session.id


def test_forget_takes_the_id_that_a_report_shows(logs, home):
    kept = [store_request(home, thread) for thread in ("old", "old/helper", "new")][-1]
    assert "old" in costs(logs)

    assert run("forget", "old", "--yes").exit_code == 0

    with closing(Archive(home / "store.db")) as archive:
        assert [summary.key.id for summary in archive.summaries()] == [kept]


def test_an_age_spares_the_later_rows_of_a_session_that_began_before_it(logs, home):
    store_request(home, "new")
    with closing(sqlite3.connect(home / "store.db")) as database, database:
        database.execute("UPDATE sessions SET updated = ?", [time.time() - 2 * 86_400])
    run("report", logs)
    (logs / "new.jsonl").unlink()

    assert "Removed 1" in run("forget", "--older-than", "1d", "--yes").output

    assert costs(logs)["new"] == CONVERSATION_USD


def test_a_report_that_is_still_open_does_not_bring_forgotten_rows_back(home):
    session_id = store_request(home, None)
    ledger = Ledger(Places.of([home / "store.db"], os.environ), os.environ, Settings(), may_fork=False)
    ledger.read(lambda path, error: pytest.fail(str(error)))

    run("forget", session_id, "--yes")
    ledger.save()

    assert costs(home / "store.db") == {}


@pytest.mark.parametrize("forgotten", ["a stored session", "an overwritten log"])
def test_what_is_forgotten_while_a_report_reads_the_logs_stays_forgotten(home, tmp_path, forgotten):
    stored_id, folder = store_request(home, None), tmp_path / "logs"
    write(folder / "a.jsonl", conversation("old"))
    run("report", folder, home / "store.db")
    write(folder / "a.jsonl", conversation("newer", days_later=1))
    write(folder / "b.jsonl", conversation("the largest, and so the first", days_later=2))
    session_id = stored_id if forgotten == "a stored session" else "old"

    def forget_once(done_bytes, total_bytes):
        assert done_bytes == total_bytes or run("forget", session_id, "--yes").exit_code == 0

    places = Places.of([folder, home / "store.db"], os.environ)
    Ledger(places, os.environ, Settings(), may_fork=False).read(print, forget_once)

    assert {stored_id, "old"} - costs(folder, home / "store.db").keys() == {session_id}


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("has_root", [False, True])
def test_a_fork_pays_for_its_own_requests_though_it_outlasts_its_own_fork(is_stored, has_root):
    def account(name, parent, inherited, times):
        requests = [Request(id=f"r{time_s}", time=time_s, usage=Usage(1000)) for time_s in times]
        stored = {"is_stored": True, "inherited_requests": inherited} if is_stored else {}
        bill = SessionBill(name, "pi", forked_from=parent, requests=requests, **stored)
        return Account(BillOutline.of(bill), lambda: bill)

    fork, its_fork = account("fork", "root", 1, [1, 2, 3, 9]), account("its fork", "fork", 3, [1, 2, 3, 4])
    settle([its_fork, fork, *[account("root", None, 0, [1])] * has_root])

    assert (fork.unpaid, its_fork.unpaid) == ({0} if has_root or is_stored else set(), {0, 1, 2})


@pytest.mark.parametrize("harm", ["damaged", "newer"])
def test_a_ledger_that_cannot_be_used_is_named_and_left_as_it_is(logs, home, harm):
    run("report", logs)
    with closing(sqlite3.connect(home / "ledger.db")) as database:
        database.execute("PRAGMA user_version = 99")
    if harm == "damaged":
        (home / "ledger.db").write_bytes(b"not a database" * 99)
    held = (home / "ledger.db").read_bytes()

    result = run("report", logs, "--json", "--by", "session")

    assert (result.exit_code, "ledger.db" in result.stderr, len(result.stdout.splitlines())) == (1, True, 2)
    assert (home / "ledger.db").read_bytes() == held


def test_a_compaction_that_the_log_leaves_out_is_estimated_marked_and_counted_once(tmp_path):
    def compacted(name):
        *rows, last = claude_code(working_day(START_S, steps=2), name)
        summary = claude_row("user", "summary", None, "The story so far.", isCompactSummary=True, sessionId=name)
        return [*rows, last, summary]

    write(tmp_path / "a.jsonl", compacted("first"))
    write(tmp_path / "b.jsonl", compacted("copy"))

    (day,), usd = json_lines("report", tmp_path), (26_100 * 0.3 + 5000 * 15) / 1e6

    assert (day["requests"], day["usage"]["output"], day["estimated_usd"]) == (2, 120, pytest.approx(usd))
    assert (parts(tmp_path)["compactions"], sum(parts(tmp_path).values())) == pytest.approx(
        (usd, day["cost_usd"]), 1e-4
    )
    assert "~ $0.08 is an estimate for compactions" in run("report", tmp_path).stdout


def test_a_sum_is_marked_where_a_log_lacks_the_input(tmp_path):
    write(tmp_path / "a.jsonl", (row for row in copilot_cli(CONVERSATION) if row["type"] != "session.usage_record"))

    printed = run("report", tmp_path, "--totals").stdout

    assert "$0.0014+" in printed and "+ This leaves out the input of 3 requests" in printed


def test_a_miss_has_the_cause_that_claude_code_logged(tmp_path):
    rows = list(claude_code([replace(step, usage=Usage(cache_write=50_000)) for step in CONVERSATION[1:]]))
    rows[-1]["message"]["diagnostics"] = {"cache_miss_reason": {"type": "tools_changed"}}

    (stats,) = json_lines("stats", write(tmp_path / "a.jsonl", rows))

    assert [miss["cause"] for miss in stats["cache_misses"]] == ["tools_changed"]


@pytest.mark.parametrize(("origin", "sessions"), [({}, ["s1", "branch"]), ({"origin": "subagent"}, ["s1"])])
def test_a_branch_in_dsh_is_no_subagent(tmp_path, origin, sessions):
    header, *events = dsh(CONVERSATION, "branch")
    write(tmp_path / "a.jsonl", dsh(CONVERSATION[:2]))
    write(tmp_path / "b.jsonl", [header | {"parentSession": "s1", "isSeeded": True} | origin, *events])

    assert list(costs(tmp_path)) == sessions and sum(costs(tmp_path).values()) == pytest.approx(CONVERSATION_USD)


def test_a_project_is_its_repository_with_its_worktrees_and_subfolders(tmp_path, monkeypatch):
    (repository := tmp_path / "orchard").mkdir()
    for arguments in ("init", "commit --allow-empty -m Start", "worktree add ../hotfix"):
        git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *arguments.split()]
        subprocess.run(git, cwd=repository, check=True, capture_output=True)
    for n, folder in enumerate(("orchard", "orchard/src/gone", "orchard/.claude/worktrees/calm", "hotfix/docs")):
        rows = (row | {"cwd": str(tmp_path / folder)} for row in conversation(f"s{n}", days_later=n))
        write(tmp_path / f"logs/{n}.jsonl", rows)

    assert costs(tmp_path / "logs", by="project") == {str(repository): pytest.approx(4 * CONVERSATION_USD)}
    assert repository_of(PROJECT) == PROJECT
    monkeypatch.setenv("HOME", str(repository))
    assert repository_of(str(repository / "notes")) == str(repository / "notes")


def test_a_worktree_that_codex_has_removed_counts_with_its_repository(tmp_path):
    folders = ["/u/src/orchard", "/u/.codex/worktrees/7d59/orchard", "/u/.codex/worktrees/090e/orchard/docs"]
    folders += ["/u/a/mill", "/u/b/mill", "/u/.codex/worktrees/11aa/mill", "/u/.codex/worktrees/22bb/mill"]
    for n, folder in enumerate(folders):
        write(tmp_path / f"logs/{n}.jsonl", (row | {"cwd": folder} for row in conversation(f"s{n}", days_later=n)))

    sessions = {row["project"]: row["sessions"] for row in json_lines("report", tmp_path / "logs", "--by", "project")}

    assert sessions == {"/u/src/orchard": 3, "/u/a/mill": 1, "/u/b/mill": 1, "/u/.codex/worktrees/*/mill": 2}


def test_forget_leads_to_the_sessions_that_only_the_ledger_has(logs):
    costs(logs)

    assert "report --by session" in run("forget").output and "report --by session" in run("forget", "ol").output
    said = run("forget", "old", "--yes").output
    assert "No such" not in said and said.endswith("Removed them from the ledger.\n")


def test_a_long_reading_that_is_interrupted_goes_on_from_what_it_had_saved(logs, monkeypatch):
    read, read_bills = [], sources.read_bills

    def interrupted_once(path, *rest):
        read.append(path)
        if len(read) == 2:
            raise KeyboardInterrupt
        return read_bills(path, *rest)

    monkeypatch.setattr(sources, "read_bills", interrupted_once)
    monkeypatch.setattr("trimtab.reports.costs.ledger.SAVE_AFTER_BYTES", 0)
    with pytest.raises(KeyboardInterrupt):
        Ledger(Places.of([logs], os.environ), os.environ, Settings(), may_fork=False).read(print)

    assert costs(logs) == {"old": pytest.approx(CONVERSATION_USD), "new": pytest.approx(CONVERSATION_USD)}
    assert read[2:] == [read[1]]
