"""A request's history as a hash chain.

Each message has a *digest*, which hashes its content, and a *node*, which hashes that digest with the node before it.
So two histories start alike exactly as far as their nodes are equal.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count
from operator import is_not

from trimtab.context.message import Call, Message, Opaque, Role
from trimtab.formats.wire.content import Json
from trimtab.formats.wire.dialect import Dialect, Piece

DIGEST_BYTES = 12
MAX_NESTING_LEVELS = 200
MAX_HISTORY_MESSAGES = 50_000


class TooLarge(ValueError):
    pass


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"The history is nested more than {MAX_NESTING_LEVELS} levels deep.")


@dataclass(frozen=True)
class History:
    """It leaves out the system prompt, which clients write anew. Each piece has one digest and one node."""

    dialect: Dialect
    items: list[Json]
    pieces: list[Piece]
    digests: list[bytes]
    nodes: list[bytes]

    def __len__(self) -> int:
        return len(self.pieces)

    @cached_property
    def messages(self) -> list[Message]:
        return [piece.message for piece in self.pieces]


def read_history(dialect: Dialect, items: Sequence[Json], earlier: Iterable[History] = ()) -> History:
    """Items that one of the `earlier` histories starts with are compared, which is far cheaper than reading them."""
    known, same = History(dialect, [], [], [], []), 0
    for history in earlier:
        if history.dialect is dialect and (equal := _equal_count(history.items, items)) > same:
            known, same = history, equal
    kept = len(known)
    while kept and known.pieces[kept - 1].items.stop > same:
        kept -= 1
    if kept and dialect.splits_replies and known.pieces[kept - 1].message.role is Role.ASSISTANT:
        kept -= 1
    pieces, digests, nodes = known.pieces[:kept], known.digests[:kept], known.nodes[:kept]
    _check_count(len(items))
    _check_nesting(items[same:])
    own = [*known.items[:same], *items[same:]]
    for piece in dialect.read(own, pieces[-1].items.stop if pieces else 0):
        pieces.append(piece)
        _check_count(len(pieces))
        digests.append(digest_of(piece.message))
        nodes.append(node_after(nodes[-1] if nodes else b"", digests[-1]))
    return History(dialect, own, pieces, digests, nodes)


def digest_of(message: Message) -> bytes:
    """The digest ignores what clients change between requests: cache marks, the form of content, JSON's spelling.

    It also ignores reasoning, which clients drop and which some APIs return in another form than they take.
    """
    if message.role is Role.ASSISTANT:
        parts = [message.text.strip(), *map(_canonical, message.calls)]
    else:
        others = (json.dumps(block.raw, sort_keys=True) for block in message.blocks if isinstance(block, Opaque))
        parts = [message.call_id or "", message.text, *others]
    digest = hashlib.sha256(message.role.encode())
    for part in parts:
        digest.update(b"\xff" + part.encode(errors="surrogatepass"))  # That byte separates, since UTF-8 never has it.
    return digest.digest()[:DIGEST_BYTES]


def node_after(node: bytes, digest: bytes) -> bytes:
    return hashlib.sha256(node + digest).digest()[:DIGEST_BYTES]


def _canonical(call: Call) -> str:
    try:
        arguments = json.loads(call.arguments or "{}", parse_int=float)  # JavaScript writes 1.0 as 1.
        return json.dumps([call.id, call.name, arguments], sort_keys=True)
    except (ValueError, RecursionError):
        return json.dumps([call.id, call.name, None, call.arguments])


def _check_count(messages: int) -> None:
    if messages > MAX_HISTORY_MESSAGES:
        raise TooLarge(f"The history has more than {MAX_HISTORY_MESSAGES:,} messages.")


def _check_nesting(values: Sequence[Json]) -> None:
    for _ in range(MAX_NESTING_LEVELS):
        holders = [value for value in values if isinstance(value, dict | list)]
        if not holders:
            return
        values = [inner for holder in holders for inner in (holder.values() if isinstance(holder, dict) else holder)]
    raise TooDeep


def _equal_count(old: Sequence[Json], new: Sequence[Json]) -> int:
    """Most items are the very same objects, and those need no comparing."""
    unequal = (at for at in compress(count(), map(is_not, old, new)) if old[at] != new[at])
    return next(unequal, min(len(old), len(new)))
