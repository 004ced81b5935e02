"""What a job has to write, and the one transaction in which it ends."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy.orm import Session

from boneage.clinical.assessment import Assessment, Review
from boneage.clinical.follow_up import Visit
from boneage.clinical.style import ReportStyle
from boneage.clinical.subject import Subject
from boneage.models.overlay_geometry import OverlayGeometry
from boneage.models.result import ModelResult
from boneage.reports.formats import Formats
from boneage.reports.identity import Reference
from boneage.store import transitions
from boneage.store.deliveries import deliveries_of, queue_report
from boneage.store.priors import priors_of, visits
from boneage.store.reports import add_report, predecessor_of, reports_of, standing_report
from boneage.store.states import ReportState
from boneage.store.style import style_of
from boneage.store.tables import Job, Output, Report, Result, as_json


@dataclass(frozen=True)
class Issued:
    """A report that exists already, and needs no model."""

    report_id: int
    assessment: Assessment
    geometry: OverlayGeometry
    review: Review | None
    corrects: bool


@dataclass(frozen=True)
class Plan:
    """Outputs that were written to one plan are kept only if the store still gives the same."""

    subject: Subject
    style: ReportStyle
    formats: list[str]
    predecessor: Reference | None = field(compare=False)
    issued: Issued | None = None
    prior_ids: list[int] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)


def plan_for(session: Session, job: Job, formats: Formats) -> Plan:
    report = job.report or _to_forward(session, job)
    names, predecessor = formats.for_node(job.destinations), predecessor_of(session, job, report)
    subject, style = job.image.subject, style_of(session)
    if report is None:
        priors = priors_of(session, job.image, subject.sex)
        return Plan(
            subject, style, names, predecessor, None, [each.id for each in priors], visits(priors)
        )
    missing = [n for n in names if n not in report.files and report.state != ReportState.HELD]
    earlier = (each for each in reports_of(session, job.image) if each.version < report.version)
    verified = deliveries_of(each for each in earlier if each.review_json)
    corrects = any(each.may_have_arrived for each in verified)
    geometry = report.result.findings.geometry
    issued = Issued(report.id, report.assessment, geometry, report.review, corrects)
    return Plan(subject, style, missing, predecessor, issued)


def _to_forward(session: Session, job: Job) -> Report | None:
    """By a new route, an image gets the report that it has, unless a rule names another model."""
    standing = standing_report(session, job.image)
    if standing is None or standing.state != ReportState.PRELIMINARY:
        return standing
    issuer = standing.job
    same_model = issuer.batch or issuer.model == job.model
    return standing if not job.batch and issuer.clinical and same_model else None


def finish(
    session: Session,
    job: Job,
    plan: Plan,
    found: ModelResult | None,
    assessment: Assessment,
    outputs: Sequence[Output],
) -> None:
    if plan.issued:
        report = job.report = session.get_one(Report, plan.issued.report_id)
        event = f"{assessment.status}, as report {report.version}"
    else:
        assert found is not None
        result = Result(
            image_id=job.image_id,
            model_version=found.model_version,
            mirrored=found.mirrored,
            findings_json=as_json(found),
        )
        priors = [session.get_one(Report, each) for each in plan.prior_ids]
        report = add_report(session, job, result, assessment, priors)
        event = f"{assessment.status} by model {found.model_version}"
    transitions.move_job(session, job, assessment.status, event, assessment.reason)
    report.outputs.extend(outputs)
    queue_report(session, job, report, job.destinations)
