"""Claude Code and Codex write by far the largest logs, so each has a skimmer that decodes only what a bill needs.

A skimmer gives the same bills as the full reader. It can be stored, to go on when the log has grown.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, TypedDict

import msgspec
from msgspec import Struct, field, structs

from trimtab.context.compaction import estimated_compaction
from trimtab.context.entries import Request
from trimtab.context.usage import Usage
from trimtab.formats.logs import claude_code_rows, codex_usage
from trimtab.formats.logs.bills import SessionBill
from trimtab.formats.logs.claude_code_rows import MAIN_THREAD, NO_MODEL, Replies, ThreadRouter
from trimtab.formats.logs.codex_usage import UsageReader, is_remote_compaction
from trimtab.formats.logs.transcript import seconds
from trimtab.formats.wire.content import Json, Object, dig
from trimtab.formats.wire.messages_usage import MessagesUsage
from trimtab.formats.wire.responses import is_from_model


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
    isCompactSummary: Any = None
    message: _ClaudeCodeBody | None = None


class _SkimmedThread(Struct):
    bill: SessionBill
    replies: Replies = field(default_factory=Replies)
    seen_rows: set[str] = set()  # A resumed session may write its earlier rows again.
    compactions: set[int] = set()  # A compaction followed the requests with these numbers.


class ClaudeCodeSkimmer(Struct, tag=True):
    decoder: ClassVar[msgspec.json.Decoder[Any]] = msgspec.json.Decoder(_ClaudeCodeRow)

    router: ThreadRouter = field(default_factory=ThreadRouter)
    threads: dict[str, _SkimmedThread] = {}

    def bills(self) -> list[SessionBill]:
        if main := self.threads.get(MAIN_THREAD):
            main.bill.session_id = self.router.session_id
        return [
            structs.replace(thread.bill, requests=_with_compactions(thread.bill.requests, thread.compactions))
            for thread in self.threads.values()
            if thread.replies.count or thread.replies.user_rows
        ]

    def read(self, rows: Iterable[_ClaudeCodeRow]) -> None:
        main, counts, usage = None, None, None
        for row in rows:
            # Most rows plainly belong to the main thread, and need no router.
            is_main = row.isSidechain is False or (row.isSidechain is None and row.agentId is None)
            if main and is_main and row.parent_tool_use_id is None:
                thread = main
            else:
                thread = self._routed_thread(row)
                main = self.threads.get(MAIN_THREAD) if self.router.session_id else None
            if thread.bill.project is None:
                thread.bill.project = row.cwd or None
            if row.type == "assistant":
                if (body := row.message) and not row.isApiErrorMessage:
                    if body.usage != counts:  # The rows of one reply mostly repeat its counts.
                        counts, usage = body.usage, body.usage.usage() if body.usage else None
                    self._read_reply(thread, row, body, usage)
            elif row.type == "user":
                thread.replies.user_rows += 1
                if row.isCompactSummary and row.uuid not in thread.seen_rows:
                    thread.seen_rows.update(filter(None, [row.uuid]))
                    measured = (at for at, request in enumerate(thread.bill.requests) if request.usage)
                    thread.compactions.update(deque(measured, maxlen=1))

    def _routed_thread(self, row: _ClaudeCodeRow) -> _SkimmedThread:
        fields = {name: value for name, value in structs.asdict(row).items() if value is not None}
        key = self.router.key_of(fields)
        if key not in self.threads:
            session_id, parent_id = ("", None) if key == MAIN_THREAD else self.router.ids_of_subagent(key, fields)
            self.threads[key] = _SkimmedThread(SessionBill(session_id, claude_code_rows.FORMAT, parent_id=parent_id))
        return self.threads[key]

    def _read_reply(
        self, thread: _SkimmedThread, row: _ClaudeCodeRow, body: _ClaudeCodeBody, usage: Usage | None
    ) -> None:
        if body.model == NO_MODEL or row.uuid in thread.seen_rows:
            return
        if row.uuid:
            thread.seen_rows.add(row.uuid)
        reply, is_new = thread.replies.take(body.id or "", row.requestId or "", usage, body.stop_reason)
        requests = thread.bill.requests
        if is_new:
            time = seconds(row.timestamp)
            requests.append(Request(id=reply.id, time=time, model=body.model or None, usage=reply.usage))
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
    role: Any
    call_id: Any
    message: Any
    rate_limits: Any


class _CodexRow(TypedDict, total=False):
    type: Any
    ordinal: Any
    timestamp: Any
    payload: _CodexPayload


class CodexSkimmer(Struct, tag=True):
    decoder: ClassVar[msgspec.json.Decoder[Any]] = msgspec.json.Decoder(_CodexRow)

    usage_reader: UsageReader = field(default_factory=UsageReader)
    requests: list[Request] = []
    compactions: set[int] = set()  # A compaction that the log does not bill followed the requests with these numbers.
    reply_began_s: float | None = None  # The usage follows the whole reply, which may end on another day.
    follows_tool_result: bool = False
    follows_bare_usage: bool = False  # The last usage came without a reply, as that of a compaction does.

    def bills(self) -> list[SessionBill]:
        usage_reader, requests = self.usage_reader, _with_compactions(self.requests, self.compactions)
        ids = (usage_reader.parent_id, usage_reader.forked_from)
        return [
            SessionBill(
                usage_reader.session_id,
                codex_usage.FORMAT,
                usage_reader.project,
                *ids,
                requests=requests,
                quota_readings=usage_reader.quota_readings,
            )
        ]

    def read(self, rows: Iterable[Object]) -> None:
        for row in rows:
            self._read_row(row)

    def _read_row(self, row: Object) -> None:
        usage_reader, kind, payload = self.usage_reader, row.get("type"), row.get("payload")
        if kind == "response_item":
            self._read_item(payload, row)
        elif kind == "compacted":
            if is_remote_compaction(payload) and self.requests and not self.follows_bare_usage:
                self.compactions.add(len(self.requests) - 1)
            self.reply_began_s = None
        elif usage := usage_reader.read(row):
            time = self.reply_began_s or seconds(row.get("timestamp"))
            self.follows_bare_usage, self.reply_began_s = self.reply_began_s is None, None
            self.requests.append(
                Request(
                    time=time, model=usage_reader.model or None, provider=usage_reader.provider or None, usage=usage
                )
            )

    def _read_item(self, item: Json, row: Object) -> None:
        """Tools run while the model goes on, so a call after a result still belongs to the same reply."""
        self.follows_bare_usage, follows_result = False, self.follows_tool_result
        self.follows_tool_result = not is_from_model(item)
        if dig(item, "role") in ("user", "developer"):
            self.reply_began_s = None
        elif not self.follows_tool_result and not self.usage_reader.is_copy(row):
            goes_on = self.reply_began_s is not None and (not follows_result or dig(item, "call_id"))
            self.reply_began_s = self.reply_began_s if goes_on else seconds(row.get("timestamp"))


def _with_compactions(requests: Sequence[Request], compactions: Iterable[int]) -> list[Request]:
    estimates = (estimated_compaction(requests[number]) for number in sorted(compactions))
    return [request for request in (*requests, *estimates) if request.usage]


Skimmer = ClaudeCodeSkimmer | CodexSkimmer
