"""An edit of what pruning has made still holds when a refusal takes that pruning back before the edit is applied."""

from itertools import count

import pytest

from tests.conversations.test_refusals import Host
from tests.support.provider import Provider
from tests.support.provider.rules import require
from tests.support.proxy import Agent, file_text
from trimtab.context.message import Role, Source
from trimtab.conversations.conversations import Conversations
from trimtab.editing import operations as ops
from trimtab.store.sessions import Store

SETTINGS = {"receipt": {"fold_when": "never", "compact_quantile": 1}, "trim": {"fold_when": "never"}, "fold": {}}


class Scene:
    """Two finished turns, and a second process in which the person edits."""

    def __init__(self, provider, folder, cut):
        self.host, self.agent, self.cut = Host(provider, **SETTINGS[cut]), Agent(None, "messages"), cut
        settings = self.host.conversations.settings
        self.host.conversations, self.page = (Conversations("proxy", settings, Store(folder / "db")) for _ in range(2))
        serials = count()
        self.agent.run = lambda _: file_text(f"part{next(serials)}")  # The model may ask for a file again.
        for task in ("Go on.", "Read more."):
            self.host.step(self.agent, 5)
            self.agent.say("Stop here.")
            self.host.step(self.agent)
            self.agent.say(task)
        self.id = self.host.exchange.session.id
        self.perform(ops.PruneNow)

    @property
    def session(self):
        with self.page.working():
            return self.page.session(self.id)

    def perform(self, kind, *values, **fields):
        assert self.session.perform(kind(*values, session_id=self.id, **fields)).kind == "ok"

    def edit(self, action):
        """Note what the edit takes and what it must leave, as the first line of each result."""
        view, log = self.session.view, self.session.log
        if self.cut == "trim":
            target = next(one for one in view.surface if log.whole(one) is not one)
        else:
            target = next(one for one in view.surface if one.source is Source(self.cut))
        taken = [one for one in log.originals([target]) if one.role is Role.TOOL]
        results = [one for one in log.originals(view.surface) if one.role is Role.TOOL]
        if action == "delete":
            self.perform(ops.Delete, view.segment_id(target))
        elif action == "reword":
            self.perform(ops.Replace, segment_id=view.segment_id(target), content="My own words.")
        elif action == "delete a turn's result":
            self.perform(ops.Delete, view.segment_id((taken := taken[1:2])[0]))
        else:
            self.perform(ops.Rollback, turn_index=view.surface.position(target.id))
            taken = results[results.index(taken[-1]) + 1 :]
        self.sent_count = len(self.host.seen)
        self.taken = [one.text.split("\n")[0] for one in taken]
        self.left = [one.text.split("\n")[0] for one in results if one not in taken]


@pytest.mark.parametrize("moment", ["before the refusal", "before a later refusal", "during the trial"])
@pytest.mark.parametrize(
    ("cut", "action"),
    [
        ("receipt", "delete"),
        ("receipt", "reword"),
        ("receipt", "roll back"),
        ("trim", "delete"),
        ("trim", "reword"),
        ("fold", "delete"),
        ("fold", "delete a turn's result"),
    ],
)
def test_a_waiting_edit_outlasts_the_pruning_that_it_was_made_on(cut, action, moment, tmp_path):
    with Provider() as provider:
        scene = Scene(provider, tmp_path, cut)
        host, agent = scene.host, scene.agent
        if moment != "before the refusal":  # The batch was accepted once, so it stays in the log until a trial passes.
            host.step(agent)

        def refuse_pruning(seen):
            is_pruned = "original intact" in seen.text
            if not hasattr(scene, "taken") and is_pruned != (moment == "during the trial"):
                scene.edit(action)
            require(not is_pruned, "Nope.")

        host.rule = refuse_pruning
        assert host.step(agent, 3) == 200
        later, last = "".join(seen.text for seen in host.seen[scene.sent_count :]), host.seen[-1].text
        assert scene.taken and not any(line in later for line in scene.taken)
        assert all(line in last for line in scene.left) and ("My own words." in last) == (action == "reword")
        assert not scene.session.edit_state.dropped and set(host.refusals) == {"Nope."}

        scene.perform(ops.Undo)
        assert host.step(agent) == 200
        assert all(line in host.seen[-1].text for line in scene.taken)
