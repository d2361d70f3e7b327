"""Every store that a release has written opens, whole, in this one."""

import json
import zipfile
from pathlib import Path

import pytest

from tests.store.stores.record import restored
from tests.support.provider import Provider
from tests.support.provider.rules import unmarked
from tests.support.proxy import KEY, Proxy, fetch
from trimtab.store.database import migrations


@pytest.fixture(params=range(1, len(migrations("sqlite")) + 1))
def conversations(request, home):
    with zipfile.ZipFile(Path(__file__).with_name("stores") / f"format-{request.param}.zip") as kept:
        kept.extractall(home)
    return json.loads((home / "expected.json").read_bytes())


def test_every_marker_gives_its_original(conversations, home):
    for conversation in conversations:
        assert sum("on line 120" in text for text in conversation["markers"].values()) > 1
        assert restored(home, conversation) == conversation["markers"]


def test_the_page_shows_the_same_and_a_resumed_agent_sends_the_same(conversations, home):
    with Provider() as provider, Proxy(provider.url, home, "--no-enabled") as proxy:
        for conversation in conversations:
            state = proxy.ctm("getState", conversation["id"])
            assert [segment["content"] for segment in state["segments"]] == conversation["contents"]
            assert [segment["id"] for segment in state["segments"] if segment.get("pinned")] == conversation["pinned"]
            assert state["snapshots"] == conversation["snapshots"]
            fetch(proxy.root, conversation["path"], json.dumps(conversation["request"]), {"Authorization": KEY})
            assert unmarked(provider.last.body) == unmarked(conversation["upstream"])
            assert proxy.ctm("undo", conversation["id"])["notice"]["code"] == "undone"
