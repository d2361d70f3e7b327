"""Following a conversation whose rewind has started a new session.

A rewind forks the session where the branch that it leaves may still be alive, or has edits waiting. Such a fork has its
parent's thread, or like its parent none. The agent is then in whichever of these branches had the latest request.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress

from trimtab.sessions.session import Session
from trimtab.store.conversations import ConversationIndex, ConversationSummary
from trimtab.store.database import StoreError
from trimtab.store.records import Profile

SessionFinder = Callable[[str], Session | None]


def is_branch(profile: Profile, summaries: Mapping[str, ConversationSummary]) -> bool:
    parent = summaries.get(profile.parent_id or "")
    return parent is not None and parent.profile.thread == profile.thread


def later_branch(session: Session, index: ConversationIndex, find: SessionFinder) -> str | None:
    """The id of the branch that the agent is in, unless that is this session."""
    latest = session
    with suppress(StoreError):  # The session's page reports a failing store.
        for branch in filter(None, map(find, _branches_used_since(session, index, find))):
            # A side request, such as for a title, has the agent's thread and history but none of its tools.
            if branch.profile.has_tools >= session.profile.has_tools and _last_used(branch) > _last_used(latest):
                latest = branch
    return None if latest is session else latest.id


def _branches_used_since(session: Session, index: ConversationIndex, find: SessionFinder) -> list[str]:
    recent = [summary for summary in index.summaries(_last_used(session)) if summary.profile.thread == session.thread]
    if all(summary.id == session.id for summary in recent):
        return []
    family, ancestor = {session.id}, find(session.profile.parent_id) if session.profile.parent_id else None
    while ancestor and ancestor.thread == session.thread and ancestor.id not in family:
        family.add(ancestor.id)
        ancestor = find(ancestor.profile.parent_id) if ancestor.profile.parent_id else None
    while children := {summary.id for summary in recent if summary.profile.parent_id in family} - family:
        family |= children
    return [summary.id for summary in recent if summary.id in family and summary.id != session.id]


def _last_used(session: Session) -> float:
    """The store's own time of a session also moves with an edit, which says nothing of where the agent is."""
    log, path = session.log, session.client_history.path
    last_request = log.requests[-1].request.time if log.requests else None
    return max(last_request or 0, (log.messages[path[-1].origin].time or 0) if path else 0)
