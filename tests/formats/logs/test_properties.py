"""Every reader, over random conversations."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.logs import (
    CONVERSATION,
    LINE_WRITERS,
    MEASURED_WRITERS,
    WRITERS,
    Step,
    claude_row,
    jsonl,
    read,
    seen,
)
from trimtab.context.log import Log
from trimtab.context.pairing import pairs
from trimtab.context.usage import Usage
from trimtab.formats.logs.reader import LogReader
from trimtab.formats.logs.unreadable import Unreadable

texts = st.text(st.sampled_from('ab "\\\n{}é完😀\u2028\x1b\ud83d'), min_size=1, max_size=8)
usages = st.builds(Usage, uncached=st.integers(1, 999), cache_read=st.integers(0, 10**6), output=st.integers(1, 999))
junk = st.sampled_from([None, True, -1, 1e308, 10**400, "", "x", [], {}, [None], [{}], [[1]], {"type": []}])


@st.composite
def conversations(draw):
    steps = []
    for _ in range(draw(st.integers(1, 5))):
        prompt = draw(st.none() | texts if steps and steps[-1].outputs else texts)
        steps.append(Step(prompt, draw(texts), tuple(draw(st.lists(texts, max_size=3))), draw(usages)))
    return steps


@pytest.mark.parametrize("format", WRITERS)
@settings(max_examples=40)
@given(steps=conversations())
def test_each_request_carries_the_conversation_so_far_and_usage_counts_once(format, steps):
    (transcript,) = read(WRITERS[format](steps)).transcripts
    log, history, expected = Log(transcript.entries), [], []
    for step in steps:
        history += [step.prompt] if step.prompt else []
        expected.append(list(history))
        history += [step.text, *step.outputs]

    assert transcript.format == format
    assert seen(log)[: len(steps)] == expected
    assert [message.text for message in log.surface] == history
    assert transcript.tool_calls == len(list(pairs(log.surface.messages))) == sum(len(step.outputs) for step in steps)
    assert not transcript.unknown
    if format in MEASURED_WRITERS:
        assert [sent.request.usage for sent in log.requests] == [step.usage for step in steps]


@pytest.mark.parametrize("format", LINE_WRITERS)
@settings(max_examples=30)
@given(steps=conversations(), data=st.data())
def test_a_log_read_as_it_grows_ends_as_one_read_at_once(format, steps, data):
    whole = jsonl(LINE_WRITERS[format](steps))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(whole)), max_size=6)))
    reader, position = LogReader(), 0
    for cut in [*cuts, len(whole)]:
        if not reader.can_go_on:
            reader, position = LogReader(), 0
        reader.feed(whole[position:cut])
        position = cut
        with suppress(Unreadable):
            reader.pause()

    assert reader.transcripts[0].entries == read(whole).transcripts[0].entries
    assert reader.damaged_lines == []


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


@pytest.mark.parametrize("format", WRITERS)
@settings(max_examples=120)
@given(data=st.data())
def test_a_value_of_the_wrong_type_is_never_fatal(format, data):
    rows = json.loads(json.dumps(list(WRITERS[format](CONVERSATION))))
    for holder, key in data.draw(st.lists(st.sampled_from(list(places(rows))), min_size=1, max_size=3)):
        holder[key] = data.draw(junk)

    with suppress(Unreadable):
        for transcript in read(rows).transcripts:
            assert Log(transcript.entries).surface.tokens > 0


@pytest.mark.parametrize("format", ["claude-code", "pi"])
@given(choices=st.lists(st.integers(0, 99), min_size=1, max_size=12))
def test_a_request_carries_its_own_branch_of_any_tree(format, choices):
    """Each turn goes on from the end of a random earlier one."""
    rows, branches = [], {}
    for n, choice in enumerate(choices):
        parent = f"a{choice % n}" if n else None
        branches[f"a{n}"] = [*branches.get(parent, []), f"u{n}", f"a{n}"]
        for role, id, before in (("user", f"u{n}", parent), ("assistant", f"a{n}", f"u{n}")):
            pi_row = {"type": "message", "id": id, "parentId": before, "message": {"role": role, "content": id}}
            rows.append(pi_row if format == "pi" else claude_row(role, id, before, id))

    assert seen(Log(read(rows).transcripts[0].entries)) == [branch[:-1] for branch in branches.values()]
