"""Codex's rollout files."""

from msgspec import structs

from trimtab.context.change import Reason
from trimtab.context.message import Message, Opaque, Role, Source, Text
from trimtab.context.usage import Usage
from trimtab.formats.logs.transcript import NO_TYPE, Node, Transcript, said, seconds
from trimtab.formats.wire.content import Json, Object, blocks_of, count, dig, objects, spoken, string, user_source
from trimtab.formats.wire.responses import is_from_model, message_of, reply_blocks

FORMAT = "codex"
ROWS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted", "token_usage_record")
BOOKKEEPING = ("world_state", "inter_agent_communication_metadata", "session_state")
CLIENT_OPENINGS = ("<subagent_notification>", "<recommended_plugins>", "<user_shell_command>", "<codex_internal")


def recognises(row: Object) -> bool:
    return (row.get("type") in ROWS and isinstance(row.get("payload"), dict)) or _is_early_header(row)


def _is_early_header(row: Object) -> bool:
    """The first versions wrote this header, and then bare items."""
    return "type" not in row and {"id", "timestamp", "instructions"} <= row.keys()


class Codex:
    def __init__(self) -> None:
        self._transcript = Transcript(FORMAT)
        self.transcripts = [self._transcript]
        self._model = self._provider = ""
        self._reply: Node | None = None  # while more of its items may come
        self._unmeasured: int | None = None  # the position of the last request, until its usage comes
        self._measured_at: int | None = None  # that of a request whose usage came before its reply
        self._total = Usage()
        self._first_own_row = 0  # a subagent's rows before this one are copies of its parent's
        self._is_copy = False
        self._response_ids: set[str] = set()

    def read(self, row: Object) -> None:
        kind, time = string(row, "type"), seconds(row.get("timestamp"))
        payload, self._is_copy = row.get("payload"), 0 < count(row, "ordinal") < self._first_own_row
        if not isinstance(payload, dict):
            self._read_bare(row, time)
        elif kind == "response_item":
            self._read_item(payload, time)
        elif kind == "event_msg":
            self._read_event(payload, time)
        elif kind == "session_meta":
            self._read_header(payload, time)
        elif kind == "turn_context":
            self._model = string(payload, "model") or self._model
        elif kind == "compacted":
            self._compact(payload, time)
        elif kind == "token_usage_record":
            if (response_id := string(payload, "response_id")) not in self._response_ids or not response_id:
                self._response_ids.add(response_id)
                self._measure(_usage(payload.get("usage")), time)
        elif kind not in BOOKKEEPING:
            self._transcript.unknown[kind or NO_TYPE] += 1

    def _read_bare(self, row: Object, time: float | None) -> None:
        if _is_early_header(row):
            self._read_header(row, time)
        elif "role" in row or "call_id" in row or row.get("type") == "reasoning":
            self._read_item(row, time)
        elif "record_type" not in row:
            self._transcript.unknown[string(row, "type") or NO_TYPE] += 1

    def _read_header(self, header: Object, time: float | None) -> None:
        """Later headers come from resuming, or from the parent whose history a fork copies."""
        transcript = self._transcript
        if not transcript.own_id:
            transcript.own_id, transcript.project = string(header, "id"), string(header, "cwd") or None
            spawner = string(header, "source", "subagent", "thread_spawn", "parent_thread_id")
            transcript.parent_id = spawner or string(header, "parent_thread_id") or None
            self._provider = string(header, "model_provider")
            self._first_own_row = count(header, "subagent_history_start_ordinal")
        if string(header, "id") == transcript.own_id:
            transcript.set_prompt(string(header, "base_instructions", "text"), time)

    def _read_event(self, event: Object, time: float | None) -> None:
        transcript, kind = self._transcript, event.get("type")
        if kind == "token_count" and (info := event.get("info")):
            transcript.window_tokens = count(info, "model_context_window") or transcript.window_tokens
            before, self._total = self._total, _usage(dig(info, "total_token_usage"))
            # The event repeats with each update of the rate limits. Newer versions also write a record per response.
            if self._total != before and not self._response_ids:
                last = dig(info, "last_token_usage")
                self._measure(_usage(last) if last else _growth(before, self._total), time)
        elif kind == "thread_rolled_back" and (turns := count(event, "num_turns")):
            prompts = [at for at, message in enumerate(transcript.messages) if message.source is Source.PERSON]
            transcript.go_to(transcript.path[prompts[-turns:][0]].parent if prompts else transcript.tip, time)
            self._reply = self._unmeasured = None

    def _measure(self, usage: Usage, time: float | None) -> None:
        if self._is_copy or not (usage.prompt or usage.output):  # after a compaction, the client logs an estimate
            return
        if self._unmeasured is None:
            self._measured_at = self._transcript.request(time, self._model, usage, self._provider)
        else:
            self._transcript.measure(self._unmeasured, usage)
        self._reply = self._unmeasured = None

    def _read_item(self, item: Object, time: float | None) -> None:
        transcript = self._transcript
        if not is_from_model(item):
            if message := self._message(item):
                transcript.add(message, time)
                if message.role is not Role.TOOL:
                    self._reply = None
        elif self._reply and (self._reply is transcript.tip or self._is_still_streaming(item)):
            transcript.continue_reply(self._reply, reply_blocks(item))
        else:
            if self._measured_at != len(transcript.entries) - 1 and not self._is_copy:
                self._unmeasured = transcript.request(time, self._model, provider=self._provider)
            self._reply = transcript.add(spoken("assistant", reply_blocks(item)), time)

    def _is_still_streaming(self, item: Object) -> bool:
        """Tools run while the model goes on, so a result may stand between two calls of one reply."""
        return self._unmeasured is not None and self._total != Usage() and "call_id" in item

    def _message(self, item: Object) -> Message | None:
        """An item that the model did not make."""
        kind = string(item, "type")
        if kind == "additional_tools":
            self._transcript.set_tools(objects(item.get("tools")))
        if kind in ("additional_tools", "ghost_snapshot"):
            return None
        if kind in ("compaction", "compaction_summary"):
            return said(Source.SUMMARY, Opaque("compaction"))  # encrypted, so its size is part of the gap
        if kind == "agent_message":
            parts = [part for part in objects(item.get("content")) if "encrypted_content" not in part]
            return said(Source.INJECTED, *blocks_of(parts))
        message = message_of(item)
        if message.role is Role.SYSTEM and self._transcript.prompt and message.text == self._transcript.prompt.text:
            return None
        if message.source is Source.PERSON:
            own = [b for b in message.blocks if not (isinstance(b, Text) and b.text.startswith(CLIENT_OPENINGS))]
            return structs.replace(message, source=user_source(own))
        return message

    def _compact(self, payload: Object, time: float | None) -> None:
        transcript = self._transcript
        if isinstance(payload.get("replacement_history"), list):
            known = {message.text: message for message in transcript.messages if message.role is Role.USER}
            kept = []
            for item in objects(payload["replacement_history"]):
                message = spoken("assistant", reply_blocks(item)) if is_from_model(item) else self._message(item)
                if message:
                    same = known.pop(message.text, None) if message.role is Role.USER and message.text else None
                    kept.append(same or transcript.stamp(message, time))
        else:
            kept = [message for message in transcript.messages if message.source in (Source.PERSON, Source.INJECTED)]
            kept.append(transcript.stamp(said(Source.SUMMARY, Text(string(payload, "message"))), time))
        transcript.rewrite(kept, Reason.COMPACTION, time)
        self._reply = self._unmeasured = None


def _usage(figures: Json) -> Usage:
    read, written = count(figures, "cached_input_tokens"), count(figures, "cache_write_input_tokens")
    uncached = max(count(figures, "input_tokens") - read - written, 0)
    return Usage(uncached, read, written, count(figures, "output_tokens"), count(figures, "reasoning_output_tokens"))


def _growth(before: Usage, after: Usage) -> Usage:
    return Usage(
        uncached=max(after.uncached - before.uncached, 0),
        cache_read=max(after.cache_read - before.cache_read, 0),
        cache_write=max(after.cache_write - before.cache_write, 0),
        output=max(after.output - before.output, 0),
        reasoning=max(after.reasoning - before.reasoning, 0),
    )
