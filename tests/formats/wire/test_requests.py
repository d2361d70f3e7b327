import anthropic
import pytest

from trimtab.context.usage import Usage
from trimtab.formats.wire import CHAT, MESSAGES, RESPONSES, read_usage

HOUR = {"type": "ephemeral", "ttl": "1h"}


def asking(**part):
    return [{"role": "user", "content": [{"type": "text", "text": "Go on.", **part}]}]


@pytest.mark.parametrize(
    ("dialect", "body", "ttl_s"),
    [
        (MESSAGES, {"messages": asking()}, None),
        (MESSAGES, {"messages": asking(cache_control={"type": "ephemeral"})}, 300),
        (MESSAGES, {"messages": asking(), "cache_control": HOUR}, 3600),
        (CHAT, {"messages": asking(cache_control=HOUR)}, 3600),
        (CHAT, {"messages": asking(), "prompt_cache_retention": "24h"}, 86_400),
        (RESPONSES, {"input": "Go on.", "prompt_cache_options": {"ttl": "12h"}}, 43_200),
        (RESPONSES, {"input": asking(prompt_cache_breakpoint={"mode": "explicit", "ttl": "30m"})}, 1800),
    ],
)
def test_the_cache_lifetime_comes_from_the_request(dialect, body, ttl_s):
    assert dialect.cache_ttl_s(body) == ttl_s


def test_a_hidden_tool_leaves_its_cache_mark_and_a_forced_tool_stays():
    tools = [{"name": "a"}, {"name": "b"}, {"name": "c", "cache_control": HOUR}]
    body = {"tools": tools, "tool_choice": {"type": "tool", "name": "b"}}
    assert MESSAGES.without_tools(body, {"a", "b", "c"})["tools"] == [{"name": "b", "cache_control": HOUR}]
    assert MESSAGES.without_tools(body, {"z"}) is body


def test_tools_are_hidden_in_the_input_too_and_no_empty_list_is_sent():
    body = {"input": [{"type": "additional_tools", "role": "developer", "tools": [{"name": "a"}, {"name": "b"}]}]}
    assert [tool.name for tool in RESPONSES.tool_definitions(RESPONSES.without_tools(body, {"a"}))] == ["b"]
    assert CHAT.without_tools({"tools": [{"function": {"name": "a"}}], "tool_choice": "auto"}, {"a"}) == {}


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5},
        anthropic.types.Usage(input_tokens=10, cache_read_input_tokens=90, output_tokens=5),
        {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 90}, "completion_tokens": 5},
        {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 90}, "output_tokens": 5},
    ],
)
def test_usage_is_read_in_any_shape(usage):
    assert read_usage(usage) == Usage(uncached=10, cache_read=90, output=5)
