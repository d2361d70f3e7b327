import json

import pytest

from tests.support.build import listing, person, prompt, session_of, step
from trimtab.compat.jev_prune.heartbeat import write_heartbeat
from trimtab.compat.jev_prune.tools import JEV_TOOLS, tools_for
from trimtab.context.change import PRUNING, Change, Reason
from trimtab.context.message import Message, Role, Source, Text, marker
from trimtab.conversations.step import take_step
from trimtab.editing import operations as ops
from trimtab.store.sessions import Store
from trimtab.tools.definitions import run_tool
from trimtab.tools.status import run_command

S = {"session_id": "s"}


def trim(session, at):
    whole = session.log.surface.messages[at]
    short = whole.with_text(marker(whole.origin, "hid it"), id=f"{whole.id}.trim")
    session.extend([Change(batch=short.id, reason=Reason.TRIM, span=(whole.id,), messages=(short,))])
    return whole.origin


def cover(session, name, reason, source, start, stop):
    span = tuple(message.id for message in session.log.surface.messages[start:stop])
    stand_in = Message(id=name, origin=name, role=Role.USER, source=source, blocks=(Text("in short"),))
    session.extend([Change(batch=name, reason=reason, span=span, messages=(stand_in,))])


def two_reads(**options):
    """Results at positions 3 and 5."""
    history = [prompt(), person("go"), *step("one\nTwo \ud83d\nthree"), *step("other two"), person("on")]
    return session_of(*history, apply_for_real=True, enabled=False, **options)


def long_session(**settings):
    steps = [entry for n in range(12) for entry in step(listing(f"part{n}"))]
    return session_of(prompt(), person("go"), *steps, window=1_000_000, **settings)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({}, "one\nTwo \ud83d\nthree"),
        ({"start_line": 2, "end_line": "2"}, "Two \ud83d"),
        ({"start_line": 3, "end_line": 99}, "three"),
        ({"start_line": None, "end_line": 1}, "one"),
        ({"start_line": 4}, "There is no such range: the original has lines 1 to 3."),
    ],
)
def test_restore_gives_the_original_whole_or_by_lines(arguments, text):
    session = two_reads()
    assert run_tool(session, "context_restore", {"id": trim(session, 3)} | arguments) == text


def test_an_original_comes_back_after_a_restart(home):
    origin = trim(two_reads(store=Store(home / "store.db")), 3)
    again = session_of(store=Store(home / "store.db"))
    assert run_tool(again, "context_restore", {"id": f"[trimtab {origin} hid it]"}) == "one\nTwo \ud83d\nthree"


def test_restore_and_search_reach_through_a_trim_a_receipt_and_a_summary():
    session = two_reads()
    origin = trim(session, 3)
    cover(session, "receipt", Reason.RECEIPT, Source.RECEIPT, 2, 6)
    cover(session, "summary", Reason.COMPACTION, Source.SUMMARY, 1, 3)
    assert run_tool(session, "context_restore", {"id": origin}).endswith("three")
    everything = run_tool(session, "context_restore", {"id": "receipt"})
    assert "one\nTwo \ud83d\nthree" in everything and "other two" in everything
    assert run_tool(session, "context_search", {"query": "TWO"}).splitlines()[2] == f"{origin}:2: Two \ud83d"


@pytest.mark.parametrize("applied", [False, True])
def test_what_a_person_deleted_is_out_of_reach_from_the_moment_it_is_queued(applied):
    session = two_reads(jev_tools=True)
    origin = trim(session, 3)
    session.perform(ops.Delete("seg-3", **S))
    if applied:
        take_step(session, now=0)
    replies = [
        *(run_tool(session, "context_restore", {"id": id}) for id in [origin, *session.log.versions]),
        run_tool(session, "context_search", {"query": "three"}),
        *(
            run_tool(session, "jev_restore", arguments, JEV_TOOLS)
            for arguments in ({}, {"seq": 3}, {"start": 0, "end": 99})
        ),
    ]
    assert [reply for reply in replies if "three" in reply] == []


def test_another_sessions_id_finds_nothing():
    store = Store(None)
    origin = trim(two_reads(store=store), 3)
    assert "Nothing" in run_tool(session_of(person("hi"), store=store, id="other"), "context_restore", {"id": origin})


def test_search_is_bounded_and_shows_the_match_in_a_long_line():
    session = session_of(*step("\n".join(["x" * 5000 + "needle" + "y" * 5000] * 100)))
    trim(session, 1)
    reply = run_tool(session, "context_search", {"query": "needle"})
    assert (reply.count("needle"), len(reply) < 12_000, "narrower" in reply) == (40, True, True)


def test_a_bad_call_gets_a_reply_that_says_what_is_wrong():
    assert "`id`" in run_tool(two_reads(), "context_restore", {})
    assert "no tool" in run_tool(two_reads(), "jev_restore", {})


def test_the_jev_tools_are_offered_only_on_request():
    assert [tool.name for tool in tools_for(two_reads().settings)] == ["context_restore", "context_search"]
    assert sum(tool.name.startswith("jev_") for tool in tools_for(two_reads(jev_tools=True).settings)) == 5


def test_jev_restore_finds_hidden_text_by_seq_by_range_and_by_default():
    session = two_reads(jev_tools=True)
    trim(session, 3)
    cover(session, "receipt", Reason.RECEIPT, Source.RECEIPT, 4, 6)
    found = [
        run_tool(session, "jev_restore", arguments, JEV_TOOLS) for arguments in ({"seq": 3}, {}, {"start": 2, "end": 5})
    ]
    assert [("three" in text, "other two" in text) for text in found] == [(True, False), (False, True), (True, True)]
    shapes = run_tool(session, "jev_probe_shapes", {"limit": 1}, JEV_TOOLS)
    assert shapes == "seq 6: user/person [text]\nTools called: read."


def test_the_command_pauses_rehearses_and_prunes():
    session = long_session(soft_limit=20_000)
    run_command(session, "pause")
    assert (take_step(session, now=0), "paused" in run_command(session, "")) == ((), True)
    assert "would free" in run_command(session, "dry-run")
    assert session.log.changes == []
    run_command(session, " Now ")
    assert {change.reason for change in take_step(session, now=0)} & PRUNING
    assert "1 rewrite" in run_command(session, "status")
    assert run_command(session, "what").startswith("Usage")


@pytest.mark.parametrize("tool", ["jev_prune_now", "jev_compact_now"])
def test_the_jev_tools_ask_for_a_batch(tool):
    session = long_session(jev_tools=True)
    assert "Dry run" in run_tool(session, "jev_compact_now", {"dryRun": True}, JEV_TOOLS)
    assert not session.edit_state.prune_requested
    run_tool(session, tool, {}, JEV_TOOLS)
    assert take_step(session, now=0) and not session.edit_state.prune_requested


def test_a_dry_run_setting_plans_and_changes_nothing():
    session = long_session(soft_limit=20_000, dry_run=True)
    assert take_step(session, now=0) == ()
    assert session.last_plan.changes


def test_the_heartbeat_holds_the_gate_and_the_scores_but_no_key(home):
    session = long_session(soft_limit=20_000, heartbeat_file=str(home / "new" / "beat.json"), jev_api_key="hunter2")
    take_step(session, now=0)
    write_heartbeat(session)
    text = (home / "new" / "beat.json").read_text()
    beat = json.loads(text)
    assert (beat["gate"]["threshold"], beat["gate"]["window"], beat["counters"]["rewrites"]) == (20_000, 1_000_000, 1)
    assert len(beat["candidates"]) == 12 and beat["probSummary"]["p10"] <= beat["probSummary"]["p90"]
    assert "hunter2" not in text


def test_a_heartbeat_that_cannot_be_written_is_reported(home):
    (home / "file").touch()
    session = two_reads(heartbeat_file=str(home / "file" / "beat.json"))
    write_heartbeat(session)
    assert "heartbeat_failed" in session.problems
