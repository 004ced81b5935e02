"""An image's reports: which one stands, and how the next takes its place."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.clinical.assessment import Assessment, Review
from boneage.reports.identity import Reference
from boneage.store import transitions
from boneage.store.states import STANDING, DeliveryState, ReportState
from boneage.store.tables import Citation, Image, Job, Report, Result, as_json


def reports_of(session: Session, image: Image) -> Sequence[Report]:
    """Oldest first, through every time that the image came for this patient."""
    query = select(Report).where(Report.original_id == image.original_id)
    return session.scalars(query.order_by(Report.version)).all()


def jobs_of(session: Session, image: Image) -> Sequence[Job]:
    """Likewise."""
    query = select(Job).join(Job.image).where(Image.original_id == image.original_id)
    return session.scalars(query.order_by(Job.id)).all()


def standing_report(session: Session, image: Image) -> Report | None:
    query = select(Report).where(Report.original_id == image.original_id)
    return session.scalar(query.where(Report.state.in_(STANDING)))


def add_report(
    session: Session,
    job: Job,
    result: Result,
    assessment: Assessment,
    priors: Sequence[Report],
    review: Review | None = None,
    held_because: str | None = None,
) -> Report:
    """The image's next version. It stands, unless it gives way to the one that does."""
    earlier = reports_of(session, job.image)
    standing = next((each for each in earlier if each.state in STANDING), None)
    state = ReportState.VERIFIED if review else ReportState.PRELIMINARY
    if held_because:
        state = ReportState.HELD
    if standing and not review and _gives_way(job, standing.job):
        state = ReportState.SUPERSEDED
    elif standing:
        transitions.move_report(session, standing, ReportState.SUPERSEDED)
    report = Report(
        image_id=job.image.id,
        original_id=job.image.original_id,
        version=len(earlier) + 1,
        job_id=job.id,
        result=result,
        conclusion=assessment.conclusion,
        assessment_json=as_json(assessment),
        review_json=as_json(review) if review else None,
        reason=held_because,
    )
    transitions.add_report(session, report, state)
    session.expire(job.image, ["reports"])
    job.report = report
    job.earlier_id = next(
        (e.job_id for e in reversed(earlier) if not e.withdrawn_as and e.job_id < job.id), None
    )
    if assessment.priors:
        session.add_all(Citation(report_id=report.id, prior_id=prior.id) for prior in priors)
    return report


def _gives_way(job: Job, issuer: Job) -> bool:
    """An experiment does, and so does the model that a rule names beside the site's own."""
    by_a_rule = not job.batch and any(job.model) and (issuer.batch or not any(issuer.model))
    return issuer.clinical and (by_a_rule or not job.clinical)


def citing(session: Session, priors: Sequence[Report]) -> Sequence[Report]:
    """Those that name one of these as a prior and are not withdrawn, by their study's date."""
    citers = select(Citation.report_id).where(Citation.prior_id.in_([each.id for each in priors]))
    query = select(Report).join(Report.image).where(Report.id.in_(citers))
    query = query.where(Report.state != ReportState.WITHDRAWN)
    return session.scalars(query.order_by(Image.study_date, Report.id)).all()


def predecessor_of(session: Session, job: Job, report: Report | None) -> Reference | None:
    """The SR that a report replaces: the latest that its readers have seen, if there is one."""
    versions = reports_of(session, job.image)
    earlier = [each for each in versions if report is None or each.version < report.version]
    outputs = [each for version in earlier for each in version.outputs if each.kind == "sr"]
    seen = [
        output
        for output in outputs
        for each in output.deliveries
        if each.destination in job.destinations
        and (each.sent_at or each.state != DeliveryState.CANCELLED)
    ]
    # Another model's live report, for other destinations, replaces nothing.
    replaced = [each for each in outputs if job.batch or report or each.report.withdrawn_as]
    if not (candidates := seen or replaced):
        return None
    sr = candidates[-1]
    return Reference(
        sr.report.image.study_uid, sr.series_uid, sr.sop_class_uid, sr.sop_instance_uid
    )
