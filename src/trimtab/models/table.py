"""Finds a model's name in the table that genai-prices bundles.

Gateways and clouds respell names, and new models appear before any table lists them. So a name is looked up as it is
written, then by its words and numbers alone, and at last by the nearest relative in its family.
"""

import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# The makers of models, whose own entries are preferred to a reseller's.
MAKERS = ("anthropic", "openai", "deepseek", "google", "moonshotai", "zai", "zhipuai", "minimax", "mistral", "x-ai")
CLAUDE_SIZES = ("opus", "sonnet", "haiku", "fable")
FAMILIES = frozenset(
    {"claude", "gpt", "gemini", "gemma", "deepseek", "kimi", "glm", "qwen", "llama", "grok", "minimax"}
    | {"mistral", "codestral", "devstral"}
)
# Bedrock puts a region and a maker before the name, and a revision after it. Claude Code appends `[1m]`.
_DECORATION = re.compile(r"^(?:[a-z-]+\.)+(?=[a-z])|(?<=\d)-v\d(?::\d+)?$|-v\d:\d+$|\[\w+\]$|@.*$")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d{4,}")
_PART = re.compile(r"\d+[bk](?![a-z])|\d+|[a-z]+")  # A size such as `14b` or `32k` is a word, and no version.


class ListedModel(NamedTuple):
    provider: "Provider"
    info: "ModelInfo"
    is_guess: bool  # The table does not list this very model, and `info` describes a relative.


class _Name(NamedTuple):
    """A name without its spelling: `claude-3-5-haiku` and `claude-haiku-3.5` are equal."""

    family: str | None
    words: frozenset[str]
    version: tuple[int, ...]


@functools.lru_cache(maxsize=256)
def find_listed(name: str) -> ListedModel | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        return ListedModel(*get_snapshot().find_provider_model(_bare(name), None, None, None), is_guess=False)
    except LookupError:
        return next(_relatives(name), None)


@functools.lru_cache(maxsize=256)
def find_with_window(name: str) -> ListedModel | None:
    """The table lists some models without a window, and then the nearest relative that has one stands in."""
    listed = find_listed(name)
    if listed is None or listed.info.context_window:
        return listed
    return next((relative for relative in _relatives(name) if relative.info.context_window), None)


def _relatives(name: str) -> Iterator[ListedModel]:
    """The entries for the same model, and then those of its family, the nearest first."""
    wanted = _parse(name)
    related = [
        (listed, provider, info)
        for listed, provider, info in _entries()
        if listed == wanted or (wanted.family and listed.family == wanted.family)
    ]

    def nearness(entry: tuple[_Name, "Provider", "ModelInfo"]) -> tuple[object, ...]:
        listed, provider, _ = entry
        is_same, is_from_maker = listed == wanted, provider.id in MAKERS
        shared_words = len(listed.words & wanted.words)
        is_older = not wanted.version or listed.version <= wanted.version
        newness = listed.version if is_older else tuple(-number for number in listed.version)
        other_words = len(listed.words - wanted.words)
        return is_same, is_from_maker, shared_words, is_older, newness, -other_words

    for listed, provider, info in sorted(related, key=nearness, reverse=True):
        yield ListedModel(provider, info, is_guess=listed != wanted)


@functools.cache
def _entries() -> list[tuple[_Name, "Provider", "ModelInfo"]]:
    from genai_prices.data_snapshot import get_snapshot

    return [(_parse(info.id), provider, info) for provider in get_snapshot().providers for info in provider.models]


def _bare(name: str) -> str:
    return _DECORATION.sub("", name.lower().rpartition("/")[2])


def _parse(name: str) -> _Name:
    parts = _PART.findall(_DATE.sub("", _bare(name)[:200]))
    words = [part for part in parts if not part.isdigit() and part != "latest"]
    if any(size in words for size in CLAUDE_SIZES):
        words.append("claude")
    family = next((word for word in words if word in FAMILIES), None)
    return _Name(family, frozenset(words), tuple(int(part) for part in parts if part.isdigit()))
