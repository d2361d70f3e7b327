"""A log's transcripts as sessions of the engine."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from trimtab.analysis.title import first_prompt
from trimtab.billing.rows import total_of
from trimtab.context.check import HostCapabilities
from trimtab.context.entries import Request
from trimtab.context.log import Log
from trimtab.context.log_redaction import LogRedactor
from trimtab.context.message import Message, Role, short_id
from trimtab.context.redaction import Redactor
from trimtab.formats.dsh.attachments import folder_beside
from trimtab.formats.dsh.compaction import compaction_style, default_threshold_tokens
from trimtab.formats.logs import dsh
from trimtab.formats.logs.transcript import Transcript
from trimtab.formats.logs.unreadable import Unreadable
from trimtab.past.discovery import Candidate
from trimtab.past.log_file import LogFile, line_list
from trimtab.past.opencode_database import is_session
from trimtab.sessions.catalog import Listing
from trimtab.sessions.rows import session_cost
from trimtab.sessions.session import Session
from trimtab.settings.schema import Settings
from trimtab.store.records import SessionKey
from trimtab.store.sessions import Store


class SessionNames:
    """Gives each session its id. Copies of a log claim the same one, and all but the first get a suffix."""

    def __init__(self) -> None:
        self._owners: dict[str, tuple[Path, int]] = {}

    def assign(self, path: Path, transcripts: Sequence[Transcript]) -> dict[str, Transcript]:
        return dict(zip(self.of(path, [transcript.id for transcript in transcripts]), transcripts, strict=True))

    def of(self, path: Path, claimed_ids: Iterable[str]) -> Iterator[str]:
        seen = Counter[str]()
        for name in claimed_ids:
            owner = (path, seen[name])
            seen[name] += 1
            is_first = self._owners.setdefault(name, owner) == owner
            yield name if is_first else f"{name}~{short_id(str(path.absolute()), str(owner[1]))}"


class FileSession(Session):
    def __init__(
        self, session_id: str, file: LogFile, transcript: Transcript, settings: Settings, store: Store
    ) -> None:
        capabilities = HostCapabilities(writable=False, keeps_roles=False)
        super().__init__(SessionKey("file", session_id), capabilities, settings, store, Log(transcript.entries))
        self.file, self.transcript = file, transcript
        self._take_facts()

    def follow(self, transcript: Transcript) -> None:
        """Take in what was read since."""
        known, revised_from = len(self.log.entries), transcript.revised_from
        if transcript is not self.transcript or (revised_from is not None and revised_from < known):
            self.transcript = transcript
            self.reload(Log(transcript.entries))
        else:
            self.extend(transcript.entries[known:])
        self._take_facts()

    def _take_facts(self) -> None:
        transcript, facts = self.transcript, self.facts
        transcript.revised_from = None
        facts.agent, facts.parent_id = transcript.format, transcript.parent_id
        facts.side_requests = transcript.side_requests
        if any(request.usage and not request.usage.is_estimate for request in facts.side_requests):
            facts.usage = total_of(
                [*(one.request for one in self.log.requests), *facts.side_requests], self.prices
            ).usage
        facts.learn(window_tokens=transcript.window_tokens)
        if transcript.format == dsh.FORMAT:
            facts.learn(compacts_at_tokens=default_threshold_tokens(transcript.window_tokens))
            facts.compaction_style = compaction_style(transcript.window_tokens)
        facts.attachments_folder = folder_beside(self.file.path) if transcript.format == dsh.FORMAT else None
        unknown = ", ".join(f"{kind[:80]} ({count})" for kind, count in transcript.unknown.most_common(10))
        for code, detail in (("damaged_lines", line_list(self.file.reader.damaged_lines)), ("unknown_rows", unknown)):
            if detail:
                self.report(code, detail)
            else:
                self.resolve(code)


def read_sessions(
    found: Iterable[Candidate],
    settings: Settings,
    store: Store,
    on_failure: Callable[[Path, Unreadable], None],
    on_piece: Callable[[int], None],
    *,
    redactor: Redactor | None = None,
    only_figures: bool = False,
) -> Iterator[list[FileSession]]:
    """The sessions of each file in turn, so that only one file is in memory."""
    names = SessionNames()
    for candidate in found:
        file = LogFile(candidate.path, only_figures=only_figures)
        try:
            for size_bytes in file.pieces():
                on_piece(size_bytes)
        except Unreadable as error:
            if candidate.is_worth_telling(error):
                on_failure(candidate.path, error)
            continue
        named = names.assign(file.path, file.reader.transcripts)
        if redactor:
            for transcript in named.values():
                _redact_all_but_results(transcript, redactor)
        yield [FileSession(name, file, transcript, settings, store) for name, transcript in named.items()]


def _redact_all_but_results(transcript: Transcript, redactor: Redactor) -> None:
    """Titles, labels and paths come from the other messages. Results are most of a log, and only exports show them."""
    redacted = LogRedactor(redactor).entry
    transcript.entries[:] = (
        entry if isinstance(entry, Message) and entry.role is Role.TOOL else redacted(entry)
        for entry in transcript.entries
    )
    transcript.project = transcript.project and redactor.text(transcript.project)


def listing_of(session_id: str, file: LogFile, transcript: Transcript) -> Listing:
    """The listing as far as the file has been read, without the cost."""
    models = (entry.model for entry in reversed(transcript.entries) if isinstance(entry, Request) and entry.model)
    size_bytes, modified_ns = file.file_state or (file.size_bytes, 0)
    return Listing(
        id=session_id,
        agent=transcript.format,
        first_prompt=first_prompt(transcript.entries),
        project=transcript.project or None,
        model=next(models, None),
        time=modified_ns / 1e9,
        size_bytes=file.size_bytes if is_session(file.path) else size_bytes,
        parent_id=transcript.parent_id,
    )


def full_listing(session: FileSession) -> Listing:
    listing = listing_of(session.id, session.file, session.transcript)
    times = (entry.time for entry in reversed(session.log.entries) if isinstance(entry, Message | Request))
    return replace(listing, time=next(filter(None, times), listing.time), cost=session_cost(session))
