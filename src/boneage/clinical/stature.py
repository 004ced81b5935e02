"""Height for age (CDC 2000) and predicted adult height (Bayley and Pinneau, 1952)."""

import math
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from boneage.clinical.age import Age
from boneage.clinical.subject import Sex
from boneage.clinical.tables import interpolate, rounded

Maturity = Literal["delayed", "average", "advanced"]

_CM_PER_INCH = 2.54
_PLAUSIBLE_CM = (40, 230)
# A height in inches or in the wrong field lies far beyond this; few real children do.
_PLAUSIBLE_Z = 6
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
class Stature:
    """`adult_cm` is from `table`, and its range covers `other_tables` too; else see `reason`."""

    z_score: float | None = None
    adult_cm: float | None = None
    adult_range_cm: tuple[float, float] | None = None
    table: Maturity | None = None
    other_tables: tuple[Maturity, ...] = ()
    reason: str | None = None


def stature(
    height_cm: float,
    sex: Sex,
    age: Age,
    bone_months: float,
    interval: tuple[float, float] | None = None,
) -> Stature:
    """The range is all that the bone age's `interval` allows, and 2 SD of the method's error."""
    age_months = round(age.months, 1)
    z_score = height_z_score(height_cm, sex, age_months)
    if why := why_implausible(height_cm, z_score):
        return Stature(reason=why)
    maturity = _maturity(round(bone_months - age_months, 1))
    first, last = _bone_ages_in(sex, maturity)
    if not first <= bone_months <= last:
        return Stature(
            z_score,
            reason=f"the Bayley-Pinneau table for {'boys' if sex == 'M' else 'girls'} with "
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
    return Stature(z_score, round(adult, 1), (round(low, 1), round(high, 1)), maturity, others)


def why_implausible(height_cm: float, z_score: float | None) -> str | None:
    if _PLAUSIBLE_CM[0] <= height_cm <= _PLAUSIBLE_CM[1] and abs(z_score or 0) <= _PLAUSIBLE_Z:
        return None
    return f"a height of {height_cm:g} cm is not plausible for this child"


def height_z_score(height_cm: float, sex: Sex, age_months: float | None) -> float | None:
    """From 2 to 20 years."""
    if (
        age_months is None
        or height_cm <= 0
        or (row := interpolate(_tables()["stature"][sex], age_months)) is None
    ):
        return None
    power, median, spread = row
    return rounded(float(((height_cm / median) ** power - 1) / (power * spread)), 2)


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
    return _CM_PER_INCH * max(_read(table, age_months) for table in samples)


def _read(table: list[list[float]], months: float) -> float:
    """Beyond the table, its nearest row stands in."""
    row = interpolate(table, min(max(months, table[0][0]), table[-1][0]))
    assert row is not None
    return row[0]


@cache
def _tables() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
