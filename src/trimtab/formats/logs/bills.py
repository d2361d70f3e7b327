"""A log's bills: the requests that each of its sessions paid for, without their text.

Totals need nothing else. Claude Code and Codex write by far the largest logs, so each has a skimmer that decodes only
the few fields that a bill needs. The bills of other logs are taken from their transcripts.
"""

from collections.abc import Iterable
from typing import Any, ClassVar, TypedDict

import msgspec
from msgspec import Struct, field, structs

from trimtab.context.log import Measurement, Request
from trimtab.formats.logs import claude_code_rows, codex_usage
from trimtab.formats.logs.claude_code_rows import MAIN_THREAD, NO_MODEL, Replies, ThreadRouter
from trimtab.formats.logs.codex_usage import Meter
from trimtab.formats.logs.transcript import Transcript, seconds
from trimtab.formats.wire.content import Object
from trimtab.formats.wire.messages_usage import MessagesUsage


class SessionBill(Struct, omit_defaults=True):
    """One session as one file records it. Some of its requests may be copies of another session's."""

    session_id: str
    agent: str
    project: str | None = None
    parent_id: str | None = None
    forked_from: str | None = None
    child_ids: list[str] = []  # Some formats name the subagents in the parent, and not the other way round.
    requests: list[Request] = []  # These are only the requests whose usage is known.
    thread_id: str | None = None  # For a conversation in the store, this is its id in the agent's own log.


def bill_of(transcript: Transcript) -> SessionBill:
    logged: list[Request] = []
    for entry in transcript.entries:
        if isinstance(entry, Request):
            logged.append(entry)
        elif isinstance(entry, Measurement) and logged:  # DSH may report the last request's usage later.
            logged[-1] = structs.replace(logged[-1], usage=entry.usage)
    return SessionBill(
        transcript.id,
        transcript.format,
        transcript.project or None,
        transcript.parent_id,
        transcript.forked_from,
        transcript.child_ids,
        billed([*logged, *transcript.side_requests]),
    )


def billed(requests: Iterable[Request]) -> list[Request]:
    """Those whose usage is known, with only the fields that a bill needs."""
    return [
        Request(id=request.id, time=seconds(request.time), model=request.model, provider=request.provider, usage=usage)
        for request in requests
        if (usage := request.usage)
    ]


class _ClaudeCodeBody(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: MessagesUsage | None = None
    stop_reason: Any = None


class _ClaudeCodeRow(Struct, gc=False):
    """The names are Claude Code's."""

    type: Any = None
    uuid: str | None = None
    parentUuid: Any = None
    sessionId: Any = None
    session_id: Any = None
    isSidechain: Any = None
    agentId: Any = None
    parent_tool_use_id: Any = None
    cwd: str | None = None
    timestamp: Any = None
    requestId: str | None = None
    isApiErrorMessage: Any = None
    message: _ClaudeCodeBody | None = None


class _SkimmedThread(Struct):
    bill: SessionBill
    replies: Replies = field(default_factory=Replies)
    seen_rows: set[str] = set()  # A resumed session may write its earlier rows again.


class ClaudeCodeSkimmer(Struct, tag=True):
    decoder: ClassVar[msgspec.json.Decoder[Any]] = msgspec.json.Decoder(_ClaudeCodeRow)

    router: ThreadRouter = field(default_factory=ThreadRouter)
    threads: dict[str, _SkimmedThread] = {}

    def bills(self) -> list[SessionBill]:
        if main := self.threads.get(MAIN_THREAD):
            main.bill.session_id = self.router.session_id
        return [
            structs.replace(thread.bill, requests=[request for request in thread.bill.requests if request.usage])
            for thread in self.threads.values()
            if thread.replies.count or thread.replies.user_rows
        ]

    def read(self, row: _ClaudeCodeRow) -> None:
        thread = self._thread_of(row)
        if thread.bill.project is None:
            thread.bill.project = row.cwd or None
        if row.type == "user":
            thread.replies.user_rows += 1
        elif row.type == "assistant" and row.message and not row.isApiErrorMessage:
            self._read_reply(thread, row, row.message)

    def _thread_of(self, row: _ClaudeCodeRow) -> _SkimmedThread:
        # Most rows plainly belong to the main thread, and need no router.
        is_main = row.isSidechain is False and row.parent_tool_use_id is None and self.router.session_id
        if is_main and MAIN_THREAD in self.threads:
            return self.threads[MAIN_THREAD]
        fields = {name: value for name, value in structs.asdict(row).items() if value is not None}
        key = self.router.key_of(fields)
        if key not in self.threads:
            session_id, parent_id = ("", None) if key == MAIN_THREAD else self.router.ids_of_subagent(key, fields)
            self.threads[key] = _SkimmedThread(SessionBill(session_id, claude_code_rows.FORMAT, parent_id=parent_id))
        return self.threads[key]

    def _read_reply(self, thread: _SkimmedThread, row: _ClaudeCodeRow, body: _ClaudeCodeBody) -> None:
        if body.model == NO_MODEL or row.uuid in thread.seen_rows:
            return
        if row.uuid:
            thread.seen_rows.add(row.uuid)
        usage = body.usage.usage() if body.usage else None
        reply, is_new = thread.replies.take(body.id or "", row.requestId or "", usage, body.stop_reason)
        requests = thread.bill.requests
        if is_new:
            time = seconds(row.timestamp)
            requests.append(Request(id=reply.id, time=time, model=body.model or None, usage=reply.usage))
        elif reply.usage != requests[reply.number].usage:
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

    def bills(self) -> list[SessionBill]:
        meter = self.meter
        ids = (meter.parent_id, meter.forked_from)
        return [SessionBill(meter.session_id, codex_usage.FORMAT, meter.project, *ids, requests=self.requests)]

    def read(self, row: Object) -> None:
        meter = self.meter
        if usage := meter.read(row):
            time = seconds(row.get("timestamp"))
            self.requests.append(
                Request(time=time, model=meter.model or None, provider=meter.provider or None, usage=usage)
            )


Skimmer = ClaudeCodeSkimmer | CodexSkimmer
