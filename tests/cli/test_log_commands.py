"""`view`, `stats`, `replay` and `export`."""

import json
import re

import pytest

from tests.support.build import listing
from tests.support.logs import CONVERSATION, MODEL, WRITERS, Step, atif, claude_code, codex, jsonl, pi, write
from tests.support.viewing import json_lines, run, viewing
from trimtab.cli import terminal
from trimtab.context.usage import Usage

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e[red]\ud83d"
USAGE = {"uncached_input": 22, "cache_read": 3000, "cache_write": 0, "output": 90, "reasoning": 0}


@pytest.fixture
def log(tmp_path):
    return write(tmp_path / "我的 logs" / "a session.txt", claude_code(CONVERSATION))


@pytest.fixture
def agents_home(tmp_path, monkeypatch):
    for name in (
        "DSH_HOME",
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "PI_CODING_AGENT_SESSION_DIR",
        "MSWEA_GLOBAL_CONFIG_DIR",
    ):
        monkeypatch.setenv(name, str(tmp_path / name))
    return tmp_path


def test_stats_gives_usage_cost_and_what_fills_the_context(log):
    (stats,) = json_lines("stats", log)
    table = run("stats", log).stdout

    assert (stats["path"], stats["id"], stats["format"], stats["tool_calls"]) == (str(log), "s1", "claude-code", 3)
    assert (stats["usage"], stats["cost_usd"]) == (USAGE, 0.002316)
    assert sum(stats["context"]["parts"].values()) + stats["context"]["gap_tokens"] == 1107
    assert re.search(r"22 +3,000 +0 +90 +99% +\$0.0023", table)
    assert all(text in table for text in ("Not in the log", "Results by tool", "src/file_0_0.py", "Largest results"))


def test_a_failing_file_is_named_and_the_rest_are_reported(log, tmp_path):
    (empty := log.with_name("empty.jsonl")).touch()
    log.with_name("README.md").write_text("No log, and nobody said that it was.")
    missing = tmp_path / "missing.jsonl"

    for command in ("stats", "replay"):
        result = run(command, "--json", missing, log.parent)
        assert (result.exit_code, len(result.stdout.splitlines())) == (1, 1)
        assert result.stderr.splitlines() == [
            f"trimtab: {missing}: it cannot be read (No such file or directory).",
            f"trimtab: {empty}: it is empty.",
        ]


@pytest.mark.parametrize("command", ["view", "stats", "replay", "export"])
def test_a_file_that_is_no_log_gets_one_sentence(log, command):
    log.write_text("Dear diary")

    result = run(command, log)

    assert (result.exit_code, result.output) == (1, f"trimtab: {log}: it is not JSON, so it is no agent's log.\n")


def test_a_damaged_line_is_reported_and_is_no_failure(log):
    log.write_bytes(log.read_bytes().replace(b"\n", b'\n{"cut\n', 1))

    result = run("stats", "--json", log)

    assert (result.exit_code, result.stderr) == (0, f"trimtab: {log}: skipped damaged line 2.\n")
    assert json.loads(result.stdout)["usage"] == USAGE


def test_without_a_path_stats_and_view_find_the_usual_folders(agents_home):
    assert "There is no agent's log in" in run("stats").stderr
    write(agents_home / "CODEX_HOME/sessions/2026/a.jsonl", codex([Step("Rename the module.")], "from-codex"))
    write(agents_home / "CLAUDE_CONFIG_DIR/projects/p/a.jsonl", claude_code(CONVERSATION, "from-claude"))

    assert [stats["id"] for stats in json_lines("stats")] == ["from-claude", "from-codex"]
    with viewing() as viewer:
        assert all(prompt in viewer.page() for prompt in ("Rename the module.", "Fix the cart total."))


def test_a_subagent_that_its_parent_names_is_linked(tmp_path):
    (parent,) = atif(CONVERSATION, "parent")
    parent["steps"][1]["observation"]["results"][0]["subagent_trajectory_ref"] = [{"session_id": "child"}]
    write(tmp_path / "a.json", atif(CONVERSATION, "child"))
    write(tmp_path / "b.json", [parent])

    assert [stats["parent_id"] for stats in json_lines("stats", tmp_path)] == ["parent", None]


def test_an_unknown_model_has_tokens_and_no_price_until_one_is_set(log):
    log.write_bytes(log.read_bytes().replace(MODEL.encode(), b"house-model"))

    assert json_lines("stats", log)[0]["cost_usd"] is json_lines("replay", log)[0]["with_pruning"]["cost_usd"] is None
    assert "$" not in run("stats", log).stdout + run("replay", log).stdout
    assert json_lines("stats", log, "--input-price", 1, "--cache-hit", 1)[0]["cost_usd"] == 0.003022


def test_stats_names_each_cache_miss_and_repeated_read(log):
    steps = [Step("Go", outputs=(listing("cart") + "🎉",), usage=Usage(cache_write=9000))] * 2
    log.write_bytes(jsonl(claude_code(steps)).replace(b"file_1_0", b"file_0_0"))

    table = run("stats", log).stdout

    assert re.search(r"2 +9,000 +\$0.03 +10 s +a prefix change", table)
    assert re.search(r"Repeated reads.*\n.*\n.* 1 +src/file_0_0.py", table)


def test_replay_reports_both_bills_the_rewrites_and_the_cuts(log):
    usages = (Usage(cache_read=4000 * n, cache_write=4000) for n in range(12))
    write(log, pi([Step("Go", outputs=(listing(f"f{n}"),), usage=usage) for n, usage in enumerate(usages)]))

    (outcome,), table = (
        json_lines("replay", log, "--soft-limit", 20_000),
        run("replay", log, "--soft-limit", 20_000).stdout,
    )

    assert outcome["simulated"]
    assert outcome["without_pruning"]["cost_usd"] == json_lines("stats", log)[0]["cost_usd"]
    assert outcome["with_pruning"]["prompt_tokens"] < outcome["without_pruning"]["prompt_tokens"]
    assert all(text in table for text in ("simulated", "Rewrites", outcome["rewrites"][0]["cuts"][0]["call"]))


@pytest.mark.parametrize(
    "arguments", [["stats"], ["stats", "--json"], ["replay"], ["export"], ["export", "--format", "chat"]]
)
def test_control_characters_never_reach_the_terminal(log, arguments):
    escaped = json.dumps(HOSTILE)[1:-1].encode()
    data = jsonl([*claude_code([Step(HOSTILE, HOSTILE, (HOSTILE,))]), {"type": HOSTILE}])
    log.write_bytes(re.sub(rb"read(?=\")|shop|file_0|sonnet", lambda _: escaped, data))

    result = run(*arguments, log)

    assert result.exit_code == 0
    assert result.output.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("is_terminal", "no_color", "styled"), [(True, "", True), (True, "1", False), (False, "", False)]
)
def test_styles_and_progress_are_only_for_a_terminal(capsys, monkeypatch, is_terminal, no_color, styled):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    for stream in ("stdout", "stderr"):
        monkeypatch.setattr(f"sys.{stream}.isatty", lambda: is_terminal)

    with terminal.progress("Reading", 2):
        terminal.print_table(terminal.console(), "Title", [">Tokens", "~Text"], [["1,234,567", "long " * 99]])

    out, err = capsys.readouterr()
    assert ("\x1b" in out, "Reading" in err) == (styled, is_terminal)
    assert "1,234,567  long" in out


@pytest.mark.parametrize("shape", ["messages", "chat", "responses"])
@pytest.mark.parametrize("format", WRITERS)
def test_any_log_exports_to_any_api_and_reads_back_the_same(log, format, shape):
    write(log, WRITERS[format](CONVERSATION))
    copy = log.with_name("copy.json")

    run("export", log, "--format", shape, "-o", copy)

    assert json_lines("stats", copy)[0]["format"] == shape
    assert run("export", copy).stdout == run("export", log).stdout


def test_export_takes_any_request(log):
    def exported(request):
        return [
            item["role"]
            for item in json.loads(run("export", log, "--format", "chat", "--request", request).stdout)["messages"]
        ]

    assert exported(1) == ["user"]
    assert exported(2) == exported(-2) == ["user", "assistant", "tool", "tool"]
    assert "no request 4: the session has 3" in run("export", log, "--request", 4).stderr


def test_export_overwrites_only_when_asked_and_never_the_log(log):
    output, before = log.with_name("out.md"), log.read_bytes()
    output.write_text("mine")

    assert (run("export", log, "-o", output).exit_code, output.read_text()) == (1, "mine")
    assert run("export", log, "-o", output, "--force").exit_code == 0
    assert "café 完成" in output.read_text(encoding="utf-8")
    assert (run("export", log, "-o", log, "--force").exit_code, log.read_bytes()) == (1, before)


def test_export_from_a_folder_needs_the_sessions_id(log):
    write(log.with_name("b.jsonl"), codex([Step("The other one.")], "s2"))

    assert "several logs" in run("export", log.parent).stderr
    assert "The other one." in run("export", log.parent, "--session", "s2").stdout


def test_view_follows_a_log_keeps_previews_for_export_and_never_writes(log):
    write(log, claude_code(CONVERSATION[:1]))
    with viewing(log) as viewer:
        assert "session=s1" in viewer.address
        viewer.ctm("s1", "setRealtime", enabled=True)
        first = viewer.ctm("s1")["segments"][0]["id"]
        viewer.ctm("s1", "replace", segmentId=first, content="Fix the tax.")
        assert log.read_bytes() == jsonl(claude_code(CONVERSATION[:1]))

        write(log, claude_code(CONVERSATION))
        state = viewer.ctm("s1")

    assert [segment["content"] for segment in state["segments"]][::6] == ["Fix the tax.", CONVERSATION[-1].text]
    assert (
        json.loads(run("export", log, "--format", "chat", "--request", 1).stdout)["messages"][0]["content"]
        == "Fix the tax."
    )
