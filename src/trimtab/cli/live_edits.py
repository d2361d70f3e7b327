"""Edits from the terminal and from the slash command. They are for real, and each returns what to tell the user."""

import time
from collections.abc import Sequence

from trimtab.analysis.impact import Impact, impact
from trimtab.cli.live import way_through
from trimtab.cli.live_context import SHORT_ID_CHARS, outdated_note, real_view, segments_of, table
from trimtab.context.figures import counted, tokens, usd
from trimtab.context.message import Source
from trimtab.conversations.step import apply_edits
from trimtab.editing import operations as ops
from trimtab.editing.taking_back import difference
from trimtab.errors import TrimtabError
from trimtab.pruning.plan import Plan
from trimtab.pruning.reasons import SENTENCES
from trimtab.sessions.session import Session
from trimtab.web.wording import NOTICES

FROM_NEXT_REQUEST = "It takes effect with the agent's next request."
NO_UNDO = "Undo takes back only your edits, and not this. The page can bring each part back."
WIDTH = 100


def drop(session: Session, ids: Sequence[str]) -> str:
    """Nothing is dropped unless each of them can be."""
    deletes = [ops.Delete(session_id=session.id, segment_id=segment) for segment in _segment_ids(session, ids)]
    for name, delete in zip(dict.fromkeys(ids), deletes, strict=True):
        _require_ok(session.preview(delete, for_real=True)[0], f"{name}: ")
    edit_count = len(session.edit_state.edits)
    effect = _perform(session, deletes)
    edit_count = len(session.edit_state.edits) - edit_count
    way_back = "`trimtab undo` takes it back." if edit_count == 1 else "Each `trimtab undo` takes one back."
    along = ", with what must go along" if len(effect.hidden) > len(deletes) else ""
    done = f"Dropped {counted(len(deletes), 'segment')}{along}. {_described(effect)} {FROM_NEXT_REQUEST} {way_back}"
    return "\n".join([done, *_caveats(session)])


def pin(session: Session, ids: Sequence[str], *, pinned: bool) -> str:
    segments = _segment_ids(session, ids)
    for segment in segments:
        _require_ok(session.perform(ops.Pin(session_id=session.id, segment_id=segment, pinned=pinned)))
    effect = "Pruning cuts nothing more from a pinned segment. " * pinned + "This frees nothing, and keeps the cache."
    return f"{'Pinned' if pinned else 'Unpinned'} {counted(len(segments), 'segment')}. {effect}"


def undo(session: Session) -> str:
    """It names what returns, since the user may have meant to take back a fold, or another edit than the latest."""
    before = {segment.id for segment in segments_of(session)}
    latest = session.view.next_undo
    effect = _perform(session, [ops.Undo(session_id=session.id)])
    if latest and not latest.queued:
        return "Took back the latest edit, which was only a preview on the page. The model sees the same as before."
    segments = segments_of(session)
    returned = [segment for segment in segments if segment.id not in before and not segment.protected]
    # The provider may still hold the context as it was before that edit.
    lines = [f"Took back the latest edit. {_described(effect, is_upper_bound=True)}"]
    if returned:
        listed = table(returned, segments, WIDTH, counts_rest=False)
        lines += ["From its next request the model sees again:", *listed]
    return "\n".join(lines)


def fold(session: Session) -> str:
    plan, effect = _planned_fold(session)
    if not plan.changes:
        return f"There is nothing to fold. {SENTENCES[plan.reason]}"
    if session.settings.dry_run:
        raise TrimtabError(SENTENCES["dry_run"])
    _require_ok(session.perform(ops.PruneNow(session_id=session.id)))
    has_fold = any(message.source is Source.FOLD for message in effect.shown)
    what = "The finished turns are folded" if has_fold else "No turn can be folded, so old results are pruned"
    return "\n".join([f"{what} at the agent's next request. {_described(effect)} {NO_UNDO}", *_caveats(session)])


def _planned_fold(session: Session) -> tuple[Plan, Impact]:
    """The next request applies the waiting edits first. Here they are applied only in memory."""
    now = time.time()
    try:
        apply_edits(session, now)
        plan = session.dry_run()
        return plan, impact(plan.changes, session.log.surface, session.log, session.model, now)
    finally:
        session.start_over()


def _caveats(session: Session) -> list[str]:
    command = way_through(session)
    unrouted = [f"This holds only through trimtab, which is not on here. Resume with `{command}`."] if command else []
    return outdated_note(session) + unrouted


def _perform(session: Session, operations: Sequence[ops.AnyOperation]) -> Impact:
    """The effect is that on what the model sees, so the page's previews do not count."""
    before = real_view(session)
    for operation in operations:
        _require_ok(session.perform(operation, for_real=True))
    changes, binds = difference(before, real_view(session)), session.capabilities.binds_reasoning
    return impact(changes, before.surface, session.log, session.model, time.time(), binds_reasoning=binds)


def _described(effect: Impact, *, is_upper_bound: bool = False) -> str:
    size = f"That {'frees' if effect.freed_tokens >= 0 else 'adds'} about {tokens(abs(effect.freed_tokens))} tokens"
    if effect.drops_reasoning:
        size += ", counting the loss of the model's reasoning so far, which is bound to the history"
    if not effect.resent_tokens:
        return f"{size}, and costs nothing in lost cache."
    price = "" if effect.cost_usd is None else f", for about {usd(effect.cost_usd)}"
    amount = "at most " * is_upper_bound + tokens(effect.resent_tokens)
    return f"{size}. The lost cache means that {amount} tokens are written again, once{price}."


def _segment_ids(session: Session, ids: Sequence[str]) -> list[str]:
    """Each is the start of a message's id, or else the page's own name for a segment."""
    view, found = session.view, []
    for name in dict.fromkeys(ids):
        rows = [row for row in view.rows if len(name) >= SHORT_ID_CHARS and row.message.origin.startswith(name.lower())]
        if len(rows) > 1:
            raise TrimtabError(f"{name!r} is the start of several ids. Give more of it.")
        if not rows and not view.named(name):
            raise TrimtabError(f"The session {session.id} has no segment {name!r}. `trimtab context` lists them.")
        found.append(view.segment_id(rows[0].message) if rows else name)
    return found


def _require_ok(notice: ops.Notice | None, subject: str = "") -> None:
    if notice and notice.kind != "ok":
        raise TrimtabError(subject + NOTICES.get(notice.code, notice.code))
