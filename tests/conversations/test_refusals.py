"""What each kind of refusal teaches, to whom, and what it must leave alone."""

import gc
import json
import weakref

import pytest

from tests.support.loop import read_step
from tests.support.provider import PATHS, Provider, Seen
from tests.support.provider.rules import BOUND_ELSEWHERE, require
from tests.support.proxy import Agent, file_text, reading
from trimtab import Trimmer
from trimtab.conversations.conversations import Conversations
from trimtab.conversations.exchange import Exchange
from trimtab.conversations.hidden_tools import set_tools_hidden
from trimtab.conversations.service import Service
from trimtab.editing import operations as ops
from trimtab.formats.wire import DIALECTS
from trimtab.formats.wire.replies import read_reply
from trimtab.sessions.facts import Caller
from trimtab.settings.loading import combine
from trimtab.store.sessions import Store

NO_BATCH_PAYS = {"cache_hit": 0, "cache_ttl_s": 1e6, "cache_write": 100, "apply_for_real": True}


class Host:
    """The engine before the strict provider, without HTTP. `rule` may refuse a request."""

    def __init__(self, provider, rule=lambda seen: None, **settings):
        self.provider, self.rule, self.seen, self.caller = provider, rule, [], Caller()
        self.conversations = Conversations("proxy", combine([("the test", NO_BATCH_PAYS | settings)]), Store(None))
        provider.script = lambda seen: self.rule(seen) or reading(seen)

    def agent(self, task, api="chat", **fields):
        agent = Agent(None, api, task, name=task)
        vars(agent).update(fields)
        return agent

    def step(self, agent, count=1):
        """Return the last status."""
        for _ in range(count):
            dialect = DIALECTS[agent.api]
            self.exchange = exchange = Exchange(self.conversations, dialect, agent.body(), self.caller).begin(0)
            while True:
                self.seen.append(Seen("POST", PATHS[agent.api], {}, json.dumps(exchange.body or agent.body()).encode()))
                status, reply = self.provider.answer(self.seen[-1])
                if status == 200:
                    break
                if not exchange.refused(0, status, json.dumps(reply).encode()):
                    return status
            exchange.finish(0, read_reply(dialect, json.dumps(reply).encode()))
            agent.take(reply)
        return 200

    @property
    def refusals(self):
        return [seen.refusal for seen in self.seen if seen.refusal]


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


def test_one_large_max_tokens_teaches_the_whole_window_and_cuts_nothing(provider):
    def rule(seen):
        reply = seen.body["max_tokens"]
        words = f"maximum context length is 131072 tokens. However, you requested about {seen.tokens + reply} tokens"
        require(seen.tokens + reply <= 131_072, f"{words} ({seen.tokens} of text input, {reply} in the output).")

    host = Host(provider, rule)
    assert host.step(host.agent("greedy", extra={"max_tokens": 128_000}), 5) == 400
    assert host.step(host.agent("modest", extra={"max_tokens": 8000}), 5) == 200
    assert host.exchange.session.model.window_tokens == 123_072 and not any(seen.markers for seen in host.seen)


@pytest.mark.parametrize("words", ["Context length exceeded.", "prompt is too long: 6000 tokens > 5000 maximum"])
def test_a_spurious_refusal_sets_no_limit_below_what_was_accepted(words, provider):
    host = Host(provider)
    host.step(host.agent("long"), 12)
    accepted, unlucky = host.seen[-1].tokens, host.agent("unlucky")
    host.step(unlucky, 4)
    host.rule = lambda seen: require(host.refusals, words)
    assert host.step(unlucky) == 200 and host.exchange.session.model.window_tokens >= accepted
    host.step(host.agent("later"))
    window = host.exchange.session.model.window_tokens
    assert window >= accepted and (window > 500_000) == ("maximum" not in words)


def test_an_unknown_refusal_of_earlier_pruning_leaves_only_what_the_person_removed(provider):
    host, agent = Host(provider, soft_limit=8000), Agent(None, "messages")
    host.step(agent, 10)
    session = host.exchange.session
    newest = session.view.surface.messages[-2]
    assert session.perform(ops.Delete(session.view.segment_id(newest), session_id=session.id)).kind == "ok"
    host.step(agent)
    assert len(host.seen[-1].markers) > 1
    host.rule, agent.model = lambda seen: require("original intact" not in seen.text, "Nope."), "claude-opus-9"
    assert host.step(agent, 6) == 200
    assert json.dumps(file_text("part1"))[1:-1] in host.seen[-1].text
    assert not any(newest.text[:30] in seen.text for seen in host.seen[10:])
    assert "From now on" in session.problems["provider_refused"] and len(host.refusals) <= 3


def delete_newest_result(session):
    segment = session.view.segment_id(session.view.surface.messages[-2])
    assert session.perform(ops.Delete(segment, session_id=session.id)).kind == "ok"


@pytest.mark.parametrize("change", ["delete", "pruning", None])
def test_bound_reasoning_that_a_compaction_keeps_is_left_out_unless_nothing_was_changed(change, provider):
    host, agent = Host(provider, **({"soft_limit": 8000} if change == "pruning" else {})), Agent(None, "messages")
    host.step(agent, 8)
    if change == "delete":
        delete_newest_result(host.exchange.session)
    host.step(agent, 3)
    summary = "This session is being continued from a previous conversation."
    agent.history[:-2] = [{"role": "user", "content": summary}]
    assert '"signature"' in json.dumps(agent.history)
    assert host.step(agent, 2) == 200 and host.refusals == [BOUND_ELSEWHERE] * (change is None)
    assert host.seen[-1].text.count('"signature"') == 1


@pytest.mark.parametrize("change", ["delete", "pruning"])
def test_one_refusal_teaches_that_the_model_behind_an_alias_binds_its_reasoning(change, provider):
    host = Host(provider, **({"soft_limit": 8000} if change == "pruning" else {}))
    host.caller = Caller(model="team-smart")
    for task in ("first", "second"):
        agent = host.agent(task, "messages")
        for _ in range(3):
            assert host.step(agent, 4) == 200
            if change == "delete":
                delete_newest_result(host.exchange.session)
        assert host.seen[-1].markers and host.refusals == [BOUND_ELSEWHERE]


@pytest.mark.parametrize(
    ("words", "attempts"),
    [
        ("Your credit balance is too low.", 1),
        ("Nope.", 2),
        ("messages.3.content.0: This needs a beta header.", 2),
        ("[{'loc': ('body', 'messages', 4, 'content'), 'input': 'the billing file'}]", 2),
    ],
)
def test_a_refusal_that_is_not_trimtabs_fault_costs_no_pruning_and_blames_nothing(words, attempts, provider):
    host, agent = Host(provider, soft_limit=8000), Agent(None, "messages")
    host.step(agent, 9)
    before, host.rule = host.seen[-1], lambda seen: require(False, words)
    assert before.markers and host.step(agent) == 400 and len(host.refusals) == attempts
    host.rule = lambda seen: None
    host.step(agent)
    session = host.exchange.session
    assert host.seen[-1].extends(before) and not session.profile.model_facts.refused_changes
    assert "provider_refused" not in session.problems


def test_a_hidden_tool_comes_back_once_the_history_refers_to_it(provider):
    host = Host(provider)
    host.step(host.agent("first", "messages", tools=("read", "feed")))
    set_tools_hidden(host.exchange.session, ["feed"], True)
    host.step(agent := host.agent("second", "messages", tools=("read", "feed")))
    assert "feed" not in host.seen[-1].text
    agent.history[-1]["content"][0]["content"] = [{"type": "tool_reference", "tool_name": "feed"}]
    assert host.step(agent) == 200 and host.refusals == []


def test_old_screenshots_of_a_computer_are_images_and_give_way_to_a_blank_one(provider):
    host = Host(provider, window=9000)
    agent = host.agent("Click.", "responses")
    for n in range(8):
        output = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,shot{n}" + "A" * 6000}
        agent.history += [
            {"type": "computer_call", "call_id": f"c{n}", "action": {"type": "screenshot"}},
            {"type": "computer_call_output", "call_id": f"c{n}", "output": output},
        ]
    assert host.step(agent) == 200
    assert "shot0" not in host.seen[-1].text and "shot7" in host.seen[-1].text


@pytest.mark.parametrize(("label", "goes"), [(None, True), ("Look at this.", False)])
def test_an_image_behind_a_result_goes_only_if_it_is_the_tools(label, goes):
    history = [{"role": "user", "content": "Check the page."}]
    for n in range(8):
        call, result = read_step(f"screen{n}")
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,shot{n}"}}
        result["content"] = "(see following user message for image)"
        history += [
            call,
            result,
            {"role": "user", "content": [*[{"type": "text", "text": label}] * bool(label), image]},
        ]
    trimmer = Trimmer(window=9000, fold_when="never")
    sent = json.dumps(trimmer.trim(history))
    assert ('shot0"' not in sent) == goes and 'shot7"' in sent
    if goes:
        assert trimmer.restore_images(sent.split("[trimtab ")[1][:10]) == ["data:image/png;base64,shot0"]


@pytest.mark.parametrize("error", ["cache_control is not allowed here", "Provider returned error"])
def test_a_trimmer_adds_no_mark_unasked_and_none_once_it_was_refused(error):
    def run(trimmer, mark):
        history, refusals = [{"role": "user", "content": "Look."}], 0
        for n in range(20):
            history += read_step(f"part{n}")
            last = history[-1] | {"content": [{"type": "text", "text": history[-1]["content"], **mark}]}
            while (sent := json.dumps(trimmer.trim([*history[:-1], last]))).count("cache_") > len(mark):
                assert trimmer.refused(error)
                refusals += 1
        assert "[trimtab" in sent
        return refusals

    assert run(Trimmer("gpt-6.3-astra", 20_000), {}) == 0
    assert run(Trimmer("claude-sonnet-4-6", 20_000), {"cache_control": {"type": "ephemeral"}}) == 1


def test_nothing_is_kept_of_a_request_whose_key_is_refused():
    service = Service("proxy", combine([("the test", {"soft_limit": 8000})]), Store(None))

    def ask(owner, history, status):
        body = {"model": "gpt-5.5", "messages": history}
        exchange = Exchange(service.of(owner), DIALECTS["chat"], body, Caller(is_key_unchecked=True), in_threads=True)
        exchange.begin(0).while_answering(0)
        if status == 200:
            exchange.accepted(0)
        else:
            assert not exchange.refused(0, status, b"{}")
        return weakref.ref(service.of(owner))

    def stored_text():
        return "".join(text for (text,) in service.store.database.read("SELECT json FROM bodies"))

    history = [{"role": "user", "content": "Look."}, *(item for n in range(8) for item in read_step(f"part{n}"))]
    stranger = ask("stranger", history, 401)
    gc.collect()
    assert stranger() is None and stored_text() == "" and service.store.keys("stranger") == []
    ask("member", history[:1], 200)
    ask("member", history[:3], 401)
    ask("member", [{"role": "user", "content": "Another task."}], 401)
    assert "part0" not in stored_text() and "Another" not in stored_text()
    ask("member", history[:3], 200)
    assert "part0" in stored_text() and len(service.store.keys("member")) == 1


@pytest.mark.parametrize("in_other_process", [False, True])
@pytest.mark.parametrize("removal", ["delete", "redact"])
def test_a_second_attempt_lacks_what_was_removed_since_the_first(removal, in_other_process, provider, tmp_path):
    host, agent = Host(provider, soft_limit=8000), Agent(None, "messages")
    settings = host.conversations.settings
    host.conversations, other = (Conversations("proxy", settings, Store(tmp_path / "store.db")) for _ in range(2))
    host.step(agent, 9)
    secret = "the part9 file says something plain on line 77"

    def remove_and_refuse(seen):
        host.rule, editing = lambda seen: None, other if in_other_process else host.conversations
        with editing.working():
            session = editing.session(host.exchange.session.id)
            segment = session.view.segment_id(session.view.surface.messages[-1])
            operation = ops.Delete(segment, session_id=session.id)
            assert session.perform(operation if removal == "delete" else ops.Redact(secret, session_id=session.id))
        require(False, "Nope.")

    host.rule = remove_and_refuse
    assert host.step(agent) == 200
    assert [secret in seen.text for seen in host.seen[9:]] == [True, False]
