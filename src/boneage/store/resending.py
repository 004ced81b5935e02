"""Retry, resend and redirect."""

from collections.abc import Sequence

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from boneage.errors import InputError
from boneage.settings.address import protocol_of
from boneage.store import deliveries, transitions
from boneage.store.database import Store
from boneage.store.queries import numbered
from boneage.store.reports import standing_report
from boneage.store.states import OPEN, UNSETTLED, DeliveryState, JobStatus, ReportState, Standing
from boneage.store.tables import Delivery, Job, Report


def retry(store: Store, numbers: Sequence[int]) -> tuple[int, int]:
    """Queue failed jobs and refused deliveries again, all of them if no job is named."""
    failed = select(Job).where(Job.status == JobStatus.FAILED)
    refused = select(Delivery).where(Delivery.state == DeliveryState.REFUSED)
    with store.writing() as session:
        if numbered(session, numbers):
            failed = failed.where(Job.id.in_(numbers))
            refused = refused.where(Delivery.job_id.in_(numbers))
        jobs = session.scalars(failed).all()
        for job in jobs:
            job.attempts, job.free_at = 0, None
            transitions.move_job(session, job, JobStatus.WAITING, "queued again by a retry")
        queued = 0
        for each in session.scalars(refused).all():
            if deliveries.queue(session, each.job, each.output, each.destination):
                queued += 1
            else:
                transitions.cancel_deliveries(session, [each])
        return len(jobs), queued


def resend(store: Store, numbers: Sequence[int], chosen: Sequence[str]) -> int:
    """Queue stored objects for the chosen destinations, or else for each job's own."""
    queued = 0
    with store.writing() as session:
        for job in numbered(session, numbers):
            report = _to_send(session, job)
            destinations = deliveries.checked(session, chosen or job.destinations)
            holding = set(destinations) <= set(deliveries.holding_destinations(session))
            if holding and not report.review_json:
                raise InputError(f"{destinations[0]} takes only verified reports")
            job.destinations = list(dict.fromkeys([*job.destinations, *destinations]))
            transitions.note(session, job.id, "queued by a resend")
            queued += deliveries.queue_report(session, job, report, destinations)
    return queued


def _to_send(session: Session, job: Job) -> Report:
    """The standing report. An experiment that came after it takes its place."""
    report = job.report
    if job.standing != Standing.CURRENT:
        raise InputError(f"job {job.id} has nothing to send: it is {job.standing}")
    if report is None or not report.outputs:
        why = report.state if report and report.state == ReportState.HELD else job.status
        raise InputError(f"job {job.id} has nothing to send: it is {why}")
    standing = standing_report(session, job.image)
    if standing and standing is not report and standing.state != ReportState.PRELIMINARY:
        raise InputError(f"a radiologist's review has replaced the result of job {job.id}")
    if standing and standing.version > report.version:
        raise InputError(f"job {standing.job_id} has replaced job {job.id}; resend that one")
    if not report.files:
        raise InputError(f"retention has removed the files of job {job.id}")
    if standing is not report:
        if standing:
            transitions.move_report(session, standing, ReportState.SUPERSEDED)
        transitions.move_report(session, report, ReportState.PRELIMINARY)
    return report


def redirect(store: Store, old: str, new: str) -> int:
    """Whatever is still owed to the old address goes to the new one. Gives the number of jobs."""
    owed = select(Delivery).where(Delivery.destination == old, Delivery.state.in_(UNSETTLED))
    owing = Job.status.in_(OPEN) | Job.id.in_(owed.with_only_columns(Delivery.job_id))
    if protocol_of(old) != protocol_of(new):
        raise InputError("a destination can stand in only for one that takes the same formats")
    with store.writing() as session:
        deliveries.checked(session, [new])
        jobs = [job for job in session.scalars(select(Job).where(owing)) if old in job.destinations]
        for job in jobs:
            transitions.note(session, job.id, f"redirected from {old} to {new}")
        # A later review or resend of a finished job goes to the new address too.
        kept = select(Job.id, Job.destinations).where(Job.files_since.is_not(None))
        moved = [
            {"id": number, "destinations": _moved(destinations, old, new)}
            for number, destinations in session.execute(kept)
            if old in destinations
        ]
        if moved:
            session.execute(update(Job), moved)
        for delivery in session.scalars(owed).all():
            transitions.cancel_deliveries(session, [delivery])
            deliveries.queue(session, delivery.job, delivery.output, new)
        return len(jobs)


def _moved(destinations: Sequence[str], old: str, new: str) -> list[str]:
    return list(dict.fromkeys(new if each == old else each for each in destinations))
