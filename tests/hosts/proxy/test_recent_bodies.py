import json
from operator import is_

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trimtab.formats.wire.history import TooDeep
from trimtab.hosts.proxy import bodies
from trimtab.hosts.proxy.recent_bodies import KEPT_BODIES, KEPT_BYTES, RecentBodies

SPELLINGS = [{}, {"separators": (",", ":")}, {"indent": 2}, {"ensure_ascii": False}]
VALUES = st.recursive(
    st.sampled_from([1, 12, 1.0, True, None, "1", "1, 12", "é", '"]', "\ud83d"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["messages", "a"]), inner),
    max_leaves=4,
)


def request(items, key="messages", **spelling):
    return json.dumps({"model": "m", key: items, "stream": True}, **spelling).encode()


def history(count, name=""):
    return [{"role": "user", "content": f"Message {number}{name}."} for number in range(count)]


def shared(first, second, key="messages"):
    return sum(map(is_, first[key], second[key]))


@given(st.data(), st.sampled_from(SPELLINGS), VALUES, st.booleans())
def test_any_run_of_requests_decodes_as_each_would_alone(data, spelling, head, has_copy_ahead):
    recent, items = RecentBodies(), []
    for _ in range(6):
        items = items[: len(items) - data.draw(st.integers(0, 2))] + data.draw(st.lists(VALUES, max_size=4))
        body = {"other": items if has_copy_ahead else head, "messages": items, "last": data.draw(VALUES)}
        sent = json.dumps(body, **spelling).encode(errors="backslashreplace")
        sent = sent[: len(sent) - data.draw(st.sampled_from([0, 0, 0, 1, 12]))]
        assert repr(recent.decoded(sent, "messages")) == repr(bodies.decoded(sent))


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("key", ["messages", "input"])
def test_only_what_has_changed_is_decoded_again(key, spelling):
    recent = RecentBodies()

    def with_mark(count):
        *earlier, last = history(count)
        return recent.decoded(request([*earlier, last | {"cache_control": {}}], key, **spelling), key)

    first, second, third = map(with_mark, (5, 7, 9))
    assert (shared(first, second, key), shared(second, third, key)) == (4, 6)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (b'{"messages":[1,2]}', b'{"messages":[1,23]}'),
        (b'{"messages":[1,2]}', b'{"messages":[1,2],"messages":[3]}'),
        (b'{"messages":[1,2],"a":0,"messages":[1,2,3]}', b'{"messages":[1,2],"a":0,"messages":[1,2,3,4]}'),
        (b'{"a":"1,2","messages":[1,2]}', b'{"a":"1,2","messages":[7,8]}'),
        (b'{"messages":[1,2,3,4]}', b'{"messages":[9,2,3,4,5]}'),
        (b'{"messages":[1,2]}', b'{"messages":[1,2,]}'),
        (b'{"messages":"12"}', b'{"messages":"123"}'),
    ],
)
def test_bytes_that_only_look_like_a_continuation_decode_as_they_are(first, second):
    recent = RecentBodies()
    assert [recent.decoded(one, "messages") for one in (first, second)] == list(map(bodies.decoded, (first, second)))


def test_a_continuation_that_is_nested_too_deeply_is_refused():
    recent = RecentBodies()
    recent.decoded(b'{"messages":[1,2]}', "messages")
    with pytest.raises(TooDeep):
        recent.decoded(b'{"messages":[1,2,%b]}' % (b"[" * 100_000 + b"]" * 100_000), "messages")


@pytest.mark.parametrize(
    ("others", "other_chars", "still_shared"),
    [(KEPT_BODIES - 1, 1, 3), (KEPT_BODIES, 1, 0), (2, KEPT_BYTES // 4 - 50, 0)],
)
def test_only_the_newest_conversations_are_remembered(others, other_chars, still_shared):
    recent = RecentBodies()
    first = recent.decoded(request(history(3)), "messages")
    for number in range(others):
        recent.decoded(request(history(2, str(number) * other_chars)), "messages")
    assert shared(first, recent.decoded(request(history(5)), "messages")) == still_shared
