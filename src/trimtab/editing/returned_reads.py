"""Pruning may copy a read's text into a later answer that calls the file unchanged. It must leave with that read."""

from msgspec import structs

from trimtab.context.change import Change, Reason
from trimtab.context.log import Log
from trimtab.context.message import marker, short_id
from trimtab.context.surface import Surface
from trimtab.editing.state import REMOVING, Edit
from trimtab.editing.withheld import origins_removed_by


def answers_with_copies(edit: Edit, surface: Surface, log: Log) -> list[str]:
    """The origins of the answers that hold a copy of what the edit removes, in view or behind a fold."""
    returns = (applied.change for applied in log.changes if applied.change.reason is Reason.REREAD)
    texts = {answer.origin: answer.text for change in returns for answer in change.messages}
    if not texts or edit.kind not in REMOVING or edit.target not in log.versions:
        return []
    removed = origins_removed_by([edit], log)
    marker_starts = [marker(origin, "").removesuffix("]") for origin in removed]
    return [
        one.origin
        for one in log.originals(surface)
        if one.text == texts.get(one.origin)
        and one.origin not in removed
        and any(start in one.text for start in marker_starts)
    ]


def without_copies(edit: Edit, surface: Surface, log: Log) -> tuple[Change, ...]:
    """The batch that gives each such answer in view the agent's own words again. Most often there is none."""
    return tuple(
        Change(
            batch=short_id(edit.id, "copies"),
            reason=Reason.UNFOLD,
            span=(answer.id,),
            messages=(structs.replace(log.versions[answer.origin][0], id=short_id(edit.id, answer.id), seq=None),),
            time=edit.time,
        )
        for answer in filter(None, map(surface.current, answers_with_copies(edit, surface, log)))
    )
