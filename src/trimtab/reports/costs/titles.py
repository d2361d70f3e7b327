"""The first prompts of the ledger's sessions. They are read anew, since the ledger holds no text."""

from collections.abc import Collection
from contextlib import suppress
from itertools import chain
from pathlib import Path

from trimtab.analysis.title import first_prompt, redacted_title
from trimtab.formats.logs.unreadable import Unreadable
from trimtab.past.log_file import LogFile
from trimtab.reports.costs.ledger import Ledger


def titles(ledger: Ledger, session_ids: Collection[str | None]) -> dict[str, str]:
    found: dict[str, str] = {}
    for source in ledger.sources:
        for session_id in {account.session_id for account in source.accounts}.intersection(session_ids) - found.keys():
            if source.path:
                found[session_id] = _read_title(source.path, session_id)
            # Whoever reports on a team's store sees no text of its members.
            elif source.stored and not source.stored[1].key.owner:
                found[session_id] = source.stored[1].profile.first_prompt
    redactor = ledger.redactor()
    return {session_id: redacted_title(title, redactor) for session_id, title in found.items()}


def _read_title(path: Path, session_id: str) -> str:
    file, title = LogFile(path), ""
    with suppress(Unreadable):
        # The last look comes after the file's end, since a log that is one document is read only then.
        for _ in chain(file.pieces(), [0]):
            own = (transcript for transcript in file.reader.transcripts if transcript.id == session_id)
            title = next((first_prompt(transcript.entries) for transcript in own), "")
            if title:
                break
    return title
