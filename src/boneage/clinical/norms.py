"""The normal spread of skeletal age, from the Brush Foundation study.

Greulich WW, Pyle SI. Radiographic Atlas of Skeletal Development of the Hand and Wrist.
2nd ed. Stanford University Press; 1959.
"""

from dataclasses import dataclass

from boneage.clinical.subject import Sex
from boneage.clinical.tables import interpolate, rounded

CONVENTION = "chronological age plus or minus 2 SD (Brush Foundation)"
PAST_THE_TABLE = "the last age in the Brush Foundation table minus 2 SD, as the child is older"
CITATION = "Greulich WW, Pyle SI. Radiographic Atlas of Skeletal Development, 2nd ed., 1959"

# From about here the plates of the hand have fused, and the atlas tells ages apart poorly.
MATURE_MONTHS: dict[Sex, float] = {"M": 204, "F": 186}

# Chronological age: the SD of skeletal age, both in months.
_SD: dict[Sex, dict[int, float]] = {
    "M": {
        3: 0.69, 6: 1.13, 9: 1.43, 12: 1.97, 18: 3.52, 24: 3.92,
        30: 4.52, 36: 5.08, 42: 5.4, 48: 6.66, 54: 8.36, 60: 8.79,
        72: 9.17, 84: 8.91, 96: 9.1, 108: 9.0, 120: 9.79, 132: 10.09,
        144: 10.38, 156: 10.44, 168: 10.72, 180: 11.32, 192: 12.86, 204: 13.05,
    },
    "F": {
        3: 0.72, 6: 1.16, 9: 1.36, 12: 1.77, 18: 3.49, 24: 4.64,
        30: 5.37, 36: 5.97, 42: 7.48, 48: 8.98, 54: 10.73, 60: 11.65,
        72: 10.23, 84: 9.64, 96: 10.23, 108: 10.74, 120: 11.73, 132: 11.94,
        144: 10.24, 156: 10.67, 168: 11.3, 180: 9.23, 192: 7.31,
    },
}  # fmt: skip


@dataclass(frozen=True)
class Norm:
    """Centred on chronological age, not on the Brush mean, which would move z by up to 0.66."""

    age_months: float
    sd_months: float

    @property
    def range_months(self) -> tuple[float, float]:
        return self.age_months - 2 * self.sd_months, self.age_months + 2 * self.sd_months

    def z_score(self, bone_age_months: float) -> float:
        return rounded((bone_age_months - self.age_months) / self.sd_months, 2)


def norm_for(sex: Sex | None, age_months: float | None) -> Norm | None:
    """None outside the table, which is never extrapolated."""
    if sex is None or age_months is None:
        return None
    row = interpolate(_SD[sex].items(), age_months)
    return Norm(age_months, *row) if row else None


def last_norm(sex: Sex) -> Norm:
    return Norm(*max(_SD[sex].items()))
