"""The result for one image, and how an estimate becomes one."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any, Literal

from boneage.clinical.follow_up import Change, Visit, change_since
from boneage.clinical.norms import Norm, norm_for
from boneage.clinical.standards import Standard, nearest_standard
from boneage.clinical.stature import stature
from boneage.clinical.subject import Sex, Subject

Status = Literal["assessed", "rejected", "error"]
Conclusion = Literal["normal", "delayed", "advanced", "indeterminate"]
Box = tuple[int, int, int, int]

# From about here the plates of the hand have fused, and the atlas tells ages apart poorly.
_MATURE_MONTHS: dict[Sex, float] = {"M": 204, "F": 186}
IMPLAUSIBLE_Z = 6
_YOUNG = "the hand is younger than the model's training covers"
_MARKED_GAP_MONTHS = 24
# The carpals finish early, so past this age a gap says nothing.
_CARPALS_MATURE_MONTHS = 144


@dataclass(frozen=True)
class Region:
    """`box` is `(x0, y0, x1, y1)` in the source's pixels. The age is no Tanner-Whitehouse stage.

    It is None where the method reads no age from one region alone.
    """

    name: str
    box: Box
    bone_age_months: float | None


@dataclass(frozen=True)
class Estimate:
    """What a model reads from a hand, given the sex."""

    months: float
    interval_months: tuple[float, float]
    regions: tuple[Region, ...]
    younger_than_training: bool


@dataclass(frozen=True)
class Review:
    """A radiologist's word: the age, and what the header lacked. `at` is a DICOM DT."""

    reviewer: str
    at: str
    months: float
    sex: Sex
    height_cm: float | None = None
    # What the radiologist was shown, and by which model. A later model does not change it.
    estimate: Estimate | None = None
    method: str | None = None
    model_version: str | None = None


@dataclass(frozen=True)
class Assessment:
    """The record that `boneage assess --json` prints. What is unknown is None."""

    source: str | None
    status: Status
    reason: str | None = None
    sex: Sex | None = None
    bone_age_months: float | None = None
    interval_months: tuple[float, float] | None = None
    chronological_age_months: float | None = None
    z_score: float | None = None
    conclusion: Conclusion | None = None
    predicted_adult_height_cm: float | None = None
    regions: list[Region] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    method: str | None = None
    model_version: str | None = None
    study_date: str | None = None
    nearest_standard: Standard | None = None
    height_cm: float | None = None
    height_z_score: float | None = None
    adult_height_range_cm: tuple[float, float] | None = None
    no_adult_height_reason: str | None = None
    # Only the node knows a child's earlier studies, oldest first, and what a radiologist said.
    priors: list[Visit] = field(default_factory=list)
    verified_by: str | None = None
    model_bone_age_months: float | None = None

    @property
    def norm(self) -> Norm | None:
        return norm_for(self.sex, self.chronological_age_months)

    @property
    def visit(self) -> Visit | None:
        day, age, months = self.study_date, self.chronological_age_months, self.bone_age_months
        if day is None or age is None or months is None:
            return None
        return Visit(day, age, months, self.model_version, bool(self.verified_by))

    @property
    def change(self) -> Change | None:
        return change_since(self.priors[-1], self.visit) if self.priors and self.visit else None

    @property
    def estimate(self) -> Estimate | None:
        """The model's, if that is what this result gives."""
        if self.bone_age_months is None or self.interval_months is None:
            return None
        young = _YOUNG in self.warnings
        return Estimate(self.bone_age_months, self.interval_months, tuple(self.regions), young)

    def as_dict(self) -> dict[str, Any]:
        from boneage.clinical.wording import impression

        return asdict(self) | {"impression": impression(self)}

    def warned(self, *warnings: str) -> "Assessment":
        return replace(self, warnings=[*self.warnings, *warnings])


def rejected(subject: Subject, reason: str) -> Assessment:
    return replace(_about(subject), status="rejected", reason=reason)


def unknown_sex(estimates: Mapping[Sex, Estimate]) -> str:
    return (
        "the sex is missing or not M/F, and is never guessed; bone age would be "
        f"{round(estimates['M'].months, 1):.0f} months if male and "
        f"{round(estimates['F'].months, 1):.0f} months if female"
    )


def interpret(subject: Subject, estimate: Estimate) -> Assessment:
    low, high = estimate.interval_months
    warnings = [_YOUNG] * estimate.younger_than_training + _carpal_disagreement(estimate)
    return replace(
        _at_age(subject, estimate.months, warnings),
        interval_months=(round(low, 1), round(high, 1)),
        regions=list(estimate.regions),
    )


def verify(subject: Subject, review: Review) -> Assessment:
    """The model's interval and warnings speak of its own estimate, and go if that is changed."""
    subject = replace(subject, sex=review.sex, height_cm=review.height_cm)
    result, estimate = _at_age(subject, review.months, []), review.estimate
    own = round(estimate.months, 1) if estimate else None
    if estimate:
        accepted = own == result.bone_age_months
        result = (
            interpret(subject, estimate)
            if accepted
            else replace(result, regions=[*estimate.regions])
        )
    return replace(
        result,
        method=review.method,
        model_version=review.model_version,
        verified_by=review.reviewer,
        model_bone_age_months=own,
    )


def _about(subject: Subject) -> Assessment:
    age, day = subject.age_months, subject.study_date
    return Assessment(
        None,
        "assessed",
        sex=subject.sex,
        chronological_age_months=None if age is None else round(age, 1),
        study_date=day.isoformat() if day else None,
        height_cm=subject.height_cm,
    )


def _at_age(subject: Subject, bone_age_months: float, warnings: list[str]) -> Assessment:
    """Everything follows from the rounded figures, so that it can be checked."""
    assert subject.sex is not None
    months, result = round(bone_age_months, 1), _about(subject)
    z_score = round(result.norm.z_score(months), 2) if result.norm else None
    result = replace(
        result,
        bone_age_months=months,
        z_score=z_score,
        conclusion=_conclusion(z_score),
        nearest_standard=nearest_standard(subject.sex, months),
    )
    if subject.height_cm is not None:
        grown = stature(subject.height_cm, subject.sex, result.chronological_age_months, months)
        result = replace(
            result,
            height_z_score=grown.z_score,
            predicted_adult_height_cm=grown.adult_cm,
            adult_height_range_cm=grown.adult_range_cm,
            no_adult_height_reason=grown.reason,
        )
    if months >= _MATURE_MONTHS[subject.sex]:
        result = result.warned(
            "the hand is at or near skeletal maturity, so the true bone age may be higher"
        )
    result = result.warned(*warnings)
    if z_score is not None and abs(z_score) > IMPLAUSIBLE_Z:
        result = result.warned(
            "bone age is very far from age, so the patient or birth date may be wrong"
        )
    if z_score is None:
        cause = subject.why_no_age or "the age is outside the Brush table"
        result = result.warned(f"there is no z-score, because {cause}")
    return result


def _carpal_disagreement(estimate: Estimate) -> list[str]:
    ages = {r.name: r.bone_age_months for r in estimate.regions if r.bone_age_months is not None}
    short = [age for name, age in ages.items() if "phalanx" in name or "metacarpal" in name]
    if "carpals" not in ages or not short:
        return []
    gap = ages["carpals"] - fmean(short)
    if (
        abs(gap) < _MARKED_GAP_MONTHS
        or min(ages["carpals"], fmean(short)) >= _CARPALS_MATURE_MONTHS
    ):
        return []
    how = "older" if gap > 0 else "younger"
    return [f"the carpals read {abs(gap):.0f} months {how} than the short bones"]


def _conclusion(z_score: float | None) -> Conclusion:
    if z_score is None:
        return "indeterminate"
    return "delayed" if z_score < -2 else "advanced" if z_score > 2 else "normal"
