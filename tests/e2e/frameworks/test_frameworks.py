"""Each adapter in its real framework's loop, judged by the requests that the strict provider received."""

import json
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from tests.e2e.frameworks.installs import environment_with
from tests.e2e.frameworks.task import (
    READS,
    WINDOW_TOKENS,
    accepted,
    assert_pruned,
    assert_restored,
    reading_task,
    screenshot_task,
    screenshot_url,
    topic_of,
)
from tests.support.provider import Call, Provider, Turn
from trimtab.editing.operations import Redact
from trimtab.hosts.library.service import library_service

NO_TELEMETRY = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}
# The Claude model binds its reasoning to the history, so the provider refuses a rewrite that keeps it.
MODELS = {"messages": "claude-opus-5-5", "chat": "gpt-4.1", "responses": "gpt-5"}
FRAMEWORKS = ["langchain", "pydantic_ai", "openai_agents"]
ROUTES = [
    (framework, api) for framework in FRAMEWORKS for api in MODELS if (framework, api) != ("openai_agents", "messages")
]


@pytest.fixture(scope="module")
def run_agent(tmp_path_factory):
    """All runs share one process, because the frameworks take seconds to import."""
    environment = environment_with("frameworks", tmp_path_factory.mktemp("frameworks")) | NO_TELEMETRY
    command = [sys.executable, "-m", "tests.e2e.frameworks.loops"]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as loops:

        def run_agent(provider, framework, api, topics=("apple",), **fields):
            run = {"framework": framework, "api": api, "model": MODELS[api], "url": provider.url, "topics": topics}
            print(json.dumps(run | fields), file=loops.stdin, flush=True)
            return json.loads(loops.stdout.readline())

        yield run_agent


@pytest.mark.parametrize(
    "streams", [pytest.param(False, marks=pytest.mark.exhaustive), True], ids=["whole", "streamed"]
)
@pytest.mark.parametrize(("framework", "api"), ROUTES)
def test_a_long_task_is_pruned_and_the_model_restores_a_line(run_agent, framework, api, streams):
    with Provider(reading_task, WINDOW_TOKENS) as provider:
        outcome = run_agent(provider, framework, api, streams=streams, options={"window": WINDOW_TOKENS})
    assert "error" not in outcome, outcome["error"]
    assert provider.refusals == []
    assert_pruned(provider.seen)
    assert_restored(provider.seen, "apple")
    assert "trimtab_position" not in provider.last.text
    assert outcome["kept_lines"] > READS and not outcome["kept_markers"] and outcome["saved_tokens"] > WINDOW_TOKENS


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_two_conversations_of_one_agent_stay_apart(run_agent, framework):
    with Provider(reading_task, WINDOW_TOKENS) as provider:
        outcome = run_agent(provider, framework, "responses", ["apple", "pear"], options={"window": WINDOW_TOKENS})
    assert "error" not in outcome, outcome["error"]
    for topic, other in [("apple", "pear"), ("pear", "apple")]:
        assert_restored(accepted(provider, topic), topic)
        assert not any(f"the {other}" in seen.text for seen in provider.seen if topic_of(seen) == topic)


@pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_prompt_that_is_refused_as_too_long_is_pruned_and_sent_again(run_agent, framework, streams):
    with Provider(reading_task, WINDOW_TOKENS) as provider:
        outcome = run_agent(provider, framework, "responses", streams=streams, options={"cache_hit": 0})
    assert "error" not in outcome, outcome["error"]
    assert provider.refusals and all("too long" in refusal for refusal in provider.refusals)
    assert_restored(accepted(provider, "apple"), "apple")


@pytest.mark.parametrize(("framework", "api"), ROUTES)
def test_until_a_batch_the_request_is_the_frameworks_own_but_for_two_tools(run_agent, framework, api):
    def short_task(seen):
        """Claude does not reason here, because its signature would depend on the tools."""
        return replace(reading_task(seen), thinks=api != "messages") if seen.step < 2 else Turn("Finished.")

    bodies = []
    for options in (None, {}):
        with Provider(short_task) as provider:
            assert "error" not in run_agent(provider, framework, api, options=options)
        bodies.append(provider.last.body)
    bare, wrapped = bodies
    added = [tool.get("function", tool)["name"] for tool in wrapped["tools"] if tool not in bare["tools"]]
    assert sorted(added) == ["context_restore", "context_search"]
    assert wrapped | {"tools": bare["tools"]} == bare


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_redaction_reaches_the_prompt_the_calls_and_the_results(run_agent, framework, tmp_path):
    secret = "read files"  # The system prompt holds it too.

    def script(seen):
        if seen.step == 1:
            with closing(library_service(tmp_path / "store.db", {})) as service:
                (listing,) = service.of().listings()
                service.of().session(listing.id).perform(Redact(session_id=listing.id, text=secret))
        return Turn(f"I {secret}.", [Call("read", {"file_path": secret})]) if seen.step < 2 else Turn("Finished.")

    with Provider(script) as provider:
        outcome = run_agent(provider, framework, "responses", options={"store": str(tmp_path / "store.db")})
    assert "error" not in outcome, outcome["error"]
    assert provider.refusals == [] and secret not in provider.last.text
    assert all(text in provider.last.text for text in ("You [redacted].", "I [redacted].", "the [redacted] file"))


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_old_screenshot_gives_way_to_a_marker_and_can_be_restored(run_agent, framework):
    with Provider(screenshot_task) as provider:
        outcome = run_agent(provider, framework, "responses", options={"soft_limit": 6000})
    assert "error" not in outcome, outcome["error"]
    assert screenshot_url(0) not in provider.seen[-2].text and screenshot_url(0) in provider.last.text


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_wrong_setting_is_named(run_agent, framework):
    with Provider() as provider:
        assert "soft_limt" in run_agent(provider, framework, "chat", options={"soft_limt": 1})["error"].splitlines()[-1]
    assert provider.seen == []
