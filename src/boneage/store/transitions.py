"""Every change of state, with its line of history. Nothing else sets a state."""

import logging
from collections.abc import Iterable, Mapping

from sqlalchemy import update
from sqlalchemy.orm import Session

from boneage.store.states import (
    OPEN,
    UNFINISHED,
    UNSETTLED,
    DeliveryState,
    JobStatus,
    Notices,
    ReportState,
    Standing,
)
from boneage.store.tables import Delivery, Event, Image, Job, Report, now

log = logging.getLogger(__name__)

_JOB: dict[str, set[str]] = {
    JobStatus.WAITING: {JobStatus.RUNNING, JobStatus.CANCELLED},
    JobStatus.RUNNING: {each for each in JobStatus if each != JobStatus.RUNNING},
    JobStatus.FAILED: {JobStatus.WAITING, JobStatus.CANCELLED},
}
_IMAGE: dict[str, set[str]] = {
    Standing.CURRENT: {Standing.CORRECTED, Standing.MISFILED, Standing.WITHDRAWN},
    Standing.WITHDRAWN: {Standing.CORRECTED, Standing.MISFILED, Standing.CURRENT},
}
_REPORT: dict[str, set[str]] = {
    ReportState.HELD: {ReportState.SUPERSEDED, ReportState.WITHDRAWN},
    ReportState.PRELIMINARY: {ReportState.SUPERSEDED, ReportState.WITHDRAWN},
    ReportState.VERIFIED: {ReportState.SUPERSEDED, ReportState.WITHDRAWN},
    # An experiment comes to stand when an administrator sends it.
    ReportState.SUPERSEDED: {ReportState.PRELIMINARY, ReportState.WITHDRAWN},
}
_QUEUED: set[str] = {DeliveryState.PENDING, DeliveryState.HELD}
_DELIVERY: dict[str, set[str]] = {
    DeliveryState.PENDING: {each for each in DeliveryState if each != DeliveryState.COMMITTED},
    DeliveryState.UNCONFIRMED: set(DeliveryState),
    DeliveryState.HELD: {*_QUEUED, DeliveryState.CANCELLED},
    DeliveryState.SENT: _QUEUED,
    DeliveryState.COMMITTED: _QUEUED,
    DeliveryState.REFUSED: {*_QUEUED, DeliveryState.CANCELLED, DeliveryState.SENT},
    # It may have been on its way when it was cancelled.
    DeliveryState.CANCELLED: {*_QUEUED, DeliveryState.SENT},
}


class TransitionError(Exception):
    """A fault of ours. Its transaction is undone."""


def note(session: Session, job_id: int, text: str, *, trouble: bool = False) -> None:
    """Into the job's history and the log alike, so the text must name no patient."""
    session.add(Event(job_id=job_id, text=text))
    level = logging.WARNING if trouble else logging.INFO
    log.log(level, "job %d: %s", job_id, text, extra={"job": job_id})


def add_job(
    session: Session,
    job: Job,
    event: str,
    status: str = JobStatus.WAITING,
    reason: str | None = None,
) -> None:
    """With any other status, the job needs no worker."""
    job.status, job.reason = status, reason
    job.finished_at = None if status == JobStatus.WAITING else now()
    job.files_since = now() if job.image.file else None
    session.add(job)
    session.flush()
    job.image.original_id = job.image.original_id or job.image.id
    note(session, job.id, event)


def move_job(
    session: Session, job: Job, status: str, event: str, reason: str | None = None
) -> None:
    _check(_JOB, job.status, status)
    trouble = job.status == JobStatus.RUNNING and status in (JobStatus.WAITING, JobStatus.FAILED)
    job.status, job.reason, job.lease = status, reason, None
    job.finished_at = None if status in UNFINISHED else now()
    note(session, job.id, event, trouble=trouble)


def cancel_jobs(session: Session, jobs: Iterable[Job], reason: str) -> None:
    for job in jobs:
        if job.status in OPEN:
            move_job(session, job, JobStatus.CANCELLED, f"cancelled: {reason}", reason)


def move_image(session: Session, image: Image, standing: Standing) -> None:
    _check(_IMAGE, image.standing, standing)
    image.standing, image.disputed_by = standing, None
    event = f"its image is now {standing}"
    note(session, image.jobs[0].id, event, trouble=standing != Standing.CURRENT)


def dispute(session: Session, image: Image, by: Job, how: str) -> None:
    if image.disputed_by is None:
        image.disputed_by = by.id
        event = f"disputed: job {by.id} has its pixels {how}; see `boneage jobs withdrawn`"
        note(session, image.jobs[0].id, event, trouble=True)


def settle_dispute(session: Session, image: Image, account: str) -> None:
    image.disputed_by = None
    note(session, image.jobs[0].id, f"no longer disputed: {account} kept it as it is filed")


def add_report(session: Session, report: Report, state: ReportState) -> None:
    report.state = state
    session.add(report)
    session.flush()
    note(session, report.job_id, f"report {report.version} is {state}")


def move_report(session: Session, report: Report, state: ReportState) -> None:
    _check(_REPORT, report.state, state)
    report.state = state
    # Before another report of the image can come to stand.
    session.flush()
    trouble = state == ReportState.WITHDRAWN
    event = f"report {report.version} is now {state}{': see `boneage jobs withdrawn`' * trouble}"
    note(session, report.job_id, event, trouble=trouble)


def withdraw_report(session: Session, report: Report, standing: Standing, reason: str) -> None:
    if report.state != ReportState.WITHDRAWN:
        report.withdrawn_as, report.reason = standing, reason
        report.notices_due = Notices.ALL_BUT_PACS
        move_report(session, report, ReportState.WITHDRAWN)
        cancel_deliveries(session, (each for of in report.outputs for each in of.deliveries))


def add_delivery(session: Session, delivery: Delivery, state: DeliveryState) -> None:
    delivery.state = state
    session.add(delivery)


def move_delivery(
    session: Session, delivery: Delivery, state: DeliveryState, cause: str | None = None
) -> None:
    """A delivery that stays as it was, for the same cause, adds nothing to the history."""
    _check(_DELIVERY, delivery.state, state)
    if (delivery.state, delivery.cause) == (state, cause):
        return
    delivery.state, delivery.cause = state, cause
    event = f"{delivery.output.kind} to {delivery.destination}: {state}"
    note(session, delivery.job_id, f"{event} ({cause})" if cause else event, trouble=bool(cause))


def cancel_deliveries(session: Session, deliveries: Iterable[Delivery]) -> None:
    for delivery in deliveries:
        if delivery.state in UNSETTLED:
            move_delivery(session, delivery, DeliveryState.CANCELLED)


def hold_open_work(session: Session, reason: str) -> None:
    """For a copy of a store. Every revision has these columns."""
    jobs = update(Job).where(Job.status.in_(UNFINISHED))
    session.execute(jobs.values(status=JobStatus.FAILED, reason=reason, lease=None))
    deliveries = update(Delivery).where(Delivery.state.in_(UNSETTLED))
    deliveries = deliveries.where(Delivery.state != DeliveryState.HELD)
    session.execute(deliveries.values(state=DeliveryState.REFUSED, cause=reason))


def _check(allowed: Mapping[str, set[str]], old: str, new: str) -> None:
    if new not in allowed.get(old, ()):
        raise TransitionError(f"what is {old} cannot become {new}")
