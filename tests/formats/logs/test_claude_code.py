from tests.support.logs import MODEL, Step, claude_code, claude_row, claude_usage, log_of, read, seen, text_part
from trimtab.context.change import Reason
from trimtab.context.log import Log
from trimtab.context.message import Opaque, Source
from trimtab.context.usage import Usage
from trimtab.formats.logs.claude_code import CLEARED


def user(uuid, parent, content=None, **fields):
    return claude_row("user", uuid, parent, content or uuid, **fields)


def reply(uuid, parent, *blocks, id=None, model=MODEL, output=5, **fields):
    message = {"id": id or uuid, "model": model, "usage": claude_usage(Usage(uncached=100, output=output))}
    return claude_row("assistant", uuid, parent, list(blocks) or [text_part(uuid)], message=message, **fields)


def use(call):
    return {"type": "tool_use", "id": call, "name": "Read", "input": {}}


def answer(uuid, parent, call):
    return user(uuid, parent, [{"type": "tool_result", "tool_use_id": call, "content": f"output of {call}"}])


def test_a_reply_whose_rows_surround_a_result_is_one_message_with_its_last_usage():
    log = log_of(
        [
            user("u", None),
            reply("a1", "u", use("x"), id="m", output=1),
            answer("r1", "a1", "x"),
            reply("a2", "r1", use("y"), id="m", output=40),
            answer("r2", "a2", "y"),
            reply("end", "r2"),
        ]
    )

    assert [call.id for call in log.surface.messages[1].calls] == ["x", "y"]
    assert seen(log) == [["u"], ["u", "", "output of x", "output of y"]]
    assert log.usage == Usage(uncached=200, output=45)


def test_rows_that_repeat_the_earlier_blocks_add_only_the_new_ones():
    rows = [user("u", None), reply("a1", "u", use("x"), id="m"), reply("a2", "a1", use("x"), use("y"), id="m")]

    assert read(rows).transcripts[0].tool_calls == 2


def test_forks_of_parallel_results_and_hooks_are_no_rewinds():
    log = log_of(
        [
            user("u", None),
            reply("a1", "u", use("x"), id="m"),
            reply("a2", "a1", use("y"), id="m"),
            claude_row("progress", "hook", "a1"),
            answer("r2", "a2", "y"),
            answer("r1", "a1", "x"),
            reply("end", "hook"),
        ]
    )

    assert not log.changes
    assert seen(log)[-1] == ["u", "", "output of y", "output of x"]


def test_a_rewind_hides_the_branch_but_its_calls_and_usage_still_count():
    rows = [
        *(user("u1", None), reply("a1", "u1")),
        *(user("u2", "a1"), reply("a2", "u2", use("x")), answer("r", "a2", "x")),
        *(claude_row("system", "note", "a1"), user("u3", "note"), reply("a3", "u3")),
    ]

    assert seen(log_of(rows))[-1] == ["u1", "a1", "u3"]
    assert read(rows).transcripts[0].tool_calls == 1
    assert log_of(rows).usage.uncached == 300


def test_a_missing_parent_or_a_repeated_row_loses_and_doubles_nothing():
    rows = [user("u1", "gone"), reply("a1", "u1"), user("u1", "gone"), user("u2", "also gone"), reply("a2", "u2")]

    assert seen(log_of(rows))[-1] == ["u1", "a1", "u2"]


def test_compaction_keeps_the_preserved_rows_behind_its_summary():
    metadata = {"preservedSegment": {"headUuid": "u2", "tailUuid": "a2"}}
    log = log_of(
        [
            *(user("u1", None), reply("a1", "u1"), user("u2", "a1"), reply("a2", "u2")),
            claude_row("system", "b", None, subtype="compact_boundary", compactMetadata=metadata),
            user("summary", "b", isCompactSummary=True),
            *(user("u3", "a2"), reply("a3", "u3")),
        ]
    )

    assert seen(log)[-1] == ["summary", "u2", "a2", "u3"]
    assert [(one.change.reason, len(one.hidden)) for one in log.changes] == [(Reason.COMPACTION, 2)]
    assert log.surface.messages[0].source is Source.SUMMARY


def test_microcompaction_clears_the_results_that_it_names():
    metadata = {"compactedToolIds": ["x", "from before this file"]}
    log = log_of(
        [
            *(user("u", None), reply("a1", "u", use("x")), answer("r", "a1", "x"), reply("a2", "r")),
            claude_row("system", "b", "a2", subtype="microcompact_boundary", microcompactMetadata=metadata),
            reply("a3", "b"),
        ]
    )

    assert [request[2] for request in seen(log)[1:]] == ["output of x", CLEARED]


def test_interleaved_sidechains_are_sessions_linked_to_their_parent():
    side = {"isSidechain": True}
    main, *children = read(
        [
            *(user("u", None), reply("a", "u", use("x"), use("y"))),
            *(user("p", None, **side), user("q", None, **side), reply("p2", "p", **side), reply("q2", "q", **side)),
            *(answer("r", "a", "x"), reply("end", "r")),
        ]
    ).transcripts

    assert seen(Log(main.entries))[-1] == ["u", "", "output of x"]
    assert [(child.parent_id, seen(Log(child.entries))) for child in children] == [("s1", [["p"]]), ("s1", [["q"]])]
    assert len({main.id, *(child.id for child in children)}) == 3


def test_a_subagents_own_file_names_its_parent_and_may_hold_its_prompt_and_tools():
    side = {"isSidechain": True, "agentId": "a7"}
    shape = {"system": [text_part("Be brief.")], "tools": [{"name": "Read", "description": "d" * 400}]}
    (child,) = read(
        [
            user("u", None, **side),
            {"type": "api-request-shape", "agentId": "a7", "shape": shape},
            reply("a", "u", **side),
        ]
    ).transcripts

    assert (child.id, child.parent_id) == ("s1.a7", "s1")
    assert seen(Log(child.entries)) == [["Be brief.", "u"]]
    assert Log(child.entries).requests[0].request.tools_tokens > 100


def test_the_clients_own_rows_are_neither_requests_nor_the_persons_words():
    log = log_of(
        [
            user("caveat", None, isMeta=True),
            user("out", "caveat", "<local-command-stdout>ok</local-command-stdout>"),
            claude_row(
                "attachment", "date", "out", attachment={"type": "date"}, rendered=[{"content": "Today is Friday."}]
            ),
            claude_row(
                "attachment", "hook", "date", attachment={"type": "hook_system_message", "content": "for the screen"}
            ),
            reply("error", "hook", model="<synthetic>", isApiErrorMessage=True),
            reply("No response requested.", "error", model="<synthetic>"),
        ]
    )

    assert not log.requests
    assert [message.source for message in log.surface] == [*[Source.INJECTED] * 3, Source.MODEL]


def test_unknown_rows_and_blocks_are_counted_and_provider_run_calls_are_no_calls():
    searched, novel = {"type": "server_tool_use", "id": "s", "name": "web_search"}, {"type": "hologram", "size": 3}
    (transcript,) = read(
        [user("u", None), claude_row("telepathy", "t", "u"), reply("a", "t", searched, novel)]
    ).transcripts

    assert transcript.unknown == {"telepathy": 1, "hologram": 1}
    assert transcript.tool_calls == 0
    assert [block.raw for block in transcript.entries[-1].blocks if isinstance(block, Opaque)] == [searched, novel]


def test_streamed_output_has_no_tree_and_marks_a_subagent_by_its_call():
    def says(role, text, call=None):
        return {"type": role, "message": {"content": text}, "session_id": "s1", "parent_tool_use_id": call}

    start, end = {"type": "system", "subtype": "init", "session_id": "s1"}, {"type": "result"}
    main, child = read(
        [start, says("assistant", "a"), says("user", "task", "x"), says("assistant", "b"), end]
    ).transcripts

    assert (seen(Log(main.entries)), main.unknown, child.parent_id) == ([[], ["a"]], {}, "s1")


def test_each_request_has_the_cache_lifetime_that_its_log_shows():
    usages = [Usage(cache_write=900), Usage(cache_write=9, cache_write_1h=9), Usage(cache_read=9), Usage(cache_write=9)]
    rows = list(claude_code([Step("Go", usage=usage) for usage in [*usages, Usage(cache_read=9)]]))
    rows[-1]["promptCacheRequested"] = "1h"

    assert [sent.request.cache_ttl_s for sent in log_of(rows).requests] == [None, 3600, 3600, 300, 3600]


def test_the_log_shows_a_long_window_omitted_thinking_and_who_asked_for_a_compaction():
    *rows, reply = claude_code([Step("Go")])
    reply["requestedModel"] = "claude-sonnet-4-5[1m]"
    reply["message"]["content"].insert(0, {"type": "thinking", "thinking": "", "signature": "s"})
    boundary = claude_row("system", "b", None, subtype="compact_boundary", compactMetadata={"trigger": "manual"})
    summary = claude_row("user", "c", "b", "So far, so good.", isCompactSummary=True)

    (transcript,) = read([*rows, reply, boundary, summary]).transcripts

    assert transcript.window_tokens == 1_000_000
    assert transcript.entries[-2].has_reasoning
    assert transcript.entries[-1].messages[0].source_kind == "manual"
