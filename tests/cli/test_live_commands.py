"""`context`, `drop`, `pin`, `undo`, `fold` and `open`, beside a real proxy."""

import json
import os
import pty
import re
import subprocess
import time

import pytest
from click.testing import CliRunner

from tests.support.logs import claude_row, stamp, write
from tests.support.provider import Provider
from tests.support.proxy import TOKEN, TRIMTAB, Agent, Proxy, has_fold, reading
from trimtab.cli import main
from trimtab.cli.live import THREAD_VARIABLES
from trimtab.cli.opening import AGENT_VARIABLES
from trimtab.hosts.service.state import ServiceState, Setup

CLAUDE = {"User-Agent": "claude-cli/2"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Provider(reading) as provider, Proxy(provider.url, tmp_path_factory.mktemp("live")) as proxy:
        yield provider, proxy


@pytest.fixture
def provider(served):
    return served[0]


@pytest.fixture
def agent(served, request, monkeypatch):
    monkeypatch.setenv("TRIMTAB_HOME", str(served[1].home))
    for name in (*THREAD_VARIABLES, *AGENT_VARIABLES):
        monkeypatch.delenv(name, raising=False)
    name = request.node.name
    return Agent(served[1], "messages", f"Survey \x1b[31m {name}.", thread=name, name=f"{len(name)}{name[-4:]} ").step(
        4
    )


def trimtab(*args, status=0, **variables):
    result = CliRunner().invoke(main, args, env=variables, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def segments(*args, **variables):
    return [json.loads(line) for line in trimtab("context", "--json", *args, **variables).splitlines()]


def id_of(text):
    return next(segment["id"] for segment in segments() if text in segment["text"])


def post(agent, count=1, **headers):
    for _ in range(count):
        agent.take(json.loads(agent.post(**headers).data))
    agent.proxy.wait_for_store()


def turn_on(agent, name):
    home = str(agent.proxy.home)
    ServiceState(home=home, port=1, page_port=2, secret="s", token="t", agents={name: Setup(())}).save()


def test_context_shows_what_fills_it_and_each_segment_as_text(agent):
    listed, shown = segments(), trimtab("context")
    assert [one["role"] for one in listed] == ["system", "user", *["assistant", "tool"] * 3, "assistant"]
    assert listed[3]["tokens"] > 1000 > listed[2]["tokens"] and listed[3]["tool"] == "read"
    assert "tool results" in shown and f"\n{listed[3]['id'][:4]}" in shown and "\x1b" not in shown
    assert [one["role"] for one in segments("--largest", "2")] == ["tool", "tool"]


@pytest.mark.parametrize(
    ("model", "dropped"),
    [("claude-sonnet-4-6", [2]), ("claude-opus-5-5", [2]), ("claude-opus-5-5", [0]), ("claude-opus-5-5", [0, 2])],
    ids=["unbound reasoning", "bound reasoning", "a system message that must move", "one that has moved"],
)
def test_drop_names_what_the_provider_then_writes_again(agent, provider, model, dropped):
    agent = Agent(
        agent.proxy, "messages", f"Look, {model} {dropped}.", thread=f"{model}{dropped[0]}{len(dropped)}", name="again "
    )
    agent.model, agent.extra = model, {"thinking": {"type": "adaptive"}}
    agent.history += [] if dropped[0] else [{"role": "system", "content": "The folder holds many files. " * 500}]
    agent.step(4)
    ids = [one["id"] for one in segments() if one["role"] == "tool"]

    for at in dropped:
        said, before = trimtab("drop", ids[at]), provider.last
        agent.step()

        freed, again = (int(one.replace(",", "")) for one in re.findall(r"([\d,]+) tokens", said))
        assert again == pytest.approx(before.tokens - freed - provider.last.hit, rel=0.15)
        assert ("reasoning" in said) == ("5-5" in model) and provider.refusals == []


def test_drop_and_undo_reach_the_model_and_leave_the_pages_previews_alone(agent, provider):
    agent.proxy.ctm("delete", segmentId=agent.proxy.segment("part1 file says")["id"])
    said = trimtab("drop", id_of("part2 file says")[:6])
    assert "frees about 1," in said and "written again" in said and "$" in said
    agent.step()
    assert "part2 file says" not in provider.last.text and "part1 file says" in provider.last.text
    assert not any("part2 file says" in one["text"] for one in segments())
    said = trimtab("undo")
    assert "adds about 1," in said and "part2 file says" in said.partition("sees again")[2] and "part1" not in said
    agent.step()
    assert "part2 file says" in provider.last.text and provider.refusals == []


@pytest.mark.parametrize("preview", ["delete", "rollback"])
def test_what_the_page_hides_only_as_a_preview_is_dropped_for_real(agent, provider, preview):
    target = {"segmentId": agent.proxy.segment("part2 file says")["id"]} if preview == "delete" else {"turnIndex": 1}
    agent.proxy.ctm(preview, **target)
    assert "frees about 1," in trimtab("drop", id_of("part2 file says"))
    agent.step()
    assert "part2 file says" not in provider.last.text and "part3 file says" in provider.last.text
    assert ("only a preview" in trimtab("undo")) == (preview == "rollback")
    assert any("part2 file says" in one["text"] for one in segments()) == (preview == "delete")


def test_an_edit_says_so_if_the_bare_agent_would_go_without_it(agent):
    post(agent := Agent(agent.proxy, "messages", "Go bare.", thread="of claude"), 4, **CLAUDE)
    assert "Resume with `trimtab wrap claude --continue`" in trimtab("drop", id_of("part2 file says"))


def test_after_a_request_for_a_summary_the_figures_are_called_outdated(agent):
    assert "for a summary" not in trimtab("context")
    agent.say("You are performing a CONTEXT CHECKPOINT COMPACTION. Write a summary.")
    agent.step()
    assert "for a summary" in trimtab("context") and "for a summary" in trimtab("drop", id_of("part2 file says"))


@pytest.mark.parametrize("is_sent", [False, True], ids=["waiting", "sent"])
@pytest.mark.parametrize("is_last", [False, True], ids=["an earlier step", "the last step"])
def test_off_does_not_pass_off_a_compaction_that_would_keep_removed_text(agent, is_last, is_sent, monkeypatch):
    compacted = []
    monkeypatch.setattr("trimtab.cli.switching.compact", lambda _, thread, *rest: compacted.append(thread))
    post(
        agent := Agent(agent.proxy, "messages", f"Leave {is_last} {is_sent}.", thread=f"{is_last}-{is_sent}"),
        4,
        **CLAUDE,
    )
    trimtab("drop", segments()[-1]["id"] if is_last else id_of("part2 file says"))
    if is_sent:
        agent.say("CRITICAL: Respond with TEXT ONLY. Write a summary.")
        post(agent, **CLAUDE)
    turn_on(agent, "claude")
    said = CliRunner().invoke(main, ["off", "--yes"]).output
    assert (agent.thread in compacted, f"wrap claude --resume {agent.thread}" in said) == (not is_last, is_last)


@pytest.mark.parametrize("since", ["nothing", "a reply", "a drop", "a redaction"])
def test_off_compacts_again_only_if_something_has_happened_since_a_compaction(agent, since, tmp_path, monkeypatch):
    compacted, secret = [], "sk-test-summary-71c0e9d2"
    monkeypatch.setattr("trimtab.cli.switching.compact", lambda _, thread, *rest: compacted.append(thread))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    post(
        agent := Agent(agent.proxy, "messages", f"Compact, then {since}.", thread=since.replace(" ", "-")), 4, **CLAUDE
    )
    trimtab("drop", id_of("part2 file says"))
    at = {"timestamp": stamp(0, time.time() + (-3600 if since == "a drop" else 60))}
    rows = [
        claude_row("user", "u", None, "Survey."),
        claude_row("assistant", "a", "u", "Done."),
        claude_row("system", "b", None, subtype="compact_boundary", **at),
        claude_row(
            "user", "s", "b", f"A summary{f' of {secret}' * (since == 'a redaction')}.", isCompactSummary=True, **at
        ),
    ]
    if since == "a reply":
        rows += [claude_row("user", "u2", "s", "Go on."), claude_row("assistant", "a2", "u2", "Done again.")]
    (tmp_path / "projects/p").mkdir(parents=True)
    write(tmp_path / f"projects/p/{agent.thread}.jsonl", rows)
    if since == "a redaction":
        assert CliRunner().invoke(main, ["redact"], input=secret).exit_code == 0
    turn_on(agent, "claude")
    said = CliRunner().invoke(main, ["off", "--yes"]).output
    is_left = since == "nothing"
    assert (agent.thread not in compacted, f"{agent.thread} is compacted already" in said) == (is_left, is_left)


def test_nothing_is_dropped_unless_all_can_be(agent):
    before, good = segments(), id_of("part2 file says")
    assert "no segment 'zzzz'" in trimtab("drop", good, "zzzz", status=1)
    assert "latest message cannot be deleted" in trimtab("drop", good, id_of("Survey"), status=1)
    assert "in a terminal" in trimtab("drop", status=2)
    assert "nothing to undo" in trimtab("undo", status=1)
    assert segments() == before


def test_off_names_a_forgotten_session_that_holds_removed_text(agent):
    trimtab("drop", id_of("part2 file says"))
    trimtab("forget", re.search(r"session (\w+)", trimtab("context").partition("\n\n")[2])[1], "--yes")
    turn_on(agent, "pi")
    assert f"what you removed is sent: {agent.thread}." in trimtab("off", "--no-compact")


def test_pins_come_and_go(agent):
    trimtab("pin", pinned := id_of("part2 file says"))
    assert [one["id"] for one in segments() if one["pinned"]] == [pinned]
    trimtab("pin", "--remove", pinned)
    assert not any(one["pinned"] for one in segments())


def test_fold_folds_the_finished_turns_at_the_next_request(agent, provider):
    for task in ("Another task.", "A third task."):
        agent.step(4).say("Stop here.")
        agent.step()
        said = trimtab("fold") if task.startswith("A third") else ""
        assert not has_fold(provider.last)
        agent.say(task)
    agent.step()
    assert "are folded" in said and "frees about" in said and "not this" in said and has_fold(provider.last)


def test_fold_does_not_count_again_what_a_waiting_drop_frees(agent, provider):
    agent.say("Stop here.")
    agent.step()
    before = provider.last.tokens
    said = trimtab("drop", id_of("part1 file says"), id_of("part2 file says")) + trimtab("fold")
    assert agent.thread[:20] in said and "A fold waits" in trimtab("context")
    agent.say("Next.")
    agent.step()
    freed = sum(int(one.replace(",", "")) for one in re.findall(r"frees about ([\d,]+)", said))
    assert freed == pytest.approx(before - provider.last.tokens, rel=0.15)
    assert "part1 file says" in trimtab("undo") + trimtab("undo")


def test_the_latest_session_is_not_a_subagent(agent):
    own = segments()
    post(Agent(agent.proxy, "chat", "A subagent's task.", thread="sub"), **{"x-codex-parent-thread-id": agent.thread})
    assert segments() == own != segments("--session", "sub")


def test_the_session_is_the_named_one_or_the_agents_own_or_the_latest(agent):
    Agent(agent.proxy, "chat", "A later task.", thread="later").step()
    assert segments()[1]["text"] == "A later task."
    assert segments("--session", agent.thread) == segments(CLAUDE_CODE_SESSION_ID=agent.thread) != segments()
    assert "has not gone through trimtab" in trimtab("drop", "abcd", CLAUDE_CODE_SESSION_ID="bare", status=1)


def test_in_a_terminal_drop_offers_a_list(agent):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"99\n3\n")
    subprocess.run([*TRIMTAB, "drop"], stdin=terminal, stdout=terminal, stderr=terminal, check=True, timeout=120)
    os.close(terminal)
    shown = b""
    while b"Dropped 1" not in shown:
        shown += os.read(keyboard, 2**16)
    os.close(keyboard)
    assert b"'99' is not a number" in shown
    assert [n for n in "123" if any(f"part{n} file says" in one["text"] for one in segments())] == ["2", "3"]


def test_open_goes_to_the_live_session_and_keeps_its_token_out_of_a_chat(agent, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda address: opened.append(address) or True)
    assert TOKEN not in trimtab("open") + trimtab("open", "--no-open", CLAUDECODE="1", status=1)
    assert TOKEN in opened[0] and opened[0].endswith(f"session={agent.proxy.sessions[0]}")
    assert opened[0] in trimtab("open", "--no-open")


def test_without_a_session_it_says_what_to_run(home):
    assert "trimtab on" in trimtab("context", status=1, **dict.fromkeys(THREAD_VARIABLES))
    assert list(home.iterdir()) == []
