"""A caller's messages as plain JSON values."""

from collections.abc import Mapping
from typing import Any

import msgspec

from trimtab.formats.wire.history import TooDeep

# A framework's own messages have no `role`, so they would come back as dicts that no provider takes.
ADAPTERS = {"langchain_core": "trimtab.langchain", "pydantic_ai": "trimtab.pydantic_ai"}


def plain_messages(messages: Any) -> list[dict[str, Any]]:
    """They are copies, because the caller may change its dicts while trimtab keeps them to compare with the next."""
    if isinstance(messages, str | bytes | Mapping):
        raise TypeError(f"messages must be a list of dicts, not a {type(messages).__name__}")
    messages = list(messages)
    for kind in set(map(type, messages)):
        if adapter := next(
            filter(None, (ADAPTERS.get(base.__module__.partition(".")[0]) for base in kind.__mro__)), None
        ):
            raise TypeError(f"Trimmer cannot read a {kind.__name__}: use the adapter in {adapter}")
    try:
        copy: list[Any] = msgspec.to_builtins(messages, enc_hook=_from_sdk)
    except RecursionError:
        raise TooDeep from None
    for number, message in enumerate(copy):
        if not isinstance(message, dict):
            raise TypeError(f"message {number} is a {type(messages[number]).__name__}, and not a dict")
        if message.get("type") in ("human", "ai") and "role" not in message:
            raise TypeError(f"message {number} is LangChain's and has no role: use the adapter in trimtab.langchain")
    return copy


def _from_sdk(value: Any) -> Any:
    """Loops often append the objects that the official SDKs return."""
    if not hasattr(value, "model_dump"):
        raise TypeError(f"a message holds a {type(value).__name__}, which is not JSON")
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
