"""Keeping a conversation's profile up to date with what each request shows of its client, model and tools."""

import hashlib
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from msgspec import structs

from trimtab.analysis.title import first_prompt
from trimtab.context.check import HostCapabilities
from trimtab.context.entries import ToolDefinition
from trimtab.context.families import binds_reasoning, can_drop_reasoning
from trimtab.context.prices import LimitSource
from trimtab.conversations.upstreams import LEARNED_LIFETIME_S, UpstreamMemory
from trimtab.formats.wire.content import Object, string
from trimtab.formats.wire.dialect import Dialect, output_limit
from trimtab.formats.wire.history import History
from trimtab.models.facts import AHEAD_OF_REASONING
from trimtab.sessions.facts import Caller
from trimtab.sessions.session import Session
from trimtab.store.database import StoreError

# Each request states these facts anew. The others were learned, and stay with the conversation.
STATED_FACTS = ("upstream", "window_tokens", "compacts_at_tokens", "server_window_tokens", "is_self_hosted")


@dataclass(frozen=True)
class Incoming:
    """One request as the client sent it."""

    dialect: Dialect
    body: Object
    caller: Caller
    history: History
    tools: tuple[ToolDefinition, ...]

    @property
    def model(self) -> str | None:
        return self.caller.model or string(self.body, "model") or None


def with_model_rules(session: Session, capabilities: HostCapabilities) -> HostCapabilities:
    """The capabilities with what the session's model allows to be done to its reasoning."""
    name = session.settings.model_behind(session.profile.model) or ""
    binds = binds_reasoning(name) or AHEAD_OF_REASONING in session.profile.model_facts.refused_changes
    return replace(capabilities, binds_reasoning=binds, can_drop_reasoning=can_drop_reasoning(name))


def describe(session: Session, request: Incoming) -> None:
    caller, known = request.caller, session.profile
    learned, stated = known.model_facts, caller.model_facts
    is_same = (known.model, learned.upstream, learned.window_tokens) == (
        request.model,
        stated.upstream,
        stated.window_tokens,
    )
    if not is_same or not session.log.entries:
        learned = structs.replace(
            upstream_memory(session, request).facts(),
            compacted_at_tokens=_shared_compaction(session, request),
            meter=learned.meter if learned.upstream == stated.upstream else None,  # One meter covers all its models.
        )
    redactor = session.edit_state.redactor
    title = known.first_prompt or first_prompt(map(redactor.message, request.history.messages))
    session.facts.cache = caller.cache
    session.describe(
        agent=caller.agent,
        thread=caller.thread,
        run=caller.run,
        project=caller.project and redactor.text(caller.project),
        program=caller.program,
        model=request.model,
        first_prompt=title,
        has_tools=known.has_tools or bool(request.tools),
        restore_tool=caller.restore_tool,
        is_recalling=False,
        group=known.group if session.log.entries else _group(session),
        model_facts=structs.replace(
            learned,
            **{name: getattr(stated, name) for name in STATED_FACTS},
            output_tokens=output_limit(request.body) or 0,
            cache_ttl_s=request.dialect.cache_ttl_s(request.body),
        ),
    )


def upstream_memory(session: Session, request: Incoming) -> UpstreamMemory:
    stated = request.caller.model_facts
    return UpstreamMemory(session.store, session.key.owner, request.model, stated.upstream, stated.window_tokens)


def share_compaction(session: Session, request: Incoming) -> None:
    model, learned = session.model, session.profile.model_facts
    if model.compaction_source is LimitSource.COMPACTION and model.compacts_at_tokens != learned.compacted_at_tokens:
        session.learn(compacted_at_tokens=model.compacts_at_tokens)
        if request.caller.agent:
            with suppress(StoreError):  # The next conversation then learns it anew.
                name = _compaction_name(session, request)
                session.store.set_owner_value(session.key.owner, name, model.compacts_at_tokens)


def _shared_compaction(session: Session, request: Incoming) -> int | None:
    with suppress(StoreError):
        name, since = _compaction_name(session, request), time.time() - LEARNED_LIFETIME_S
        tokens: int | None = session.store.owner_value(session.key.owner, name, int | None, since)
        return tokens
    return None


def _compaction_name(session: Session, request: Incoming) -> str:
    """What the client states is part of the name, so that a change of its settings starts the learning again."""
    caller = request.caller
    project = caller.project and session.edit_state.redactor.text(caller.project)
    return f"compaction of {caller.agent} on {request.model} in {project} given {caller.model_facts.compacts_at_tokens}"


def _group(session: Session) -> str | None:
    """A stable hash puts a conversation into the holdout. A thread's subagents go with it."""
    if not session.settings.holdout_share:
        return None
    name = (session.thread or session.id).partition("/")[0]
    draw = int.from_bytes(hashlib.sha256(name.encode(errors="surrogatepass")).digest()[:4]) / 2**32
    return "held_out" if draw < session.settings.holdout_share else "pruned"
