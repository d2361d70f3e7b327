"""Claude Code's session files, and what `--output-format stream-json` prints."""

from msgspec import structs

from trimtab.context.change import Reason
from trimtab.context.message import Message, Role, Source, Text
from trimtab.formats.logs import qwen_code
from trimtab.formats.logs.claude_code_rows import FORMAT, MAIN_THREAD, NO_MODEL, Replies, ThreadRouter
from trimtab.formats.logs.transcript import (
    LONG_CACHE_TTL_S,
    MANUAL,
    NO_TYPE,
    SHORT_CACHE_TTL_S,
    Node,
    Transcript,
    said,
    seconds,
)
from trimtab.formats.wire import MESSAGES
from trimtab.formats.wire.content import Json, Object, blocks_of, count, dig, objects, spoken, string, text_of

CLEARED = "[Old tool result content cleared]"
CHANGES_HEADING = "Here are the relevant changes (shown with line numbers):"  # The model saw these words too.
CACHE_TTL_S = {"5m": SHORT_CACHE_TTL_S, "1h": LONG_CACHE_TTL_S}
LONG_WINDOW_SUFFIX, LONG_WINDOW_TOKENS = "[1m]", 1_000_000
BOOKKEEPING = frozenset(
    {"summary", "progress", "file-history-snapshot", "file-history-delta", "queue-operation", "last-prompt", "tag"}
    | {"ai-title", "custom-title", "agent-name", "agent-color", "agent-setting", "mode", "permission-mode", "pr-link"}
    | {"bridge-session", "worktree-state", "attribution-snapshot", "cost-state", "tools-used", "atis-latch", "result"}
    | {"api-request", "api-request-blob", "api-request-route", "stream_event", "rate_limit_event"}
)
CLIENT_OPENINGS = ("<local-command-", "<bash-stdout>", "<bash-stderr>", "<task-notification>", "[Request interrupted")
# Before attachments had `rendered`, the log held only their data. These fields are what reached the model.
ATTACHMENT_FIELDS = {
    "queued_command": "prompt",
    "hook_additional_context": "content",
    "skill_listing": "content",
    "selected_lines_in_ide": "content",
    "edited_text_file": "snippet",
    "deferred_tools_delta": "addedLines",
    "agent_listing_delta": "addedLines",
    "mcp_instructions_delta": "addedBlocks",
}


def recognises(row: Object) -> bool:
    kind = string(row, "type")
    if qwen_code.recognises(row):  # Its rows have the same frame.
        return False
    if kind in ("user", "assistant"):
        return isinstance(row.get("message"), dict) and "content" in row["message"]
    if "leafUuid" in row or kind == "file-history-snapshot" or (kind == "system" and "session_id" in row):
        return True
    return "sessionId" in row and ("parentUuid" in row or kind in BOOKKEEPING)


class ClaudeCode:
    """Reads each thread of a file into a transcript of its own."""

    def __init__(self) -> None:
        self._router = ThreadRouter()
        self._threads = {MAIN_THREAD: _Thread()}
        self.transcripts = [self._threads[MAIN_THREAD].transcript]

    def read(self, row: Object) -> None:
        key = self._router.key_of(row)
        self.transcripts[0].own_id = self._router.session_id
        if key not in self._threads:
            thread = self._threads[key] = _Thread()
            thread.transcript.own_id, thread.transcript.parent_id = self._router.ids_of_subagent(key, row)
            self.transcripts.append(thread.transcript)
        self._threads[key].read(row)


class _Thread:
    """The rows of a thread form a tree. Each names its parent row, and so the context that it adds to."""

    def __init__(self) -> None:
        self.transcript = Transcript(FORMAT)
        self._contexts: dict[str, Node | None] = {}  # The context after each row since the last compaction, by uuid.
        self._seen: set[str] = set()
        self._replies = Replies()
        self._logged_replies: list[tuple[Node, int]] = []  # Each reply comes with the position of its request.
        self._results: dict[str | None, Node] = {}
        self._prompt_depths: list[int] = []  # The person spoke at these depths of the present context.
        self._prompts: set[Node] = set()
        self._kept: list[Message] | None = None  # A compaction kept these, and its summary is still to come.
        self._is_manual_compaction = False
        self._has_parent_links = False
        self._model = ""

    def read(self, row: Object) -> None:
        transcript, uuid, kind = self.transcript, string(row, "uuid"), string(row, "type")
        if uuid in self._seen:
            self._contexts.pop(uuid, None)  # The children of a repeated row go on from the present context.
            return
        transcript.project = transcript.project or string(row, "cwd") or None
        transcript.branch = string(row, "gitBranch") or transcript.branch
        context = self._parent_context(row)
        if kind == "assistant":
            context = self._read_reply(row, context)
        elif kind == "user":
            context = self._read_user(row, context)
        elif kind == "attachment":
            context = self._read_attachment(row, context)
        elif kind == "system":
            context = self._read_notice(row, context)
        elif kind == "api-request-shape" and dig(row, "shape", "tools"):
            transcript.set_tools(objects(row["shape"]["tools"]))
            transcript.set_prompt(MESSAGES.prompt(row["shape"]))
        elif kind == "result":
            self._read_windows(row.get("modelUsage"))
        elif kind not in BOOKKEEPING and kind != "api-request-shape":
            transcript.unknown[kind or NO_TYPE] += 1
        if uuid:
            self._seen.add(uuid)
            self._contexts[uuid] = context

    def _parent_context(self, row: Object) -> Node | None:
        """A parent may be missing, or come later in the file. Then the order of the rows counts."""
        parent = row.get("parentUuid", "")
        if isinstance(parent, str) and parent in self._contexts:
            self._has_parent_links = True
            return self._contexts[parent]
        starts_afresh = parent is None and self._has_parent_links and row.get("type") == "user"
        return None if starts_afresh else self.transcript.tip

    def _follow(self, context: Node | None, time: float | None) -> None:
        """Parallel calls and hooks fork the tree too. Only a fork that leaves a prompt behind is a rewind."""
        transcript, depth = self.transcript, context.depth + 1 if context else 0
        if transcript.is_on_path(context):
            if not self._prompt_depths or self._prompt_depths[-1] < depth:
                return
            while transcript.path[depth].message.role is Role.TOOL:
                context, depth = transcript.path[depth], depth + 1
        transcript.go_to(context, time)
        self._prompt_depths = [node.depth for node in transcript.path if node in self._prompts]

    def _read_reply(self, row: Object, context: Node | None) -> Node | None:
        transcript, time = self.transcript, seconds(row.get("timestamp"))
        if row.get("isApiErrorMessage"):
            return context
        body = row.get("message")
        blocks, model = blocks_of(dig(body, "content")), string(body, "model")
        if model == NO_MODEL:
            self._follow(context, time)
            self._finish_compaction(None, time)
            return transcript.add(spoken("assistant", blocks), time)
        reply, is_new = self._replies.take(
            string(body, "id"), string(row, "requestId"), MESSAGES.usage(dig(body, "usage")), dig(body, "stop_reason")
        )
        if not is_new:
            node, position = self._logged_replies[reply.number]
            transcript.check_reply_size(len(blocks))
            # Some versions repeat the earlier blocks in each row.
            transcript.continue_reply(node, tuple(block for block in blocks if block not in node.message.blocks))
            if reply.usage:
                transcript.measure(position, reply.usage)
            return transcript.tip
        self._follow(context, time)
        self._finish_compaction(None, time)
        if string(row, "requestedModel").endswith(LONG_WINDOW_SUFFIX):
            transcript.window_tokens = LONG_WINDOW_TOKENS
        ttl_s = CACHE_TTL_S.get(string(row, "promptCacheRequested"))
        reason = string(body, "diagnostics", "cache_miss_reason", "type")
        position = transcript.request(
            time, model, reply.usage, reply_id=reply.id, cache_ttl_s=ttl_s, miss_reason=reason
        )
        node = transcript.add(spoken("assistant", blocks), time)
        self._logged_replies.append((node, position))
        self._model = model
        return node

    def _read_windows(self, usage_by_model: Json) -> None:
        """The last row of streamed output states the window of each model that was used."""
        window_tokens = count(usage_by_model, self._model, "contextWindow")
        self.transcript.window_tokens = window_tokens or self.transcript.window_tokens

    def _read_user(self, row: Object, context: Node | None) -> Node | None:
        transcript, time = self.transcript, seconds(row.get("timestamp"))
        content = dig(row, "message", "content")
        self._replies.user_rows += 1
        if row.get("isCompactSummary"):
            summary = said(Source.SUMMARY, *blocks_of(content))
            transcript.estimate_summary_request()
            kind = MANUAL if self._is_manual_compaction else None
            self._finish_compaction(structs.replace(summary, source_kind=kind), time)
            return transcript.tip
        messages = [piece.message for piece in MESSAGES.read([{"role": "user", "content": content}])]
        has_results = messages[0].role is Role.TOOL
        if not has_results:
            self._follow(context, time)
        for message in messages:
            if message.source is Source.PERSON and (row.get("isMeta") or message.text.startswith(CLIENT_OPENINGS)):
                message = structs.replace(message, source=Source.INJECTED)
            node = transcript.add(message, time)
            if message.role is Role.TOOL:
                self._results[message.call_id] = node
            elif message.source is Source.PERSON and not has_results:
                self._prompts.add(node)
                self._prompt_depths.append(node.depth)
        return transcript.tip

    def _read_attachment(self, row: Object, context: Node | None) -> Node | None:
        attachment = row.get("attachment")
        kind = string(attachment, "type")
        text = "\n".join(text_of(part.get("content")) for part in objects(row.get("rendered")))
        if not text and kind in ATTACHMENT_FIELDS:
            text = text_of(dig(attachment, ATTACHMENT_FIELDS[kind]))
            if text and kind == "edited_text_file":
                text = f"Note: {string(attachment, 'filename')} was modified. {CHANGES_HEADING}\n{text}"
        if not text:
            return context
        typed = kind == "queued_command" and dig(attachment, "commandMode") == "prompt"
        message = said(Source.PERSON if typed else Source.INJECTED, Text(text))
        return self._add_aside(structs.replace(message, source_kind=kind), row, context)

    def _read_notice(self, row: Object, context: Node | None) -> Node | None:
        transcript, time = self.transcript, seconds(row.get("timestamp"))
        match row.get("subtype"):
            case "local_command" if text := string(row, "content"):
                return self._add_aside(said(Source.INJECTED, Text(text)), row, context)
            case "compact_boundary":
                self._kept = self._preserved(row.get("compactMetadata"))
                self._is_manual_compaction = dig(row, "compactMetadata", "trigger") == "manual"
                return transcript.tip
            case "microcompact_boundary":
                call_ids = _strings(dig(row, "microcompactMetadata", "compactedToolIds"))
                cleared = [self._results.pop(call_id) for call_id in call_ids if call_id in self._results]
                for node in cleared:
                    transcript.shorten(node, CLEARED, time)
                if call_ids and not cleared:
                    transcript.note_unseen_compaction(time)
        return context

    def _add_aside(self, message: Message, row: Object, context: Node | None) -> Node:
        time = seconds(row.get("timestamp"))
        self._follow(context, time)
        return self.transcript.add(message, time)

    def _preserved(self, metadata: Json) -> list[Message]:
        listed = _strings(dig(metadata, "preservedMessages", "uuids"))
        ends = listed or [string(metadata, "preservedSegment", key) for key in ("headUuid", "tailUuid")]
        depths = [node.depth for uuid in ends if (node := self._contexts.get(uuid))]
        return self.transcript.messages[min(depths) : max(depths) + 1] if depths else []

    def _finish_compaction(self, summary: Message | None, time: float | None) -> None:
        if summary is None and self._kept is None:
            return
        transcript = self.transcript
        head = [transcript.stamp(summary, time)] if summary else []
        transcript.rewrite([*head, *(self._kept or ())], Reason.COMPACTION, time)
        self._kept, self._prompt_depths = None, []
        self._contexts.clear()  # The rows that were kept still name their old parents.


def _strings(value: Json) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
