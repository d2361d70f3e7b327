"""What the three adapters share.

One agent object serves many conversations at once, so an adapter holds no history of its own. Each model call brings
its whole history, and the engine finds the conversation that it continues, as it does behind the proxy.
"""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from trimtab.context.usage import Usage
from trimtab.conversations.exchange import Exchange
from trimtab.formats.wire.content import Object
from trimtab.formats.wire.dialect import Dialect, tool_name
from trimtab.formats.wire.replies import Reply
from trimtab.hosts.library.messages import plain_messages
from trimtab.hosts.library.service import library_service
from trimtab.hosts.library.trimmer import SavingsEstimate
from trimtab.models.facts import ModelFacts
from trimtab.sessions.facts import Caller
from trimtab.sessions.session import Session
from trimtab.tools.definitions import CONTEXT_TOOLS, RESTORE_TOOL, run_tool
from trimtab.tools.images import restored_images

TOOL_NAMES = frozenset(tool.name for tool in CONTEXT_TOOLS)
MAX_REMEMBERED_CALLS = 10_000
UNKNOWN_CALLER = "trimtab cannot tell which conversation this call comes from. Call the tool once more."


class ToolAnswer(NamedTuple):
    text: str
    images: list[Object]  # Each is the part that stood for the image in the request.


@dataclass
class WaitingCall:
    """Some local servers number their tool calls, so several conversations can wait on the same id."""

    session_id: str | None  # None means that several do.
    count: int = 0


class Adapter:
    """`window` is the tokens that a prompt may hold. `store` is a file or a `postgresql://` address.

    Any other keyword is a setting, such as `soft_limit`.
    """

    framework: ClassVar[str]

    def __init__(
        self, *, window: int | None = None, store: str | os.PathLike[str] | None = None, **settings: object
    ) -> None:
        if window is not None and window <= 0:
            raise ValueError(f"window must be above 0, not {window}")
        self._conversations, self._window = library_service(store, settings).of(), window
        self._waiting: OrderedDict[str, WaitingCall] = OrderedDict()  # The keys are call ids, the oldest first.
        self._last_session_id: str | None = None
        self._lock = threading.Lock()

    def savings(self, thread: str | None = None) -> SavingsEstimate:
        """What pruning has saved in the conversation of this thread, or else in the one that was active last."""
        with self._conversations.working():
            return SavingsEstimate.of(self._session(None if thread else self._last_session_id, thread))

    def begin(self, dialect: Dialect, body: Object, thread: str | None = None) -> "ModelCall":
        body = body | {dialect.history_key: plain_messages(dialect.items(body))}
        has_tool = any(tool_name(tool) == RESTORE_TOOL for tool in dialect.tools(body))
        caller = Caller(
            self.framework,
            thread,
            restore_tool=RESTORE_TOOL if has_tool else None,
            model_facts=ModelFacts(window_tokens=self._window),
        )
        return ModelCall(self, body, Exchange(self._conversations, dialect, body, caller).begin(time.time()))

    def remember(self, session_id: str, call_ids: Iterable[str]) -> None:
        """Note which conversation made these tool calls, so that a restore tool reads that one and no other."""
        with self._lock:
            self._last_session_id = session_id
            for call_id in call_ids:
                waiting = self._waiting.setdefault(call_id, WaitingCall(session_id))
                waiting.count += 1
                if waiting.session_id != session_id:
                    waiting.session_id = None
            while len(self._waiting) > MAX_REMEMBERED_CALLS:
                self._waiting.popitem(last=False)

    def run_tool(
        self, name: str, arguments: Mapping[str, object], call_id: str | None, thread: str | None = None
    ) -> ToolAnswer:
        session_id = self._take_caller(call_id or "")
        with self._conversations.working():
            session = self._session(session_id, thread)
            if session is None:
                return ToolAnswer(UNKNOWN_CALLER, [])
            return ToolAnswer(run_tool(session, name, arguments), restored_images(session, name, arguments))

    def _take_caller(self, call_id: str) -> str | None:
        with self._lock:
            if (waiting := self._waiting.get(call_id)) is None:
                return None
            waiting.count -= 1
            if waiting.count == 0:
                del self._waiting[call_id]
            return waiting.session_id

    def _session(self, session_id: str | None, thread: str | None) -> Session | None:
        conversations = self._conversations
        if session_id:
            return conversations.session(session_id)
        return next(iter(conversations.load(conversations.index.of_thread(thread, 1))), None) if thread else None


class ModelCall:
    """Send `pruned`. After an error, send it again while `should_retry` says so. After a reply, call `finish`."""

    def __init__(self, adapter: Adapter, request: Object, exchange: Exchange) -> None:
        self._adapter, self.request, self._exchange = adapter, request, exchange
        self._sent_at = time.time()

    @property
    def pruned(self) -> Object:
        return self._exchange.body or self.request

    def should_retry(self, error: Exception) -> bool:
        """Every framework passes on the status and the text of the provider's refusal."""
        status = getattr(error, "status_code", None)
        return isinstance(status, int) and self._exchange.refused(
            time.time(), status, str(error).encode(errors="replace")
        )

    def finish(self, usage: Usage | None, calls: Iterable[tuple[str, str]]) -> None:
        """`calls` are the id and the tool's name of each call in the reply."""
        self._exchange.finish(time.time(), Reply(usage=usage), self._sent_at)
        if session := self._exchange.session:
            self._adapter.remember(session.id, [call_id for call_id, tool in calls if tool in TOOL_NAMES])
