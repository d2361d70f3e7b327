"""The limits of agents that trimtab did not start, read from the real programs and their settings."""

import pytest

from tests.e2e.clients.clients import Claude, Codex, Pi
from tests.support.provider import Provider
from tests.support.proxy import until
from trimtab.hosts.proxy.agents.installed import InstalledLimits, describe_limits
from trimtab.hosts.proxy.agents.limits import PromptLimits, RequestedModel

PI_SETTINGS = {"defaultModel": "claude-opus-5-5", "compaction": {"reserveTokens": 100_000}}


@pytest.mark.parametrize(
    ("kind", "model", "files", "sentence"),
    [
        (Claude, None, {}, "With its default model it compacts at 367,000 tokens"),
        (Claude, None, {".claude/settings.json": {"model": "claude-haiku-4-5"}}, "With claude-haiku-4-5 it does not"),
        (Claude, None, {".claude/settings.json": "{ broken"}, "Its limits are unknown. Cannot read"),
        (Codex, None, {}, "With gpt-6.3-astra it compacts at 244,800 tokens, according to its catalogue"),
        (Pi, "anthropic/", {".pi/agent/settings.json": PI_SETTINGS}, "With claude-opus-5-5 it compacts at 900,000"),
    ],
)
def test_what_doctor_says(kind, model, files, sentence, tmp_path, monkeypatch):
    with Provider() as provider:
        client = kind(tmp_path, provider, model)
        client.write(files)
        monkeypatch.chdir(client.work)
        assert describe_limits(client.name, client.environ).startswith(sentence)
    assert provider.seen == []


def test_a_plain_proxy_reads_an_agents_catalogue_after_its_first_request(tmp_path, monkeypatch):
    with Provider() as provider:
        client = Codex(tmp_path, provider)
        monkeypatch.chdir(client.work)
        limits_of = InstalledLimits(client.environ)
        until(lambda: limits_of("codex").of(RequestedModel("gpt-6.2-sol")) == PromptLimits(475_000, 450_000))
