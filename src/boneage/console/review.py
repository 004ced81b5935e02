"""What a radiologist or an administrator says about a study."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Form, Response

from boneage.clinical.assessment import Assessment, Review
from boneage.clinical.interpretation import IMPLAUSIBLE_Z
from boneage.clinical.norms import norm_for
from boneage.clinical.stature import height_z_score, why_implausible
from boneage.clinical.subject import Sex, parse_height, parse_number, parse_sex
from boneage.clinical.wording import spelt_out
from boneage.console import audit
from boneage.console.guard import Sender, allow
from boneage.console.site import TheSite
from boneage.console.study import job_numbered
from boneage.console.worklist import JobNumber, Serial, back_to, done
from boneage.errors import InputError
from boneage.store import priors, reviews, withdrawal
from boneage.store.states import ReportState

pages = APIRouter(prefix="/studies/{number}")

_OLDEST_MONTHS, _FAR_MONTHS = 240, 36
Typed = Annotated[str, Form()]


@pages.post("/withdraw")
def withdraw(site: TheSite, user: Sender, number: JobNumber, reason: Typed = "") -> Response:
    allow(user.role.operates)
    withdrawal.withdraw(site.store, number, reason, user.login)
    return back_to(site, number)


@pages.post("/keep")
def keep(site: TheSite, user: Sender, number: JobNumber) -> Response:
    allow(user.role.operates)
    withdrawal.keep(site.store, number, user.login)
    return back_to(site, number)


@pages.post("/link")
def link(
    site: TheSite,
    user: Sender,
    number: JobNumber,
    other: Annotated[Serial, Form()],
    same_child: Annotated[bool, Form()],
) -> Response:
    allow(user.role.verifies)
    with site.store.writing() as session:
        job, match = job_numbered(session, number), job_numbered(session, other)
        sex = job.report.assessment.sex if job.report else None
        near = {each.original_id for each in priors.near_matches(session, job.image, sex)}
        if match.image.original_id not in near:
            raise InputError(f"job {other} is no near match for this study")
        priors.link(session, job.image, match.image, same_child=same_child)
    return done(site, user.login, f"{'linked' if same_child else 'ruled out'} job {other}", number)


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
        job = job_numbered(session, number)
        if why := reviews.why_unreviewable(session, job):
            raise InputError(why)
        assert job.report is not None
        result, estimates = job.report.assessment, job.report.result.findings.estimates
        held = job.report.state == ReportState.HELD
    if not (sex or job.image.subject.sex):
        raise InputError("the header has no sex; choose one")
    if held and not (years.strip() or months.strip()):
        raise InputError("this image has been read before, so the age must be entered")
    chosen = parse_sex(sex or str(job.image.subject.sex))
    shown = round(estimates[chosen].months, 1) if chosen in estimates else None
    if result.sex == chosen:
        shown = result.bone_age_months
    age = _typed_age(years, months, shown)
    height = parse_height(height_cm.strip() or None)
    _check_typed(result, chosen, height, None if meant or age == shown else age, shown)
    at = f"{datetime.now().astimezone():%Y%m%d%H%M%S%z}"
    given = Review(user.name, at, age, chosen, height)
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
