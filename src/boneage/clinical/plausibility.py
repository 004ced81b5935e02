"""Whether a height or weight can be true, and the unit that it may be in if it cannot."""

from collections.abc import Callable, Mapping

from boneage.clinical.height_for_age import heights_at
from boneage.clinical.subject import Sex, Subject
from boneage.clinical.tables import nearest_row
from boneage.clinical.units import CM_PER_INCH, KG_PER_POUND

_CHILD_CM = (40, 230)
_PARENT_CM = (120, 230)
_WEIGHT_KG = (1, 250)
# A height in inches or in the wrong field lies far beyond this; few real children do.
_MOST_Z = 6
_LEAST_BMI = 9
# By age in months. Pounds multiply the index by 2.2, which takes even a thin child to about here.
_MOST_BMI = ((96, 28), (216, 40))
_LENGTH_UNITS = {
    "be in metres": 100,
    "be in inches": CM_PER_INCH,
    "be in feet": 12 * CM_PER_INCH,
    "be in millimetres": 0.1,
    "be centimetres in PatientSize, which takes metres": 0.01,
}
_WEIGHT_UNITS = {"be in pounds": KG_PER_POUND, "be in grams": 0.001}


def why_implausible_inputs(subject: Subject) -> str | None:
    """For a form, which can ask again: every fault in the heights and the weight."""
    faults = [
        why_implausible_height(subject.height_cm, subject.sex, subject.age_months),
        why_implausible_weight(subject),
        *why_implausible_parents(subject),
    ]
    return "; ".join(filter(None, faults)) or None


def why_implausible_height(
    height_cm: float | None, sex: Sex | None, age_months: float | None
) -> str | None:
    def fits(cm: float) -> bool:
        if not _CHILD_CM[0] <= cm <= _CHILD_CM[1]:
            return False
        if sex is None or age_months is None:
            return True
        return abs(heights_at("cdc", sex, age_months).z_score(cm)) <= _MOST_Z

    if height_cm is None or fits(height_cm):
        return None
    cause = _likely_unit(height_cm, fits, _LENGTH_UNITS)
    return f"a height of {height_cm:g} cm is not plausible for this child{cause}"


def why_implausible_weight(subject: Subject) -> str | None:
    """By the body mass index, if there is a plausible height."""
    weight, height, age = subject.weight_kg, subject.height_cm, subject.age_months
    if why_implausible_height(height, subject.sex, age):
        height = None
    (most_bmi,) = nearest_row(_MOST_BMI, _MOST_BMI[-1][0] if age is None else age)

    def fits(kg: float) -> bool:
        if not _WEIGHT_KG[0] <= kg <= _WEIGHT_KG[1]:
            return False
        return height is None or _LEAST_BMI <= kg / (height / 100) ** 2 <= most_bmi

    if weight is None or fits(weight):
        return None
    cause = _likely_unit(weight, fits, _WEIGHT_UNITS)
    return f"a weight of {weight:g} kg is not plausible for this child{cause}"


def why_implausible_parents(subject: Subject) -> list[str]:
    def fits(cm: float) -> bool:
        return _PARENT_CM[0] <= cm <= _PARENT_CM[1]

    return [
        f"the {parent}'s height of {cm:g} cm is not plausible"
        + _likely_unit(cm, fits, _LENGTH_UNITS)
        for parent, cm in (("mother", subject.mother_cm), ("father", subject.father_cm))
        if cm is not None and not fits(cm)
    ]


def _likely_unit(number: float, fits: Callable[[float], bool], units: Mapping[str, float]) -> str:
    causes = (f" (it may {cause})" for cause, factor in units.items() if fits(number * factor))
    return next(causes, "")
