"""A report's numbers beside the bone age, each under its code, for the formats that list them."""

from dataclasses import dataclass

from pydicom.sr.coding import Code

from boneage.clinical.assessment import Assessment
from boneage.reports import codes


@dataclass(frozen=True)
class Figure:
    name: Code
    number: float
    unit: Code


def further_figures(result: Assessment) -> list[Figure]:
    """No code comes twice, since a dictation system fills a field from the first."""
    if result.bone_age_months is None:
        return []
    age, age_unit = codes.subject_age(result) or (None, codes.MONTHS)
    low_months, high_months = result.interval_months or (None, None)
    low_cm, high_cm = result.adult_height_range_cm or (None, None)
    figures = [
        (codes.SUBJECT_AGE, age, age_unit),
        (codes.Z_SCORE, result.z_score, codes.NO_UNITS),
        (codes.INTERVAL_LOW, low_months, codes.MONTHS),
        (codes.INTERVAL_HIGH, high_months, codes.MONTHS),
        (codes.ADULT_HEIGHT, result.predicted_adult_height_cm, codes.CENTIMETRES),
        (codes.ADULT_LOW, low_cm, codes.CENTIMETRES),
        (codes.ADULT_HIGH, high_cm, codes.CENTIMETRES),
    ]
    return [Figure(name, number, unit) for name, number, unit in figures if number is not None]
