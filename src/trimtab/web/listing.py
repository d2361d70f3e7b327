"""The list of sessions: searched, paged, and with subagents under their parents."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from trimtab.sessions.catalog import Listing

PAGE_SESSIONS = 100


class Family(NamedTuple):
    parent: Listing
    subagents: list[Listing]


def families(listings: Sequence[Listing], query: str) -> list[Family]:
    """The sessions that match every word of the query. A subagent whose parent does not match stands by itself."""
    words = query.lower().split()
    found = {listing.id: listing for listing in listings if all(word in _searched(listing) for word in words)}
    subagents: dict[str, list[Listing]] = defaultdict(list)
    for listing in found.values():
        if (root := _root(listing, found)) is not listing:
            subagents[root.id].append(listing)
    nested = {listing.id for group in subagents.values() for listing in group}
    return [Family(listing, subagents[listing.id]) for listing in found.values() if listing.id not in nested]


def _root(listing: Listing, by_id: dict[str, Listing]) -> Listing:
    root, seen = listing, {listing.id}
    while root.parent_id in by_id:
        root = by_id[root.parent_id]
        if root.id in seen:
            return listing  # These logs name each other as parents.
        seen.add(root.id)
    return root


def _searched(listing: Listing) -> str:
    return f"{listing.first_prompt} {listing.project or ''} {listing.agent} {listing.model or ''} {listing.id}".lower()
