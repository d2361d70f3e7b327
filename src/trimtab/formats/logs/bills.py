"""A log's bills: the requests that each of its sessions paid for, without their text.

Totals need nothing else. Claude Code and Codex write by far the largest logs, so each has a skimmer that decodes only
the few fields that a bill needs. The bills of other logs are taken from their transcripts.
"""

from typing import Any, ClassVar, TypedDict

import msgspec
from msgspec import Struct, field, structs

from trimtab.context.log import Request
from trimtab.formats.logs import claude_code_rows, codex_usage
from trimtab.formats.logs.claude_code_rows import MAIN_THREAD, NO_MODEL, Replies, Threads
from trimtab.formats.logs.codex_usage import Meter
from trimtab.formats.logs.transcript import Transcript, seconds
from trimtab.formats.wire.content import Object, string


class Bill(Struct, omit_defaults=True):
    """One session as one file records it. Some of its requests may be copies of another session's."""

    session_id: str
    agent: str
    project: str | None = None
    parent_id: str | None = None
    forked_from: str | None = None
    child_ids: list[str] = []  # Some formats name the subagents in the parent, and not the other way round.
    requests: list[Request] = []  # These are only the requests whose usage is known.
    thread_id: str | None = None  # For a conversation in the store, this is the agent's own id for it.


def bill_of(transcript: Transcript) -> Bill:
    logged = (entry for entry in transcript.entries if isinstance(entry, Request))
    requests = [
        Request(id=request.id, time=request.time, model=request.model, provider=request.provider, usage=request.usage)
        for request in (*logged, *transcript.side_requests)
        if request.usage
    ]
    return Bill(
        transcript.id,
        transcript.format,
        transcript.project or None,
        transcript.parent_id,
        transcript.forked_from,
        transcript.child_ids,
        requests,
    )


class _ClaudeCodeBody(TypedDict, total=False):
    id: Any
    model: Any
    usage: Any
    stop_reason: Any


class _ClaudeCodeRow(TypedDict, total=False):
    type: Any
    uuid: Any
    parentUuid: Any
    sessionId: Any
    session_id: Any
    isSidechain: Any
    agentId: Any
    parent_tool_use_id: Any
    cwd: Any
    timestamp: Any
    requestId: Any
    isApiErrorMessage: Any
    message: _ClaudeCodeBody


class _Thread(Struct):
    bill: Bill
    replies: Replies = field(default_factory=Replies)
    seen_rows: set[str] = set()  # A resumed session may write its earlier rows again.


class ClaudeCodeSkimmer(Struct, tag=True):
    decoder: ClassVar[msgspec.json.Decoder[Any]] = msgspec.json.Decoder(_ClaudeCodeRow)

    router: Threads = field(default_factory=Threads)
    threads: dict[str, _Thread] = {}

    def bills(self) -> list[Bill]:
        if main := self.threads.get(MAIN_THREAD):
            main.bill.session_id = self.router.session_id
        return [
            structs.replace(thread.bill, requests=[request for request in thread.bill.requests if request.usage])
            for thread in self.threads.values()
            if thread.replies.count or thread.replies.user_rows
        ]

    def read(self, row: Object) -> None:
        key = self.router.key_of(row)
        thread = self.threads.get(key) or self._new_thread(key, row)
        if thread.bill.project is None:
            thread.bill.project = string(row, "cwd") or None
        kind = row.get("type")
        if kind == "user":
            thread.replies.user_rows += 1
        elif kind == "assistant" and not row.get("isApiErrorMessage"):
            self._read_reply(thread, row)

    def _new_thread(self, key: str, row: Object) -> _Thread:
        session_id, parent_id = ("", None) if key == MAIN_THREAD else self.router.ids_of_subagent(key, row)
        thread = self.threads[key] = _Thread(Bill(session_id, claude_code_rows.FORMAT, parent_id=parent_id))
        return thread

    def _read_reply(self, thread: _Thread, row: Object) -> None:
        uuid, model = string(row, "uuid"), string(row, "message", "model")
        if model == NO_MODEL or (uuid and uuid in thread.seen_rows):
            return
        thread.seen_rows.add(uuid)
        reply, is_new = thread.replies.take(row)
        requests = thread.bill.requests
        if is_new:
            time = seconds(row.get("timestamp"))
            requests.append(Request(id=reply.id, time=time, model=model or None, usage=reply.usage))
        elif reply.usage is not requests[reply.number].usage:
            requests[reply.number] = structs.replace(requests[reply.number], usage=reply.usage)


class _CodexPayload(TypedDict, total=False):
    type: Any
    id: Any
    cwd: Any
    source: Any
    parent_thread_id: Any
    forked_from_id: Any
    model_provider: Any
    subagent_history_start_ordinal: Any
    model: Any
    service_tier: Any
    thread_settings: Any
    info: Any
    response_id: Any
    usage: Any
    thread_token_usage: Any


class _CodexRow(TypedDict, total=False):
    type: Any
    ordinal: Any
    timestamp: Any
    payload: _CodexPayload


class CodexSkimmer(Struct, tag=True):
    decoder: ClassVar[msgspec.json.Decoder[Any]] = msgspec.json.Decoder(_CodexRow)

    meter: Meter = field(default_factory=Meter)
    requests: list[Request] = []

    def bills(self) -> list[Bill]:
        meter = self.meter
        ids = (meter.parent_id, meter.forked_from)
        return [Bill(meter.session_id, codex_usage.FORMAT, meter.project, *ids, requests=self.requests)]

    def read(self, row: Object) -> None:
        meter = self.meter
        if usage := meter.read(row):
            time = seconds(row.get("timestamp"))
            self.requests.append(
                Request(time=time, model=meter.model or None, provider=meter.provider or None, usage=usage)
            )


Skimmer = ClaudeCodeSkimmer | CodexSkimmer
