"""Reading what was written gives the surface, whatever was changed."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from tests.support.build import person
from tests.support.provider import rules
from trimtab.context.message import Call, Opaque, Reasoning, Role, Text
from trimtab.context.pairing import pairs, without_calls
from trimtab.formats.wire import CHAT, DIALECTS, RESPONSES
from trimtab.formats.wire.history import read_history
from trimtab.formats.wire.writer import Writer

REMINDER = "<system-reminder>Three tasks are open.</system-reminder>"
CHANGES = ("nothing", "text", "reasoning", "images", "arguments", "call", "message")


def messages_step(n, ids, images):
    image = [{"type": "image", "source": {"type": "url", "url": f"https://example.com/{n}.png"}}] * images
    calls = [{"type": "tool_use", "id": id, "name": "read", "input": {"file": f"{n}.{k}"}} for k, id in enumerate(ids)]
    thought = {"type": "thinking", "thinking": "", "signature": "signed"}
    results = [
        {"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": f"Output {n}.{k}"}, *image]}
        for k, id in enumerate(ids)
    ]
    return [
        {"role": "assistant", "content": [thought, {"type": "text", "text": f"Step {n}"}, *calls]},
        {"role": "user", "content": [*results, *image, {"type": "text", "text": REMINDER}]},
    ]


def chat_step(n, ids, images):
    image = [{"type": "image_url", "image_url": {"url": f"https://example.com/{n}.png"}}] * images
    calls = [
        {"id": id, "type": "function", "function": {"name": "read", "arguments": json.dumps({"file": f"{n}.{k}"})}}
        for k, id in enumerate(ids)
    ]
    thought = {"reasoning_content": "Hm."} if n % 2 else {"reasoning_details": [{"signature": "signed"}]}
    return [
        {"role": "assistant", "content": f"Step {n}", "tool_calls": calls} | thought,
        *({"role": "tool", "tool_call_id": id, "content": f"Output {n}.{k}"} for k, id in enumerate(ids)),
        {"role": "user", "content": [*image, {"type": "text", "text": REMINDER}]},
    ]


def responses_step(n, ids, images):
    image = [{"type": "input_image", "image_url": f"https://example.com/{n}.png"}] * images
    calls = [
        {"type": "function_call", "id": f"fc_{n}_{k}", "call_id": id, "name": "read", "arguments": f'{{"file": {k}}}'}
        for k, id in enumerate(ids)
    ]
    outputs = [
        {"type": "function_call_output", "call_id": id, "output": [{"type": "input_text", "text": f"Out {k}"}, *image]}
        for k, id in enumerate(ids)
    ]
    return [
        {"type": "reasoning", "id": f"rs_{n}", "summary": [], "encrypted_content": f"sealed rs_{n}"},
        {"role": "assistant", "id": f"msg_{n}", "content": [{"type": "output_text", "text": f"Step {n}"}]},
        *calls,
        *outputs,
        {"role": "user", "content": [*image, {"type": "input_text", "text": REMINDER}]},
    ]


STEPS = {"messages": messages_step, "chat": chat_step, "responses": responses_step}


def read(dialect, items):
    history = read_history(dialect, items)
    return history, [structs.replace(m, id=str(at), origin=str(at)) for at, m in enumerate(history.messages)]


def revised(message, blocks):
    return structs.replace(message, id=f"{message.id}'", blocks=tuple(blocks))


def changed(messages, at, change):
    message = messages[at]
    if change == "text":
        return {at: message.with_text(f"New text {at}", id=f"{message.id}'")}
    if change in ("reasoning", "images"):
        kind = Reasoning if change == "reasoning" else Opaque
        return {at: revised(message, (block for block in message.blocks if type(block) is not kind))}
    if change == "arguments":
        hidden = (Call(b.id, b.name, '{"file": "[redacted]"}') if type(b) is Call else b for b in message.blocks)
        return {at: revised(message, hidden)}
    if change == "call" and message.role is Role.TOOL:
        head, call = next((head, call) for head, result, call in pairs(messages) if result == at)
        return {head: revised(messages[head], without_calls(messages[head], [call])), at: None}
    return {at: person(f"In place of {at}")} if change == "message" and message.role is Role.USER else {}


def meaning(message):
    others = [block for block in message.blocks if type(block) is not Text]
    return message.role, message.call_id, message.text, others


@pytest.mark.parametrize("api", DIALECTS)
@settings(max_examples=120)
@given(
    steps=st.lists(st.tuples(st.integers(1, 3), st.booleans(), st.integers(0, 2)), min_size=1, max_size=3),
    changes=st.lists(st.tuples(st.integers(0, 20), st.sampled_from(CHANGES)), min_size=1, max_size=8),
)
def test_reading_what_was_written_gives_the_surface(api, steps, changes):
    dialect, items = DIALECTS[api], [{"role": "user", "content": "Begin."}]
    for n, (calls, share_an_id, images) in enumerate(steps):
        items += STEPS[api](n, [f"call_{n}_{0 if share_an_id else k}" for k in range(calls)], images)
    before = json.dumps(items)
    history, sent = read(dialect, items)
    shown = list(sent)
    for at, change in changes:
        replaced = changed(shown, at % len(shown), change)
        shown = [new for at, old in enumerate(shown) if (new := replaced.get(at, old))]

    written = Writer().write(shown, sent, history) or items

    assert list(map(meaning, read(dialect, written)[1])) == list(map(meaning, shown))
    assert json.dumps(items) == before
    if dialect is RESPONSES and not any(share_an_id for _, share_an_id, _ in steps):
        rules.check_responses({"input": written}, {f"rs_{n}": f"msg_{n}" for n in range(len(steps))})


def rewritten(dialect, items, at, change):
    history, sent = read(dialect, items)
    replaced = changed(sent, at, change)
    return Writer().write([new for at, old in enumerate(sent) if (new := replaced.get(at, old))], sent, history)


def test_geminis_signature_moves_to_the_call_that_is_now_first():
    items = chat_step(1, ["a", "b"], 0)
    items[0]["tool_calls"][0]["extra_content"] = signature = {"google": {"thought_signature": "signed"}}
    (call,) = rewritten(CHAT, items, 1, "call")[0]["tool_calls"]
    assert (call["id"], call["extra_content"]) == ("b", signature)


@pytest.mark.parametrize("change", ["text", "images"])
def test_a_breakpoint_outlives_a_change_to_its_part(change):
    items = responses_step(1, ["a"], 1)
    items[3]["output"][change == "images"] |= {"prompt_cache_breakpoint": {"mode": "explicit"}}
    assert json.dumps(rewritten(RESPONSES, items, 1, change)[3]).count("prompt_cache_breakpoint") == 1


@pytest.mark.parametrize("api", DIALECTS)
def test_a_reply_that_only_reasoned_leaves_no_empty_item(api):
    reply = {
        "messages": {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}]},
        "chat": {"role": "assistant", "content": None, "reasoning": "Hm."},
        "responses": {"type": "reasoning", "summary": []},
    }[api]
    asked = {"role": "user", "content": "Well?"}
    assert rewritten(DIALECTS[api], [asked, reply, asked], 1, "reasoning") == [asked, asked]
