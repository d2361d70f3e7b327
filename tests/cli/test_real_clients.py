"""After a real client has run under `trimtab wrap`, its own log and the store are one session."""

import json
import subprocess

import pytest

from tests.e2e.clients.clients import Claude, Codex, Pi
from tests.support.provider import Provider, Turn
from tests.support.proxy import TRIMTAB, file_text

SECRET = "sk-live-0123456789abcdef"
CASES = [
    pytest.param(Claude, "claude-opus-5-5", id="claude"),
    pytest.param(Codex, "gpt-6.3-astra", id="codex", marks=pytest.mark.exhaustive),
    pytest.param(Pi, "anthropic/claude-opus-5-5", id="pi", marks=pytest.mark.exhaustive),
]


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("kind", "model"), CASES)
def test_a_wrapped_session_counts_once_and_its_log_exports_without_what_was_removed(kind, model, tmp_path):
    def script(seen):
        if seen.step == 3:
            client.page.edit("delete", "the part1 file says")
            client.page.edit("replace", "Survey the files", content="A person wrote this.")
            client.page.ctm("redact", text=SECRET)
        return Turn("Reading.", [client.read(f"part{seen.step + 1}")]) if seen.step < 4 else Turn("Finished.")

    def trimtab(*arguments, given=""):
        command = [*TRIMTAB, *arguments]
        return subprocess.run(
            command, env=client.environ, input=given, capture_output=True, text=True, check=True
        ).stdout

    with Provider(script) as provider:
        client = kind(tmp_path, provider, model)
        for n in range(1, 5):
            (client.work / f"part{n}").write_text(f"{file_text(f'part{n}', 20)}\n{SECRET}\n")
        client.run(client.ask("Survey the files."))

    stats, session = json.loads(trimtab("stats", "--json")), json.loads(trimtab("report", "--json", "--by", "session"))
    exported = trimtab("export", stats["path"])

    assert (session["session"], session["requests"], stats["edits"]) == (stats["id"], len(provider.seen), 2)
    assert (session["usage"], session["cost_usd"]) == (stats["usage"], stats["cost_usd"])
    assert stats["path"].endswith(".jsonl") and "the part2 file says" in exported and "A person wrote this." in exported
    assert not [text for text in (SECRET, "the part1 file says", "Survey the files") if text in exported]
    status = json.loads(trimtab("status", "--json", given=json.dumps({"session_id": stats["id"]})))
    assert status["cost_usd"] == pytest.approx(session["cost_usd"], abs=1e-6)
    things = json.loads(trimtab("report", "--json", "--details"))["things"]
    assert {"system_prompt", "tool_definition"} <= {thing["kind"] for thing in things}
