"""The one step that prepares a request from a session whose log trimtab stores itself."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext

from msgspec import structs

from trimtab.context.change import Change
from trimtab.conversations.reasoning import drop_invalidated_reasoning
from trimtab.sessions.session import Session

logger = logging.getLogger(__name__)


def take_step(
    session: Session,
    now: float,
    *,
    may_prune: bool = True,
    in_threads: bool = False,
    keeps_lock: bool = False,
    waits: bool = False,
) -> tuple[Change, ...] | None:
    """Bring the surface to what the next request should carry, and return the new pruning batch, if any.

    With `in_threads`, other threads may use the session while the batch is planned, unless it `keeps_lock`. None
    means that one has changed it. A step that only adds the client's messages then leaves them to the next `save`.
    One that `waits` does that with everything, unless it has a batch.
    """
    apply_edits(session, now)
    changes = _batch(session, now, in_threads, keeps_lock) if may_prune or session.edit_state.prune_requested else ()
    if changes is None:
        return None
    if session.last_plan:
        session.state.profile = structs.replace(session.profile, plan_reason=session.last_plan.reason)
    # Another process would send the same bytes without knowing of the client's new messages.
    if not changes and (waits or (in_threads and session.storage.lacks_only_messages)):
        return ()
    # A batch takes effect only once it is stored with its originals, so that every marker can be restored.
    return changes if session.save(_with_reasoning(session, changes, now)) else ()


def apply_edits(session: Session, now: float) -> None:
    """Log the edits that wait. They stay in memory until the next `save`."""
    while changes := session.next_edit():
        session.extend(_with_reasoning(session, changes, now))


def _batch(session: Session, now: float, in_threads: bool, keeps_lock: bool) -> tuple[Change, ...] | None:
    try:
        planning = session.start_planning(now, on_copy=in_threads)
        with session.unlocked() if in_threads and not keeps_lock else nullcontext():
            planning.run()
        return session.finish_planning(planning)
    except Exception as error:  # The agent's request matters more than this batch.
        logger.exception("Pruning failed")
        session.report("pruning_refused", repr(error))
        return ()


def _with_reasoning(session: Session, changes: Sequence[Change], now: float) -> list[Change]:
    binds = session.capabilities.binds_reasoning
    return [*changes, *(drop_invalidated_reasoning(changes, session.log.surface, now) if binds else ())]
