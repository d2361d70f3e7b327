"""How a client's history has moved while its session's log grew.

A client resends its whole history with each request. Each message has a *digest* of its content, and a *hash* that also
covers all the messages before it. Two histories therefore start alike exactly as far as their hashes are equal.
"""

from collections.abc import Iterable
from typing import NamedTuple


class HistoryNode(NamedTuple):
    """The client's history became its first `depth` messages, followed by this one."""

    position: int  # This is the log's length just before. The nodes of one move share it.
    depth: int
    hash: bytes
    digest: bytes
    origin: str  # This is also the id of the version that the client sends.


class ClientHistory:
    """`nodes` only grows, and includes the branches that the client has left. `path` is the history as it stands."""

    def __init__(self, nodes: Iterable[HistoryNode] = ()) -> None:
        self.nodes: list[HistoryNode] = []
        self.path: list[HistoryNode] = []
        self._serials: dict[bytes, int] = {}  # Where each hash last stands in `nodes`.
        self._arrivals: dict[bytes, int] = {}
        for node in nodes:
            self.add(node)

    def __contains__(self, node_hash: bytes) -> bool:
        return node_hash in self._serials

    @property
    def tip(self) -> bytes:
        return self.path[-1].hash if self.path else b""

    def add(self, node: HistoryNode) -> None:
        self._serials[node.hash] = len(self.nodes)
        self._arrivals.setdefault(node.hash, node.position)
        self.nodes.append(node)
        self.path[node.depth :] = [node]

    def is_on_path(self, node_hash: bytes) -> bool:
        """Whether a known node is in the history as it stands, and not on a branch that the client has left."""
        depth = self.nodes[self._serials[node_hash]].depth
        return depth < len(self.path) and self.path[depth].hash == node_hash

    def arrival(self, node_hash: bytes) -> int:
        """The log's length when the client first came to a node."""
        return self._arrivals[node_hash]

    def departure(self, node_hash: bytes) -> int:
        """How many nodes there were when the client last moved on from this one. If it has not, that is all of them."""
        serial = self._serials[node_hash]
        later = range(serial + 1, len(self.nodes))
        return next((n for n in later if self.nodes[n].position > self.nodes[serial].position), len(self.nodes))
