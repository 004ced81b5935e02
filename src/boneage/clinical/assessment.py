"""The result for one image, and how an estimate becomes one."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any, Literal

from boneage.clinical.norms import Norm, norm_for
from boneage.clinical.subject import Sex, Subject

Status = Literal["assessed", "rejected", "error"]
Conclusion = Literal["normal", "delayed", "advanced", "indeterminate"]
Box = tuple[int, int, int, int]

# From about here the plates of the hand have fused, and the atlas tells ages apart poorly.
_MATURE_MONTHS: dict[Sex, float] = {"M": 204, "F": 186}
_IMPLAUSIBLE_Z = 6
_MARKED_GAP_MONTHS = 24
# The carpals finish early, so past this age a gap says nothing.
_CARPALS_MATURE_MONTHS = 144


@dataclass(frozen=True)
class Region:
    """`box` is `(x0, y0, x1, y1)` in the source's pixels. The age is no Tanner-Whitehouse stage."""

    name: str
    box: Box
    bone_age_months: float


@dataclass(frozen=True)
class Estimate:
    """What a model reads from a hand, given the sex."""

    months: float
    interval_months: tuple[float, float]
    regions: tuple[Region, ...]
    younger_than_training: bool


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

    @property
    def norm(self) -> Norm | None:
        return norm_for(self.sex, self.chronological_age_months)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def warned(self, *warnings: str) -> "Assessment":
        return replace(self, warnings=[*self.warnings, *warnings])


def rejected(subject: Subject, reason: str) -> Assessment:
    age = subject.age_months
    months = None if age is None else round(age, 1)
    return Assessment(None, "rejected", reason, subject.sex, chronological_age_months=months)


def unknown_sex(estimates: Mapping[Sex, Estimate]) -> str:
    return (
        "the sex is missing or not M/F, and is never guessed; bone age would be "
        f"{estimates['M'].months:.0f} months if male and "
        f"{estimates['F'].months:.0f} months if female"
    )


def interpret(subject: Subject, estimate: Estimate) -> Assessment:
    """The z-score and conclusion follow from the rounded figures, so they can be checked."""
    months = round(estimate.months, 1)
    low, high = estimate.interval_months
    result = replace(
        rejected(subject, ""),
        status="assessed",
        reason=None,
        bone_age_months=months,
        interval_months=(round(low, 1), round(high, 1)),
        regions=list(estimate.regions),
    )
    z_score = round(result.norm.z_score(months), 2) if result.norm else None
    result = replace(result, z_score=z_score, conclusion=_conclusion(z_score))
    if subject.sex and months >= _MATURE_MONTHS[subject.sex]:
        result = result.warned(
            "the hand is at or near skeletal maturity, so the true bone age may be higher"
        )
    if estimate.younger_than_training:
        result = result.warned("the hand is younger than the model's training covers")
    if z_score is not None and abs(z_score) > _IMPLAUSIBLE_Z:
        result = result.warned("bone age is very far from age: check the patient and birth date")
    result = result.warned(*_carpal_disagreement(estimate))
    if z_score is None:
        cause = subject.why_no_age or "the age is outside the Brush table"
        result = result.warned(f"there is no z-score, because {cause}")
    return result


def _carpal_disagreement(estimate: Estimate) -> list[str]:
    ages = {region.name: region.bone_age_months for region in estimate.regions}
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
