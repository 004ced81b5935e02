"""Take back what was said about an image, and whatever was built on that."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.clinical.interpretation import assessment_of
from boneage.errors import InputError
from boneage.store import transitions
from boneage.store.database import Store
from boneage.store.deliveries import destinations_of, still_served
from boneage.store.priors import priors_of, visits
from boneage.store.queries import numbered
from boneage.store.reports import add_report, citing, jobs_of
from boneage.store.states import STANDING, JobStatus, ReportState, Standing
from boneage.store.tables import Access, Image, Job, Report

_LONGEST_REASON = 500


def withdraw_images(
    session: Session, images: Sequence[Image], standing: Standing, reason: str
) -> None:
    """With their reports and open work. Unless they were only corrected, nothing may cite them."""
    for image in images:
        transitions.move_image(session, image, standing)
        transitions.cancel_jobs(session, image.jobs, f"its image is {standing}")
        for report in image.reports:
            transitions.withdraw_report(session, report, standing, reason)
    if standing != Standing.CORRECTED and images:
        originals = {image.original_id for image in images}
        versions = session.scalars(select(Report).where(Report.original_id.in_(originals)))
        why = f"it cited job {images[0].jobs[0].id} as a prior, which is {standing}"
        for report in citing(session, [each for each in versions if each.withdrawn_as]):
            _reissue(session, report, why)


def _reissue(session: Session, old: Report, why: str) -> None:
    """From the same result. Only its radiologist can verify it again, so such a one is held."""
    stood, held = old.state in STANDING, old.state in (ReportState.VERIFIED, ReportState.HELD)
    transitions.withdraw_report(session, old, Standing.CORRECTED, why)
    image, jobs = old.image, jobs_of(session, old.image)
    transitions.cancel_jobs(session, [job for job in jobs if job.report is old], why)
    if not stood:
        return
    priors = priors_of(session, image, image.subject.sex)
    assessment = assessment_of(old.result.findings, image.subject, None, visits(priors))
    destinations, issuer = still_served(session, destinations_of(jobs)), old.job
    job = Job(image=image, batch=issuer.batch, destinations=destinations)
    job.method, job.model_folder = issuer.model
    event = f"in place of job {old.job_id}: {why}"
    if held or not image.file:
        event += "; it waits for a radiologist" if image.file else "; its image is gone"
        transitions.add_job(session, job, event, JobStatus(assessment.status), assessment.reason)
    else:
        transitions.add_job(session, job, event)
    waits = f"the verified report of job {old.job_id} was withdrawn, since {why}" if held else None
    add_report(session, job, old.result, assessment, priors, held_because=waits)


def withdraw(store: Store, number: int, reason: str, account: str) -> None:
    """Everything that has been said about a job's image."""
    reason = reason.strip()
    if not 0 < len(reason) <= _LONGEST_REASON or not reason.isprintable():
        raise InputError(f"give a reason, on one line of up to {_LONGEST_REASON} characters")
    with store.writing() as session:
        (job,) = numbered(session, [number])
        if job.image.standing != Standing.CURRENT:
            raise InputError(f"job {number} is {job.image.standing} already")
        transitions.note(session, number, f"withdrawn by {account}")
        session.add(Access(login=account, action="withdrew its reports", job_id=number))
        withdraw_images(session, _current(session, job), Standing.WITHDRAWN, reason)


def keep(store: Store, number: int, account: str) -> None:
    """A person has found that a disputed image is filed rightly."""
    with store.writing() as session:
        (job,) = numbered(session, [number])
        disputed = [image for image in _current(session, job) if image.disputed_by]
        if not disputed:
            raise InputError(f"job {number} is not disputed")
        session.add(Access(login=account, action="kept it as it is filed", job_id=number))
        for image in disputed:
            transitions.settle_dispute(session, image, account)


def _current(session: Session, job: Job) -> list[Image]:
    images = dict.fromkeys(each.image for each in jobs_of(session, job.image))
    return [image for image in images if image.standing == Standing.CURRENT]
