"""How a client's history has moved while its session's log grew."""

from collections.abc import Iterable
from typing import NamedTuple


class HistoryNode(NamedTuple):
    """The client's history became its first `depth` messages, and then this one."""

    position: int  # the log's length just before; the links of one move share it
    depth: int
    node: bytes
    digest: bytes
    origin: str  # also the id of the version that the client sends


class ClientHistory:
    """`links` only grows. `path` is its fold: the client's history as it stands."""

    def __init__(self, links: Iterable[HistoryNode] = ()) -> None:
        self.links: list[HistoryNode] = []
        self.path: list[HistoryNode] = []
        self._serials: dict[bytes, int] = {}  # of each node's latest link
        self._arrivals: dict[bytes, int] = {}
        for link in links:
            self.add(link)

    def __contains__(self, node: bytes) -> bool:
        return node in self._serials

    @property
    def tip(self) -> bytes:
        return self.path[-1].node if self.path else b""

    def add(self, link: HistoryNode) -> None:
        self._serials[link.node] = len(self.links)
        self._arrivals.setdefault(link.node, link.position)
        self.links.append(link)
        self.path[link.depth :] = [link]

    def holds(self, node: bytes) -> bool:
        """Whether a known node is on the path, and not on a branch that the client has left."""
        depth = self.links[self._serials[node]].depth
        return depth < len(self.path) and self.path[depth].node == node

    def arrival(self, node: bytes) -> int:
        """The log's length when the client first came to a node."""
        return self._arrivals[node]

    def departure(self, node: bytes) -> int:
        """How many links there were when the client last moved on from a node. All of them, if it has not."""
        serial = self._serials[node]
        later = range(serial + 1, len(self.links))
        return next((n for n in later if self.links[n].position > self.links[serial].position), len(self.links))
