"""A radiologist's review is the image's next report. A job then writes and sends it."""

import hashlib
import json
from dataclasses import replace

from sqlalchemy.orm import Session

from boneage.clinical.assessment import Assessment, Review
from boneage.clinical.interpretation import assessment_of
from boneage.clinical.wording import person
from boneage.errors import InputError
from boneage.store import transitions
from boneage.store.database import Store
from boneage.store.deliveries import deliveries_of, destinations_of, still_served
from boneage.store.priors import priors_of, visits
from boneage.store.queries import numbered
from boneage.store.reports import add_report, jobs_of, reports_of, standing_report
from boneage.store.states import ReportState, Standing
from boneage.store.style import style_of
from boneage.store.tables import Access, Image, Job, Report, Result, as_json


class UnseenError(InputError):
    """A review would issue something else than its reviewer was shown."""


def why_unreviewable(session: Session, job: Job) -> str | None:
    if job.standing != Standing.CURRENT:
        return f"this result was withdrawn: it is {job.standing}"
    if job.report is None:
        return f"the job is {job.status}, and has no result"
    if job.report.state == ReportState.SUPERSEDED:
        standing = standing_report(session, job.image)
        read = (
            f", which {person(standing.review.reviewer)} has verified,"
            if standing and standing.review
            else ""
        )
        return f"another result for this image{read} has taken this one's place"
    if not job.report.image.decoded:
        return "the image cannot be shown"
    return None if kept_copy(session, job.image) else "retention has removed the image"


def kept_copy(session: Session, image: Image) -> Image | None:
    """Of the times that it came with these details, a kept one, with any issuer that was added."""
    if image.standing != Standing.CURRENT:
        return image if image.file else None
    copies = (job.image for job in jobs_of(session, image))
    kept = [
        e for e in copies if e.file and e.standing == image.standing and (e.decoded or e is image)
    ]
    return max(
        kept, key=lambda e: (bool(e.issuer), bool(e.universal_issuer), e is image), default=None
    )


def draft(session: Session, job: Job, review: Review) -> Assessment:
    """What this review would issue now."""
    image, result = _reviewed(session, job, review)
    priors = priors_of(session, image, review.sex)
    return assessment_of(result.findings, image.subject, review, visits(priors), style_of(session))


def digest_of(assessment: Assessment) -> str:
    return hashlib.sha256(json.dumps(as_json(assessment), sort_keys=True).encode()).hexdigest()


def add_review(
    store: Store, number: int, review: Review, account: str, seen: str | None = None
) -> int:
    """Gives the job that issues it. `seen` is the digest of the draft that its reviewer was shown.

    Nothing unverified may follow it anywhere, so the image's open work is cancelled.
    """
    with store.writing() as session:
        (shown,) = numbered(session, [number])
        if done := _already_issued(session, shown, review):
            return done.job_id
        assessment = draft(session, shown, review)
        if seen is not None and seen != digest_of(assessment):
            raise UnseenError("nothing was signed, because the report is not as you last saw it")
        image, result = _reviewed(session, shown, review)
        jobs = jobs_of(session, image)
        former = destinations_of(jobs)
        destinations = still_served(session, former)
        if former and not destinations:
            raise InputError(
                f"the node no longer sends to {former[0]}, which has the unverified result; "
                "an administrator must first run `boneage jobs redirect`"
            )
        transitions.cancel_jobs(session, jobs, "a radiologist has reviewed the image")
        owed = deliveries_of(reports_of(session, image))
        transitions.cancel_deliveries(session, (each for each in owed if not each.output.is_notice))
        job = Job(image=image, batch=False, destinations=destinations)
        job.method, job.model_folder = shown.model
        transitions.add_job(session, job, f"queued by {account}'s review of job {number}")
        transitions.note(session, number, f"reviewed by {account}; job {job.id} issues the result")
        add_report(session, job, result, assessment, priors_of(session, image, review.sex), review)
        session.add_all(
            [
                Access(
                    login=account, action=f"{_verdict(assessment)}, as job {job.id}", job_id=number
                ),
                Access(login=account, action=f"verified, from job {number}", job_id=job.id),
            ]
        )
        return job.id


def _reviewed(session: Session, job: Job, review: Review) -> tuple[Image, Result]:
    if why := why_unreviewable(session, job):
        raise InputError(why)
    image = kept_copy(session, job.image)
    assert image is not None
    assert job.report is not None
    if image.subject.sex not in (None, review.sex):
        raise InputError("the header gives the sex; correct it in the PACS, and send again")
    return image, job.report.result


def _already_issued(session: Session, shown: Job, review: Review) -> Report | None:
    """By the first of two clicks, or by a request whose answer was lost."""
    standing = standing_report(session, shown.image)
    if standing is None or standing.review is None or not shown.superseded:
        return None
    return standing if replace(standing.review, at=review.at) == review else None


def _verdict(assessment: Assessment) -> str:
    if assessment.bone_age_months is None:
        return "found it not assessable"
    accepted = assessment.bone_age_months == assessment.model_bone_age_months
    return "accepted the age" if accepted else "corrected the age"
