"""What an administrator asks of the store, as plain records."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Select, exists, select
from sqlalchemy.orm import Session, aliased, selectinload

from boneage.clinical.interpretation import unreadable
from boneage.errors import InputError
from boneage.reports.formats import NOTICES
from boneage.store.database import Store
from boneage.store.reports import citing
from boneage.store.states import DeliveryState, JobStatus, ReportState, Standing
from boneage.store.tables import Delivery, Image, Job, Output, Report

Record = dict[str, Any]
DISPUTED = "disputed"


def jobs_in_full() -> Select[Job]:
    report = selectinload(Job.report).selectinload(Report.outputs).selectinload(Output.deliveries)
    return select(Job).options(report, selectinload(Job.deliveries))


def list_jobs(store: Store, status: JobStatus | None, limit: int) -> list[Record]:
    """The newest first."""
    query = jobs_in_full().order_by(Job.id.desc()).limit(limit)
    with store.reading() as session:
        jobs = session.scalars(query.where(Job.status == status) if status else query)
        return [_record(store, job) for job in jobs]


def describe_jobs(store: Store, numbers: Sequence[int]) -> list[Record]:
    with store.reading() as session:
        return [_description(store, session, job) for job in numbered(session, numbers)]


def numbered(session: Session, numbers: Sequence[int]) -> Sequence[Job]:
    possible = [number for number in numbers if 0 < number < 2**31]
    jobs = session.scalars(jobs_in_full().where(Job.id.in_(possible)).order_by(Job.id)).all()
    if missing := set(numbers) - {job.id for job in jobs}:
        raise InputError(f"there is no job {min(missing)}")
    return jobs


def withdrawn(store: Store) -> list[Record]:
    """Withdrawn objects whose destination has not been told, and then those in dispute."""
    with store.reading() as session:
        taken_back = [
            _listed(each.output.report, each, str(each.output.report.withdrawn_as))
            for each in session.scalars(untold_deliveries().order_by(Delivery.id))
        ]
        return [*taken_back, *_disputes(session)]


def untold_deliveries() -> Select[Delivery]:
    tried = (Delivery.attempts > 0) | Delivery.sent_at.is_not(None)
    later, output, successor = aliased(Delivery), aliased(Output), aliased(Report)
    its_notice = (output.report_id == Output.report_id) & output.kind.in_(NOTICES.values())
    its_successor = (output.sop_instance_uid == Output.sop_instance_uid) & (output.id > Output.id)
    # A RIS may keep a final report rather than take a preliminary one in its place.
    final = (Output.kind == "hl7") & Report.review_json.is_not(None)
    its_successor &= ~final | successor.review_json.is_not(None) | output.kind.in_(NOTICES.values())
    told = exists().where(
        its_notice | its_successor,
        later.output_id == output.id,
        successor.id == output.report_id,
        later.destination == Delivery.destination,
        later.sent_at.is_not(None),
    )
    query = select(Delivery).join(Output).join(Report)
    query = query.where(Report.withdrawn_as.in_(list(Standing)), tried, ~told)
    return query.where(Output.kind.not_in(NOTICES.values()))


def disputed_reports() -> Select[Report]:
    images = select(Image.id).where(Image.disputed_by > 0).correlate(None)
    query = select(Report).where(Report.image_id.in_(images))
    return query.where(Report.state != ReportState.WITHDRAWN, Report.conclusion.is_not(None))


def _disputes(session: Session) -> Iterator[Record]:
    for report in session.scalars(disputed_reports().order_by(Report.id)):
        reason = f"job {report.image.disputed_by} has this image under another patient or view"
        if citers := [str(each.job_id) for each in citing(session, [report])]:
            reason += f"; it is cited by job {', '.join(citers)}"
        every = (each for output in report.outputs for each in output.deliveries)
        held: list[Delivery | None] = [
            each for each in every if each.sent_at or each.state != DeliveryState.CANCELLED
        ]
        for delivery in held or [None]:
            yield _listed(report, delivery, DISPUTED) | {"reason": reason}


def _listed(report: Report, delivery: Delivery | None, standing: str) -> Record:
    return {
        "job": delivery.job_id if delivery else report.job_id,
        "standing": standing,
        "destination": delivery and delivery.destination,
        "delivered": "no" if delivery is None else "yes" if delivery.sent_at else "possibly",
        "study_uid": report.image.study_uid,
        "sop_instance_uid": delivery and delivery.output.sop_instance_uid,
        "reason": report.reason,
    }


def _description(store: Store, session: Session, job: Job) -> Record:
    earlier = session.get_one(Job, job.earlier_id) if job.earlier_id else None
    return _record(store, job) | {
        "earlier_result": earlier and _result(earlier),
        "history": [f"{_stamp(event.at)} {event.text}" for event in job.events],
    }


def _record(store: Store, job: Job) -> Record:
    image, report = job.image, job.report
    files = report.files if report else {}
    return {
        "id": job.id,
        "status": job.status,
        "standing": job.standing,
        "superseded": job.superseded,
        "state": report and report.public_state,
        "version": report and report.version,
        "disputed_by": image.disputed_by,
        "reason": job.reason,
        "batch": job.batch,
        "attempts": job.attempts,
        "received_at": _stamp(job.received_at),
        "caller": job.caller,
        "accession": image.accession,
        "study_uid": image.study_uid,
        "sop_instance_uid": image.sop_instance_uid,
        "result": _result(job),
        "files": {kind: str(store.path(str(each.file))) for kind, each in files.items()},
        "deliveries": [
            {
                "object": each.output.kind,
                "destination": each.destination,
                "state": each.state,
                "attempts": each.attempts,
                "cause": each.cause,
            }
            for each in job.deliveries
        ],
    }


def _result(job: Job) -> Record | None:
    if job.status == JobStatus.ERROR and job.attempts:
        return unreadable(str(job.reason)).as_dict()
    return job.report.assessment_json if job.report else None


def _stamp(time: datetime) -> str:
    return f"{time.isoformat(timespec='seconds')}Z"
