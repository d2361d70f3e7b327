"""Finding the session that a command in the terminal is about. It is read from the store, which every proxy follows."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec import structs

from trimtab.cli.status_line import status_line
from trimtab.conversations.conversations import Conversations
from trimtab.errors import TrimtabError
from trimtab.hosts.proxy import HOST
from trimtab.hosts.proxy.agents import AGENTS
from trimtab.hosts.proxy.agents.launch import Invocation
from trimtab.hosts.service.leaving import main_conversations
from trimtab.hosts.service.setups import PROXIED
from trimtab.hosts.service.state import load_state
from trimtab.reports.status import status_of
from trimtab.sessions.session import Session
from trimtab.settings.folders import store_path
from trimtab.settings.loading import load
from trimtab.store.conversations import ConversationSummary
from trimtab.store.sessions import Store

THREAD_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID")  # An agent gives these to the commands that it runs.
NO_SESSION = "No session has gone through trimtab yet. Run `trimtab on`, and work as before."


@contextmanager
def stored_conversations() -> Iterator[Conversations]:
    """They have the service's settings, so that a plan made here is the one that the service will make."""
    path = store_path(os.environ)
    state = load_state(path.parent)
    with closing(Store(path if path.exists() else None)) as store:
        yield Conversations(HOST, load({**(state.environ if state else {}), **os.environ}), store)


@contextmanager
def chosen_session(name: str | None) -> Iterator[Session]:
    with stored_conversations() as conversations, conversations.working():
        summary = choose(conversations, name, os.environ)
        if summary is None or (session := conversations.session(summary.id)) is None:
            raise TrimtabError(NO_SESSION)
        yield session


def choose(conversations: Conversations, name: str | None, environ: Mapping[str, str]) -> ConversationSummary | None:
    """The session with this name, or the one that runs this command, or this folder's latest, or the latest of all."""
    summaries = main_conversations(conversations)
    if name := name or next(filter(None, map(environ.get, THREAD_VARIABLES)), None):
        named = (
            [one for one in summaries if one.profile.thread == name]
            or [one for one in summaries if one.id.startswith(name) or (one.profile.thread or "").startswith(name)]
            or [one for one in conversations.index.summaries() if one.id == name]
        )
        if len(named) != 1:
            problem = "names several sessions" if named else "has not gone through trimtab, or has sent no request yet"
            raise TrimtabError(f"The session {name!r} {problem}.")
        return named[0]
    return _latest(summaries)


def session_line(since: float) -> str | None:
    """The figures of this folder's latest session, if it has been used since then."""
    with stored_conversations() as conversations, conversations.working():
        recent = [one for one in main_conversations(conversations) if one.updated >= since]
        summary = _latest(recent)
        session = summary and conversations.session(summary.id)
        return status_line(structs.replace(status_of(session), cache_warm_until=None), since) if session else None


def way_through(session: Session) -> str | None:
    """The command that resumes the session through trimtab, if its agent would go without when started bare."""
    program = next((name for name, agent in AGENTS.items() if agent.name == session.profile.agent), None)
    if program is None:
        return None
    state, folder = load_state(store_path(os.environ).parent), Path(session.profile.project or ".")
    if state and program in state.agents:
        invocation = Invocation(program, (), {**state.environ, **os.environ}, cwd=folder)
        with suppress(TrimtabError, OSError):
            if not PROXIED[program].why_not_routed(invocation, state):
                return None
    return f"trimtab wrap {program} {AGENTS[program].resume_args}"


def _latest(summaries: list[ConversationSummary]) -> ConversationSummary | None:
    """A subagent may well have made the latest request, but the user means the session that started it."""
    own = [one for one in summaries if not one.profile.started_by]
    return next(iter(_of_this_folder(own) or own or summaries), None)


def _of_this_folder(summaries: list[ConversationSummary]) -> list[ConversationSummary]:
    """Without any in this very folder, those of the nearest folder above it count."""
    here = Path.cwd().resolve()
    folders = {project: Path(project).resolve() for project in {one.profile.project for one in summaries} if project}
    nearest = next((folder for folder in (here, *here.parents) if folder in folders.values()), None)
    return [one for one in summaries if one.profile.project and folders[one.profile.project] == nearest]
