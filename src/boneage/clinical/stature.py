"""Height for age (CDC 2000) and predicted adult height (Bayley and Pinneau, 1952)."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from boneage.clinical.subject import Sex
from boneage.clinical.tables import interpolate

_CM_PER_INCH = 2.54
_PLAUSIBLE_CM = (40, 230)
# A height in inches or in the wrong field lies far beyond this; few real children do.
_PLAUSIBLE_Z = 6
_MARKED_GAP_MONTHS = 12


@dataclass(frozen=True)
class Stature:
    """`reason` says why there is no adult height. The range is 2 SD of the method's error."""

    z_score: float | None = None
    adult_cm: float | None = None
    adult_range_cm: tuple[float, float] | None = None
    reason: str | None = None


def stature(height_cm: float, sex: Sex, age_months: float | None, bone_months: float) -> Stature:
    z_score = height_z_score(height_cm, sex, age_months)
    if why := why_implausible(height_cm, z_score):
        return Stature(reason=why)
    if age_months is None:
        return Stature(reason="the child's age is unknown, and it decides which table applies")
    gap = round(bone_months - age_months, 1)
    group = "average" if abs(gap) < _MARKED_GAP_MONTHS else "advanced" if gap > 0 else "delayed"
    table = _tables()["percent"][f"{sex}_{group}"]
    if (percent := interpolate(table, bone_months)) is None:
        return Stature(
            z_score,
            reason=f"the Bayley-Pinneau table for {'boys' if sex == 'M' else 'girls'} with "
            f"{group} maturity covers bone ages of {table[0][0] / 12:g} to "
            f"{table[-1][0] / 12:g} years",
        )
    adult, half = 100 * height_cm / percent[0], 2 * _error_sd_cm(sex, age_months)
    # Nobody ends shorter than they are now.
    low, high = max(adult - half, height_cm), adult + half
    return Stature(z_score, round(adult, 1), (round(low, 1), round(high, 1)))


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
    return round(float(((height_cm / median) ** power - 1) / (power * spread)), 2)


def _error_sd_cm(sex: Sex, age_months: float) -> float:
    """The paper gives it from 8 to 18 years. Outside those, the nearest stands in."""
    table = _tables()["error"][sex]
    inches = interpolate(table, min(max(age_months, table[0][0]), table[-1][0]))
    assert inches is not None
    return inches[0] * _CM_PER_INCH


@cache
def _tables() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
