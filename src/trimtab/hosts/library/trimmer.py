"""Pruning for people who write their own agent loop."""

import logging
import os
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from trimtab.context.originals import restore
from trimtab.context.prices import CachePrices
from trimtab.context.usage import Usage
from trimtab.formats.wire import dialect_of, read_usage
from trimtab.formats.wire.replies import Reply
from trimtab.sessions.conversations import Conversations
from trimtab.sessions.turn import Caller, Turn
from trimtab.settings.loading import load
from trimtab.store.conversations import ConversationStore
from trimtab.tools.restore import in_view

HOST = "library"

logger = logging.getLogger("trimtab")


class Trimmer:
    """Prunes one conversation's history. It also follows the settings file and the `TRIMTAB_` variables.

    `model` gives the window and the cache's prices, unless `window` (the tokens that a prompt may hold) or `cache` do.
    `store` is a file that keeps the state across restarts. `restore_tool` is the name of your tool that calls
    `restore`, for the markers to mention.
    """

    def __init__(
        self,
        model: str | None = None,
        window: int | None = None,
        cache: CachePrices | None = None,
        *,
        store: str | os.PathLike[str] | None = None,
        restore_tool: str | None = None,
    ) -> None:
        if window is not None and window <= 0:
            raise ValueError(f"window must be above 0, not {window}")
        database = ConversationStore(None if store is None else Path(store).expanduser())
        self._conversations = Conversations(HOST, load(os.environ, warn=logger.warning), database)
        self._model, self._caller = model, Caller(restore_tool=restore_tool, window_tokens=window, cache=cache)
        self._last: Turn | None = None
        self._lock = threading.Lock()

    def trim(
        self,
        messages: Sequence[Mapping[str, Any]],
        now: float | None = None,
        last_prompt_tokens: int | None = None,
        last_usage: object = None,
    ) -> list[dict[str, Any]]:
        """Return what to send for the whole unpruned history, which stays untouched.

        It may have the shape of Chat Completions, Anthropic's Messages or Responses. `now` is in seconds.
        `last_usage` is the usage in the provider's reply to what the last call returned, as a dict or an SDK's object.
        Where only the prompt's size is known, cached tokens included, give `last_prompt_tokens` instead.
        """
        items, now = _copied(messages), time.time() if now is None else now
        dialect = dialect_of(items)
        usage = _usage(last_usage, last_prompt_tokens)
        with self._lock:
            if self._last and usage:
                self._last.finish(now, Reply(usage=usage))
            body = {"model": self._model, dialect.history_key: items}
            turn = Turn(self._conversations, dialect, body, self._caller)
            sent = turn.prepare(now) or body
            turn.accepted(now)
            turn.finish(now, Reply())
            if turn.conversation:
                self._last = turn
                if problem := turn.conversation.problems.get("store_unavailable"):
                    logger.warning("%s Nothing more is pruned until it works again.", problem)
        return _copied(sent[dialect.history_key])

    def restore(self, id: str) -> str:
        """The original text behind a marker's id; for a receipt, every original that it covers.

        Raises `KeyError` unless the id belongs to the history that `trim` saw last or, before any, to the store.
        """
        with self._lock:
            last = self._last and self._last.conversation
            for held in [last] if last else self._conversations.stored(self._conversations.store.with_marker, id):
                if (text := restore(id, in_view(held), held.log)) is not None:
                    return text
        raise KeyError(id)


def _usage(reported: object, prompt_tokens: int | None) -> Usage | None:
    if reported is None:
        return Usage(uncached=prompt_tokens) if prompt_tokens else None
    usage = read_usage(reported)
    if usage is None:
        raise ValueError("last_usage must be a reply's `usage`, with `input_tokens` or `prompt_tokens`")
    return usage


def _copied(messages: Any) -> list[dict[str, Any]]:
    """The caller may change its dicts later, and the last history is kept to compare the next one with."""
    if isinstance(messages, str | bytes | Mapping):
        raise TypeError(f"messages must be a list of dicts, not a {type(messages).__name__}")
    copy: list[dict[str, Any]] = msgspec.to_builtins(list(messages), enc_hook=_from_sdk)
    return copy


def _from_sdk(value: Any) -> Any:
    """Loops often append the objects that the official SDKs return."""
    if not hasattr(value, "model_dump"):
        raise TypeError(f"a message holds a {type(value).__name__}, which is not JSON")
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
