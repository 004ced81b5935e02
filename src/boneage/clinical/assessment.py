"""What is said about one image, and the two things that it can rest on."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from boneage.clinical.conclusion import Conclusion
from boneage.clinical.follow_up import Change, Visit, change_since
from boneage.clinical.norms import Norm, norm_for
from boneage.clinical.standards import Standard
from boneage.clinical.stature import AdultHeight, Maturity
from boneage.clinical.subject import Sex, Side
from boneage.settings.heights import HeightReference, HeightUnits

Status = Literal["assessed", "rejected", "error"]
Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Region:
    """`box` is `(x0, y0, x1, y1)` in the source's pixels. The age is no Tanner-Whitehouse stage.

    It is None where the method reads no age from one region alone, and in a report also where the
    hand is too young for that bone to have an epiphysis.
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
class Findings:
    """An estimate for the child's sex, or for both if it is unknown; else the `reason`."""

    method: str | None
    model_version: str | None
    estimates: dict[Sex, Estimate] = field(default_factory=dict)
    reason: str | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Review:
    """A radiologist's word: the age, and what the header lacked. `at` is a DICOM DT.

    No `months` is the verdict that the image cannot be assessed, and the comment is its reason.
    """

    reviewer: str
    at: str
    months: float | None
    sex: Sex
    height_cm: float | None = None
    comment: str = ""
    weight_kg: float | None = None
    mother_cm: float | None = None
    father_cm: float | None = None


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
    impression: str = ""
    # Reports that version 0.1 stored lack these.
    age_calendar_months: int | None = None
    age_in_whole_years: bool = False
    normal_range_months: tuple[float, float] | None = None
    delayed_below_months: float | None = None
    adult_height_table: Maturity | None = None
    adult_height_other_tables: list[Maturity] = field(default_factory=list)
    comment: str | None = None
    side: Side | None = None
    bone_age_minus_age_months: float | None = None
    carpal_age_months: float | None = None
    height_percentile: float | None = None
    height_reference: HeightReference | None = None
    height_units: HeightUnits = "cm"
    height_velocity_cm_per_year: float | None = None
    height_velocity_since: str | None = None
    no_height_velocity_reason: str | None = None
    weight_kg: float | None = None
    mother_cm: float | None = None
    father_cm: float | None = None
    target_height_cm: float | None = None
    target_height_range_cm: tuple[float, float] | None = None
    adult_heights: list[AdultHeight] = field(default_factory=list)
    no_roche_wainer_thissen_reason: str | None = None

    @property
    def norm(self) -> Norm | None:
        return norm_for(self.sex, self.chronological_age_months)

    @property
    def visit(self) -> Visit | None:
        day, age, months = self.study_date, self.chronological_age_months, self.bone_age_months
        if day is None or age is None or months is None:
            return None
        return Visit(day, age, months, self.model_version, bool(self.verified_by), self.charted_cm)

    @property
    def charted_cm(self) -> float | None:
        """The height, if it is plausible and the child's age is on the chart."""
        return None if self.height_z_score is None else self.height_cm

    @property
    def used_weight_kg(self) -> float | None:
        """The weight, if a prediction rests on it."""
        is_used = any(each.method == "roche-wainer-thissen" for each in self.adult_heights)
        return self.weight_kg if is_used else None

    @property
    def predictions(self) -> list[AdultHeight]:
        """`adult_heights`, also for a report that was stored with one figure and no list."""
        cm = self.predicted_adult_height_cm
        if self.adult_heights or cm is None:
            return self.adult_heights
        return [AdultHeight("bayley-pinneau", cm, self.adult_height_range_cm)]

    @property
    def change(self) -> Change | None:
        return change_since(self.priors[-1], self.visit) if self.priors and self.visit else None

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def warned(self, *warnings: str) -> Assessment:
        return replace(self, warnings=[*self.warnings, *warnings])
