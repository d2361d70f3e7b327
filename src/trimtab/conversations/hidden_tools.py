"""The tools that a person has chosen to hide in a project, and when a conversation starts to go without them."""

from collections.abc import Iterable
from contextlib import suppress

from trimtab.context.log import Log
from trimtab.context.message import Call, Opaque
from trimtab.formats.wire.content import as_text
from trimtab.models.facts import HIDDEN_TOOLS
from trimtab.sessions.session import Session
from trimtab.store.database import StoreError


def tools_to_hide(session: Session) -> frozenset[str]:
    """Those that a person has chosen for this session's agent and project. It raises `StoreError`."""
    return session.store.owner_value(session.key.owner, _choice_name(session), frozenset[str]) or frozenset()


def set_tools_hidden(session: Session, names: Iterable[str], hidden: bool) -> None:
    chosen = tools_to_hide(session).union(names) if hidden else tools_to_hide(session).difference(names)
    session.store.set_owner_value(session.key.owner, _choice_name(session), sorted(chosen))
    session.notify()


def choose_hidden_tools(session: Session, now: float) -> bool:
    """Say whether the set has changed. Hiding a tool loses the cache, so it waits until there is none to lose."""
    hidden, requests = session.profile.hidden_tools, session.log.requests
    if not session.profile.has_tools:
        return False
    is_cold = not requests or now - (requests[-1].request.time or now) > session.model.cache.ttl_s
    if not (is_cold or hidden):
        return False
    with suppress(StoreError):
        chosen = tools_to_hide(session) if is_cold else tools_to_hide(session) & hidden
        if HIDDEN_TOOLS in session.profile.model_facts.refused_changes:
            chosen = frozenset()
        session.describe(hidden_tools=chosen and chosen - _used_tools(session.log, chosen))
    return session.profile.hidden_tools != hidden


def _used_tools(log: Log, names: frozenset[str]) -> set[str]:
    """Providers refuse a history that calls a tool, or names one in a search's result, unless it is defined."""
    blocks = [block for message in log.messages.values() for block in message.blocks]
    references = "".join(as_text(block.raw) for block in blocks if type(block) is Opaque and "tool" in block.kind)
    return {block.name for block in blocks if type(block) is Call} | {one for one in names if f'"{one}"' in references}


def _choice_name(session: Session) -> str:
    profile = session.profile
    return f"hidden tools of {profile.agent} in {profile.project or profile.program or None}"
