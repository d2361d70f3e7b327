"""Digests of a message that stay the same when a client writes it out anew, as after a change of model."""

import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from trimtab.context.message import Call, Message, Opaque, Role, Text

PHRASE_WORDS = 4
SAMPLE_PHRASES = 10
MIN_PHRASES = 4  # A text with fewer may stand in any conversation.
SAMPLED_CHARS = 1000  # A client that retells a history cuts long results short, but keeps this much.
SEARCHED_CHARS = 50_000
ALIKE_SHARE = 0.6
REPLY_END_CHARS = 80
UNIQUE_ID_CHARS = 16

_DATE_WORD = (
    r"\d+(?:st|nd|rd|th)?|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?|mon|tue|wed|thu|fri|sat|sun"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day|[ap]m"
)
_DATE = re.compile(rf"(?:(?:(?<![a-z])(?:{_DATE_WORD})(?![a-z])|\d+)[\W_]*+)+")
_WORD = re.compile(r"[a-z0]+|[^\W\d_]")  # In a script without spaces, each character counts as a word.
_NUMBERED_ID = re.compile(r"[A-Za-z]*\d{0,4}")


class CallId(NamedTuple):
    """A call's id without its punctuation, which clients replace with what the next provider accepts."""

    length: int
    digest: str
    is_unique: bool  # Some models only number their calls.

    @classmethod
    def of(cls, call_id: str) -> "CallId":
        bare = bare_id(call_id)
        return cls(len(bare), digest(bare), len(bare) >= UNIQUE_ID_CHARS and not _NUMBERED_ID.fullmatch(bare))

    def fits(self, call_id: str) -> bool:
        """A client may also append to an id."""
        bare = bare_id(call_id)
        return digest(bare[: self.length] if self.is_unique else bare) == self.digest


class Passage(NamedTuple):
    """A text that a client may put, word for word, inside a longer one of its own."""

    length: int  # White space does not count.
    digest: str

    @classmethod
    def of(cls, text: str) -> "Passage":
        return cls(len("".join(text.split())), digest(text))

    def place_in(self, text: str) -> slice | None:
        words = list(re.finditer(r"\S+", text))
        joined, offsets = "".join(word[0] for word in words), [0, *accumulate(len(word[0]) for word in words)]
        ends = {offset: word.end() for offset, word in zip(offsets[1:], words, strict=True)}
        for start, word in zip(offsets, words, strict=False):
            if (stop := start + self.length) in ends and digest(joined[start:stop]) == self.digest:
                return slice(word.start(), ends[stop])
        return None


def digest(text: str, size_bytes: int = 6) -> str:
    """White space does not count."""
    data = "".join(text.split()).encode(errors="surrogatepass")
    return hashlib.blake2b(data, digest_size=size_bytes).hexdigest()


def bare_id(call_id: str) -> str:
    return "".join(filter(str.isalnum, call_id))


def parts_of(message: Message) -> list[str]:
    """One API joins a person's texts into one message where another keeps them apart, so each stands for itself."""
    texts = [block.text for block in message.blocks if isinstance(block, Text) and block.text.strip()]
    if not texts:
        return [json.dumps([block.raw for block in message.blocks if isinstance(block, Opaque)], sort_keys=True)]
    return texts if message.role is Role.USER else [message.text]


def calls_digest(calls: Iterable[Call]) -> str:
    return digest("\0".join(f"{call.name.lower()} {_canonical(call.arguments)}" for call in calls))


def landmark(message: Message) -> str:
    """How a message is known as another's neighbour. For a new model, a reply's reasoning may join its text."""
    if message.calls:
        return calls_digest(message.calls)
    text = "".join(parts_of(message)[-1].split())
    return digest(text[-REPLY_END_CHARS:] if message.role is Role.ASSISTANT else text)


def phrases(text: str) -> frozenset[str]:
    """Short digests of each run of a few words. All dates, times and numbers count as the same word."""
    words = _WORD.findall(_DATE.sub(" 0 ", text[:SEARCHED_CHARS].lower()))
    starts = range(max(len(words) - PHRASE_WORDS, 0) + 1) if words else ()
    return frozenset(digest("-".join(words[at : at + PHRASE_WORDS]), 3) for at in starts)


def sample(text: str) -> tuple[str, ...]:
    return tuple(sorted(phrases(text[:SAMPLED_CHARS]))[:SAMPLE_PHRASES])


def likeness(sampled: tuple[str, ...], others: frozenset[str]) -> float:
    """The share of a sampled text that another text, with the phrases `others`, holds."""
    return len(others.intersection(sampled)) / len(sampled) if sampled else 0


def _canonical(arguments: str) -> str:
    with suppress(ValueError, RecursionError):
        return json.dumps(json.loads(arguments or "{}", parse_int=float), sort_keys=True)
    return arguments
