"""Which thread and which reply each of Claude Code's rows belongs to.

The full reader and the quick reading of bills share these rules. Their state can be stored, so that the quick
reading goes on where it stopped when a log has grown.
"""

from msgspec import Struct

from trimtab.context.usage import Usage
from trimtab.formats.wire.content import Json, Object, string

FORMAT = "claude-code"
MAIN_THREAD = ""
NO_MODEL = "<synthetic>"  # The client wrote such a reply itself, and paid nothing for it.


class ThreadRouter(Struct):
    """Older versions write the subagents' rows into the file of the main thread."""

    session_id: str = ""
    subagent_keys: set[str] = set()
    keys_by_row: dict[str, str] = {}  # The oldest versions name no subagent, so each row follows its parent row.

    def key_of(self, row: Object) -> str:
        if not self.session_id and "message" in row:
            self.session_id = string(row, "sessionId") or string(row, "session_id")
        is_sidechain = row.get("isSidechain")
        if is_sidechain is False and "parent_tool_use_id" not in row:
            return MAIN_THREAD
        key = string(row, "agentId") or string(row, "parent_tool_use_id")
        if not is_sidechain and not row.get("parent_tool_use_id"):
            return key if key in self.subagent_keys and "isSidechain" not in row else MAIN_THREAD
        if not key:
            parent = string(row, "parentUuid")
            latest = next(reversed(self.keys_by_row.values()), "") if parent else ""
            key = self.keys_by_row.get(parent, latest) or string(row, "uuid") or "subagent"
            self.keys_by_row[string(row, "uuid")] = key
        self.subagent_keys.add(key)
        return key

    def ids_of_subagent(self, key: str, row: Object) -> tuple[str, str | None]:
        """The subagent's session id, and that of its parent."""
        parent_id = self.session_id or string(row, "sessionId")
        return f"{parent_id}.{key}", parent_id or None


class OpenReply(Struct, array_like=True, gc=False):
    number: int  # The replies of a thread are counted from 0.
    id: str
    request_id: str
    usage: Usage | None = None
    user_rows: int = 0  # So many rows of the user's role stood before the reply's latest row.
    has_ended_turn: bool = False


class Replies(Struct):
    """A reply is written as one row for each block, and each row repeats the usage that was known by then."""

    by_id: dict[str, OpenReply] = {}
    count: int = 0
    user_rows: int = 0

    def take(self, message_id: str, request_id: str, usage: Usage | None, stop_reason: Json) -> tuple[OpenReply, bool]:
        """The reply that an assistant's row with these fields belongs to, and whether the row begins it."""
        reply_id = message_id or request_id
        reply = self.by_id.get(reply_id)
        is_new = reply is None or not self._continues(reply, request_id, usage)
        if reply is None or is_new:
            reply = OpenReply(self.count, reply_id, request_id)
            self.count += 1
            if reply_id:
                self.by_id[reply_id] = reply
        if usage and (reply.usage is None or usage.output >= reply.usage.output):
            reply.usage = usage
        reply.user_rows, reply.has_ended_turn = self.user_rows, stop_reason == "end_turn"
        return reply, is_new

    def _continues(self, reply: OpenReply, request_id: str, usage: Usage | None) -> bool:
        """Some gateways give every reply the same id, so the id alone does not decide."""
        if reply.request_id and request_id:
            return reply.request_id == request_id
        if reply.user_rows == self.user_rows:
            return True
        # A tool's result may stand between two rows of one reply. Both rows then state the same prompt.
        if reply.has_ended_turn:
            return False
        return not (usage and reply.usage and reply.usage.prompt) or usage.prompt == reply.usage.prompt
