"""One session, as a reader rebuilds it from a log's rows.

Agents log a tree of messages, with rewinds, branches and compactions. trimtab's `Log` is a flat list of messages,
changes and requests. A reader tells a `Transcript` what the model's context becomes after each row, and the
transcript writes the difference from the context before as entries of that list.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import structs

from trimtab.context.change import Change, Reason
from trimtab.context.compaction import estimated_compaction
from trimtab.context.entries import Entry, Request, ToolDefinition
from trimtab.context.message import Block, Call, Message, Opaque, Role, Source, Text, short_id
from trimtab.context.packed_text import packed
from trimtab.context.tokens import estimate_tokens
from trimtab.context.usage import Usage
from trimtab.formats.logs.unreadable import PastLimit
from trimtab.formats.wire.content import FILE_TYPES, Json, Object, as_text, opaque
from trimtab.formats.wire.dialect import tool_name
from trimtab.quota.readings import Reading

MAX_REPLY_BLOCKS = 10_000
MAX_MOVED_MESSAGES = 5_000_000  # This counts over all of a session's rewinds and compactions.
SCANS_PER_MOVE = 50  # Each rewind also scans the context. To scan this many messages costs as much as to move one.
SHORT_CACHE_TTL_S, LONG_CACHE_TTL_S = 300.0, 3600.0  # Anthropic offers these two lifetimes.
MANUAL = "manual"  # The `source_kind` of a summary that the person asked for.
LATEST_TIME_S = 4e9
NO_TYPE = "(no type)"

_KNOWN_OPAQUE = re.compile(rf"image|compaction|tool_reference|{'|'.join(FILE_TYPES)}|.*_(?:call|output|tool_\w+)")
_USABLE_ID = re.compile(r"[\w.:-]{1,200}", re.ASCII)


@dataclass(slots=True, eq=False)
class Node:
    """A context: this message, after the context `parent`. Branches share what they have in common."""

    message: Message
    parent: "Node | None"
    depth: int  # The number of messages before this one.


class Transcript:
    def __init__(self, format: str, own_id: str = "") -> None:
        self.format = format
        self.own_id = own_id  # The agent's name for the session.
        self.parent_id: str | None = None
        self.forked_from: str | None = None  # The oldest known session whose history this one starts with.
        self.child_ids: list[str] = []  # Some formats name the subagents in the parent, and not the other way round.
        self.project: str | None = None
        self.branch: str | None = None  # The latest branch of the repository that the log names.
        self.window_tokens: int | None = None
        self.entries: list[Entry] = []
        self.revised_from: int | None = None  # The first entry that was altered. Whoever follows the log resets it.
        self.side_requests: list[Request] = []  # They are billed to the session, but were made with another context.
        self.replies_without_input = 0  # Of so many replies, the log gives only the output tokens.
        self.quota_readings: list[Reading] = []
        self.tool_calls = 0
        self.packs_results = False  # It is set where only figures are wanted, and no text is shown.
        self.unknown: Counter[str] = Counter()  # It counts rows and blocks by their type.
        self.path: list[Node] = []  # The present context, without the system prompt.
        self.prompt: Message | None = None
        self._tools: tuple[ToolDefinition, ...] = ()
        self._logged_tools: tuple[ToolDefinition, ...] = ()
        self._tools_tokens = 0
        self._cache_ttl_s: float | None = None
        self._serial = self._moved = 0
        self._last_summarised: Request | None = None
        self._reply_positions: dict[str, int] = {}

    @property
    def has_own_id(self) -> bool:
        return is_usable_id(self.own_id)

    @property
    def id(self) -> str:
        """The agent's id, or else a digest of the opening. It stays the same as the log grows."""
        if self.has_own_id:
            return self.own_id
        messages = (entry for entry in self.entries if isinstance(entry, Message))
        opening = []
        for message in messages:
            opening += [message.text, *(call.arguments for call in message.calls)]
            if message.role is Role.ASSISTANT:
                break
        return f"{self.format}-{short_id(*opening)}"

    @property
    def tip(self) -> Node | None:
        return self.path[-1] if self.path else None

    @property
    def messages(self) -> list[Message]:
        self._spend(0)
        return [node.message for node in self.path]

    def stamp(self, message: Message, time: float | None) -> Message:
        """Give a new message its id."""
        self._serial += 1
        self._count(message.blocks)
        name = f"log{self._serial:07}"
        return structs.replace(message, id=name, origin=name, time=time)

    def revision(self, message: Message, blocks: tuple[Block, ...]) -> Message:
        self._serial += 1
        return structs.replace(message, id=f"{message.origin}.{self._serial}", blocks=blocks)

    def restated(self, messages: Sequence[Message], known: Sequence[Message], time: float | None) -> list[Message]:
        """Some logs write out what a compaction keeps. Such copies become the known messages again."""
        originals: dict[Hashable, list[Message]] = {}
        for message in known:
            originals.setdefault(_content_key(message), []).append(message)
        found = [same.pop() if (same := originals.get(_content_key(one))) else None for one in reversed(messages)]
        return [same or self.stamp(message, time) for message, same in zip(messages, reversed(found), strict=True)]

    def add(self, message: Message, time: float | None = None) -> Node:
        message = self.stamp(message, time)
        if message.role is Role.ASSISTANT:
            self.tool_calls += sum(type(block) is Call for block in message.blocks)
            self.check_reply_size(len(message.blocks))
            self._reply_positions[message.id] = len(self.entries)
        elif message.role is Role.TOOL and self.packs_results:
            message = packed(message)
        self.entries.append(message)
        return self._push(message)

    def continue_reply(self, node: Node, blocks: tuple[Block, ...]) -> None:
        """Logs write a reply in several rows, and a call's result may come before the next of them."""
        self.check_reply_size(len(node.message.blocks) + len(blocks))
        self._count(blocks)
        self.tool_calls += sum(type(block) is Call for block in blocks)
        node.message = structs.replace(node.message, blocks=node.message.blocks + blocks)
        self._revise(self._reply_positions[node.message.id], node.message)

    def check_reply_size(self, blocks: int) -> None:
        if blocks > MAX_REPLY_BLOCKS:
            raise PastLimit(f"a reply has more blocks than the limit of {MAX_REPLY_BLOCKS:,}")

    def request(
        self,
        time: float | None,
        model: str,
        usage: Usage | None = None,
        provider: str = "",
        *,
        reply_id: str = "",
        cache_ttl_s: float | None = None,
        miss_reason: str = "",
    ) -> int:
        """The context was sent as it stands. Return the entry's position, for `measure`."""
        self._cache_ttl_s = cache_ttl_s or self._lifetime_shown_by(usage)
        self.entries.append(
            Request(
                id=reply_id,
                time=time,
                model=model or None,
                provider=provider or None,
                usage=usage,
                cache_ttl_s=self._cache_ttl_s,
                tools_tokens=self._tools_tokens,
                tools=() if self._tools == self._logged_tools else self._tools,
                miss_reason=miss_reason or None,
            )
        )
        self._logged_tools = self._tools
        return len(self.entries) - 1

    def measure(self, position: int, usage: Usage) -> None:
        measured = structs.replace(self.entries[position], usage=usage)
        if measured != self.entries[position]:
            self._revise(position, measured)

    def name_model(self, model: str) -> None:
        """Give the model of the requests that name none."""
        for position, entry in enumerate(self.entries):
            if model and isinstance(entry, Request) and not entry.model:
                self._revise(position, structs.replace(entry, model=model))

    def set_tools(self, definitions: Sequence[Object]) -> None:
        self._tools_tokens = estimate_tokens(as_text(definitions)) if definitions else 0
        self._tools = tuple(ToolDefinition(tool_name(tool), estimate_tokens(as_text(tool))) for tool in definitions)

    def set_prompt(self, text: str, time: float | None = None) -> None:
        old, blocks = self.prompt, (Text(text),)
        if not text or (old and old.text == text):
            return
        blank = Message(id="", origin="", role=Role.SYSTEM, source=Source.PROMPT, blocks=blocks)
        self.prompt = prompt = self.revision(old, blocks) if old else self.stamp(blank, time)
        if old:
            self._log_change(Reason.HOST, [old], [prompt], time)
        elif self.path:  # A change needs a span, so this one takes the first message along.
            self._log_change(Reason.HOST, [self.path[0].message], [prompt, self.path[0].message], time)
        else:
            self.entries.append(prompt)

    def is_on_path(self, node: Node | None) -> bool:
        return node is None or (node.depth < len(self.path) and self.path[node.depth] is node)

    def go_to(self, target: Node | None, time: float | None) -> None:
        """Rewind, or switch to another branch."""
        branch = []
        while target and not self.is_on_path(target):
            branch.append(target)
            target = target.parent
        fork = target.depth + 1 if target else 0
        hidden, self.path[fork:] = [node.message for node in self.path[fork:]], reversed(branch)
        self._log_change(Reason.HOST, hidden, [node.message for node in self.path[fork:]], time)

    def rewrite(self, messages: Sequence[Message], reason: Reason, time: float | None) -> None:
        """Make the context these messages. Those that are new in it must have been stamped."""
        fork = _shared_length(self.messages, messages)
        hidden = [node.message for node in self.path[fork:]]
        del self.path[fork:]
        for message in messages[fork:]:
            self._push(message)
        self._log_change(reason, hidden, messages[fork:], time)

    def shorten(self, node: Node, text: str, time: float | None) -> None:
        """The host cleared a result, on every branch that holds it."""
        old, node.message = node.message, self.revision(node.message, (Text(text),))
        if not self.is_on_path(node):  # A compaction gives new nodes to the messages that it keeps.
            self._spend(0)
            kept = next((other for other in self.path if other.message.id == old.id), None)
            if kept is None:
                return
            kept.message = node.message
        self._log_change(Reason.COMPACTION, [old], [node.message], time)

    def estimate_summary_request(self) -> None:
        """The agent has compacted, and its log leaves out the request for the summary."""
        last = next((entry for entry in reversed(self.entries) if isinstance(entry, Request) and entry.usage), None)
        if last and last is not self._last_summarised:
            self._last_summarised = last
            self.side_requests.append(estimated_compaction(last))

    def note_unseen_compaction(self, time: float | None) -> None:
        """The host shortened a part of its history that the log lacks. That still explains a miss of the cache."""
        batch = f"host.{len(self.entries)}"
        self.entries.append(Change(batch=batch, reason=Reason.COMPACTION, span=(), messages=(), time=time))

    def _lifetime_shown_by(self, usage: Usage | None) -> float | None:
        """A request that writes nothing to the cache shows no lifetime, and is taken to keep the one before."""
        if not usage or not usage.cache_write:
            return self._cache_ttl_s
        if 2 * usage.cache_write_1h > usage.cache_write:
            return LONG_CACHE_TTL_S
        return SHORT_CACHE_TTL_S if self._cache_ttl_s else None

    def _push(self, message: Message) -> Node:
        self.path.append(Node(message, self.tip, len(self.path)))
        return self.path[-1]

    def _revise(self, position: int, entry: Entry) -> None:
        self.entries[position] = entry
        self.revised_from = position if self.revised_from is None else min(position, self.revised_from)

    def _count(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            if type(block) is Opaque and not _KNOWN_OPAQUE.fullmatch(block.kind):
                self.unknown[block.kind] += 1

    def _spend(self, moved: int) -> None:
        """Count the work of a rewind, since a small file with many of them could take very long to read."""
        self._moved += moved + len(self.path) // SCANS_PER_MOVE
        if self._moved > MAX_MOVED_MESSAGES:
            raise PastLimit(f"its rewinds and compactions move more messages than the limit of {MAX_MOVED_MESSAGES:,}")

    def _log_change(self, reason: Reason, old: Sequence[Message], new: Sequence[Message], time: float | None) -> None:
        if not old and not new:
            return
        self._spend(len(old) + len(new))
        tail = _shared_length(old[:0:-1], new[::-1])  # One stays, since an empty span means the end.
        span = tuple(message.id for message in old[: len(old) - tail])
        shown = tuple(new[: len(new) - tail])
        self.entries.append(
            Change(batch=f"host.{len(self.entries)}", reason=reason, span=span, messages=shown, time=time)
        )


def is_usable_id(session_id: str) -> bool:
    return _USABLE_ID.fullmatch(session_id) is not None


def said(source: Source, *blocks: Block) -> Message:
    """A message under the user's role."""
    return Message(id="", origin="", role=Role.USER, source=source, blocks=blocks)


def attachment(media_type: str, url: str) -> Opaque:
    if media_type.startswith("image/"):
        return opaque({"type": "image_url", "image_url": {"url": url}})
    return opaque({"type": "file", "media_type": media_type, "url": url})


def usage_of(prompt: int, read: int, written: int, output: int, reasoning: int, total: int = 0) -> Usage | None:
    """From counts whose `prompt` includes the cache's. Some providers count reasoning apart, which the total shows."""
    if not prompt and not output:
        return None
    is_apart = reasoning > output or total >= prompt + output + reasoning
    return Usage(max(prompt - read - written, 0), read, written, output + reasoning * is_apart, reasoning)


def seconds(stamp: Json) -> float | None:
    """Unix time, from ISO 8601 or from a number of seconds or milliseconds."""
    if isinstance(stamp, str):
        try:
            moment = datetime.fromisoformat(stamp)
        except ValueError:
            return None
        stamp = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if type(stamp) not in (int, float) or not 0 < stamp < LATEST_TIME_S * 1000:
        return None
    return float(stamp if stamp < LATEST_TIME_S else stamp / 1000)


def _content_key(message: Message) -> Hashable:
    if message.role is Role.TOOL:
        return message.call_id
    return message.role, message.text, *(call.id for call in message.calls)


def _shared_length(first: Sequence[Message], second: Sequence[Message]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a.id != b.id)
    return next(differences, min(len(first), len(second)))
