"""Which of a session's messages a person has deleted or reworded, by all that the stores know."""

from collections.abc import Iterable, Sequence

from trimtab.context.log import Log
from trimtab.context.redaction import Redactor
from trimtab.editing.redacted_log import redacted_log
from trimtab.editing.state import EditState
from trimtab.formats.logs.transcript import Transcript
from trimtab.matching.recognition import Removal
from trimtab.past.stored import StoredConversations
from trimtab.reports.export.records import edited_records, recognised_origins
from trimtab.reports.export.removals import Wordings, carried_over, changed_wordings, with_copies


def wordings_of(
    transcript: Transcript,
    log: Log,
    own_edits: Iterable[EditState],
    stores: Iterable[StoredConversations],
    removals: Sequence[Removal],
    redactor: Redactor,
) -> Wordings:
    """Messages are matched by their text, and the store's records hold that without the secrets."""
    records = [record for store in stores for record in edited_records(transcript, log, store)]
    records += ((log, state) for state in own_edits if state.edits or state.dropped)
    if not records and not removals:
        return {}
    redacted = redacted_log(log, redactor)
    wordings: Wordings = dict.fromkeys(recognised_origins(removals, transcript, redacted))
    for other, state in records:
        other = redacted_log(other, redactor)
        wordings |= carried_over(changed_wordings(other, state), other, redacted)
    return with_copies(wordings, redacted)
