"""Take back what was said about an image, and whatever was built on that."""

from collections.abc import Collection, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.clinical.interpretation import assessment_of
from boneage.errors import InputError
from boneage.store import transitions
from boneage.store.database import Store
from boneage.store.deliveries import destinations_of, still_served
from boneage.store.priors import priors_of, visits
from boneage.store.queries import numbered
from boneage.store.reports import add_report, citing, jobs_of, reports_of, standing_report
from boneage.store.states import STANDING, JobStatus, Notices, ReportState, Standing
from boneage.store.style import style_of
from boneage.store.tables import Access, Image, Job, Output, Report

_LONGEST_REASON = 500
_UIDS_AT_A_TIME = 500


def withdraw_images(
    session: Session, images: Sequence[Image], standing: Standing, reason: str
) -> None:
    """With their reports and open work."""
    for image in images:
        transitions.move_image(session, image, standing)
        transitions.cancel_jobs(session, image.jobs, f"its image is {standing}")
        for report in image.reports:
            transitions.withdraw_report(session, report, standing, reason)


def withdraw_citations(session: Session, images: Sequence[Image]) -> None:
    """Issue again, without them, the reports that cite these withdrawn images."""
    for image in images:
        why = f"it cited job {image.jobs[0].id} as a prior, which is {image.standing}"
        withdrawn = [each for each in reports_of(session, image) if each.withdrawn_as]
        for report in citing(session, withdrawn):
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
    findings, style = old.result.findings, style_of(session)
    assessment = assessment_of(findings, image.subject, None, visits(priors), style)
    issuer = old.job
    # A trial's destination gets no other model's number, unless a radiologist is to sign it.
    ours = [
        each for each in jobs if held or each.batch or issuer.batch or each.model == issuer.model
    ]
    destinations = still_served(session, destinations_of(ours))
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


def withdraw(store: Store, number: int, reason: str, account: str) -> int | None:
    """Everything that has been said about a job's image, and tell every destination.

    If that job's report is withdrawn already, they are only told. Gives the job of any report
    that then still stands.
    """
    reason = reason.strip()
    if not 0 < len(reason) <= _LONGEST_REASON or not reason.isprintable():
        raise InputError(f"give a reason, on one line of up to {_LONGEST_REASON} characters")
    with store.writing() as session:
        (job,) = numbered(session, [number])
        if job.status in (JobStatus.IGNORED, JobStatus.ERROR):
            raise InputError(f"job {number} has no report to withdraw: it is {job.status}")
        transitions.note(session, number, f"withdrawn by {account}")
        session.add(Access(login=account, action="withdrew its reports", job_id=number))
        if job.standing == Standing.CURRENT:
            _withdraw_and_tell(session, job.image, reason)
        else:
            _tell(session, job.image)
        standing = standing_report(session, job.image)
        return standing.job_id if standing else None


def withdraw_rejected(
    store: Store, instances: Collection[tuple[str, str]], patient_id: str, reason: str
) -> None:
    """For a rejection note that names an image, or its standing report, by study and instance."""
    uids = sorted({uid for _, uid in instances if uid.isprintable()})
    reported = select(Report.image_id).join(Output).where(Report.state.in_(STANDING))
    for start in range(0, len(uids), _UIDS_AT_A_TIME):
        some = uids[start : start + _UIDS_AT_A_TIME]
        ours = reported.where(Output.sop_instance_uid.in_(some))
        named = select(Image.id).where(Image.sop_instance_uid.in_(some)).union(ours)
        with store.writing() as session:
            for image in session.scalars(select(Image).where(Image.id.in_(named))).all():
                names = {image.sop_instance_uid} | _output_uids(image)
                # Under another patient or study, it speaks of how the image was filed before.
                here = any((image.study_uid, uid) in instances for uid in names)
                if here and image.patient_id == patient_id and not image.ignored_because:
                    _withdraw_and_tell(session, image, reason)


def _output_uids(image: Image) -> set[str]:
    return {output.sop_instance_uid for report in image.reports for output in report.outputs}


def _withdraw_and_tell(session: Session, image: Image, reason: str) -> None:
    if image.standing == Standing.CURRENT:
        withdraw_images(session, current_copies(session, image), Standing.WITHDRAWN, reason)
        withdraw_citations(session, [image])
        _tell(session, image)


def _tell(session: Session, image: Image) -> None:
    for report in reports_of(session, image):
        if report.withdrawn_as:
            report.notices_due = Notices.ALL


def keep(store: Store, number: int, account: str) -> None:
    """A person has found that a disputed image is filed rightly."""
    with store.writing() as session:
        (job,) = numbered(session, [number])
        disputed = [image for image in current_copies(session, job.image) if image.disputed_by]
        if not disputed:
            raise InputError(f"job {number} is not disputed")
        session.add(Access(login=account, action="kept it as it is filed", job_id=number))
        for image in disputed:
            transitions.settle_dispute(session, image, account)


def current_copies(session: Session, image: Image) -> list[Image]:
    images = dict.fromkeys(each.image for each in jobs_of(session, image))
    return [each for each in images if each.standing == Standing.CURRENT]
