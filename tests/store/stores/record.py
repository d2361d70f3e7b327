"""Record a small store of the present format, with what it must still give in every later release.

Run `python -m tests.store.stores.record` once for each new format. Never record a released format again.
"""

import json
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

from tests.support.jev import Jev
from tests.support.provider import PATHS, Provider
from tests.support.proxy import APIS, ONLY_FOLDS, Agent, Proxy, reading, work_until_folded
from trimtab.context.check import HostCapabilities
from trimtab.sessions.session import Session
from trimtab.settings.schema import Settings
from trimtab.store.archive import Archive
from trimtab.store.database import migrations
from trimtab.store.records import SessionKey
from trimtab.tools.definitions import run_tool

FLAGS = ("--compact-preserve-recent", "1", "--cache-hit", "0")


def lived_in(proxy, provider, api):
    """A conversation with every kind of change, and an edit state with every kind of entry."""
    agent = Agent(proxy, api, f"Survey the files for {api} \ud83d.", name=api).step(8)
    proxy.ctm("pruneNow")
    agent.step(3)
    agent.say("A second thought.")
    agent.step(2)
    proxy.edit("delete", f"{api}part12 file")
    proxy.edit("replace", f"{api}part11 file", content="A person's own words.")
    proxy.edit("replace", "careful agent", content="You are a terse agent.")
    proxy.ctm("snapshot", label="before the undone edit")
    proxy.edit("replace", "A second thought.", content="An edit that is undone.")
    agent.step()
    proxy.ctm("undo")
    proxy.edit("pin", f"{api}part13 file")
    proxy.edit("override", f"{api}part13 file", value="stale")
    return outcome(proxy, provider, agent)


def folded(proxy, provider):
    agent = Agent(proxy, "responses", "Survey the files in several turns.", name="folded").step(13)
    proxy.edit("delete", "foldedpart12 file")
    work_until_folded(agent, provider)
    return outcome(proxy, provider, agent)


def outcome(proxy, provider, agent):
    proxy.ctm("setRealtime", enabled=False)
    proxy.ctm("replace", segmentId=proxy.segment("Survey the files")["id"], content="Only a preview.")
    agent.post()
    state = proxy.ctm("getState")
    return {
        "id": state["sessionId"],
        "path": PATHS[agent.api],
        "request": json.loads(agent.sent),
        "upstream": provider.last.body,
        "markers": sorted(set(provider.last.markers)),
        "contents": [segment["content"] for segment in state["segments"]],
        "pinned": [segment["id"] for segment in state["segments"] if segment.get("pinned")],
        "snapshots": state["snapshots"],
    }


def restored(home, conversation):
    with closing(Archive(home / "store.db")) as store:
        session = Session(
            SessionKey("proxy", conversation["id"]), HostCapabilities(), Settings(), store, stores_log=True
        )
        return {id: run_tool(session, "context_restore", {"id": id}) for id in conversation["markers"]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Provider(reading) as provider, Jev() as jev:
        home, judge = Path(folder), ("--judge", "jev", "--jev-api-key", "dummy", "--jev-base-url", jev.url)
        with Proxy(provider.url, home, *FLAGS, *judge) as proxy:
            conversations = [lived_in(proxy, provider, api) for api in APIS]
        with Proxy(provider.url, home, *ONLY_FOLDS) as proxy:
            conversations.append(folded(proxy, provider))
        conversations = [each | {"markers": restored(home, each)} for each in conversations]
        with zipfile.ZipFile(
            Path(__file__).with_name(f"format-{len(migrations('sqlite'))}.zip"), "x", zipfile.ZIP_LZMA
        ) as kept:
            for path in home.glob("store.db*"):
                kept.write(path, path.name)
            kept.writestr("expected.json", json.dumps(conversations))
