"""One request of a client that resends its history, from the body that came in to the reply."""

from contextlib import closing
from dataclasses import dataclass

from msgspec import structs

from trimtab.context.check import HostCapabilities
from trimtab.context.log import Measurement, Request
from trimtab.context.message import Call, Source
from trimtab.context.prices import CachePrices
from trimtab.context.tokens import estimate_tokens
from trimtab.formats.wire.content import Json, Object, as_text, string
from trimtab.formats.wire.dialect import Dialect, output_limit
from trimtab.formats.wire.replies import Reply
from trimtab.formats.wire.writer import Writer
from trimtab.models.facts import ModelFacts
from trimtab.sessions.conversation import Conversation
from trimtab.sessions.conversations import Conversations
from trimtab.sessions.text_compaction import as_edited, is_retelling, retold
from trimtab.store.conversations import ConversationStore
from trimtab.store.sessions import Superseded

FIRST_PROMPT_CHARS = 200
MAX_RACES = 5  # lost in a row to another process that serves the same conversation


@dataclass(frozen=True)
class Caller:
    """What a host knows about a request beyond its body."""

    agent: str = ""
    thread: str | None = None
    parent_thread: str | None = None
    run: str = ""
    project: str | None = None
    restore_tool: str | None = None
    window_tokens: int | None = None  # what a prompt may hold, where the client itself shows that
    compacts_at_tokens: int | None = None  # the prompt size at which the client compacts its history
    cache: CachePrices | None = None


class Turn:
    """Call `prepare` or `preview`. Then, as the provider answers: `accepted` and `finish`, or `withdraw` and `refused`.

    Wherever a body is returned, None means the client's own, byte for byte.
    """

    def __init__(self, conversations: Conversations, dialect: Dialect, body: Object, caller: Caller) -> None:
        self._conversations, self._dialect, self._body, self._caller = conversations, dialect, body, caller
        items = dialect.items(body)
        head_size = dialect.head_size(items)
        self._head = items[:head_size]
        self._model = string(body, "model") or None
        tools = dialect.tools(body)
        self._tools_tokens = estimate_tokens(as_text(tools)) if tools else 0
        self.history = conversations.read(dialect, items[head_size:])
        self.conversation: Conversation | None = None  # None for a request that is no step of one
        self.request: int | None = None  # its index in the log, once it is accepted
        self._tip: bytes | None = None  # the node that its reply follows

    def prepare(self, now: float) -> Object | None:
        """Log the history, make the changes that are due, and return the body to send."""
        if not self.history:
            return None
        if earlier := self._dialect.server_history(self._body):
            self._watch(earlier, now)
            return None
        if is_retelling(self.history.messages) and not self._tools_tokens:
            return self._retold()
        if output_limit(self._body) in (0, 1) and (warmed := self._warmed()):
            self.conversation = warmed
            return self.preview(now)
        for _ in range(MAX_RACES):
            self.conversation = conversation = self._conversations.place(self.history, self._caller.thread)
            self._take_in(conversation, now)
            self._conversations.keep(conversation)
            try:
                conversation.step(now)
            except Superseded:
                conversation.start_over()
                continue
            if conversation.client_history.tip == self.history.nodes[-1]:
                self._tip = conversation.client_history.tip
                return self.written()
        raise Superseded

    def preview(self, now: float) -> Object | None:
        """The body with the changes that it inherits, for a request that is no step. Nothing is logged."""
        source = self._conversations.source(self.history, self._caller.thread) if self.history else None
        if source is None or not (source.log.changes or source.edit_state.edits):
            return None
        with closing(ConversationStore(None)) as store:
            scratch = Conversation(source.key, source.settings, store)
            self._conversations.fork(source, self.history, self._caller.thread, scratch)
            self._take_in(scratch, now)
            scratch.apply_edits(now)
        return self._written(scratch)

    def written(self) -> Object | None:
        assert self.conversation
        return self._written(self.conversation)

    def withdraw(self, now: float) -> bool:
        """After a refusal, take back new pruning. If there was any, send what is `written` now."""
        conversation = self.conversation
        if (
            conversation is None
            or conversation.client_history.tip != self._tip
            or not conversation.capabilities.writable
        ):
            return False
        try:
            return conversation.withdraw_pruning(now)
        except Superseded:
            conversation.start_over()
            return False

    def refused_pruning(self, error: str) -> None:
        """The provider took the request once the new pruning was out of it."""
        assert self.conversation
        self.conversation.rest()
        self.conversation.report("provider_refused", error)

    def refused(self, error: str) -> None:
        if self.conversation and self.conversation.has_unaccepted_edit():
            self.conversation.report("edit_refused", error)

    def accepted(self, now: float) -> None:
        """A request that failed is not logged: the model never saw it, and no cache holds it."""
        if self.conversation:
            self.request = len(self.conversation.log.requests)
            self.conversation.hold(
                [
                    Request(
                        time=now,
                        cache_ttl_s=self._dialect.cache_ttl_s(self._body),
                        model=self._model,
                        tools_tokens=self._tools_tokens,
                    )
                ]
            )
            self.conversation.resolve("edit_refused")

    def finish(self, now: float, reply: Reply) -> None:
        if not (conversation := self.conversation):
            return
        if reply.usage and self.request is not None and self.request < len(conversation.log.requests):
            conversation.hold([Measurement(self.request, reply.usage)])
            if (cost := conversation.model.cost_usd(reply.usage)) is not None:
                total = cost + (conversation.profile.cost_usd or 0)
                conversation.describe(structs.replace(conversation.profile, cost_usd=total))
        if reply.message and conversation.client_history.tip == self._tip:
            conversation.add_reply(reply.message, now)
            is_recalling = any(_recalls(call) for call in reply.message.calls)
            conversation.describe(structs.replace(conversation.profile, is_recalling=is_recalling))
            if not self._body.get("conversation"):
                conversation.reply_id = reply.id
        conversation.watch_growth()
        try:
            conversation.save()
        except Superseded:
            conversation.start_over()

    def _warmed(self) -> Conversation | None:
        """Some clients repeat their last request for one token, to keep the cache warm."""
        source = self._conversations.source(self.history, self._caller.thread)
        is_repeat = source and [link.node for link in source.client_history.path[-2:-1]] == self.history.nodes[-1:]
        return source if is_repeat else None

    def _retold(self) -> Object | None:
        messages = [structs.replace(m, id=str(at), origin=str(at)) for at, m in enumerate(self.history.messages)]
        shown = list(messages)
        for held in retold(self._conversations, "\n".join(message.text for message in messages), self._caller.thread):
            for at, message in enumerate(shown):
                if (text := as_edited(message.text, held)) != message.text:
                    shown[at] = message.with_text(text, id="edited")
        items = Writer().write(shown, messages, self.history)
        return None if items is None else self._with_items(items)

    def _take_in(self, conversation: Conversation, now: float) -> None:
        binds = self._dialect.binds_reasoning(self._model or "")
        conversation.capabilities = HostCapabilities(restore_tool=self._caller.restore_tool, binds_reasoning=binds)
        self._describe(conversation)
        conversation.resolve("server_history")
        prompt = self._dialect.prompt(self._body)
        if not conversation.log.entries:
            conversation.set_prompt(prompt, now)
        conversation.receive(self.history, now)
        conversation.set_prompt(prompt, now)

    def _watch(self, earlier: str, now: float) -> None:
        """The provider holds the history, so the session only shows what passes."""
        known = (held for held in self._conversations.resident if held.reply_id == earlier)
        self.conversation = conversation = next(known, None) or self._conversations.start()
        conversation.refresh()
        conversation.capabilities, conversation.reply_id = HostCapabilities(writable=False), earlier
        self._describe(conversation)
        for message in self.history.messages:
            conversation.append(message, now)
        conversation.report("server_history")
        self._conversations.keep(conversation)
        self._tip = conversation.client_history.tip

    def _describe(self, conversation: Conversation) -> None:
        caller, facts, known = self._caller, conversation.facts, conversation.profile
        facts.model, facts.window_tokens, facts.cache = self._model, caller.window_tokens, caller.cache
        facts.compacts_at_tokens = caller.compacts_at_tokens
        facts.learned = ModelFacts(
            output_tokens=output_limit(self._body) or 0, cache_ttl_s=self._dialect.cache_ttl_s(self._body)
        )
        typed = (message.text for message in self.history.messages if message.source is Source.PERSON)
        parent_id = known.parent_id
        if caller.parent_thread and not conversation.log.entries:
            parents = self._conversations.stored(conversation.store.of_thread, caller.parent_thread)
            parent_id = next((parent.id for parent in parents if parent.profile.has_tools), None)
        conversation.describe(
            structs.replace(
                known,
                agent=caller.agent,
                thread=caller.thread,
                run=caller.run,
                parent_id=parent_id,
                project=caller.project,
                model=self._model,
                first_prompt=known.first_prompt or next(typed, "")[:FIRST_PROMPT_CHARS],
                has_tools=known.has_tools or bool(self._tools_tokens),
                restore_tool=caller.restore_tool,
                is_recalling=False,
            )
        )

    def _written(self, conversation: Conversation) -> Object | None:
        body, override = self._body, conversation.edit_state.prompt_override
        if (items := conversation.written(self.history)) is not None:
            body = self._with_items(items)
            if replies := conversation.replies_before_changes():
                body = self._dialect.with_cache_point(body, replies)
        body = body if override is None else self._dialect.with_prompt(body, override)
        return None if body is self._body else body

    def _with_items(self, items: list[Json]) -> Object:
        return self._body | {self._dialect.history_key: [*self._head, *items]}


def _recalls(call: Call) -> bool:
    return any(name in call.name or name in call.arguments for name in ("context_restore", "context_search"))
