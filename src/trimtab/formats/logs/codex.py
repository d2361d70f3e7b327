"""Codex's rollout files."""

from msgspec import structs

from trimtab.context.change import Reason
from trimtab.context.message import Message, Opaque, Role, Source, Text
from trimtab.context.usage import Usage
from trimtab.formats.logs.codex_usage import FORMAT, UsageReader, is_remote_compaction
from trimtab.formats.logs.transcript import NO_TYPE, Node, Transcript, said, seconds
from trimtab.formats.wire.content import Object, blocks_of, count, objects, spoken, string, user_source
from trimtab.formats.wire.responses import is_from_model, message_of, reply_blocks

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
        self._usage_reader = UsageReader(quota_readings=self._transcript.quota_readings)
        self._reply: Node | None = None  # It is set while more items of the reply may come.
        self._unmeasured: int | None = None  # The position of the last request, until its usage comes.
        self._measured_at: int | None = None  # The position of a request whose usage came before its reply.
        self._is_copy = False

    def read(self, row: Object) -> None:
        kind, time, payload = string(row, "type"), seconds(row.get("timestamp")), row.get("payload")
        self._is_copy = self._usage_reader.is_copy(row)
        if not isinstance(payload, dict):
            self._read_bare(row, time)
        elif kind == "response_item":
            self._read_item(payload, time)
        elif usage := self._usage_reader.read(row):
            self._measure(usage, time)
            self._read_event(payload, time)
        elif kind == "event_msg":
            self._read_event(payload, time)
        elif kind == "session_meta":
            self._read_header(payload, time)
        elif kind == "compacted":
            self._compact(payload, time)
        elif kind not in BOOKKEEPING + ROWS:
            self._transcript.unknown[kind or NO_TYPE] += 1

    def _read_bare(self, row: Object, time: float | None) -> None:
        if _is_early_header(row):
            self._usage_reader.read_header(row)
            self._read_header(row, time)
        elif "role" in row or "call_id" in row or row.get("type") == "reasoning":
            self._read_item(row, time)
        elif "record_type" not in row:
            self._transcript.unknown[string(row, "type") or NO_TYPE] += 1

    def _read_header(self, header: Object, time: float | None) -> None:
        transcript, usage_reader = self._transcript, self._usage_reader
        transcript.own_id, transcript.project = usage_reader.session_id, usage_reader.project
        transcript.parent_id, transcript.forked_from = usage_reader.parent_id, usage_reader.forked_from
        if string(header, "id") == transcript.own_id:
            transcript.branch = string(header, "git", "branch") or None
            transcript.set_prompt(string(header, "base_instructions", "text"), time)

    def _read_event(self, event: Object, time: float | None) -> None:
        transcript = self._transcript
        window_tokens = count(event, "info", "model_context_window") or count(event, "model_context_window")
        transcript.window_tokens = window_tokens or transcript.window_tokens
        if event.get("type") == "thread_rolled_back" and (turns := count(event, "num_turns")):
            prompts = [at for at, message in enumerate(transcript.messages) if message.source is Source.PERSON]
            transcript.go_to(transcript.path[prompts[-turns:][0]].parent if prompts else transcript.tip, time)
            self._reply = self._unmeasured = None

    def _measure(self, usage: Usage, time: float | None) -> None:
        if self._unmeasured is None:
            self._measured_at = self._transcript.request(
                time, self._usage_reader.model, usage, self._usage_reader.provider
            )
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
                self._unmeasured = transcript.request(
                    time, self._usage_reader.model, provider=self._usage_reader.provider
                )
            self._reply = transcript.add(spoken("assistant", reply_blocks(item)), time)

    def _is_still_streaming(self, item: Object) -> bool:
        """Tools run while the model goes on, so a result may stand between two calls of one reply."""
        return self._unmeasured is not None and self._usage_reader.total != Usage() and "call_id" in item

    def _message(self, item: Object) -> Message | None:
        """An item that the model did not make."""
        kind = string(item, "type")
        if kind == "additional_tools":
            self._transcript.set_tools(objects(item.get("tools")))
        if kind in ("additional_tools", "ghost_snapshot"):
            return None
        if kind in ("compaction", "compaction_summary"):
            return said(Source.SUMMARY, Opaque("compaction"))  # It is encrypted, so its size is unknown.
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
        if is_remote_compaction(payload) and self._measured_at != len(transcript.entries) - 1:
            transcript.estimate_summary_request()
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
