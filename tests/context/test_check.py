import pytest
from msgspec import structs

from tests.support.build import call, injected, person, prompt, reply, result
from trimtab.context.change import Change, Reason, Refusal
from trimtab.context.check import HostCapabilities, check
from trimtab.context.log import Log
from trimtab.context.message import Call, Opaque, Reasoning, Text
from trimtab.context.pairing import balanced_span
from trimtab.context.surface import Surface

A, B = call(path="a"), call(path="b")
SYSTEM, TYPED, NOTE, HEAD = prompt(), person("go"), injected("cwd"), reply("looking", A, B)
FIRST, SECOND, DONE, MARK = result(A, "a"), result(B, "b"), reply("done"), person("mark")
HISTORY = [SYSTEM, TYPED, NOTE, HEAD, FIRST, SECOND, DONE]


def change(reason, hidden, shown):
    return Change(batch="b", reason=reason, span=tuple(message.id for message in hidden), messages=tuple(shown))


def cut(message):
    return message.with_text("cut", id=f"{message.id}.cut")


@pytest.mark.parametrize(
    ("reason", "hidden", "shown", "code"),
    [
        (Reason.DELETE, [FIRST], [MARK], "unbalanced_edit"),
        (Reason.DELETE, [HEAD], [MARK], "unbalanced_edit"),
        (Reason.DELETE, [HEAD, FIRST], [MARK], "unbalanced_edit"),
        (Reason.UNDO, [FIRST], [MARK, FIRST], "unbalanced_edit"),
        (Reason.UNDO, [DONE], [reply("", call())], "unbalanced_edit"),
        (Reason.UNDO, [DONE], [result(call(), "stray")], "unbalanced_edit"),
        (Reason.DELETE, [DONE], [], "unbalanced_edit"),
        (Reason.DELETE, [TYPED, DONE], [MARK], "segment_gone"),
        (Reason.DELETE, [MARK], [MARK], "segment_gone"),
        (Reason.DELETE, [SYSTEM], [MARK], "cannot_delete_system"),
        (Reason.TRIM, [TYPED], [cut(TYPED)], "protected_segment"),
        (Reason.TRIM, [DONE], [cut(DONE)], "protected_segment"),
        (Reason.TRIM, [SECOND], [cut(SECOND)], "protected_segment"),
        (Reason.RECEIPT, [HEAD, FIRST, SECOND], [MARK], "protected_segment"),
        (Reason.RECEIPT, [TYPED], [MARK], "protected_segment"),
        (Reason.RECEIPT, [HEAD], [structs.replace(HEAD, blocks=(Call(A.id, "read", "{}"), B))], "protected_segment"),
    ],
)
def test_refused(reason, hidden, shown, code):
    surface = Surface(HISTORY)
    with pytest.raises(Refusal, match=code):
        check(
            [change(Reason.TRIM, [FIRST], [FIRST]), change(reason, hidden, shown)],
            surface,
            HostCapabilities(),
            {SECOND.origin},
        )
    assert surface.messages == HISTORY


@pytest.mark.parametrize(("hidden", "shown"), [([DONE], [cut(DONE)]), ([TYPED], [TYPED, MARK])])
def test_a_host_that_cannot_keep_roles_is_never_asked_to(hidden, shown):
    changes = [change(Reason.EDIT, hidden, shown)]
    assert shown[-1] in check(changes, Surface(HISTORY), HostCapabilities()).messages
    with pytest.raises(Refusal):
        check(changes, Surface(HISTORY), HostCapabilities(keeps_roles=False))


def test_changes_work_around_a_call_that_never_got_a_result():
    aborted = reply("", call())
    after = check(
        [change(Reason.RECEIPT, [HEAD, FIRST, SECOND], [MARK])], Surface([aborted, *HISTORY]), HostCapabilities()
    )
    assert after.messages == [aborted, SYSTEM, TYPED, NOTE, MARK, DONE]


def test_a_reused_call_id_pairs_within_its_own_step():
    messages = [reply("", A), result(A, "one"), reply("", A), result(A, "two")]
    assert [balanced_span(messages, at, at + 1) for at in range(4)] == [slice(0, 2)] * 2 + [slice(2, 4)] * 2


def test_new_text_keeps_the_other_blocks_in_their_order():
    thought, image = Reasoning("hm"), Opaque("image")
    message = structs.replace(DONE, blocks=(thought, Text("one"), image, Text("two"), A))
    assert cut(message).blocks == (thought, Text("cut"), image, A)


def test_a_trim_that_the_host_logs_again_still_leads_to_its_original():
    trimmed, edited = cut(FIRST), FIRST.with_text("mine", id="edited")
    again = structs.replace(trimmed, id="again")
    log = Log([*HISTORY, change(Reason.TRIM, [FIRST], [trimmed]), change(Reason.EDIT, [trimmed], [edited])])
    log.append(change(Reason.UNDO, [edited], [again]))
    assert [log.whole(message) for message in (trimmed, edited, again)] == [FIRST, edited, FIRST]
