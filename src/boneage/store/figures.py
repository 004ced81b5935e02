"""How things stand, in counts and seconds that name nobody."""

from datetime import datetime

from sqlalchemy import func, select

from boneage.store.database import Store
from boneage.store.queries import disputed_reports, untold_deliveries
from boneage.store.states import UNFINISHED, UNSETTLED, DeliveryState, JobStatus
from boneage.store.tables import Delivery, Job, now

_RECENT_DELIVERIES = 1000


def overview(store: Store) -> dict[str, float]:
    """What is open. It takes no longer on a large store."""
    statuses = (*UNFINISHED, JobStatus.FAILED)
    jobs = select(Job.status, func.count()).where(Job.status.in_(statuses)).group_by(Job.status)
    unsent = select(Delivery.state, func.count()).where(Delivery.state.in_(UNSETTLED))
    # With a count, or PostgreSQL would look for the oldest by going through all jobs in order.
    waiting = select(func.min(Job.received_at), func.count())
    waiting = waiting.where(Job.status.in_(UNFINISHED), ~Job.batch)
    outgoing = select(func.min(Delivery.queued_at))
    outgoing = outgoing.where(Delivery.state == DeliveryState.PENDING, ~Delivery.batch)
    disputed = select(func.count()).select_from(disputed_reports().subquery())
    untold = select(func.count()).select_from(untold_deliveries().subquery())
    with store.reading() as session:
        counts = dict([*session.execute(jobs), *session.execute(unsent.group_by(Delivery.state))])
        return {
            **{f"jobs_{status}": counts.get(status, 0) for status in statuses},
            **{f"deliveries_{state}": counts.get(state, 0) for state in UNSETTLED},
            "reports_disputed": session.scalar(disputed) or 0,
            "deliveries_withdrawn": session.scalar(untold) or 0,
            "oldest_live_job_seconds": _seconds_since(session.scalar(waiting)),
            "oldest_live_delivery_seconds": _seconds_since(session.scalar(outgoing)),
        }


def outcomes(store: Store) -> dict[str, int]:
    """How many jobs have ever ended each way."""
    final = (JobStatus.ASSESSED, JobStatus.REJECTED, JobStatus.IGNORED, JobStatus.ERROR)
    with store.reading() as session:
        # One at a time, since grouping takes nearly twice as long.
        return {
            str(each): session.execute(select(func.count()).where(Job.status == each)).scalar_one()
            for each in final
        }


def latencies(store: Store) -> list[float]:
    """Seconds from an image's arrival to its delivery, for the latest live results, in order."""
    latest = select(Delivery).order_by(Delivery.id.desc()).limit(_RECENT_DELIVERIES).subquery()
    times = (
        select(Job.received_at, latest.c.sent_at)
        .select_from(latest.join(Job))
        .where(latest.c.sent_at.is_not(None), ~latest.c.batch)
    )
    with store.reading() as session:
        return sorted((sent - came).total_seconds() for came, sent in session.execute(times))


def _seconds_since(time: datetime | None) -> float:
    return round((now() - time).total_seconds(), 1) if time else 0.0
