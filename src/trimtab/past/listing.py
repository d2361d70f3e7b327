"""A stored conversation as a page or a command lists it."""

from trimtab.past.stored import agent_of
from trimtab.sessions.catalog import Listing
from trimtab.store.archive import SessionSummary


def stored_listing(summary: SessionSummary) -> Listing:
    profile = summary.profile
    return Listing(
        id=summary.key.id,
        agent=agent_of(summary),
        first_prompt=profile.first_prompt,
        project=profile.project,
        model=profile.model,
        time=summary.updated,
        cost=profile.cost,
        parent_id=profile.started_by,
    )
