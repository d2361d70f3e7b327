from tests.support.loop import read_step
from trimtab.formats.wire import CHAT
from trimtab.hosts.frameworks.adapter import UNKNOWN_CALLER, Adapter

SEARCH = ("context_search", {"query": "on line 150"}, "call_0")


class PlainAdapter(Adapter):
    framework = "plain"


def wait_for_a_search(adapter, topic):
    history = [{"role": "user", "content": f"Look into {topic}."}]
    for number in range(12):
        history += read_step(f"{topic}{number}")
        call = adapter.begin(CHAT, {"model": "gpt-4.1", "messages": history})
        call.finish(None, [("call_0", "context_search")] if number == 11 else [])


def test_two_conversations_that_wait_on_one_call_id_do_not_read_each_other():
    adapter = PlainAdapter(window=20_000)
    wait_for_a_search(adapter, "apple")
    wait_for_a_search(adapter, "pear")
    assert [adapter.run_tool(*SEARCH).text for _ in range(2)] == [UNKNOWN_CALLER] * 2
    wait_for_a_search(adapter, "plum")
    found = adapter.run_tool(*SEARCH).text
    assert "the plum0 file" in found and "apple" not in found and "pear" not in found
