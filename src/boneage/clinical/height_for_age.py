"""Height against age, by CDC 2000 or by WHO 2006 and 2007, with Cole's LMS method."""

from dataclasses import dataclass
from statistics import NormalDist

from boneage.clinical.subject import Sex
from boneage.clinical.tables import nearest_row, rounded, tables_in
from boneage.settings.heights import HeightReference

# A younger child is measured lying down.
STANDING_MONTHS = 24
CITATIONS = {"cdc": "CDC 2000, stature for age", "who": "WHO 2006 and 2007, height for age"}
LAST_MONTHS: dict[HeightReference, int] = {"cdc": 240, "who": 228}


@dataclass(frozen=True)
class Heights:
    """How tall children of one sex and age are."""

    power: float
    median_cm: float
    spread: float

    def z_score(self, cm: float) -> float:
        return float(((cm / self.median_cm) ** self.power - 1) / (self.power * self.spread))

    def cm(self, z_score: float) -> float:
        return float(self.median_cm * (1 + self.power * self.spread * z_score) ** (1 / self.power))


def reference_for(chosen: HeightReference, age_months: float) -> HeightReference | None:
    """CDC's stature chart starts at two years, and below that CDC itself recommends WHO's."""
    if age_months > LAST_MONTHS[chosen]:
        return None
    return "who" if age_months < STANDING_MONTHS else chosen


def heights_at(chosen: HeightReference, sex: Sex, age_months: float) -> Heights:
    """Past the chart's end, those of its last age."""
    name = "who_length" if age_months < STANDING_MONTHS else chosen
    power, median, spread = nearest_row(tables_in("height_for_age")[name][sex], age_months)
    # CDC's power passes through zero, where the formula has a limit but no value.
    return Heights(power if abs(power) > 1e-6 else 1e-6, median, spread)


def percentile(z_score: float) -> float:
    return rounded(100 * NormalDist().cdf(z_score), 1)
