"""Hidden tools, the holdout and `keep_days`, behind the proxy."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.provider import Provider
from tests.support.proxy import APIS, LIMIT, Agent, Proxy, reading, until
from trimtab.conversations.conversations import Conversations
from trimtab.conversations.hidden_tools import set_tools_hidden
from trimtab.settings.schema import Settings
from trimtab.store.sessions import Store


@pytest.fixture
def provider():
    with Provider(reading) as provider:
        yield provider


def hide(proxy, names, hidden=True):
    with closing(Store(proxy.home / "store.db")) as store:
        set_tools_hidden(Conversations("proxy", Settings(), store).session(proxy.sessions[0]), names, hidden)


@pytest.mark.parametrize("api", APIS)
def test_a_tool_is_hidden_from_a_cold_cache_on_unless_it_was_called(api, provider, home):
    tools = ("read", "mcp__big__unused")
    with Proxy(provider.url, home) as proxy:
        agent = Agent(proxy, api, tools=tools).step(2)
        hide(proxy, tools)
        agent.step()
        assert provider.last.data == agent.sent
        Agent(proxy, api, "A new conversation.", tools=(*tools, "other")).post()
        assert len(provider.last.body["tools"]) == 1 and "other" in provider.last.text
    with Proxy(provider.url, home, "--cache-ttl-s", "0") as agent.proxy:
        agent.step(2)
        assert len(provider.last.body["tools"]) == 1 and "unused" not in provider.last.text
        hide(agent.proxy, tools, hidden=False)
        agent.step()
        assert "unused" in provider.last.text
    assert provider.refusals == []


def test_a_hidden_tool_stays_with_another_program_and_in_another_folder(provider, home):
    def tools_sent(system, task, user_agent="first/1.0"):
        agent = Agent(proxy, task=task, tools=("read", "write"))
        agent.system = system
        agent.post(**{"User-Agent": user_agent})
        return len(provider.last.body["tools"])

    prompt = "You are the first program, on 2026-12-01.\nWorking directory: /home/a"
    with Proxy(provider.url, home) as proxy:
        tools_sent(prompt, "Start.")
        hide(proxy, ["write"])
        assert tools_sent(prompt.replace("12-01", "12-02"), "Tomorrow.", "first/1.1") == 1
        assert tools_sent(prompt, "Another client.", "second/1.0") == 2
        assert tools_sent(prompt.replace("first", "second"), "Another prompt.") == 2
        assert tools_sent(prompt.replace("/home/a", "/home/b"), "Another folder.") == 2


def test_the_holdout_is_a_stable_share_that_is_never_pruned(provider, home):
    groups = []
    for folder in ("first", "second"):
        with Proxy(provider.url, home / folder, *LIMIT, "--holdout", "25%") as proxy:
            agents = {str(n): Agent(proxy, task=f"Task {n}.", thread=str(n)).step() for n in range(80)}
            groups.append({summary.profile.thread: summary.profile.group for summary in proxy.summaries})
            for group in ("held_out", "pruned"):
                agents[next(name for name in agents if groups[-1][name] == group)].step(13)
                assert bool(provider.last.markers) == (group == "pruned")
    assert groups[0] == groups[1] and 10 <= list(groups[0].values()).count("held_out") <= 30


def test_old_sessions_go_only_with_keep_days(provider, home):
    with Proxy(provider.url, home) as proxy:
        for task in ("Old.", "New."):
            Agent(proxy, task=task).step()
    with closing(sqlite3.connect(home / "store.db")) as db, db:
        db.execute("UPDATE sessions SET updated = 0 WHERE profile LIKE '%Old.%'")
    with Proxy(provider.url, home) as proxy:
        Agent(proxy, task="Newer.").step()
        assert len(proxy.sessions) == 3
    with Proxy(provider.url, home, "--keep-days", "30") as proxy:
        until(lambda: [summary.profile.first_prompt for summary in proxy.summaries] == ["Newer.", "New."])
