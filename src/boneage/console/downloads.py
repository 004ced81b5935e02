"""A study's image and files."""

from fastapi import APIRouter, BackgroundTasks, HTTPException, Request, Response
from fastapi.responses import FileResponse
from sqlalchemy.orm import Session

from boneage.console import audit
from boneage.console.decoding import StoredReport
from boneage.console.fields import JobNumber
from boneage.console.filters import kept_filters
from boneage.console.guard import Viewer
from boneage.console.pictures import expect_picture, file_of, geometry_of
from boneage.console.site import Site, TheSite
from boneage.console.study_page import job_numbered
from boneage.console.unread import unread
from boneage.reports.formats import Formats
from boneage.store import reviews
from boneage.store.files import output_content
from boneage.store.states import STANDING
from boneage.store.tables import Job

pages = APIRouter(prefix="/studies/{number}")


@pages.get("/image")
def image(
    request: Request, site: TheSite, user: Viewer, number: JobNumber, afterwards: BackgroundTasks
) -> Response:
    with site.store.reading() as session:
        job = job_numbered(session, number)
        kept, geometry = reviews.kept_copy(session, job.image), geometry_of(job)
    if kept is None:
        raise HTTPException(404, "the image is not kept")
    audit.record(site.store, user.login, "viewed the image", number)
    if user.role.verifies:
        afterwards.add_task(_expect_following, request, site, number)
    return Response(site.radiograph(str(kept.file), geometry), media_type="image/jpeg")


@pages.get("/files/{kind}")
def download(site: TheSite, user: Viewer, number: JobNumber, kind: str) -> Response:
    """A standing report's PDF is drawn now, if none was written when it was issued."""
    with site.store.reading() as session:
        job = job_numbered(session, number)
        output = job.report.files.get(kind) if job.report else None
        undrawn = _standing_report(site, session, job) if kind == "pdf" and not output else None
    if not (output or undrawn):
        raise HTTPException(404, "there is no such file")
    audit.record(site.store, user.login, f"downloaded the {kind}", number)
    if undrawn:
        return _pdf(number, site.in_child(undrawn.pdf))
    assert output is not None
    if kind == "pdf":
        return _pdf(number, output_content(site.store, output)[0])
    path = site.store.path(str(output.file))
    return FileResponse(path, filename=f"job-{number}-{kind}{path.suffix}")


def _expect_following(request: Request, site: Site, number: int) -> None:
    with site.store.reading() as session:
        following = unread(session, kept_filters(request), number).following
    expect_picture(site, following)


def _standing_report(site: Site, session: Session, job: Job) -> StoredReport | None:
    report, image, file = job.report, job.image, file_of(session, job)
    if report is None or report.state not in STANDING:
        return None
    header = {
        "PatientName": image.patient_name,
        "PatientID": image.patient_id,
        "AccessionNumber": image.accession,
    }
    return StoredReport(
        report.assessment,
        image.subject,
        geometry_of(job),
        report.review,
        site.store.path(file) if file else None,
        header,
        Formats.of(site.settings),
    )


def _pdf(number: int, content: bytes) -> Response:
    named = {"Content-Disposition": f'inline; filename="job-{number}.pdf"'}
    return Response(content, headers=named, media_type="application/pdf")
