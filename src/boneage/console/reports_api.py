"""`GET /api/v1/reports`: what has been said about a study, for a RIS or a dictation system."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select
from sqlalchemy.orm import contains_eager, selectinload

from boneage.clinical.assessment import Assessment
from boneage.console.guard import Viewer
from boneage.console.site import TheSite
from boneage.errors import InputError
from boneage.reports.content import Withdrawal
from boneage.store.accesses import add_access
from boneage.store.files import output_content
from boneage.store.states import STANDING, ReportState
from boneage.store.tables import Image, Job, Output, Report

# The guard has checked the token by now. This puts it in the schema.
api = APIRouter(prefix="/api/v1/reports", dependencies=[Depends(HTTPBearer(auto_error=False))])

_MOST_REPORTS = 1000
Text = Annotated[str | None, Field(min_length=1, max_length=256, pattern=r"^[^\x00]*$")]


class Search(BaseModel):
    """Each value that is given must match in full."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    accession: Text = Field(None, description="The accession number")
    study_uid: Text = Field(None, description="The Study Instance UID")
    patient_id: Text = Field(
        None, description="The patient ID, from any issuer unless one is given"
    )
    issuer: Text = Field(None, description="The issuer of the patient ID")


@dataclass(frozen=True, kw_only=True)
class ReportRecord(Assessment):
    """The record, and where it stands. A withdrawn one has no figures. `files` are addresses."""

    state: ReportState
    job: int
    version: int
    issued_at: datetime
    disputed: bool
    accession: str
    study_uid: str
    sop_instance_uid: str
    patient_id: str
    issuer: str
    patient_name: str
    birth_date: str | None
    files: dict[str, str]


@api.get("", summary="Each image's latest report")
def reports(site: TheSite, user: Viewer, search: Annotated[Search, Query()]) -> list[ReportRecord]:
    """Oldest first. An image that has not been read yet is not listed."""
    given = search.model_dump(exclude_none=True)
    if not given.keys() - {"issuer"}:
        raise InputError("give accession, study_uid or patient_id")
    query = select(Report).join(Report.image).order_by(Report.id).limit(_MOST_REPORTS + 1)
    query = query.where(*(getattr(Image, name) == value for name, value in given.items()))
    outputs = selectinload(Report.outputs).selectinload(Output.deliveries)
    with site.store.reading() as session:
        found = session.scalars(query.options(contains_eager(Report.image), outputs)).all()
        if len(found) > _MOST_REPORTS:
            raise InputError(f"over {_MOST_REPORTS:,} reports match; give an accession number too")
        ranked = sorted(found, key=lambda each: each.state in STANDING)
        latest = {each.original_id: each for each in ranked}
        records = [_record(latest[image]) for image in sorted(latest)]
    with site.store.writing() as session:
        action = f"asked for reports by {' and '.join(given)}"
        add_access(session, user.login, action, shown=(each.job for each in records))
    return records


@api.get(
    "/{number}/files/{kind}",
    summary="One of a report's files",
    response_class=Response,
    responses={410: {"description": "The report has been withdrawn or replaced"}},
)
def file(
    site: TheSite,
    user: Viewer,
    number: Annotated[int, Path(gt=0, lt=2**31, description="The record's job")],
    kind: Annotated[str, Path(description="A key of the record's files")],
) -> Response:
    with site.store.reading() as session:
        job = session.get(Job, number)
        report = job.report if job else None
        output = report.files.get(kind) if report else None
    if report is None or output is None:
        raise HTTPException(404, "there is no such file")
    if report.state not in STANDING:
        raise HTTPException(410, f"this report is {report.state}")
    with site.store.writing() as session:
        add_access(session, user.login, f"downloaded the {kind}", number)
    content, media_type = output_content(site.store, output)
    return Response(content, media_type=media_type)


def _record(report: Report) -> ReportRecord:
    image, assessment, files = report.image, report.assessment, report.files
    if report.state not in STANDING:
        # They may be another child's.
        reason = report.reason or "a later report has replaced it"
        words = Withdrawal(reason, ()).words
        assessment = Assessment(
            None, "rejected", reason, study_date=assessment.study_date, impression=words
        )
        files = {}
    return ReportRecord(
        **vars(assessment),
        state=ReportState(report.public_state),
        job=report.job_id,
        version=report.version,
        issued_at=report.issued_at.replace(microsecond=0, tzinfo=UTC),
        disputed=image.disputed_by is not None,
        accession=image.accession,
        study_uid=image.study_uid,
        sop_instance_uid=image.sop_instance_uid,
        patient_id=image.patient_id,
        issuer=image.issuer,
        patient_name=image.patient_name,
        birth_date=image.birth_date.isoformat() if image.birth_date else None,
        files={kind: f"{api.prefix}/{report.job_id}/files/{kind}" for kind in files},
    )
