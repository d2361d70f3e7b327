"""Records what replies say of a subscription's limits, and plans a session by the weights of its meter."""

from trimtab.billing.rows import use_of
from trimtab.context.entries import Request
from trimtab.models.facts import MeterWeights
from trimtab.quota.journal import Journal
from trimtab.quota.readings import Metered, Reading
from trimtab.sessions.session import Session
from trimtab.store.records import LOCAL_OWNER

REFIT_AFTER_S = 900


def follow_meter(session: Session, metered: Metered | None) -> None:
    """Each reply says anew how it was paid for, since a person may sign in otherwise and resume."""
    journal = metered and _journal(session, metered)
    fit = journal and journal.fit()
    weights = MeterWeights(*fit.relative_weights) if fit else MeterWeights() if metered else None
    if weights != session.profile.model_facts.meter:
        session.learn(meter=weights)


def record_reading(session: Session, metered: Metered | None, now: float, paid: Request | None = None) -> None:
    """A request that was refused, as at the limit, has a reading too."""
    if metered and (journal := _journal(session, metered)):
        journal.record(Reading(now, metered.windows, use_of(paid, session.prices) if paid else None, is_fresh=True))


def renew_fit(session: Session, metered: Metered | None) -> None:
    """It reads the whole journal, so call it when no request waits."""
    if metered and (journal := _journal(session, metered)):
        journal.refit(unless_within_s=REFIT_AFTER_S)


def _journal(session: Session, metered: Metered) -> Journal | None:
    """A team's members each have a meter of their own, so only that of this machine's user is recorded."""
    folder = session.store.database.folder
    return Journal(folder, metered.subscription) if folder and session.key.owner == LOCAL_OWNER else None
