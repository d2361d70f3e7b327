"""Random histories and random operations, on a host that keeps roles and on one that cannot."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.build import call, injected, person, prompt, reply, result, session_of, step
from trimtab.context.change import Change, Reason, Refusal
from trimtab.context.check import HostCapabilities, check
from trimtab.context.log import Log
from trimtab.context.message import Message, Role, Source, marker
from trimtab.context.originals import hidden_originals, restore
from trimtab.conversations.step import take_step
from trimtab.editing import operations as ops
from trimtab.editing.quoting import unquoted

PARTS = st.lists(
    st.sampled_from(["person", "injected", "reply", "step", "parallel", "aborted"]), min_size=1, max_size=8
)
MOVES = st.lists(
    st.tuples(
        st.sampled_from(["replace", "delete", "rollback", "undo", "revert", "restore", "trim", "grow"]),
        st.integers(0, 99),
    ),
    max_size=10,
)
EDITS = st.lists(st.tuples(st.sampled_from(["replace", "delete", "rollback"]), st.integers(0, 99)), max_size=5)


def history(parts):
    entries = [prompt(), person("first")]
    for n, part in enumerate(parts):
        aborted = call()
        entries += {
            "person": [person(f"typed <{n}>")],
            "injected": [injected(f"reminder <{n}>")],
            "reply": [reply(f"said <{n}>")],
            "step": step(f"output <{n}>", text=f"looking <{n}>"),
            "parallel": step(f"left <{n}>", f"middle <{n}>", f"right <{n}>"),
            "aborted": [reply(f"aborted <{n}>", call(), aborted), result(aborted, f"half <{n}>")],
        }[part]
    return [*entries, person("last")]


def start(parts, keeps_roles, for_real=True):
    return session_of(
        *history(parts), capabilities=HostCapabilities(keeps_roles=keeps_roles), apply_for_real=for_real, enabled=False
    )


def move(session, name, n):
    rows = session.view.rows
    at = 1 + n % (len(rows) - 1)
    segment, ids = session.view.segment_id(rows[at].message), {"session_id": session.id}
    notice = None
    if name == "trim":
        results = [m for m in session.log.surface if m.role is Role.TOOL and m.origin not in session.edit_state.spared]
        if results:
            whole, batch = results[n % len(results)], f"t{len(session.log.entries)}"
            trimmed = whole.with_text(marker(whole.origin, batch), id=batch)
            session.extend([Change(batch=batch, reason=Reason.TRIM, span=(whole.id,), messages=(trimmed,))])
    elif name == "grow":
        session.extend([*step(f"later <{len(session.log.entries)}>"), person("go on")])
    elif name == "revert":
        shown = unquoted((row.message for row in rows), session.log)
        edited = [m for m in (*shown, *session.view.trash) if session.view.edits_of(m)]
        if edited:
            notice = session.perform(ops.Revert(session.view.segment_id(edited[n % len(edited)]), **ids))
    elif name == "restore":
        snapshots = session.edit_state.snapshots
        notice = session.perform(ops.Restore(snapshots[n % len(snapshots)].id if snapshots else "", **ids))
    else:
        operation = {
            "replace": ops.Replace(segment, f"edited <{session.version}>", **ids),
            "delete": ops.Delete(segment, **ids),
            "rollback": ops.Rollback(at, **ids),
            "undo": ops.Undo(**ids),
        }[name]
        notice = session.perform(operation)
    take_step(session, now=0)
    return notice is not None and notice.kind == "ok"


def unpaired(messages):
    """As a provider checks it: each result right behind its call."""
    flaws, waiting = set(), set()
    for message in messages:
        if message.role is Role.TOOL:
            flaws |= {message.call_id} - waiting
            waiting.discard(message.call_id)
        else:
            flaws |= waiting
            waiting = {call.id for call in message.calls}
    return flaws | waiting


def reading(messages):
    return [(message.role, message.blocks) for message in messages]


@given(PARTS, MOVES, st.booleans())
def test_the_surface_is_the_fold_of_the_log(parts, moves, keeps_roles):
    session, past = start(parts, keeps_roles), []
    for name, n in moves:
        past.append((len(session.log.entries), list(session.log.surface)))
        move(session, name, n)
    folded = []
    for entry in session.log.entries:
        if isinstance(entry, Message):
            folded.append(entry)
        elif isinstance(entry, Change):
            at = [message.id for message in folded].index(entry.span[0])
            folded[at : at + len(entry.span)] = entry.messages
    assert folded == session.log.surface.messages == Log(session.store.entries(session.key)).surface.messages
    assert session.log.surface.tokens == sum(message.tokens for message in folded)
    assert all(session.log.surface_at(position).messages == seen for position, seen in past)


@settings(max_examples=200)
@given(PARTS, MOVES, st.booleans())
def test_no_operation_parts_a_call_from_its_result_or_fails_at_its_step(parts, moves, keeps_roles):
    session = start(parts, keeps_roles)
    aborted = unpaired(session.log.surface)
    for name, n in moves:
        move(session, name, n)
        assert unpaired(session.log.surface) <= aborted
        assert session.log.surface.messages[0].source is Source.PROMPT
        assert session.edit_state.apply_error is None


@settings(max_examples=300)
@given(PARTS, st.integers(0, 99), st.integers(1, 4), st.lists(st.booleans(), min_size=4, max_size=4), st.integers(0, 4))
def test_no_accepted_change_parts_a_call_from_its_result(parts, at, length, keep, note_at):
    surface = Log(history(parts)).surface
    hidden = surface.messages[at % len(surface) :][:length]
    shown = [message for message, kept in zip(hidden, keep, strict=False) if kept]
    shown.insert(note_at, person("note"))
    change = Change(batch="b", reason=Reason.DELETE, span=tuple(m.id for m in hidden), messages=tuple(shown))
    try:
        after = check([change], surface, HostCapabilities())
    except Refusal:
        return
    assert unpaired(after) <= unpaired(surface)


@given(PARTS, MOVES, st.booleans())
def test_every_original_can_be_had_back(parts, moves, keeps_roles):
    session = start(parts, keeps_roles)
    originals = list(session.log.surface)
    for name, n in moves:
        move(session, name, n)
    reloaded = Log(session.store.entries(session.key))
    assert [reloaded.versions[message.origin][0] for message in originals] == originals
    for message in unquoted(reloaded.surface, reloaded):
        if message.role is Role.TOOL and message.text.startswith("[trimtab"):
            assert restore(message.origin, reloaded.surface, reloaded) == reloaded.versions[message.origin][0].text


@given(PARTS, MOVES, st.integers(0, 99), st.sampled_from(["delete", "replace"]))
def test_the_model_cannot_restore_what_a_person_removed(parts, moves, n, removal):
    session = start(parts, keeps_roles=True)
    for name, k in moves:
        move(session, name, k)
    rows = session.view.rows
    target = session.log.whole(rows[1 + n % (len(rows) - 1)].message)
    if "<" in target.text and move(session, removal, n):
        move(session, "trim", n)
        reachable = [*session.log.surface, *hidden_originals(session.log.surface, session.log)]
        assert all(target.text != message.text for message in reachable)


@settings(max_examples=200)
@given(PARTS, EDITS, st.booleans())
def test_undo_returns_each_earlier_surface(parts, edits, for_real):
    session, earlier = start(parts, keeps_roles=True, for_real=for_real), []
    for name, n in edits:
        before, count = reading(session.view.surface), len(session.edit_state.edits)
        move(session, name, n)
        earlier += [before] * (len(session.edit_state.edits) - count)
    for before in reversed(earlier):
        assert move(session, "undo", 0)
        assert reading(session.view.surface) == before
    assert reading(session.log.surface) == reading(session.view.surface)
    assert session.perform(ops.Undo(session_id=session.id)).code == "nothing_to_undo"


@settings(max_examples=200)
@given(PARTS, EDITS, st.lists(st.integers(0, 99), min_size=12, max_size=12), st.booleans(), st.booleans())
def test_reverts_in_any_order_return_the_first_surface(parts, edits, choices, keeps_roles, for_real):
    session = start(parts, keeps_roles, for_real)
    before, aborted = reading(session.log.surface), unpaired(session.log.surface)
    for name, n in edits:
        move(session, name, n)
    for n in choices:
        move(session, "revert", n)
        assert unpaired(session.log.surface) <= aborted
    assert reading(unquoted(session.view.surface, session.log)) == before
    assert session.edit_state.apply_error is None


@settings(max_examples=200)
@given(PARTS, EDITS, st.lists(st.integers(0, 99), max_size=3))
def test_reverts_can_be_undone(parts, edits, choices):
    session, earlier = start(parts, keeps_roles=True), []
    for name, n in [*edits, *(("revert", n) for n in choices)]:
        before, count = reading(session.log.surface), len(session.edit_state.edits)
        move(session, name, n)
        earlier += [before] * (len(session.edit_state.edits) - count)
    for before in reversed(earlier):
        assert move(session, "undo", 0)
        assert reading(session.log.surface) == before


@settings(max_examples=200)
@given(PARTS, EDITS)
def test_undo_returns_all_content_in_order_where_roles_cannot_be_kept(parts, edits):
    session = start(parts, keeps_roles=False)
    before = reading(session.log.surface)
    for name, n in edits:
        move(session, name, n)
    while move(session, "undo", 0):
        pass
    assert reading(unquoted(session.log.surface, session.log)) == before


@given(PARTS, EDITS, EDITS, st.integers(0, 3), st.booleans())
def test_a_snapshot_restores_its_view_and_the_restore_can_be_undone(parts, early, late, undos, for_real):
    session = start(parts, keeps_roles=True, for_real=for_real)
    for name, n in early:
        move(session, name, n)
    session.perform(ops.TakeSnapshot(session_id=session.id))
    snapshot, then = session.edit_state.snapshots[-1], reading(session.view.surface)
    for name, n in [*late, *[("undo", 0)] * undos]:
        move(session, name, n)
    latest = reading(session.view.surface)
    assert session.perform(ops.Restore(snapshot.id, session_id=session.id)).code == "restored"
    take_step(session, now=0)
    assert reading(session.view.surface) == then
    if for_real:
        assert reading(session.log.surface) == then
        move(session, "undo", 0)
        assert reading(session.log.surface) == latest


@settings(max_examples=200)
@given(PARTS, MOVES)
def test_previews_change_nothing_and_apply_as_shown(parts, moves):
    session = start(parts, keeps_roles=True, for_real=False)
    logged = list(session.log.entries)
    for name, n in moves:
        if name not in ("trim", "grow"):
            move(session, name, n)
    assert session.log.entries == logged
    shown = reading(session.view.surface)
    session.perform(ops.SetRealtime(True, session_id=session.id))
    take_step(session, now=0)
    assert (reading(session.log.surface), session.edit_state.apply_error) == (shown, None)
