"""Real logs. Calls are checked against the corpus's own table, and usage against a count that shares no code."""

import csv
import io
import json
import os
from collections import Counter, defaultdict

import pytest

from tests.support.provider.rules import check_chat, check_messages, check_responses
from tests.support.viewing import json_lines, run, viewing
from trimtab.formats.logs.rows import zstd

REPLAYED_LOGS = int(os.environ.get("REPLAYED_LOGS", 1))


def rows_of(path):
    data = path.read_bytes()
    data = zstd.open(io.BytesIO(data)).read() if path.suffix == ".zstd" else data
    return [json.loads(line) for line in data.split(b"\n") if line.strip()]


def claude_code(path):
    last = {
        row["message"]["id"]: row["message"].get("usage", {}) for row in rows_of(path) if row["type"] == "assistant"
    }
    keys = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    return [[usage.get(key, 0) for key in keys] for usage in last.values()]


def codex(path):
    """Codex's own running total, where the reader adds up single requests."""
    *_, total = (row["payload"]["info"]["total_token_usage"] for row in rows_of(path) if row["payload"].get("info"))
    return [
        [total["input_tokens"] - total["cached_input_tokens"], total["cached_input_tokens"], 0, total["output_tokens"]]
    ]


def pi(path):
    usages = [row["message"]["usage"] for row in rows_of(path) if "usage" in row.get("message", {})]
    return [[usage[key] for key in ("input", "cacheRead", "cacheWrite", "output")] for usage in usages]


def dsh(path):
    """A step that was cut short has its usage only in a chunk."""
    events = [row["data"] for row in rows_of(path) if row["type"] in ("assistant/message", "assistant/chunk")]
    reports = [(data["turn"], data["step"], data.get("chunk", data).get("usage")) for data in events]
    usages = {(turn, step): usage for turn, step, usage in reports if usage}.values()
    keys = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens")
    return [[usage.get(key, 0) for key in keys] for usage in usages]


def completions(usages):
    hits = [usage.get("prompt_tokens_details", {}).get("cached_tokens", 0) for usage in usages]
    return [
        [usage["prompt_tokens"] - hit, hit, 0, usage["completion_tokens"]]
        for usage, hit in zip(usages, hits, strict=True)
    ]


def document(path):
    return json.loads(path.read_bytes())


COUNTS = {
    "claude-code": claude_code,
    "codex": codex,
    "pi": pi,
    "dsh": dsh,
    "dsh-written": dsh,
    "atif": lambda path: completions([step["metrics"] for step in document(path)["steps"] if "metrics" in step]),
    "chat": lambda path: completions([document(path)["usage"]]),
    "mini-swe-agent": lambda path: completions(
        [m["extra"]["response"]["usage"] for m in document(path)["messages"] if "extra" in m]
    ),
    "swe-agent": lambda path: [],
}


def logs(corpus, folder):
    return sorted(path for path in (corpus / folder).rglob("*") if path.is_file() and path.suffix != ".md")


@pytest.mark.parametrize("folder", COUNTS)
def test_calls_and_usage_equal_an_independent_count(corpus, folder):
    with (corpus / "SOURCES.tsv").open(encoding="utf-8") as table:
        listed = {corpus / row["file"]: int(row["tool calls"]) for row in csv.DictReader(table, delimiter="\t")}
    calls, usage = Counter(), defaultdict(Counter)

    for stats in json_lines("stats", *logs(corpus, folder)):
        calls[stats["path"]] += stats["tool_calls"]
        usage[stats["path"]].update(stats["usage"])
        assert (stats["damaged_lines"], stats["unknown_types"]) == ([], {}), stats["path"]

    assert list(calls) == list(map(str, logs(corpus, folder))) != []
    for path in logs(corpus, folder):
        counted = [sum(row[at] for row in COUNTS[folder](path)) for at in range(4)]
        assert [
            usage[str(path)][key] for key in ("uncached_input", "cache_read", "cache_write", "output")
        ] == counted, path
        assert calls[str(path)] == (
            listed[path] if path in listed else sum(row["type"] == "tool/call" for row in rows_of(path))
        )


@pytest.mark.parametrize("folder", COUNTS)
def test_logs_replay(corpus, folder):
    """Replaying all of them takes minutes, so by default only the smallest of each agent is taken."""
    paths = sorted(logs(corpus, folder), key=lambda path: path.stat().st_size)[:REPLAYED_LOGS]
    result = run("replay", "--json", *paths)
    outcomes = [json.loads(line) for line in result.stdout.splitlines()]

    assert (result.exit_code, result.stderr) == (0, "")
    assert [one["id"] for one in outcomes] == [one["id"] for one in json_lines("stats", *paths)]
    assert all(0 < one["with_pruning"]["prompt_tokens"] <= one["without_pruning"]["prompt_tokens"] for one in outcomes)


@pytest.mark.exhaustive
def test_every_session_opens_on_the_page_under_the_id_that_stats_gives(corpus):
    with viewing(corpus) as viewer:
        for stats in json_lines("stats", corpus):
            state = viewer.ctm(stats["id"])
            total = state["summary"]["total"] or {"cacheRead": 0, "output": 0}

            assert state["segments"], stats["path"]
            assert (total["cacheRead"], total["output"]) == (stats["usage"]["cache_read"], stats["usage"]["output"])
            assert "data-segment" in viewer.page(session=stats["id"])


@pytest.mark.parametrize("folder", COUNTS)
@pytest.mark.exhaustive
def test_a_strict_provider_accepts_every_export(corpus, folder):
    checks = {"messages": check_messages, "chat": check_chat, "responses": lambda body: check_responses(body, {})}

    for path in logs(corpus, folder):
        for shape, check in checks.items():
            check(json.loads(run("export", path, "--format", shape).stdout) | {"model": "m", "max_tokens": 9})
