"""Retry, resend and redirect."""

from collections.abc import Sequence

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from boneage.errors import InputError
from boneage.reports.formats import takes
from boneage.settings.address import protocol_of
from boneage.store import deliveries, transitions
from boneage.store.database import Store
from boneage.store.queries import numbered
from boneage.store.reports import reports_of, standing_report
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
            _check_sendable(job)
            destinations = deliveries.checked(session, chosen or job.destinations)
            report = _to_send(session, job, destinations)
            transitions.note(session, job.id, "queued by a resend")
            ready = [to for to in destinations if any(takes(to, kind) for kind in report.files)]
            job.destinations = list(dict.fromkeys([*job.destinations, *ready]))
            queued += deliveries.queue_report(session, job, report, ready)
            if lacking := [to for to in destinations if to not in ready]:
                _write_for(session, job, lacking)
                queued += len(lacking)
    return queued


def _check_sendable(job: Job) -> None:
    report = job.report
    if job.standing != Standing.CURRENT:
        raise InputError(f"job {job.id} has nothing to send: it is {job.standing}")
    if report is None or not report.outputs:
        why = report.state if report and report.state == ReportState.HELD else job.status
        raise InputError(f"job {job.id} has nothing to send: it is {why}")
    if not report.files:
        raise InputError(f"retention has removed the files of job {job.id}")


def _to_send(session: Session, job: Job, destinations: Sequence[str]) -> Report:
    """The standing report, or the latest that these have had. A later experiment comes to stand."""
    report, standing = job.report, standing_report(session, job.image)
    assert report is not None
    holding = set(destinations) <= set(deliveries.holding_destinations(session))
    if holding and not report.review_json:
        raise InputError(f"{destinations[0]} takes only verified reports")
    if standing is report:
        return report
    versions = reports_of(session, job.image)
    if all(
        to in job.destinations and not deliveries.is_outdated(report, versions, to)
        for to in destinations
    ):
        return report
    if standing and standing.state != ReportState.PRELIMINARY:
        raise InputError(f"a radiologist's review has replaced the result of job {job.id}")
    if standing and standing.version > report.version:
        raise InputError(f"job {standing.job_id} has replaced job {job.id}; resend that one")
    if standing:
        transitions.move_report(session, standing, ReportState.SUPERSEDED)
    transitions.move_report(session, report, ReportState.PRELIMINARY)
    return report


def _write_for(session: Session, job: Job, destinations: list[str]) -> None:
    """These take a format that the report has not been written in."""
    if not job.image.file:
        raise InputError(f"retention has removed the image of job {job.id}")
    writer = Job(image=job.image, report=job.report, batch=job.batch, destinations=destinations)
    writer.method, writer.model_folder = job.model
    transitions.add_job(session, writer, f"queued by a resend of job {job.id}")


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
            # Whatever may have arrived, the delivery in its place now answers for it.
            delivery.attempts = 0
        # What it holds, it holds at its new address, where any withdrawal must go.
        held = update(Delivery).where(Delivery.destination == old, Delivery.sent_at.is_not(None))
        session.execute(held.values(destination=new))
        return len(jobs)


def _moved(destinations: Sequence[str], old: str, new: str) -> list[str]:
    return list(dict.fromkeys(new if each == old else each for each in destinations))
