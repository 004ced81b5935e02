"""A radiologist's review is the image's next report. A job then writes and sends it."""

from sqlalchemy.orm import Session

from boneage.clinical.assessment import Review
from boneage.clinical.interpretation import assessment_of
from boneage.errors import InputError
from boneage.store import transitions
from boneage.store.database import Store
from boneage.store.deliveries import deliveries_of, destinations_of, still_served
from boneage.store.priors import priors_of, visits
from boneage.store.queries import numbered
from boneage.store.reports import add_report, jobs_of, reports_of
from boneage.store.states import ReportState, Standing
from boneage.store.tables import Image, Job


def why_unreviewable(session: Session, job: Job) -> str | None:
    if job.standing != Standing.CURRENT:
        return f"this result was withdrawn: it is {job.standing}"
    if job.report is None:
        return f"the job is {job.status}, and has no result"
    if job.report.state == ReportState.SUPERSEDED:
        return "another result for this image has taken this one's place"
    if not job.report.image.decoded:
        return "the image cannot be shown"
    return None if kept_copy(session, job.image) else "retention has removed the image"


def kept_copy(session: Session, image: Image) -> Image | None:
    """The latest time that the image came with these details, if its file is still there."""
    if image.file:
        return image
    copies = (job.image for job in reversed(jobs_of(session, image)))
    return next((e for e in copies if e.file and e.decoded and e.standing == image.standing), None)


def add_review(store: Store, number: int, review: Review, account: str) -> int:
    """Nothing unverified may follow it anywhere, so the image's open work is cancelled."""
    with store.writing() as session:
        (seen,) = numbered(session, [number])
        if why := why_unreviewable(session, seen):
            raise InputError(why)
        image = kept_copy(session, seen.image)
        assert image is not None
        assert seen.report is not None
        if image.subject.sex not in (None, review.sex):
            raise InputError("the header gives the sex; correct it in the PACS, and send again")
        jobs = jobs_of(session, image)
        former = destinations_of(jobs)
        destinations = still_served(session, former)
        if former and not destinations:
            raise InputError(
                f"the node no longer sends to {former[0]}, which has the unverified result; "
                "an administrator must first run `boneage jobs redirect`"
            )
        transitions.cancel_jobs(session, jobs, "a radiologist has reviewed the image")
        transitions.cancel_deliveries(session, deliveries_of(reports_of(session, image)))
        job = Job(image=image, batch=False, destinations=destinations)
        job.method, job.model_folder = seen.model
        transitions.add_job(session, job, f"queued by {account}'s review of job {number}")
        transitions.note(session, number, f"reviewed by {account}; job {job.id} issues the result")
        result, priors = seen.report.result, priors_of(session, image, review.sex)
        assessment = assessment_of(result.findings, image.subject, review, visits(priors))
        add_report(session, job, result, assessment, priors, review)
        return job.id
