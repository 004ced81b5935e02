"""Adult height: by Bayley and Pinneau, by Roche, Wainer and Thissen, and Tanner's target."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from boneage.clinical.age import Age
from boneage.clinical.height_for_age import STANDING_MONTHS
from boneage.clinical.norms import MATURE_MONTHS
from boneage.clinical.subject import CHILDREN, Sex
from boneage.clinical.tables import interpolate, nearest_row, tables_in
from boneage.clinical.units import CM_PER_INCH

Maturity = Literal["delayed", "average", "advanced"]
HeightMethod = Literal["bayley-pinneau", "roche-wainer-thissen"]
Place = Literal["below", "within", "above"]

_MEN_TALLER_CM = 13
_TARGET_HALF_RANGE_CM = 8.5
_LYING_LONGER_CM = 1.25
_MARKED_GAP_MONTHS = 12
# Bone age minus age, in months, for which each table is meant.
_GAPS: dict[Maturity, tuple[float, float]] = {
    "delayed": (-math.inf, -_MARKED_GAP_MONTHS),
    "average": (-_MARKED_GAP_MONTHS, _MARKED_GAP_MONTHS),
    "advanced": (_MARKED_GAP_MONTHS, math.inf),
}
# One row of the tables. So near to a switch, the other table might as well have been chosen.
_NEAR_SWITCH_MONTHS = 3


@dataclass(frozen=True)
class AdultHeight:
    """One method's prediction, and where it lies against the target range."""

    method: HeightMethod
    cm: float
    range_cm: tuple[float, float] | None = None
    against_target: Place | None = None


@dataclass(frozen=True)
class Prediction:
    """`adult_cm` is from `table`, and its range covers `other_tables` too; else see `reason`."""

    adult_cm: float | None = None
    adult_range_cm: tuple[float, float] | None = None
    table: Maturity | None = None
    other_tables: tuple[Maturity, ...] = ()
    reason: str | None = None


def target_height(sex: Sex, midparent_cm: float) -> tuple[float, tuple[float, float]]:
    """With its range."""
    cm = round(midparent_cm + (_MEN_TALLER_CM if sex == "M" else -_MEN_TALLER_CM) / 2, 1)
    return cm, (round(cm - _TARGET_HALF_RANGE_CM, 1), round(cm + _TARGET_HALF_RANGE_CM, 1))


def roche_wainer_thissen(
    height_cm: float, weight_kg: float, midparent_cm: float, sex: Sex, age: Age, bone_months: float
) -> Prediction:
    """It has no range, since the paper has no table of errors."""
    age_months = round(age.months, 1)
    if why := why_no_roche_wainer_thissen(sex, age, bone_months):
        return Prediction(reason=why)
    row = interpolate(_tables()["roche_wainer_thissen"][sex], age_months)
    assert row is not None
    length_cm = height_cm + (_LYING_LONGER_CM if age_months >= STANDING_MONTHS else 0)
    inputs = (length_cm, weight_kg, midparent_cm, bone_months / 12, 1)
    adult_cm = round(sum(factor * each for factor, each in zip(row, inputs, strict=True)), 1)
    if adult_cm < height_cm:
        return Prediction(reason="it comes to less than the present height")
    return Prediction(adult_cm)


def why_no_roche_wainer_thissen(sex: Sex, age: Age, bone_months: float) -> str | None:
    """What no weight or parent's height would mend."""
    table = _tables()["roche_wainer_thissen"][sex]
    first, last = table[0][0], table[-1][0]
    if not first <= round(age.months, 1) <= last:
        ages = f"in the range {first / 12:g} to {last / 12:g} years"
        return f"its table for {CHILDREN[sex]} covers ages {ages}"
    if age.in_whole_years:
        return "it needs the age to the month"
    if bone_months >= MATURE_MONTHS[sex]:
        return "it is for a hand that is still growing"
    return None


def bayley_pinneau(
    height_cm: float,
    sex: Sex,
    age: Age,
    bone_months: float,
    interval: tuple[float, float] | None = None,
) -> Prediction:
    """The range is all that the bone age's `interval` allows, and 2 SD of the method's error."""
    age_months = round(age.months, 1)
    maturity = _maturity(round(bone_months - age_months, 1))
    first, last = _bone_ages_in(sex, maturity)
    if not first <= bone_months <= last:
        return Prediction(
            reason=f"the Bayley-Pinneau table for {CHILDREN[sex]} with "
            f"{maturity} maturity covers bone ages in the range {first / 12:g} to "
            f"{last / 12:g} years",
        )
    adult = _adult_cm(height_cm, sex, maturity, bone_months)
    possible = _possible_bone_ages(sex, age, interval or (bone_months, bone_months))
    heights = [
        _adult_cm(height_cm, sex, table, months)
        for table, ends in possible.items()
        for months in ends
    ]
    # The paper's errors are those of ordinary children, who are nearly grown at 16.
    error = 2 * _error_sd_cm(sex, min(age_months, bone_months))
    # Nobody ends shorter than they are now.
    low = max(min([adult, *heights]) - error, height_cm)
    high = max([adult, *heights]) + error
    others = tuple(table for table in possible if table != maturity)
    return Prediction(round(adult, 1), (round(low, 1), round(high, 1)), maturity, others)


def _maturity(gap_months: float) -> Maturity:
    if abs(gap_months) < _MARKED_GAP_MONTHS:
        return "average"
    return "advanced" if gap_months > 0 else "delayed"


def _possible_bone_ages(
    sex: Sex, age: Age, interval: tuple[float, float]
) -> dict[Maturity, tuple[float, float]]:
    """The part of the interval that each table may apply to, if there is one."""
    youngest, oldest = age.limits_months
    parts = {}
    for maturity, (least_gap, most_gap) in _GAPS.items():
        first, last = _bone_ages_in(sex, maturity)
        low = max(interval[0], first, youngest + least_gap - _NEAR_SWITCH_MONTHS)
        high = min(interval[1], last, oldest + most_gap + _NEAR_SWITCH_MONTHS)
        if low <= high:
            parts[maturity] = (low, high)
    return parts


def _bone_ages_in(sex: Sex, maturity: Maturity) -> tuple[float, float]:
    table = _tables()["percent"][f"{sex}_{maturity}"]
    return table[0][0], table[-1][0]


def _adult_cm(height_cm: float, sex: Sex, maturity: Maturity, bone_months: float) -> float:
    return 100 * height_cm / _read(_tables()["percent"][f"{sex}_{maturity}"], bone_months)


def _error_sd_cm(sex: Sex, age_months: float) -> float:
    """The larger of the paper's two samples'."""
    samples = (_tables()[name][sex] for name in ("standardization_error", "validation_error"))
    return CM_PER_INCH * max(_read(table, age_months) for table in samples)


def _read(table: list[list[float]], months: float) -> float:
    return nearest_row(table, months)[0]


def _tables() -> dict[str, Any]:
    return tables_in("stature")
