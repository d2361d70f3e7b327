"""Reads a whole log to work out what each thing in it cost. It may run in a worker process."""

from pathlib import Path
from typing import NamedTuple

from trimtab.context.log import Log
from trimtab.formats.logs.transcript import Transcript
from trimtab.formats.logs.unreadable import Unreadable
from trimtab.models.facts import ModelFacts
from trimtab.models.observed import last_request
from trimtab.models.pricing import PriceList
from trimtab.models.resolve import resolve_model
from trimtab.past.log_file import LogFile
from trimtab.past.skimming import encode
from trimtab.reports.costs.details import SessionDetails, session_details
from trimtab.settings.schema import Settings


class DetailsTask(NamedTuple):
    path: Path
    settings: Settings
    bills: list[tuple[str, set[int]]]  # Each has its session's id, and `Account.unpaid`.


def read_log_details(task: DetailsTask) -> bytes:
    """An encoded list with a `SessionDetails` for each bill, or None where the file has lost that session since."""
    file = LogFile(task.path, only_figures=True)
    try:
        file.read()
    except Unreadable:
        return encode([None] * len(task.bills))
    waiting: dict[str, list[Transcript]] = {}
    for transcript in reversed(file.reader.transcripts):
        waiting.setdefault(transcript.id, []).append(transcript)
    return encode(
        [
            _details(waiting[session_id].pop(), task.settings, unpaid) if waiting.get(session_id) else None
            for session_id, unpaid in task.bills
        ]
    )


def _details(transcript: Transcript, settings: Settings, unpaid: set[int]) -> SessionDetails:
    log = Log(transcript.entries)
    last = last_request(log)
    model = resolve_model(last.model if last else None, settings, ModelFacts())
    return session_details(transcript.format, log, model, PriceList(settings), transcript.side_requests, unpaid)
