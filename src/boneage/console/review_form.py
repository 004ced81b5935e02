"""What a radiologist has entered, and the review that it amounts to."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy.orm import Session

from boneage.clinical.assessment import Review
from boneage.clinical.interpretation import IMPLAUSIBLE_Z
from boneage.clinical.norms import norm_for
from boneage.clinical.plausibility import (
    why_implausible_height,
    why_implausible_parents,
    why_implausible_weight,
)
from boneage.clinical.subject import (
    Sex,
    Subject,
    known_sex,
    parse_height,
    parse_number,
    parse_weight,
)
from boneage.clinical.wording import sentence, spelt_out
from boneage.errors import InputError
from boneage.store import priors
from boneage.store.reports import reports_of
from boneage.store.tables import Job

LONGEST_COMMENT = 1000
_OLDEST_MONTHS, _FAR_MONTHS = 240, 36
_SIZES: dict[str, Callable[[str], float | None]] = {
    "height_cm": parse_height,
    "weight_kg": parse_weight,
    "mother_cm": lambda typed: parse_height(typed, "the mother's height"),
    "father_cm": lambda typed: parse_height(typed, "the father's height"),
}


class Entries(BaseModel):
    """The form's fields. `seen` is the digest of the draft on screen, and `seen_text` its words.

    `meant` repeats an unexpected age, so that it cannot vouch for another.
    """

    verdict: Literal["", "model", "earlier", "typed", "unassessable"] = ""
    sex: str = ""
    years: str = ""
    months: str = ""
    height_cm: str = ""
    weight_kg: str = ""
    mother_cm: str = ""
    father_cm: str = ""
    comment: str = ""
    meant: str = ""
    seen: str = ""
    seen_text: str = ""
    then: Literal["next", "stay"] = "next"


@dataclass
class ReviewForm:
    """`offers` has the ages that one key accepts, the first of them by the usual key.

    Until a verdict is chosen, `review` is what the first offer would give.
    """

    entries: Entries
    offers: dict[str, float] = field(default_factory=dict)
    review: Review | None = None
    # By field.
    faults: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # The `meant` that an unexpected age needs.
    unexpected: str | None = None

    @property
    def verdict(self) -> str:
        typed = self.entries.years.strip() or self.entries.months.strip()
        return self.entries.verdict or ("typed" if typed else "")


def opening_entries(session: Session, job: Job) -> tuple[Entries, list[str]]:
    """From the image's last review, or else its header, with notes on where they came from."""
    subject, earlier = job.image.subject, _earlier_review(session, job)
    source = earlier or subject
    sizes: dict[str, float | None] = {name: getattr(source, name) for name in _SIZES}
    notes = []
    mother, father = priors.parents_heights(session, job.image)
    if (mother or father) and not (sizes["mother_cm"] or sizes["father_cm"]):
        sizes |= {"mother_cm": mother, "father_cm": father}
        notes.append("The parents' heights are from this child's last review.")
    for name, why in ({} if earlier else _implausible(subject)).items():
        sizes[name] = None
        notes.append(f"Left empty, though the header gives it: {why}.")
    typed = {name: f"{size:g}" for name, size in sizes.items() if size}
    if earlier:
        typed |= {"sex": earlier.sex, "comment": earlier.comment}
    return Entries.model_validate(typed), notes


def read_form(session: Session, job: Job, reviewer: str, entries: Entries) -> ReviewForm:
    form, subject = ReviewForm(entries), job.image.subject
    sex = known_sex(entries.sex) or subject.sex
    sizes = {name: _size(form, name) for name in _SIZES}
    for name, why in _implausible(replace(subject, sex=sex, **sizes)).items():
        form.faults[name] = sentence(f"{why}; correct it, or leave it empty")
    if len(entries.comment) > LONGEST_COMMENT:
        form.faults["comment"] = f"A comment has at most {LONGEST_COMMENT} characters."
    if sex is None:
        form.faults["sex"] = "Choose the sex, which the header lacks."
        return form
    form.offers = _offers(session, job, sex)
    try:
        months = _months(form, job, sex)
    except InputError as fault:
        form.faults["comment" if form.verdict == "unassessable" else "age"] = sentence(str(fault))
        return form
    if set(form.faults) <= {"meant"}:
        at = f"{datetime.now().astimezone():%Y%m%d%H%M%S%z}"
        comment = " ".join(entries.comment.split())
        form.review = Review(reviewer, at, months, sex, comment=comment, **sizes)
    return form


def _earlier_review(session: Session, job: Job) -> Review | None:
    """The last up to this report, unless the header has since given the other sex."""
    version = job.report.version if job.report else 0
    until_now = (each for each in reports_of(session, job.image) if each.version <= version)
    reviews = [each.review for each in until_now if each.review]
    return reviews[-1] if reviews and job.image.subject.sex in (None, reviews[-1].sex) else None


def _offers(session: Session, job: Job, sex: Sex) -> dict[str, float]:
    """Once a radiologist has read an image, the model's age is never the first offer."""
    earlier, model = _earlier_review(session, job), _model_months(job, sex)
    offers = {}
    if earlier and earlier.months is None:
        return {}
    if earlier and earlier.months is not None and earlier.sex == sex:
        offers["earlier"] = earlier.months
    if model is not None and model not in offers.values():
        offers["model"] = model
    return offers


def _model_months(job: Job, sex: Sex) -> float | None:
    estimate = job.report.result.findings.estimates.get(sex) if job.report else None
    return round(estimate.months, 1) if estimate else None


def _months(form: ReviewForm, job: Job, sex: Sex) -> float | None:
    entries, verdict = form.entries, form.verdict
    if verdict == "unassessable":
        if not entries.comment.strip():
            raise InputError("say in the comment why it cannot be assessed")
        return None
    if verdict == "typed":
        model = _model_months(job, sex)
        months = _typed_months(entries.years.strip(), entries.months.strip(), model)
        if _is_unexpected(months, model, job.image.subject, sex):
            form.unexpected = f"{months:g}"
            if entries.meant != form.unexpected:
                form.faults["meant"] = f"{spelt_out(months)} is an unexpected bone age here."
        return months
    if entries.years.strip() or entries.months.strip():
        raise InputError("an age is typed, but another is chosen; clear one of them")
    offer = form.offers.get(verdict or next(iter(form.offers), ""))
    if offer is None:
        raise InputError("there is no age to accept; type one, or choose “Not assessable”")
    return offer


def _typed_months(years: str, months: str, model: float | None) -> float:
    if not (years or months):
        raise InputError("type the years and months")
    whole = 12 * parse_number(years or 0, "the years", _OLDEST_MONTHS / 12)
    # Months alone may be the whole age.
    age = whole + parse_number(months or 0, "the months", 11.9 if whole else _OLDEST_MONTHS)
    if age > _OLDEST_MONTHS:
        raise InputError(f"a bone age is at most {_OLDEST_MONTHS // 12} years")
    # Typing the months that the page showed is accepting them.
    return model if model is not None and age == round(model) else round(age, 1)


def _is_unexpected(months: float, model: float | None, subject: Subject, sex: Sex) -> bool:
    """Months for years must not go out in a radiologist's name."""
    if months == model:
        return False
    norm = norm_for(sex, subject.age_months)
    far = norm is None if model is None else abs(months - model) > _FAR_MONTHS
    return far or bool(norm and abs(norm.z_score(months)) > IMPLAUSIBLE_Z)


def _size(form: ReviewForm, name: str) -> Any:
    typed = getattr(form.entries, name).strip()
    try:
        return _SIZES[name](typed) if typed else None
    except InputError as fault:
        form.faults[name] = sentence(str(fault))
        return None


def _implausible(subject: Subject) -> dict[str, str]:
    """By field."""
    faults = {
        "height_cm": why_implausible_height(subject.height_cm, subject.sex, subject.age_months),
        "weight_kg": why_implausible_weight(subject),
        "mother_cm": "".join(why_implausible_parents(replace(subject, father_cm=None))),
        "father_cm": "".join(why_implausible_parents(replace(subject, mother_cm=None))),
    }
    return {name: why for name, why in faults.items() if why}
