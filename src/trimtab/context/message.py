import base64
import hashlib
from enum import StrEnum
from functools import cached_property
from typing import Any

from msgspec import Struct, structs

from trimtab.context.tokens import FRAMING_TOKENS, estimate_tokens


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


class Source(StrEnum):
    """Who wrote a message. The role does not say, since hosts send their own text under the user's role."""

    PROMPT = "prompt"  # the system prompt
    PERSON = "person"
    MODEL = "model"
    TOOL = "tool"
    INJECTED = "injected"  # the host's reminders, catalogues and environment notes
    SUMMARY = "summary"  # the host's compaction
    RECEIPT = "receipt"
    FOLD = "fold"
    PLACEHOLDER = "placeholder"  # the note that stands where a person deleted something
    QUOTE = "quote"  # other roles' content, fenced, for a host that only accepts it under the user role


# This is the `source_kind` of a user message in which a client sends the images of the results before it.
TOOL_IMAGES = "tool_images"


class Text(Struct, frozen=True, tag="text", gc=False):
    text: str


class Reasoning(Struct, frozen=True, tag="reasoning", gc=False):
    text: str


class Call(Struct, frozen=True, tag="call", gc=False):
    id: str
    name: str
    arguments: str  # These are as the model wrote them: usually JSON, but free text for some tools.


class Opaque(Struct, frozen=True, tag="opaque", omit_defaults=True):
    """An image, or a block of a type that trimtab does not know."""

    kind: str
    raw: Any = None
    tokens: int = 0


Block = Text | Reasoning | Call | Opaque


class Message(Struct, frozen=True, kw_only=True, dict=True, tag="message", omit_defaults=True):
    """One version of one message. A tool result is always a message of its own, whatever the wire does."""

    id: str  # This names the version, and is unique in its log.
    origin: str  # All versions of a message share it. It comes from `short_id`, since markers show it.
    role: Role
    source: Source
    blocks: tuple[Block, ...] = ()
    call_id: str | None = None  # Only a result has one.
    is_error: bool = False
    source_kind: str | None = None  # This is the host's own word for the source.
    quotes: tuple[str, ...] = ()  # These are the ids of the logged messages that a quote or a fold stands for.
    seq: int | None = None  # This is the host's number for the message, if it numbers them.
    turn: int | None = None
    step: int | None = None
    time: float | None = None  # Unix seconds
    raw: Any = None  # The host's JSON for the first version is kept, so that unknown fields pass through.

    @cached_property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if type(block) is Text)

    @property
    def reasoning(self) -> str:
        return "\n".join(block.text for block in self.blocks if type(block) is Reasoning)

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        return tuple(block for block in self.blocks if type(block) is Call)

    @cached_property
    def tokens(self) -> int:
        """An estimate from the text alone. `Log.sizes` gives the size in the provider's tokens."""
        return FRAMING_TOKENS + sum(map(block_tokens, self.blocks))

    @cached_property
    def has_reasoning(self) -> bool:
        """A reasoning block counts even where the provider leaves its text out."""
        return Reasoning in map(type, self.blocks)

    @cached_property
    def reasoning_tokens(self) -> int:
        """The part of `tokens` that is the text of its reasoning."""
        return sum(block_tokens(block) for block in self.blocks if type(block) is Reasoning)

    @cached_property
    def image_tokens(self) -> int:
        return sum(block.tokens for block in self.blocks if type(block) is Opaque and block.kind == "image")

    @property
    def is_from_tool(self) -> bool:
        return self.source is Source.TOOL or self.source_kind == TOOL_IMAGES

    @cached_property
    def size_bytes(self) -> int:
        """About what it takes up in a request's body."""
        others = sum(len(str(block.raw)) for block in self.blocks if type(block) is Opaque)
        return len(self.text) + len(self.reasoning) + sum(len(call.arguments) for call in self.calls) + others

    def with_text(self, text: str, *, id: str) -> "Message":
        """A new version: `text` stands where the first text block stood, and other blocks keep their order."""
        others = [block for block in self.blocks if type(block) is not Text]
        at = next((n for n, block in enumerate(self.blocks) if type(block) in (Text, Call)), len(others))
        return structs.replace(self, id=id, seq=None, blocks=(*others[:at], Text(text), *others[at:]))


def block_tokens(block: Block) -> int:
    if isinstance(block, Call):
        return FRAMING_TOKENS + estimate_tokens(block.arguments)
    return block.tokens if isinstance(block, Opaque) else estimate_tokens(block.text)


def without_reasoning(message: Message) -> Message:
    if not message.has_reasoning:
        return message
    blocks = tuple(block for block in message.blocks if type(block) is not Reasoning)
    return structs.replace(message, id=short_id(message.id, "unbound"), blocks=blocks)


def short_id(*parts: str) -> str:
    """Ten letters and digits (50 bits) that depend on nothing but `parts`."""
    digest = hashlib.blake2b("\0".join(parts).encode(errors="surrogatepass"), digest_size=7).digest()
    return base64.b32encode(digest)[:10].decode().lower()


def marker(origin: str, note: str) -> str:
    return f"[trimtab {origin} {note}]"


def restore_note(restore_tool: str | None) -> str:
    """The markers of pruning end in this."""
    return f"original intact, {restore_tool} returns it" if restore_tool else "original intact"
