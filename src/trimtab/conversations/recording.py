"""Logging a request that the provider has accepted, with its usage and its reply."""

from msgspec import structs

from trimtab.billing.rows import total_of
from trimtab.context.entries import Measurement, Request
from trimtab.context.log import Log
from trimtab.context.message import Call
from trimtab.context.usage import Usage
from trimtab.conversations.describing import Incoming, upstream_memory
from trimtab.conversations.intake import PROMPT_ORIGIN, Intake
from trimtab.conversations.metering import record_reading
from trimtab.formats.wire.replies import Reply
from trimtab.pruning.accounting.prompt_size import prompt_size
from trimtab.quota.readings import Metered
from trimtab.sessions.session import Session
from trimtab.store.records import RequestRecord

TOOL_NAMES = ("context_restore", "context_search")
OUTGROWING_SHARE = 0.8
OUTGROWS = "The agent's own history is outgrowing the window: compact it under trimtab before you resume without."


class Recorder:
    def __init__(
        self,
        session: Session,
        incoming: Incoming,
        request_id: str,
        tip: bytes,
        marks: tuple[str, ...],
        metered: Metered | None,
        now: float,
    ) -> None:
        """`tip` is the node that the reply follows."""
        self._session, self._incoming, self._tip, self._metered = session, incoming, tip, metered
        self._accepted_tokens = session.accepted_tokens  # This is as it stood before the request.
        listed = (sent.request.tools for sent in reversed(session.log.requests) if sent.request.tools)
        self._request = Request(
            id=request_id,
            time=now,
            model=incoming.model,
            provider="self-hosted" if incoming.caller.model_facts.is_self_hosted else None,
            tools_tokens=sum(tool.tokens for tool in incoming.tools if tool.name not in session.profile.hidden_tools),
            tools=() if incoming.tools == next(listed, ()) else incoming.tools,
            marks=marks,
            subscription=metered.subscription if metered else None,
            cache_ttl_s=session.facts.model_facts.cache_ttl_s,
        )
        session.extend([self._request])

    def finish(self, now: float, reply: Reply) -> None:
        session, usage = self._session, reply.usage or Usage()
        paid = structs.replace(self._request, usage=reply.usage)
        cost = total_of([paid], session.prices).cost
        record_reading(session, self._metered, paid.time or now, paid)
        dialect, body = self._incoming.dialect, self._incoming.body
        reply_id = (dialect.server_history(body) if body.get("conversation") else reply.id) or ""
        counts = usage.paid_input, usage.cache_read, usage.output
        session.storage.unsaved_requests.append(
            RequestRecord(
                self._request.id,
                self._request.time or now,
                self._request.model or "",
                reply.usage is None and reply.message is None,
                *counts,
                cost.usd,
                reply_id,
            )
        )
        if reply.usage:
            session.extend([Measurement(self._request.id, usage)])
        written_to: Log | None = None

        def log_reply() -> None:
            nonlocal written_to
            # Unless the session has started over, it still holds all of this.
            if session.log is written_to or session.storage.is_forgotten:
                return
            written_to = session.log
            summed = session.profile.cost + cost
            session.describe(cost_usd=summed.usd, guessed_usd=summed.guessed_usd, unpriced_calls=summed.unpriced_calls)
            if reply.message and session.client_history.tip == self._tip:
                Intake(session, now).add_reply(reply.message)
                session.describe(is_recalling=any(map(_calls_trimtab, reply.message.calls)))
            self._correct_window(usage)

        session.save_despite_races(log_reply)
        if outgrows_window(session):
            session.report("history_outgrows")
        else:
            session.resolve("history_outgrows")

    def share_size(self, usage: Usage) -> None:
        upstream_memory(self._session, self._incoming).note_accepted(usage.prompt, self._accepted_tokens)

    def _correct_window(self, usage: Usage) -> None:
        """A provider that now takes more than it once refused has raised its limit."""
        learned = self._session.facts.model_facts
        if any(
            usage.prompt > limit for limit in (learned.refused_above_tokens, learned.refused_window_tokens) if limit
        ):
            self._session.learn(refused_above_tokens=None, refused_window_tokens=None)
            upstream_memory(self._session, self._incoming).forget_window()


def outgrows_window(session: Session) -> bool:
    """The client hears only the pruned usage, so nothing else tells it when its own history no longer fits."""
    window, log = session.model.window_tokens, session.log
    if not window or not log.changes:
        return False
    size, prompt = prompt_size(log), log.surface.current(PROMPT_ORIGIN)
    own_tokens = sum(log.messages[node.origin].tokens for node in session.client_history.path)
    hidden_tokens = (own_tokens + (prompt.tokens if prompt else 0) - log.surface.tokens) * size.scale
    return hidden_tokens > 0 and size.used_tokens + hidden_tokens > OUTGROWING_SHARE * window


def only_calls_agent(reply: Reply) -> bool:
    """Whether the reply has calls, and none of trimtab's tools. Those look for their call in the store."""
    calls = reply.message.calls if reply.message else ()
    return bool(calls) and not any(map(_calls_trimtab, calls))


def _calls_trimtab(call: Call) -> bool:
    return any(name in call.name or name in call.arguments for name in TOOL_NAMES)
