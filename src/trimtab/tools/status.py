"""Pruning's status and controls as text, for `/trimtab` and `/jev`."""

from collections import Counter

from trimtab.context.change import PRUNING, Reason
from trimtab.editing.operations import AnyOperation, PruneNow, SetPaused
from trimtab.pruning.accounting.savings import Savings
from trimtab.pruning.plan import Plan
from trimtab.pruning.reasons import SENTENCES
from trimtab.sessions.session import Session

COMMAND_HINT = "status | now | dry-run | pause | resume"


def run_command(session: Session, raw_input: str) -> str:
    match raw_input.lower().replace("-", " ").replace("_", " ").split():
        case [] | ["status"]:
            return status_report(session)
        case ["now"] | ["prune"] | ["prune", "now"]:
            return _perform(session, PruneNow(session_id=session.id), "A batch will be made at the next step.")
        case ["dry"] | ["dry", "run"] | ["dryrun"]:
            return dry_run_report(session.dry_run())
        case ["pause"]:
            return _perform(session, SetPaused(True, session_id=session.id), "Pruning is paused in this session.")
        case ["resume"]:
            return _perform(session, SetPaused(False, session_id=session.id), "Pruning is on again.")
    return f"Usage: /trimtab [{COMMAND_HINT}]"


def status_report(session: Session) -> str:
    session.refresh()
    pruned = [applied.change for applied in session.log.changes if applied.change.reason in PRUNING]
    counts = Counter(change.reason for change in pruned)
    state = "off" if not session.settings.enabled else "paused" if session.edit_state.paused else "on"
    lines = [
        f"Pruning is {state}{' (dry run)' if session.settings.dry_run else ''}; the judge is {session.settings.judge}.",
        f"Context: about {session.log.surface.tokens:,} tokens; soft limit {session.settings.soft_limit}.",
        f"So far: {counts[Reason.TRIM]} trims and {counts[Reason.RECEIPT]} receipts "
        f"in {len({change.batch for change in pruned})} rewrite(s).",
        savings_report(session.savings()),
    ]
    if session.last_plan:
        lines.append(f"Last step: {SENTENCES[session.last_plan.reason]}")
    return "\n".join([*lines, *(f"Problem: {detail or code}" for code, detail in session.problems.items())])


def savings_report(savings: Savings) -> str:
    if savings.missed:
        return "The last batch did not reach the model, so no saving is claimed for it."
    money = "" if savings.net_usd is None else f" ({'-' * (savings.net_usd < 0)}${abs(savings.net_usd):.2f})"
    return (
        f"Estimated saving: {savings.tokens:,} prompt tokens not sent; "
        f"net of lost cache, the price of {round(savings.net_tokens):,} uncached tokens{money}."
    )


def dry_run_report(plan: Plan) -> str:
    if not plan.changes:
        return "Dry run: there is nothing to prune."
    counts = Counter(change.reason for change in plan.changes)
    return (
        f"Dry run: {counts[Reason.TRIM]} trims and {counts[Reason.RECEIPT]} receipts would free about "
        f"{plan.freed_tokens:,} of {plan.used_tokens:,} tokens. Nothing was changed."
    )


def _perform(session: Session, operation: AnyOperation, success: str) -> str:
    notice = session.perform(operation)
    if notice is None or notice.kind == "ok":
        return success
    return f"Nothing was changed: {session.problems.get(notice.code) or notice.code.replace('_', ' ')}"
