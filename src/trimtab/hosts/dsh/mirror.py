"""One DSH session as the child knows it: the log so far, and the answer to each of the plugin's hooks."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from trimtab.compat.jev_prune.heartbeat import write_heartbeat
from trimtab.context.change import Change, Refusal
from trimtab.context.check import HostCapabilities
from trimtab.context.log import Log
from trimtab.context.message import block_tokens
from trimtab.editing.state import Kind, Stage
from trimtab.formats.dsh.events import WRITABLE_FORMATS, Json, block_of
from trimtab.formats.dsh.reader import BadRow, Reader
from trimtab.formats.dsh.writer import CannotReplay, Writer
from trimtab.hosts.dsh.protocol import Prompt, Step, Update
from trimtab.sessions.session import Session
from trimtab.tools.definitions import RESTORE_TOOL

NOTICE_LIFETIME_S = 600  # of a problem that is over

logger = logging.getLogger(__name__)


class Mirror:
    def __init__(self, session: Session, header: Json) -> None:
        self.session, self.reader = session, Reader(header)
        self.live = False
        self._notices: dict[str, float] = {}  # when each ends, by its code
        self._offered: tuple[str, int] | None = None  # a prompt override, and how many requests came before it

    def restart(self, header: Json) -> None:
        self.reader = Reader(header)
        self.session.reload(Log())
        self.session.resolve("unknown_format")

    def update(self, update: Update) -> None:
        session, reader = self.session, self.reader
        if reader.header.version not in WRITABLE_FORMATS:
            known = " and ".join(map(str, WRITABLE_FORMATS))
            self._stop_writing(f"This DSH writes log format {reader.header.version}, and trimtab knows {known}.")
        for row in update.events:
            try:
                session.extend(reader.read(row))
            except (BadRow, Refusal) as error:
                self._stop_writing(str(error))
        self.live = update.live
        writable = update.live and "unknown_format" not in session.problems
        capabilities = HostCapabilities(writable, session.settings.keep_roles, RESTORE_TOOL)
        if capabilities != session.capabilities:
            session.capabilities = capabilities
            session.notify()
        facts = session.facts
        facts.agent, facts.parent_id = "dsh", reader.header.parent_session
        facts.model, facts.window_tokens = reader.route.model, reader.window_tokens
        if update.readings:
            facts.usage, facts.prompt_tokens = update.readings.usage, update.readings.prompt_tokens
            facts.uploads_log = update.readings.uploads_log
        self._watch_edits()
        for code in [code for code, end in self._notices.items() if end < time.time()]:
            del self._notices[code]
            session.resolve(code)

    def notice(self, code: str, detail: str) -> None:
        self._notices[code] = time.time() + NOTICE_LIFETIME_S
        self.session.report(code, detail)

    def prompt(self) -> Prompt:
        """DSH writes its system prompt anew for each step, so an override is given each time."""
        session, log = self.session, self.session.log
        session.refresh()
        overrides = {edit.content for edit in session.edit_state.edits if edit.kind is Kind.PROMPT and edit.queued}
        if not overrides or not session.capabilities.writable:
            return Prompt()
        text = session.edit_state.prompt_override
        in_view = [prompt.text for prompt in log.prompts if log.surface.current(prompt.origin) is prompt]
        if text is None:
            return Prompt(replaces=not overrides.isdisjoint(in_view))
        self._offered = (text, len(log.requests))
        return Prompt(text, replaces=in_view != [text])

    def step(self, incoming: Iterable[Json]) -> Step:
        """The next batch for this request. The plugin logs it, and asks again if told to."""
        session = self.session
        if not self.reader.turn_open:  # DSH cannot load a log with a result replaced between turns
            return Step()
        while changes := session.due_edit():
            if (step := self._edit(changes)) is not None:
                return step
        try:
            with self._without_roles():  # to log the tail again at each rewrite would swell the log
                changes = session.due_pruning(time.time(), sum(block_tokens(block_of(block)) for block in incoming))
            write_heartbeat(session)
        except Exception as error:  # a restart would meet the same fault, and keep edits and the page away meanwhile
            logger.exception("Pruning failed")
            self.notice("pruning_refused", repr(error))
            return Step()
        return Step(Writer(self.reader).patches(changes) if changes else [])

    def _edit(self, changes: Sequence[Change]) -> Step | None:
        """None if the edit failed."""
        writer = Writer(self.reader)
        try:
            patches = writer.patches(changes)
        except CannotReplay as cause:
            self.notice("roles_not_kept", f"An edit could not keep its roles, because {cause}.")
            with self._without_roles():
                changes = self.session.due_edit()
            return Step(writer.patches(changes), "again") if changes else None
        if writer.needs_replay(changes) and not self.reader.step_open:
            return Step([], "in_step")
        return Step(patches, "again")

    @contextmanager
    def _without_roles(self) -> Iterator[None]:
        capabilities = self.session.capabilities
        self.session.capabilities = replace(capabilities, keeps_roles=False)
        try:
            yield
        finally:
            self.session.capabilities = capabilities

    def _watch_edits(self) -> None:
        """Say so if a request went out without an edit that was waiting for it."""
        session, log = self.session, self.session.log
        if self._offered and len(log.requests) > self._offered[1]:
            (text, _), self._offered = self._offered, None
            for edit in session.edit_state.real_edits:
                if edit.kind is Kind.PROMPT and edit.content == text and edit.stage(log) is Stage.QUEUED:
                    session.fail(edit.id, "prompt_fixed")
        sent_at = (log.requests[-1].request.time or 0) if log.requests and self.live else 0
        waiting = [
            edit for edit in session.edit_state.real_edits if edit.kind is not Kind.PROMPT and edit.time < sent_at
        ]
        if any(edit.stage(log) is not Stage.APPLIED for edit in waiting):
            self.notice("edit_late", "A request went out before an edit could be applied.")

    def _stop_writing(self, cause: str) -> None:
        if "unknown_format" not in self.session.problems:
            self.session.report("unknown_format", f"{cause} trimtab changes nothing in this session.")
