"""What DSH's two kinds of subagent take over from an edited session. `test_tab.py` has the fork of the web UI."""

import pytest

from tests.e2e.dsh.model import use
from tests.e2e.dsh.rig import read, wait_for

PROMPT, TASK, KEY = "You are a terse assistant.", "Do the subtask.", "sk-test-4f9a81c07be2d365"


@pytest.fixture(scope="module")
def dsh(rig):
    with rig.start() as dsh:
        yield dsh


def first_request_of_subagent(dsh, tool):
    """The parent has a prompt override that its log shows, a redaction, and a delete that its log shows too late."""
    chat, model = dsh.chat(tool), dsh.model
    chat.say(f"My key is {KEY}.", read("apple"), read("cherry"), "First answer.")
    chat.do("setRealtime", enabled=True)
    chat.do("replace", segmentId="seg-system", content=PROMPT)
    chat.say("Second question.")
    chat.do("redact", text=KEY)
    chat.delete("of the cherry")
    chat.say("Delegate.", use(tool, description="Do a subtask", prompt=f"{TASK} Use {KEY}."))

    def requests_of_subagent():
        return [seen for seen in model.requests if any(text.startswith(TASK) for text in seen.texts("user"))]

    seen = wait_for(requests_of_subagent)[0]
    wait_for(lambda: chat.events()[-1]["type"] == "turn/end")
    assert KEY not in seen.text and "Use [redacted]." in seen.text
    return seen


def test_a_forked_subagent_goes_on_with_the_edits_and_one_prompt(dsh):
    seen = first_request_of_subagent(dsh, "subagent_fork")
    assert "of the apple" in seen.text and "of the cherry" not in seen.text
    (prompt,) = seen.texts("system")
    assert PROMPT in prompt and "You are an AI agent" not in prompt


def test_a_new_subagent_gets_only_the_hosts_prompt(dsh):
    seen = first_request_of_subagent(dsh, "subagent")
    (prompt,) = seen.texts("system")
    assert prompt.startswith("You are an AI agent") and PROMPT not in seen.text
