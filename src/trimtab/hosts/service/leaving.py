"""The sessions that would suffer from being resumed without trimtab."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from trimtab.context.change import Change, Reason
from trimtab.context.message import Message, Role, Source
from trimtab.context.redaction import REDACTED
from trimtab.conversations.conversations import Conversations
from trimtab.conversations.recording import outgrows_window
from trimtab.editing.state import REMOVING, EditState
from trimtab.editing.view import View
from trimtab.formats.logs.unreadable import Unreadable
from trimtab.hosts.proxy.agents import AGENTS
from trimtab.past.discovery import candidates
from trimtab.past.log_file import LogFile
from trimtab.sessions.session import Session
from trimtab.store.conversations import ConversationSummary

RECENT_S = 30 * 86_400  # Claude Code deletes a session after this long. An older one counts only if it has edits.
SUMMARY_REQUESTS = ("CRITICAL: Respond with TEXT ONLY", "You are performing a CONTEXT CHECKPOINT COMPACTION")


@dataclass(frozen=True)
class DependentSession:
    agent: str  # This is the name of the program.
    thread: str
    project: str | None
    first_prompt: str
    holds_removed_text: bool
    has_outgrown: bool
    outlasts_compaction: bool  # The agent's compaction would keep some of the removed text word for word.
    is_compacted: bool  # The agent has just compacted it, so doing that again would gain nothing.


def dependent_sessions(
    conversations: Conversations, agents: Collection[str], environ: Mapping[str, str]
) -> Iterator[DependentSession]:
    """The newest come first."""
    programs = {AGENTS[agent].name: agent for agent in agents if agent in AGENTS}
    edited = {found.id for found in conversations.index.edited()}
    logs = [found.path for found in candidates([], environ)] if programs else []
    for id, updated, _, profile in main_conversations(conversations):
        if profile.agent in programs and profile.thread and (id in edited or updated > time.time() - RECENT_S):
            with conversations.working():
                session = conversations.session(id)
                if session is None:
                    continue
                agent, holds, outgrows = programs[profile.agent], _holds_removed_text(session), outgrows_window(session)
                outlasts = holds and agent == "claude" and _has_removed_from_last_step(session)
            if holds or outgrows:
                own_logs = (log for log in logs if log.stem.endswith(profile.thread))
                is_compacted = not outlasts and any(_ends_with_compaction(log, session.edit_state) for log in own_logs)
                yield DependentSession(
                    agent,
                    profile.thread,
                    profile.project,
                    profile.first_prompt,
                    holds,
                    outgrows,
                    outlasts,
                    is_compacted,
                )


def forgotten_threads(conversations: Conversations) -> list[str]:
    """The agents' sessions with removed text of which `forget` or `keep_days` has left nothing but the digests."""
    threads = {removal.thread for removal in conversations.traces.of_forgotten() if removal.thread}
    return sorted(thread for thread in threads if not conversations.index.of_thread(thread, 1))


def main_conversations(conversations: Conversations) -> list[ConversationSummary]:
    """The conversation that each of the agents' sessions has reached, newest first, without side requests."""
    latest: dict[str, ConversationSummary] = {}
    for summary in sorted(conversations.index.summaries(), key=lambda one: (not one.profile.has_tools, -one.updated)):
        if "/" not in (name := summary.profile.thread or summary.id):  # Claude Code's subagents have such a name.
            latest.setdefault(name, summary)
    return sorted(latest.values(), key=lambda summary: -summary.updated)


def summary_request_at(session: Session) -> int | None:
    """If the last request asked for a summary, where that stands in the agent's own history.

    Only the next request shows whether the agent has compacted. Claude Code also has summaries made in advance.
    """
    typed = [(at, message) for at, message in enumerate(_own_history(session)) if message.source is Source.PERSON]
    return next((at for at, message in typed[-1:] if message.text.startswith(SUMMARY_REQUESTS)), None)


def _ends_with_compaction(log: Path, edit_state: EditState) -> bool:
    """The store learns of a compaction only with the next request, so this reads the agent's own log.

    A compaction does not count if a removal came after it, or if it has left a redacted secret in view.
    """
    file, redactor = LogFile(log), edit_state.redactor
    with suppress(Unreadable):
        file.read()
    removed_at = max((edit.time for edit in edit_state.real_edits if edit.kind in REMOVING), default=0)
    for transcript in file.reader.transcripts[:1]:
        for entry in reversed(transcript.entries):
            if isinstance(entry, Message) and entry.role is Role.ASSISTANT:
                break
            # A change of a single message only shortens a result.
            if isinstance(entry, Change) and entry.reason is Reason.COMPACTION and len(entry.span) > 1:
                is_clean = all(redactor.message(message) is message for message in transcript.messages)
                return is_clean and (entry.time or 0) > removed_at
    return False


def _holds_removed_text(session: Session) -> bool:
    if any(edit.kind in REMOVING and session.view.stands(edit) for edit in session.edit_state.real_edits):
        return True
    return _holds_secret(session, _own_history(session))


def _has_removed_from_last_step(session: Session) -> bool:
    """Claude Code's compaction keeps the model's last reply, and all that has followed it."""
    own = _own_history(session)[: summary_request_at(session)]
    step = own[max((at for at, message in enumerate(own) if message.role is Role.ASSISTANT), default=0) :]
    view = View(session.log, session.edit_state, session.capabilities, with_previews=False)
    edited = {row.message.origin for row in view.rows if row.edit and row.edit.kind in REMOVING}
    removed = edited.union(view.placeholders)
    return any(message.origin in removed for message in step) or _holds_secret(session, step)


def _own_history(session: Session) -> list[Message]:
    return [session.log.messages[node.origin] for node in session.client_history.path]


def _holds_secret(session: Session, messages: Iterable[Message]) -> bool:
    texts = (text for message in messages for text in (message.text, *(call.arguments for call in message.calls)))
    return bool(session.edit_state.redactions) and any(REDACTED in text for text in texts)
