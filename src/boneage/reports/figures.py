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
    low_target, high_target = result.target_height_range_cm or (None, None)
    standard, change = result.nearest_standard, result.change
    adult_cm = {each.method: each.cm for each in result.predictions}
    has_target = result.target_height_cm is not None
    figures = [
        (codes.SUBJECT_AGE, age, age_unit),
        (codes.Z_SCORE, result.z_score, codes.NO_UNITS),
        (codes.INTERVAL_LOW, low_months, codes.MONTHS),
        (codes.INTERVAL_HIGH, high_months, codes.MONTHS),
        (codes.ADULT_HEIGHT, result.predicted_adult_height_cm, codes.CENTIMETRES),
        (codes.ADULT_LOW, low_cm, codes.CENTIMETRES),
        (codes.ADULT_HIGH, high_cm, codes.CENTIMETRES),
        (codes.ADULT_HEIGHT_RWT, adult_cm.get("roche-wainer-thissen"), codes.CENTIMETRES),
        (codes.TARGET_HEIGHT, result.target_height_cm, codes.CENTIMETRES),
        (codes.TARGET_LOW, low_target, codes.CENTIMETRES),
        (codes.TARGET_HIGH, high_target, codes.CENTIMETRES),
        (codes.MOTHERS_HEIGHT, result.mother_cm if has_target else None, codes.CENTIMETRES),
        (codes.FATHERS_HEIGHT, result.father_cm if has_target else None, codes.CENTIMETRES),
        (codes.HEIGHT, result.charted_cm, codes.CENTIMETRES),
        (codes.HEIGHT_Z_SCORE, result.height_z_score, codes.NO_UNITS),
        (codes.HEIGHT_PERCENTILE, result.height_percentile, codes.PERCENT),
        (codes.HEIGHT_VELOCITY, result.height_velocity_cm_per_year, codes.CENTIMETRES_PER_YEAR),
        (codes.WEIGHT, result.used_weight_kg, codes.KILOGRAMS),
        (codes.AGE_GAP, result.bone_age_minus_age_months, codes.MONTHS),
        (codes.CARPAL_AGE, result.carpal_age_months, codes.MONTHS),
        (codes.STANDARD, standard.months if standard else None, codes.MONTHS),
        (codes.PRIOR_AGE, change.since.bone_age_months if change else None, codes.MONTHS),
        (codes.RATE, change.per_year if change else None, codes.NO_UNITS),
    ]
    return [Figure(name, number, unit) for name, number, unit in figures if number is not None]
