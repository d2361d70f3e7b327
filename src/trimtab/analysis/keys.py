"""Strings that look like keys, so that the page can offer to redact them. It is a hint, and misses many secrets."""

import re
from itertools import islice

from trimtab.context.calls import argument_text
from trimtab.context.log import Log
from trimtab.context.message import Message

MIN_DISTINCT_CHARS = 10  # A string with fewer is a filler from documentation, such as sk-xxxxxxxx.

# Each pattern starts with a literal, which lets the regular expression engine skip through a text quickly.
_ISSUED_KEYS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"sk[-_][\w-]{20,300}",  # Anthropic, OpenAI, DeepSeek and Stripe
        r"gh[pousr]_\w{30,255}",
        r"github_pat_\w{40,255}",
        r"glpat-[\w-]{20,100}",
        r"xox[abprs]-[\w-]{20,200}",  # Slack
        r"A[KS]IA[A-Z0-9]{16}\b",  # AWS
        r"AIza[\w-]{35}",  # Google
        r"hf_[A-Za-z0-9]{30,60}",
        r"npm_[A-Za-z0-9]{36}",
        r"eyJ[\w-]{10,1000}+\.eyJ[\w-]{10,4000}+\.[\w-]{20,1000}",  # A JSON web token
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]{40,10000}+-----END [A-Z ]{0,20}PRIVATE KEY-----",
    )
]
_ASSIGNED_SECRETS = [
    re.compile(rf"""{name}["']? ?[=:] ?["']?([\w+/=-]{{16,300}}+)(?![.(])""", re.ASCII)
    for name in ("KEY", "TOKEN", "SECRET", "PASSWORD", "api_key", "apiKey", "secret", "password")
]
_OTHER_SECRETS = [re.compile(r"Bearer ([\w.+/=-]{20,2000})"), re.compile(r"://[^\s:/@]{1,100}+:([^\s/@]{10,200}+)@")]


class KeyFinder:
    """Follows a log as it grows, and searches each version of a message once."""

    def __init__(self, log: Log) -> None:
        self._log, self._searched_count = log, 0
        self._holders: dict[str, dict[str, None]] = {}

    def holders(self) -> dict[str, list[str]]:
        """For each key, the origins of the messages that hold it."""
        for message in islice(self._log.messages.values(), self._searched_count, None):
            for key in _keys_of(message):
                self._holders.setdefault(key, {})[message.origin] = None
        self._searched_count = len(self._log.messages)
        return {key: list(origins) for key, origins in self._holders.items()}


def likely_keys(text: str) -> list[str]:
    issued = [
        match[0]
        for pattern in _ISSUED_KEYS
        for match in pattern.finditer(text)
        if not text[match.start() - 1 : match.start()].isalnum()  # The word "task-..." holds no key.
    ]
    named = [match[1] for pattern in (*_ASSIGNED_SECRETS, *_OTHER_SECRETS) for match in pattern.finditer(text)]
    return [key for key in dict.fromkeys(issued + named) if _looks_random(key)]


def _keys_of(message: Message) -> list[str]:
    return likely_keys("\n".join([message.text, message.reasoning, *map(argument_text, message.calls)]))


def _looks_random(key: str) -> bool:
    has_digit_and_letter = any(map(str.isdigit, key)) and any(map(str.isalpha, key))
    return has_digit_and_letter and len(set(key)) >= MIN_DISTINCT_CHARS and "EXAMPLE" not in key
