"""One study's page, its image and its files."""

from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse
from sqlalchemy.orm import Session

from boneage.clinical.assessment import Assessment
from boneage.clinical.follow_up import change_since, growth_chart
from boneage.clinical.standards import STANDARD_MONTHS
from boneage.console import audit, decoding
from boneage.console.guard import Viewer
from boneage.console.rendering import page
from boneage.console.site import TheSite
from boneage.console.worklist import JobNumber, delivery_states
from boneage.imaging.reading import read_dicom
from boneage.models.result import ModelResult
from boneage.store import deliveries, priors, reviews
from boneage.store.reports import jobs_of, reports_of, standing_report
from boneage.store.states import UNFINISHED, Standing
from boneage.store.tables import Job

pages = APIRouter(prefix="/studies/{number}")

_ATLAS = Path(__file__).with_name("static") / "atlas"
_NOTHING_FOUND = ModelResult(None, None)


@pages.get("")
def study(request: Request, site: TheSite, user: Viewer, number: JobNumber) -> Response:
    with site.store.reading() as session:
        job = job_numbered(session, number)
        image, report, found = job.image, job.report, _findings(job)
        result, versions = report.assessment if report else None, jobs_of(session, image)
        signed = [each.review for each in reports_of(session, image) if each.review]
        follow_up = _follow_up(session, job, result)
        response = page(
            request,
            "study",
            job=job,
            image=image,
            kept=reviews.kept_copy(session, image),
            report=report,
            result=result,
            geometry=found.geometry,
            distribution=found.distribution,
            by_sex={} if image.subject.sex else found.estimates,
            versions=versions,
            standing=standing_report(session, image),
            last_review=signed[-1] if signed else None,
            states=delivery_states(job),
            destinations=deliveries.served_destinations(session),
            goes_to=deliveries.still_served(session, deliveries.destinations_of(versions)),
            unreviewable=reviews.why_unreviewable(session, job),
            sound=report is None or priors.cites_soundly(session, report),
            atlas=_neighbours(result),
            **follow_up,
        )
    audit.record(site.store, user.login, "viewed", number)
    return response


@pages.get("/progress")
def progress(site: TheSite, number: JobNumber) -> dict[str, bool]:
    """For a page that waits. It shows no patient, and so is not recorded."""
    with site.store.reading() as session:
        job = job_numbered(session, number)
        return {"busy": job.status in UNFINISHED or "pending" in delivery_states(job)}


@pages.get("/image")
def image(site: TheSite, user: Viewer, number: JobNumber) -> Response:
    with site.store.reading() as session:
        job = job_numbered(session, number)
        kept, geometry = reviews.kept_copy(session, job.image), _findings(job).geometry
    if kept is None:
        raise HTTPException(404, "the image is not kept")
    audit.record(site.store, user.login, "viewed the image", number)
    jpeg = site.in_child(partial(decoding.radiograph, site.store.path(str(kept.file)), geometry))
    return Response(jpeg, media_type="image/jpeg")


@pages.get("/files/{kind}")
def download(site: TheSite, user: Viewer, number: JobNumber, kind: str) -> Response:
    with site.store.reading() as session:
        report = job_numbered(session, number).report
        output = report.files.get(kind) if report else None
    if output is None:
        raise HTTPException(404, "there is no such file")
    audit.record(site.store, user.login, f"downloaded the {kind}", number)
    path = site.store.path(str(output.file))
    if kind == "pdf":
        document = read_dicom(path)
        content = document.EncapsulatedDocument[: document.EncapsulatedDocumentLength]
        return Response(content, media_type="application/pdf")
    return FileResponse(path, filename=f"job-{number}-{kind}{path.suffix}")


def job_numbered(session: Session, number: int) -> Job:
    if job := session.get(Job, number):
        return job
    raise HTTPException(404, f"there is no job {number}")


def _findings(job: Job) -> ModelResult:
    return job.report.result.findings if job.report else _NOTHING_FOUND


def _follow_up(session: Session, job: Job, result: Assessment | None) -> dict[str, Any]:
    """As things stand now, with the studies that came after the report was issued."""
    if not (result and result.sex and result.visit) or job.standing != Standing.CURRENT:
        return {"visits": [], "chart": None, "near_matches": {}}
    reports = priors.other_studies(session, job.image, result.sex)
    others = dict(zip((each.job_id for each in reports), priors.visits(reports), strict=True))
    visits = sorted({**others, job.id: result.visit}.items(), key=lambda each: each[1].study_date)
    changes = [None, *(change_since(before[1], after[1]) for before, after in pairwise(visits))]
    return {
        "visits": [(*visit, change) for visit, change in zip(visits, changes, strict=True)],
        "chart": growth_chart(result.sex, result.visit, [*others.values()]),
        "near_matches": priors.near_matches(session, job.image, result.sex),
    }


def _neighbours(result: Assessment | None) -> list[int]:
    """The ages of the three synthetic hands that are nearest."""
    if not (result and result.sex) or (months := result.bone_age_months) is None:
        return []
    ages = [m for m in STANDARD_MONTHS[result.sex] if (_ATLAS / f"{result.sex}-{m}.webp").exists()]
    nearest = min(range(len(ages)), key=lambda at: abs(ages[at] - months))
    return ages[max(0, min(nearest - 1, len(ages) - 3)) :][:3]
