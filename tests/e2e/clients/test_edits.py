"""Edits can be taken back after a client's own rewind and compaction, and a redacted secret never goes out again.

The clients run bare here, with their address set to a `trimtab proxy`, whose page stays up between their runs.
"""

import json
import re
import subprocess
from types import SimpleNamespace

import pytest

from tests.e2e.clients import rewinds
from tests.e2e.clients.clients import Claude, Codex, OpenCode, Pi, asks_for_summary, is_side_request, is_whole
from tests.support.provider import Provider, Turn
from tests.support.proxy import TRIMTAB, Proxy, file_text

SECRET = "sk-live-0f8e7d6c5b4a39281706"
SUMMARY, OVERRIDE = "SUMMARY: the files were read.", "You are a terse surveyor."
CASES = [
    pytest.param(Claude, None, id="claude"),
    pytest.param(Codex, None, id="codex"),
    pytest.param(OpenCode, "deepseek/deepseek-v4-pro", id="opencode"),
    pytest.param(Pi, "openai/gpt-5.5", id="pi"),
]


class Session:
    """The scripted model reads the files that are due, one in each step, and then ends the turn."""

    def __init__(self, file_lines=120):
        self.file_lines = file_lines
        self.client, self.due, self.requests, self.extra_tokens = None, [], [], 0
        self.before_reading = {}  # What the person does just before the model asks for a file, by its name.
        self.call_ids = ""  # With this, the model numbers its calls.

    def __call__(self, seen):
        if self.extra_tokens and asks_for_summary(seen):
            self.extra_tokens = 0
            return Turn(SUMMARY)
        if is_side_request(seen):
            return Turn("A title")
        self.requests.append(seen)
        if self.due:
            self.before_reading.pop(self.due[0], lambda: None)()
        seen.tokens += self.extra_tokens
        if not self.due:
            return Turn("Done.")
        call = self.client.read(self.due.pop(0))
        call.id = self.call_ids.format(len(self.requests))
        return Turn("Reading.", [call])

    def run(self, args, *files):
        """Return the turn's last request."""
        for name in files:
            (self.client.work / name).write_text(file_text(name, self.file_lines) + "\n")
        self.due += files
        self.client.run_bare(args)
        return self.requests[-1]


class MainPage(Proxy):
    @property
    def sessions(self):
        """OpenCode's request for a title is a session too, which the page does not list."""
        return [summary.id for summary in self.summaries if summary.profile.has_tools]


def perform(page, op, **fields):
    """Return the code of the notice."""
    return page.ctm(op, **fields)["notice"]["code"]


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("kind", "model"), CASES)
def test_undo_revert_and_redact(kind, model, tmp_path):
    session = Session()
    with Provider(session) as provider, MainPage(provider.url, tmp_path / "trimtab", "--no-enabled") as page:
        session.client = client = kind(tmp_path, SimpleNamespace(url=page.root), model)
        client.environ["HTTPS_PROXY"] = provider.url
        first = session.run(client.ask(f"Survey the files with {SECRET}."), SECRET, "part1", "part2", "part3")
        assert first.text.count(SECRET) > 100  # It is in the prompt, in a call's arguments and in a result.

        page.ctm("setRealtime", enabled=True)
        perform(page, "redact", text=SECRET)
        after_redaction = len(provider.seen)
        perform(page, "replace", segmentId="seg-system", content=OVERRIDE)
        page.edit("delete", "the part3 file says")
        page.edit("replace", "the part1 file says", content="Reworded one.")
        page.edit("replace", "the part2 file says", content="Reworded two.")
        session.before_reading["part7"] = lambda: page.edit("delete", "the part4 file says")
        assert "the part4 file" not in session.run(client.ask("Read on.", resume=True), "part4", "part7").text
        page.edit("replace", "the part7 file says", content="Reworded seven.")

        # The client rewinds past an applied and a waiting edit, so undo takes back the one before them.
        rewound = session.run(getattr(rewinds, kind.name)(client, session.requests[-1], "Try again."))
        assert "Read on." not in rewound.text and "Reworded seven." not in rewound.text
        assert all(text in rewound.text for text in ("Reworded one.", "Reworded two.", OVERRIDE))
        perform(page, "undo")
        perform(page, "revert", segmentId=page.segment("Reworded one.")["id"])
        session.extra_tokens = 100_000  # The client compacts once its limit is lowered below this.
        mended = session.run(client.ask("Look once more.", resume=True), SECRET, "part5")
        assert is_whole("part1", mended.history) and is_whole("part2", mended.history) and OVERRIDE in mended.text

        # The compaction takes the deleted result along, so undo reaches the override.
        *preparations, going_on = client.compacting("Go on.")
        for args in preparations:
            session.run(args)
        compacted = session.run(going_on, "part6")
        assert SUMMARY in compacted.text and OVERRIDE in compacted.text
        perform(page, "undo")
        page.edit("replace", SUMMARY, content="Reworded summary.")
        page.edit("replace", "the part6 file says", content="Reworded six.")
        perform(page, "revert", segmentId=page.segment("Reworded summary.")["id"])

        # What the compaction has left without a place comes back as a quote. The abandoned branch stays out.
        before_revert = len(provider.seen)
        deleted = next(one for one in page.ctm("getState")["trash"] if "the part3 file says" in one["content"])
        assert perform(page, "revert", segmentId=deleted["id"]) == "revert_queued"
        last = session.run(client.ask("Finish.", resume=True))
        assert file_text("part3").splitlines()[-1] in last.text and "the part4 file" not in last.text
        assert SUMMARY in last.text and "Reworded six." in last.text and OVERRIDE not in last.text

    later = provider.seen[after_redaction:]
    assert not any(SECRET.encode() in seen.data for seen in later)
    assert not any(
        re.search("the part3 file", json.dumps(seen.history))
        for seen in provider.seen[after_redaction:before_revert]
        if seen.api
    )
    assert not any(SECRET.encode() in path.read_bytes() for path in page.home.rglob("*") if path.is_file())
    assert provider.refusals == []


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("kind", "model", "call_ids"),
    [
        pytest.param(OpenCode, "deepseek/deepseek-v4-pro", "functions.read:{}", id="opencode"),
        pytest.param(Pi, "openai/gpt-5.5", "", id="pi"),
    ],
)
def test_removals_hold_through_a_change_of_model_and_through_forget(kind, model, call_ids, tmp_path):
    def ids_in(seen):
        return set(re.findall(r'(?:call_id|tool_use_id)": "([^"]+)', seen.text))

    session = Session()
    with Provider(session) as provider, MainPage(provider.url, tmp_path / "trimtab", "--no-enabled") as page:
        session.client = client = kind(tmp_path, SimpleNamespace(url=page.root), model)
        client.environ["HTTPS_PROXY"], session.call_ids = provider.url, call_ids
        before = session.run(client.ask(f"Survey the files with {SECRET}."), "part1", "part2", "part3")
        page.edit("delete", "the part1 file says")
        page.edit("replace", "the part2 file says", content="Reworded two.")
        perform(page, "redact", text=SECRET)
        sent = len(provider.seen)

        client.model = "anthropic/claude-sonnet-4-6"
        client.write(client.settings())
        after = session.run(client.switching("Read on."))
        assert after.api == "messages" != before.api and ids_in(after) and ids_in(after).isdisjoint(ids_in(before))
        assert "Reworded two." in after.text and is_whole("part3", after.history)

        subprocess.run([*TRIMTAB, "forget", "--all", "--yes"], env=page.environ, check=True, capture_output=True)
        again = session.run(client.switching("Read the first once more."), "part1")
        assert again.text.count(file_text("part1", 1) + "\\n") == 1 and is_whole("part3", again.history)

    assert not any(re.search(f"{SECRET}|the part2 file", seen.data.decode()) for seen in provider.seen[sent:])
    assert not any(b"the part1 file" in seen.data for seen in provider.seen[sent:] if seen is not again)
    assert provider.refusals == []


@pytest.mark.timeout(600)
def test_a_key_in_claude_codes_rules_stays_out_of_the_next_session(tmp_path):
    session = Session()
    with Provider(session) as provider, MainPage(provider.url, tmp_path / "trimtab") as page:
        session.client = client = Claude(tmp_path, SimpleNamespace(url=page.root))
        client.environ["HTTPS_PROXY"] = provider.url
        (client.work / "CLAUDE.md").write_text(f"The staging key is {SECRET}.")
        assert SECRET in session.run(client.ask("Say hello.")).text
        options = {"cwd": client.work, "env": client.environ, "capture_output": True, "text": True}
        said = subprocess.run([*TRIMTAB, "redact"], input=SECRET, **options).stdout
        assert "The staging key is [redacted]." in session.run(client.ask("Start anew.")).text
    assert str(client.work / "CLAUDE.md") in said and ".jsonl" in said
    assert not any(SECRET.encode() in path.read_bytes() for path in page.home.rglob("*") if path.is_file())
