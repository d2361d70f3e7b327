"""Any bytes are refused by name, or become sessions that `stats`, `replay`, `export` and `/ctm` can all show."""

import json
from pathlib import Path

from tests.support.logs import CONVERSATION, WRITERS, claude_row, codex_row, codex_says, jsonl
from trimtab.formats.logs.rows import zstd
from trimtab.formats.logs.unreadable import Unreadable
from trimtab.formats.markdown import document
from trimtab.formats.wire import DIALECTS
from trimtab.formats.wire.export import request_body
from trimtab.past.log_file import LogFile
from trimtab.past.sessions import FileSession
from trimtab.reports.export.exporting import exported_context
from trimtab.reports.replay.as_json import replay_json
from trimtab.reports.replay.replaying import replay
from trimtab.reports.stats import stats_json, stats_of
from trimtab.settings.limit import Limit
from trimtab.settings.schema import Settings
from trimtab.store.sessions import Store
from trimtab.web.ctm.contract import Success, encode
from trimtab.web.ctm.state import state

WORDS_FROM = ("formats/**/*.py",)
SETTINGS = Settings(soft_limit=Limit(tokens=100), min_chars_to_prune=0, preserve_recent=0)
REWRITES = {
    "claude-code": [
        claude_row(
            "system",
            "m",
            "a2.0",
            subtype="microcompact_boundary",
            microcompactMetadata={"compactedToolIds": ["call_0_0"]},
        ),
        claude_row("user", "again", "r0.2", "Once more."),
        claude_row("attachment", "note", "again", attachment={"type": "queued_command", "prompt": "And this."}),
        claude_row("user", "side", None, "Look.", isSidechain=True),
        {"type": "api-request-shape", "shape": {"system": "Be brief.", "tools": [{"name": "read"}]}},
        claude_row(
            "system",
            "b",
            None,
            subtype="compact_boundary",
            compactMetadata={"preservedMessages": {"uuids": ["a1.0", "r1.1"]}},
        ),
        claude_row("user", "summary", "b", "So far", isCompactSummary=True),
    ],
    "codex": [
        codex_row("session_meta", id="s1", base_instructions={"text": "Be brief."}),
        codex_row("compacted", replacement_history=[codex_says("user", CONVERSATION[0].prompt)["payload"]]),
        codex_row("event_msg", type="thread_rolled_back", num_turns=1),
    ],
    "pi": [
        {
            "type": "message",
            "id": "s",
            "parentId": "1.1",
            "message": {"role": "system", "sections": {"a": "Be brief."}},
        },
        {"type": "context_edit", "id": "e", "parentId": "s", "targetId": "0.2", "replacement": {"content": "Less"}},
        {"type": "compaction", "id": "c", "parentId": "e", "summary": "So far", "firstKeptEntryId": "1.0"},
        {"type": "branch_summary", "id": "b", "parentId": "2.0", "summary": "Tried"},
    ],
    "dsh": [
        {"type": "request/header", "data": {"header": {"system": "Be brief.", "tools": []}}},
        {
            "type": "user/message",
            "data": {
                "id": "c",
                "content": [{"type": "text", "text": "So far"}],
                "source": {"kind": "compact-checkpoint"},
            },
            "surfaceOp": {"op": "replace", "startSeq": 1, "endSeq": 6},
        },
    ],
}
SEEDS = [jsonl([*writer(CONVERSATION), *REWRITES.get(name, ())]) for name, writer in WRITERS.items()]
SEEDS.append(zstd.compress(SEEDS[0]))


def check(data: bytes) -> None:
    file = LogFile(Path("log"))
    try:
        file.reader.feed(data)
        file.reader.pause()
    except Unreadable:
        return
    for transcript in file.reader.transcripts:
        session = FileSession(transcript.id, file, transcript, SETTINGS, Store(None))
        json.dumps([stats_json(stats_of(session)), replay_json(outcome := replay(session), outcome)], allow_nan=False)
        encode(Success(ok=True, state=state(session, None)))
        messages = exported_context(session, None, None).messages
        document("Title", messages)
        for dialect in DIALECTS.values():
            json.dumps(request_body(dialect, messages))
