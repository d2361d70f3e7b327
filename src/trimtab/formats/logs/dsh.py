"""DeepSeek Harness's session logs, through the reader that the plugin uses."""

from trimtab.context.message import Message
from trimtab.formats.dsh.events import READABLE_FORMATS
from trimtab.formats.dsh.reader import BadRow, Reader, is_header
from trimtab.formats.logs.transcript import Transcript
from trimtab.formats.logs.unreadable import DamagedRow
from trimtab.formats.wire.content import Object, string

FORMAT = "dsh"
# An event's type is `<subject>/<what>`. DSH's own packages add new ones under these subjects with each release.
SUBJECTS = frozenset(
    {"agent", "agent-preset", "approval", "assistant", "command", "compaction", "developer", "feedback", "goal"}
    | {"hook", "job", "llm", "permission", "plan", "request", "sandbox", "schedule", "session", "step", "subagent"}
    | {"system", "todo", "tool", "tool-workflow", "turn", "user", "web", "workspace"}
    | {"text-chunks", "reasoning-chunks", "tool-call-chunks"}
)


def recognises(row: Object) -> bool:
    return is_header(row) or (
        string(row, "type").partition("/")[0] in SUBJECTS and "/" in row["type"] and "data" in row
    )


class Dsh:
    def __init__(self) -> None:
        self._transcript = Transcript(FORMAT)
        self.transcripts = [self._transcript]
        self._reader: Reader | None = None

    def read(self, row: Object) -> None:
        try:
            if self._reader is None and is_header(row):
                self._start(Reader(row))
                return
            self._reader = self._reader or Reader({"version": READABLE_FORMATS[-1], "id": ""})  # the header is lost
            _check_number(row, self._reader)
            entries = self._reader.read(row)
        except BadRow as error:
            raise DamagedRow from error
        transcript = self._transcript
        transcript.entries += entries
        transcript.tool_calls += sum(len(entry.calls) for entry in entries if isinstance(entry, Message))
        transcript.window_tokens = self._reader.window_tokens
        if row["type"].partition("/")[0] not in SUBJECTS:
            transcript.unknown[row["type"]] += 1

    def _start(self, reader: Reader) -> None:
        self._reader, header, transcript = reader, reader.header, self._transcript
        transcript.own_id, transcript.project, transcript.parent_id = header.id, header.cwd, header.started_by
        transcript.forked_from = header.parent_session if header.is_seeded else None
        if header.version not in READABLE_FORMATS:
            transcript.unknown[f"DSH log format {header.version}"] += 1


def _check_number(row: Object, reader: Reader) -> None:
    """Replacements name events by number, so one that comes twice would corrupt the surface."""
    seq = row.get("seq0", reader.next_seq) if row.get("seq") is None else row["seq"]
    if type(seq) is not int or seq < 0 or seq in reader.events:
        raise DamagedRow
