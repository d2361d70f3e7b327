import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.provider import Call, Turn, frame, replies
from trimtab.context.usage import Usage
from trimtab.formats.wire import CHAT, DIALECTS
from trimtab.formats.wire.history import digest_of, read_history
from trimtab.formats.wire.replies import read_reply

each_api = pytest.mark.parametrize("api", DIALECTS)
WORDS = [
    "type",
    "role",
    "content",
    "text",
    "tool_use",
    "tool_result",
    "tool_calls",
    "function_call",
    "call_id",
    "output",
    "usage",
    "choices",
    "delta",
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from([*WORDS, "user", "assistant", "tool", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=4),
)


def answer(api):
    body = {"model": "m", "messages": [], "stream_options": {"include_usage": True}}
    turn = Turn("Café \u2028 😀", [Call("read", {"path": "a"}, id="one"), Call("read", {"path": "b"}, id="two")])
    whole, events = getattr(replies, api)(turn, body, 1, replies.Counts(100, 60, 0))
    return json.dumps(whole).encode(), b"".join(map(frame, events)).replace(b"\\u2028", "\u2028".encode())


@each_api
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_a_stream_adds_up_to_the_whole_reply(api, line_end):
    whole, stream = answer(api)
    first, second = (
        read_reply(DIALECTS[api], data) for data in (whole, b": ping\n\n" + stream.replace(b"\n", line_end))
    )
    assert first.usage == second.usage and (first.usage.uncached, first.usage.cache_read) == (40, 60)
    assert digest_of(first.message) == digest_of(second.message)
    assert (second.message.text, [call.id for call in second.message.calls]) == ("Café \u2028 😀", ["one", "two"])


@each_api
def test_a_stream_that_was_cut_short_has_no_message(api):
    stream = answer(api)[1]
    assert read_reply(DIALECTS[api], stream[: len(stream) // 2]).message is None


def test_counts_may_be_written_as_gateways_do():
    assert CHAT.usage({"prompt_tokens": 10.0, "completion_tokens": "3"}) == Usage(uncached=10, output=3)


@each_api
@given(st.lists(VALUES, max_size=5))
def test_any_json_is_read_and_written_back_as_it_was(api, values):
    dialect = DIALECTS[api]
    read_reply(dialect, b"".join(b"data: %s\n\n" % json.dumps(value).encode() for value in values))
    shorter, whole = read_history(dialect, values[:2]), read_history(dialect, values)
    assert read_history(dialect, values, [shorter]).nodes == whole.nodes
    messages = dialect.messages({dialect.history_key: values}, "scope")
    pieces = [piece._replace(message=message) for piece, message in zip(whole.pieces, messages, strict=True)]
    assert dialect.write(messages, values, pieces) == values
