"""The heartbeat file: pruning's state as JSON, under the keys that dsh-jev-prune gives it."""

import json
import statistics
import time
from collections import Counter
from pathlib import Path

from trimtab.context.change import PRUNING
from trimtab.sessions.session import Session
from trimtab.settings.loading import shown_values

MAX_SAMPLES = 200


def write_heartbeat(session: Session) -> None:
    if not session.settings.heartbeat_file:
        return
    path = Path(session.settings.heartbeat_file).expanduser()
    draft = path.with_name(f"{path.name}.tmp")  # A reader must never see half a file.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps(_heartbeat(session), indent=1), encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        session.report("heartbeat_failed", f"The heartbeat file cannot be written: {error}.")
    else:
        session.resolve("heartbeat_failed")


def _heartbeat(session: Session) -> dict[str, object]:
    log, plan, every = session.log, session.last_plan, session.assessments()
    assessments = {origin: every[origin] for origin in list(every)[-MAX_SAMPLES:]}
    scores = [assessment.needed for assessment in assessments.values() if assessment.needed is not None]
    judge = session.judge
    pruned = [applied for applied in log.changes if applied.change.reason in PRUNING]
    return {
        "sessionId": session.id,
        "updatedAt": int(time.time() * 1000),
        "config": shown_values(session.settings),
        "problems": session.problems,
        "gate": {
            "used": plan and plan.used_tokens,
            "window": session.model.window_tokens,
            "threshold": plan and plan.limit_tokens,
            "skip": plan.reason if plan and not plan.changes else None,
        },
        "probSummary": _summary(scores),
        "probSamples": scores,
        "candidates": [
            {
                "id": origin,
                "seq": log.seq(log.versions[origin][0]),
                "result": assessment.needed,
                "effect": assessment.effect,
                "judge": assessment.judge,
                "action": assessment.action,
                "done": assessment.done,
                "reason": assessment.reason,
                "receiptBlocker": assessment.receipt_blocker,
            }
            for origin, assessment in assessments.items()
        ],
        "judge": judge and {"model": judge.model, "requests": judge.requests, "failedBatches": judge.failed_requests},
        "counters": {
            "rewrites": len({applied.change.batch for applied in pruned}),
            "changes": Counter(applied.change.reason for applied in pruned),
            "tokensFreed": sum(message.tokens for applied in pruned for message in applied.hidden)
            - sum(message.tokens for applied in pruned for message in applied.change.messages),
            "reasons": Counter(assessment.reason for assessment in assessments.values()),
            "receiptBlockers": Counter(a.receipt_blocker for a in assessments.values() if a.receipt_blocker),
        },
    }


def _summary(scores: list[float]) -> dict[str, float] | None:
    if len(scores) < 2:
        return None
    cuts = statistics.quantiles(scores, n=100, method="inclusive")
    return {"n": len(scores), "mean": statistics.fmean(scores)} | {f"p{p}": cuts[p - 1] for p in (10, 25, 50, 75, 90)}
