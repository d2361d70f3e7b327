"""Real clients finish a long task with all kinds of pruning at work, and restore a spent write through MCP."""

import json
import re
import struct
import zlib

import pytest

from tests.e2e.clients.clients import Claude, Codex, OpenCode, Pi, is_side_request, is_whole
from tests.support.provider import Provider, Turn
from tests.support.proxy import file_text

SCREENSHOTS, READS = 4, 14
RULE = "Write every weight in grams."
TODO_REMINDER = "been used recently"
CASES = [  # the client, its model, and the tokens of its fixed start
    (Claude, None, 14_000),
    (Claude, "claude-sonnet-4-6", 26_000),  # On this model, Claude Code puts a folder's rules inside the result.
    (Codex, None, 12_000),
    (OpenCode, "anthropic/claude-opus-5-5", 8_000),
    (Pi, "openai/gpt-5.5", 2_000),
]


def png(shade):
    """A square of one grey."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header, rows = struct.pack(">IIBBBBB", 64, 64, 8, 0, 0, 0, 0), (b"\0" + bytes([shade]) * 64) * 64
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def image_count(seen):
    return seen.text.count("iVBORw0KGgo")  # Every PNG begins so in base 64.


class Task:
    """Write a draft and read it back, look at screenshots, read many files, and then restore the write."""

    def __init__(self):
        self.calls, self.steps = [], []

    def prepare(self, client):
        self.client = client
        (client.work / "rows").mkdir()
        (client.work / "rows" / ("CLAUDE.md" if client.name == "claude" else "AGENTS.md")).write_text(RULE)
        self.calls = [client.create("draft", file_text("draft") + "\n"), client.read("draft")]
        for n in range(SCREENSHOTS):
            (client.work / f"screenshot{n}.png").write_bytes(png(60 * n))
            self.calls.append(client.look(f"screenshot{n}.png"))
        for n in range(READS):
            (client.work / f"rows/part{n}").write_text(file_text(f"part{n}") + "\n")
            self.calls.append(client.read(f"rows/part{n}"))

    def __call__(self, seen):
        if is_side_request(seen):
            return Turn("A title")
        self.steps.append(seen)
        if seen.step < len(self.calls):
            return Turn("Working.", [self.calls[seen.step]])
        receipt = re.search(r"\[trimtab (\w{10}) receipt[^\]]*\][^\[]*wrote to", json.dumps(seen.history))
        if seen.step == len(self.calls) and receipt:
            return Turn("I need my draft again.", [self.client.restore(receipt[1])])
        return Turn("The work is finished.")


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("kind", "model", "fixed_tokens"), CASES, ids=[f"{k.name}-{m}" for k, m, _ in CASES])
def test_every_rule_at_work(kind, model, fixed_tokens, tmp_path):
    task = Task()
    with Provider(task, thinking_tokens=400) as provider:
        task.prepare(client := kind(tmp_path, provider, model))
        limit = str(fixed_tokens + 18_000)
        output, _ = client.run(client.ask("Do the work."), "--soft-limit", limit, "--compact-writes")

    assert provider.refusals == [] and "The work is finished." in output
    assert [seen.step for seen in task.steps] == list(range(len(task.calls) + 2))
    before_restore, last = task.steps[-2:]
    assert "call_step1_" not in before_restore.text  # The write has left whole, and no call has altered arguments.
    assert last.text.count("the draft file says") >= before_restore.text.count("the draft file says") + 120
    assert is_whole("draft", last.history[-3:])
    assert not is_whole("part0", last.history)
    assert max(map(image_count, task.steps)) > 2 >= image_count(last)
    replies_in_view = set(re.findall(r"call_step\d+_", before_restore.text))  # Each of them came with reasoning.
    assert sum(unit.is_reasoning for unit in before_restore.prompt) < len(replies_in_view)
    if kind is not Codex:  # Its script returns no confirmation of the patch.
        assert ", which worked; " in before_restore.text
    if model == "claude-sonnet-4-6":  # On this model, Claude Code repeats a reminder of its to-do list.
        reminded_steps = sum(TODO_REMINDER in json.dumps(seen.history[-1]) for seen in task.steps[:-1])
        assert 0 < before_restore.text.count(TODO_REMINDER) < reminded_steps
    if kind in (Claude, OpenCode):  # Codex and pi do not load the rules of a subfolder.
        assert all(RULE in seen.text for seen in task.steps[SCREENSHOTS + 3 :])
