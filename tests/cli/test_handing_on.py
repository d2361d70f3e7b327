"""`trimtab export`: choosing a session, and folding it into a budget."""

import json
import os
import re
import subprocess

import pytest

from tests.cli.test_stored_sessions import SECRET, LoggingAgent, converse
from tests.support import logs
from tests.support.logs import CONVERSATION, PROJECT, Step, claude_code, claude_row, codex, working_day, write
from tests.support.provider import Provider
from tests.support.provider.rules import check_messages
from tests.support.proxy import LIMIT, TRIMTAB, Proxy, reading
from tests.support.viewing import run, viewing
from trimtab.context.tokens import estimate_tokens
from trimtab.context.usage import Usage


@pytest.fixture(autouse=True)
def projects(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / ".claude" / "projects" / "shop"


def session(projects, name, time_s, prompt=None, **fields):
    rows = [row | fields for row in claude_code([Step(prompt or f"This is {name}.")], name) if "uuid" in row]
    os.utime(write(projects / f"{name}{fields.get('agentId', '')}.jsonl", rows), (time_s, time_s))


def step(n, name, arguments, output, **fields):
    call = {"type": "tool_use", "id": f"c{n}", "name": name, "input": arguments}
    yield claude_row("assistant", f"x{n}", "", [call], message={"id": f"m{n}"})
    answer = {"type": "tool_result", "tool_use_id": f"c{n}", "content": output, **fields}
    yield claude_row("user", f"y{n}", "", [answer], gitBranch="fix-totals")


def test_last_is_the_newest_main_session_and_that_of_this_folder_comes_first(projects, tmp_path, monkeypatch, home):
    (work := tmp_path / "work" / "src").mkdir(parents=True)
    session(projects, "here", 100, cwd=str(work.parent))
    session(projects, "at-home", 150, cwd=str(tmp_path))
    session(projects, "newest", 200)
    session(projects, "newest", 300, "A subagent.", isSidechain=True, agentId="a")

    assert "This is newest." in run("export", "--last").stdout
    converse(home / "store.db", "Count the trees", 1)
    assert "Count the trees" in run("export", "--last").stdout
    monkeypatch.chdir(work)
    assert "This is here." in run("export", "--last").stdout and "session here in" in run("export", "--last").stderr
    assert "This is newest." in run("export", projects, "--last").stdout
    assert run("export", "--last", "--session", "here").exit_code == 2


@pytest.mark.parametrize("has_replies", [True, False])
def test_last_goes_by_the_logs_own_times_in_a_folder_that_was_copied(projects, has_replies):
    for name, day, copied_s in (("old", 1, 4e9 + 2), ("latest", 3, 4e9 + 1), ("middle", 2, 4e9)):
        rows = claude_code([Step(f"This is {name}.", "Done.")], name)
        rows = [row for row in rows if has_replies or row["type"] != "assistant"]
        path = write(projects / f"{name}.jsonl", [row | {"timestamp": f"2026-03-0{day}T10:00:00Z"} for row in rows])
        os.utime(path, (copied_s, copied_s))

    assert "This is latest." in run("export", "--last").stdout
    assert "This is latest." in run("export", projects, "--last").stdout
    assert run("search", "is latest").stdout.startswith("2026-03-0")


def test_the_start_of_an_id_is_enough_unless_two_sessions_share_it(projects):
    for name in ("3f2a-one", "3f2b-two", "3f2b-two-more"):
        session(projects, name, 100)
    session(projects, "3f2a-one", 100, "A subagent.", isSidechain=True, agentId="abc")
    write(projects / "any name.jsonl", claude_code([Step("Renamed.")], "77aa"))

    for start, text in {
        "3f2a": "3f2a-one.",
        "3f2b-two": "is 3f2b-two.",
        "3f2a-one.a": "A sub",
        "77": "Renamed",
    }.items():
        assert text in run("export", "--session", start).stdout
    assert "3f2a-one." in run("export", "3f2a").stdout
    refused = run("export", "--session", "3f2")
    assert (refused.exit_code, refused.stdout) == (1, "") and "3f2a-one, 3f2b-two, 3f2b-two-more" in refused.stderr
    assert "There is no session 'zz'" in run("export", "--session", "zz").stderr


def test_a_log_is_exported_from_a_pipe():
    given = logs.jsonl(claude_code(CONVERSATION))

    assert b"Fixed, caf" in subprocess.run([*TRIMTAB, "export", "/dev/stdin"], input=given, capture_output=True).stdout


@pytest.mark.parametrize("shape", ["markdown", "messages"])
@pytest.mark.parametrize("budget", [40_000, 9000, 2500])
def test_a_fold_fits_its_budget_and_keeps_each_question_with_its_answer(tmp_path, shape, budget):
    steps = list(working_day(1e9, steps=9))
    for n in range(8):
        steps += [
            Step(f"Question {n}?", "Looking.", ("x " * 2000,), Usage()),
            Step(None, f"Answer {n}. " * 200, (), Usage()),
        ]
    path = write(tmp_path / "log.jsonl", claude_code(steps))

    exported = run("export", path, "--format", shape, "--max-tokens", budget).stdout

    assert budget / 4 < estimate_tokens(exported) <= budget and "Review the shop." in exported
    said = dict.fromkeys(re.findall(r"(?:Question|Answer) \d", exported))
    assert list(said) == [f"{kind} {n}" for n in range(8) for kind in ("Question", "Answer")]
    assert ("cut short" in exported) is (budget == 2500) and "Answer 7. " * 199 in exported
    if shape == "messages":
        check_messages(json.loads(exported) | {"model": "m", "max_tokens": 9})


@pytest.mark.parametrize("budget", [900, 90_000])
def test_a_fold_opens_with_the_project_the_branch_and_the_changed_files(tmp_path, budget):
    rows = [
        *claude_code([Step("Fix it.", "I will.", (), Usage())]),
        *step(1, "Write", {"file_path": f"{PROJECT}/before_the_summary.py", "content": "x"}, "Written."),
        claude_row("user", "sum", None, "All that came before.", isCompactSummary=True),
        *step(2, "Edit", {"file_path": f"{PROJECT}/cart.py"}, "Edited."),
        *step(3, "Edit", {"file_path": f"{PROJECT}/refused.py"}, "No such text.", is_error=True),
        *step(
            4,
            "AskUserQuestion",
            {"questions": [{"question": "Round up or down?", "options": ["x" * 9000]}]},
            "The user chose: down.",
        ),
        *step(5, "Bash", {"command": "pytest > /tmp/out"}, "ok\n" * 9000),
    ]

    exported = run("export", write(tmp_path / "log.jsonl", rows), "--max-tokens", budget).stdout

    files = "- cart.py\n- before_the_summary.py\n- /tmp/out\n```"
    assert f"Project: {PROJECT}\nBranch: fix-totals\nFiles changed:\n{files}" in exported[:400]
    assert all(text in exported for text in ("All that came before.", "Round up or down?", "The user chose: down."))


def test_a_fold_leaves_out_the_agents_own_instructions_and_finds_a_branch_that_is_not_logged(tmp_path):
    subprocess.run(["git", "init", "--quiet", "--initial-branch", "trunk", tmp_path], check=True)
    header, *rest = codex(CONVERSATION)
    header["payload"] |= {"cwd": str(tmp_path), "base_instructions": {"text": "You are Codex."}}
    path = write(tmp_path / "log.jsonl", [header, logs.codex_says("developer", "The sandbox allows this."), *rest])

    exported, refused = run("export", path, "--max-tokens", 9000).stdout, run("export", path, "--max-tokens", 10)

    assert "You are Codex." in run("export", path).stdout and "1 failed" in exported
    assert "You are Codex." not in exported and "sandbox" not in exported and "Branch: trunk (as it is now)" in exported
    assert (refused.exit_code, refused.stdout, "does not fit into 10 tokens" in refused.stderr) == (1, "", True)


def test_a_fold_of_a_pruned_session_holds_nothing_that_was_deleted_or_redacted(projects, home):
    with Provider(reading) as provider, Proxy(provider.url, home, *LIMIT[:2]) as proxy:
        agent = LoggingAgent(proxy, projects / "s1.jsonl", f"Survey it with {SECRET}.", thread="s1").step(3)
        proxy.edit("delete", "the part1 file says")
        proxy.ctm("redact", text=SECRET)
        agent.step(27)
        stored_id = proxy.sessions[0]

    for name in ("s1", stored_id[:8]):
        for budget in (3000, 900_000):
            exported = run("export", "--session", name, "--max-tokens", budget).stdout
            assert "Survey it with [redacted]." in exported and not re.search(rf"part1\b|{SECRET}", exported)
        assert "the part2 file says something plain on line 30" in exported


def test_the_answers_come_back_to_the_questions_that_codex_kept_unless_they_were_deleted(tmp_path):
    steps = [Step(f"Question {n}?", f"Answer {n}.") for n in range(3)]
    kept = [logs.codex_says("user", step.prompt)["payload"] for step in steps]
    copy = logs.codex_says("assistant", "Answer 2.")["payload"]
    compaction = logs.codex_row("compacted", replacement_history=[*kept, copy, {"type": "compaction"}])
    path = write(tmp_path / "log.jsonl", [*codex(steps), compaction])
    with viewing(path) as viewer:
        segment = next(one for one in viewer.ctm("s1")["segments"] if one["content"] == "Answer 2.")
        viewer.ctm("s1", "delete", segmentId=segment["id"])

    said = re.findall(r"(?:Question|Answer) \d", run("export", path, "--max-tokens", 9000).stdout)

    assert said == ["Question 0", "Answer 0", "Question 1", "Answer 1", "Question 2"]
    bare = write(tmp_path / "bare.jsonl", [*codex(steps, "s2"), logs.codex_row("compacted", replacement_history=kept)])
    assert "Answer 0." in run("export", bare, "--max-tokens", 9000).stdout
