"""One study's page, its image and files, and the radiologist's review."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import FileResponse
from pydantic import TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.clinical.assessment import Assessment, Estimate, Review
from boneage.clinical.follow_up import change_since, growth_chart
from boneage.clinical.interpretation import IMPLAUSIBLE_Z
from boneage.clinical.norms import norm_for
from boneage.clinical.standards import STANDARD_MONTHS
from boneage.clinical.stature import height_z_score, why_implausible
from boneage.clinical.subject import Sex, parse_height, parse_number, parse_sex
from boneage.clinical.wording import spelt_out
from boneage.console import audit, decoding
from boneage.console.guard import Sender, Viewer, allow
from boneage.console.rendering import page
from boneage.console.site import TheSite
from boneage.console.worklist import JobNumber, delivery_states, done
from boneage.errors import InputError
from boneage.imaging.reading import read_dicom
from boneage.models.overlay_geometry import Line, OverlayGeometry
from boneage.store import queries, reviews
from boneage.store.duplicates import same_image
from boneage.store.results import cites_soundly, other_visits, result_of, review_of
from boneage.store.states import UNFINISHED, Standing
from boneage.store.tables import Job

pages = APIRouter(prefix="/studies/{number}")

_SCENE = TypeAdapter(OverlayGeometry)
_ATLAS = Path(__file__).with_name("static") / "atlas"
_OLDEST_MONTHS, _FAR_MONTHS = 240, 36
Typed = Annotated[str, Form()]


@pages.get("")
def study(request: Request, site: TheSite, user: Viewer, number: JobNumber) -> Response:
    with site.store.reading() as session:
        job = _job(session, number)
        result, scene, versions = result_of(job), _scene(job), _versions(session, job)
        later = [each for each in versions if each.review and each.status in UNFINISHED]
        response = page(
            request,
            "study",
            job=job,
            result=result,
            scene=scene,
            outlines=scene.outlines or _boxes(result),
            versions=versions,
            states=delivery_states(job),
            destinations=queries.served_destinations(session),
            unreviewable="a review is being issued" if later else reviews.why_unreviewable(job),
            by_sex=_by_sex(versions),
            goes_to=queries.live_destinations(
                session, [v for v in versions if v.standing == Standing.CURRENT]
            ),
            sound=result is None or cites_soundly(session, job, result),
            **_follow_up(session, job, result),
            atlas=_neighbours(result),
        )
    audit.record(site.store, user.login, "viewed", number)
    return response


@pages.get("/progress")
def progress(site: TheSite, number: JobNumber) -> dict[str, bool]:
    """For a page that waits. It shows no patient, and so is not recorded."""
    with site.store.reading() as session:
        job = _job(session, number)
        return {"busy": job.status in UNFINISHED or "pending" in delivery_states(job)}


@pages.get("/image")
def image(site: TheSite, user: Viewer, number: JobNumber) -> Response:
    with site.store.reading() as session:
        file, scene = (job := _job(session, number)).image_file, _scene(job)
    if file is None:
        raise HTTPException(404, "the image is not kept")
    audit.record(site.store, user.login, "viewed the image", number)
    jpeg = site.in_child(partial(decoding.radiograph, site.store.path(file), scene))
    return Response(jpeg, media_type="image/jpeg")


@pages.get("/files/{kind}")
def download(site: TheSite, user: Viewer, number: JobNumber, kind: str) -> Response:
    with site.store.reading() as session:
        files = {each.kind: each.file for each in _job(session, number).outputs}
    if not (file := files.get(kind)):
        raise HTTPException(404, "there is no such file")
    audit.record(site.store, user.login, f"downloaded the {kind}", number)
    path = site.store.path(file)
    if kind == "pdf":
        document = read_dicom(path)
        content = document.EncapsulatedDocument[: document.EncapsulatedDocumentLength]
        return Response(content, media_type="application/pdf")
    return FileResponse(path, filename=f"job-{number}-{kind}{path.suffix}")


@pages.post("/review")
def review(
    site: TheSite,
    user: Sender,
    number: JobNumber,
    sex: Typed = "",
    years: Typed = "",
    months: Typed = "",
    height_cm: Typed = "",
    meant: Typed = "",
) -> Response:
    """Without an age, the one that the page showed for that sex is accepted."""
    allow(user.role.verifies)
    with site.store.reading() as session:
        result, before = result_of(job := _job(session, number)), review_of(job)
        by_sex = _by_sex(_versions(session, job))
    if result is None or not (sex or job.sex):
        raise InputError(reviews.why_unreviewable(job) or "the header has no sex; choose one")
    chosen = parse_sex(sex or str(job.sex))
    estimate = by_sex.get(chosen)
    shown = round(estimate.months, 1) if estimate else None
    if result.sex == chosen:
        estimate, shown = before.estimate if before else result.estimate, result.bone_age_months
    age = _typed_age(years, months, shown)
    height = parse_height(height_cm.strip() or None)
    _check_typed(result, chosen, height, None if meant or age == shown else age, shown)
    at = f"{datetime.now().astimezone():%Y%m%d%H%M%S%z}"
    given = Review(
        user.name, at, age, chosen, height, estimate, result.method, result.model_version
    )
    issued = reviews.add_review(site.store, number, given, user.login)
    how = "accepted" if age == shown else "corrected"
    audit.record(site.store, user.login, f"{how} the age, as job {issued}", number)
    return done(site, user.login, f"verified, from job {number}", issued)


def _check_typed(
    result: Assessment, sex: Sex, height: float | None, age: float | None, shown: float | None
) -> None:
    """Metres for centimetres, or months for years, must not go out in a radiologist's name."""
    child = result.chronological_age_months
    if height and (why := why_implausible(height, height_z_score(height, sex, child))):
        raise InputError(f"{why}; correct it, or leave it empty")
    if age is None:
        return
    norm = norm_for(sex, child)
    far = abs(age - shown) > _FAR_MONTHS if shown is not None else norm is None
    if far or (norm and abs(norm.z_score(age)) > IMPLAUSIBLE_Z):
        raise InputError(
            f"{spelt_out(age)} is an unexpected bone age here; if you mean it, tick “As typed”"
        )


def _typed_age(years: str, months: str, shown: float | None) -> float:
    if not (years.strip() or months.strip()):
        if shown is None:
            raise InputError("the model gave no age to accept, so one must be entered")
        return shown
    whole = 12 * parse_number(years.strip() or 0, "the years", _OLDEST_MONTHS / 12)
    # Months alone may be the whole age.
    age = whole + parse_number(months.strip() or 0, "the months", 11.9 if whole else _OLDEST_MONTHS)
    if age > _OLDEST_MONTHS:
        raise InputError(f"a bone age is at most {_OLDEST_MONTHS // 12} years")
    # Typing the months that the page showed is accepting them.
    return shown if shown is not None and age == round(shown) else round(age, 1)


def _job(session: Session, number: int) -> Job:
    if job := session.get(Job, number):
        return job
    raise HTTPException(404, f"there is no job {number}")


def _scene(job: Job) -> OverlayGeometry:
    return _SCENE.validate_python(job.scene or {})


def _versions(session: Session, job: Job) -> list[Job]:
    """The image's jobs. One that was filed under another patient stays apart."""
    if job.standing == Standing.MISFILED or not job.sop_instance_uid:
        return [job]
    same_uid = select(Job).where(Job.sop_instance_uid == job.sop_instance_uid).order_by(Job.id)
    found = session.scalars(same_uid.where(Job.standing != Standing.MISFILED))
    return [each for each in found if same_image(each, job)]


def _by_sex(versions: Sequence[Job]) -> dict[Sex, Estimate]:
    standing = (each for each in versions if each.standing == Standing.CURRENT and not each.sex)
    return next(filter(None, (_scene(each).by_sex for each in standing)), {})


def _boxes(result: Assessment | None) -> dict[str, Line]:
    """For a job from before there were scenes."""
    boxes = {region.name: region.box for region in result.regions} if result else {}
    return {name: [(a, b), (c, b), (c, d), (a, d)] for name, (a, b, c, d) in boxes.items()}


def _follow_up(session: Session, job: Job, result: Assessment | None) -> dict[str, Any]:
    """As things stand now, with the studies that came after the report was issued."""
    if not (result and result.sex and result.visit) or job.standing != Standing.CURRENT:
        return {"visits": [], "chart": None}
    others = other_visits(session, job, result.sex)
    visits = sorted({**others, job.id: result.visit}.items(), key=lambda each: each[1].study_date)
    changes = [None, *(change_since(before[1], after[1]) for before, after in pairwise(visits))]
    rows = [(*visit, change) for visit, change in zip(visits, changes, strict=True)]
    return {"visits": rows, "chart": growth_chart(result.sex, result.visit, [*others.values()])}


def _neighbours(result: Assessment | None) -> list[int]:
    """The ages of the three synthetic hands that are nearest."""
    if not (result and result.sex) or (months := result.bone_age_months) is None:
        return []
    ages = [m for m in STANDARD_MONTHS[result.sex] if (_ATLAS / f"{result.sex}-{m}.webp").exists()]
    nearest = min(range(len(ages)), key=lambda at: abs(ages[at] - months))
    return ages[max(0, min(nearest - 1, len(ages) - 3)) :][:3]
