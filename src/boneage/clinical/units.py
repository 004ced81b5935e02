"""Heights and weights in words, in the units that a site has chosen."""

from boneage.settings.heights import HeightUnits

CM_PER_INCH = 2.54
KG_PER_POUND = 0.45359237


def length(cm: float, units: HeightUnits, digits: int = 1) -> str:
    if units == "cm":
        return f"{round(cm, digits):g} cm"
    feet, inches = divmod(round(cm / CM_PER_INCH, digits), 12)
    return f"{feet:g} ft {round(inches, digits):g} in"


def length_range(limits: tuple[float, float], units: HeightUnits, digits: int = 1) -> str:
    low, high = (length(cm, units, digits) for cm in limits)
    return f"{low.removesuffix(' cm')} to {high}"


def velocity(cm_per_year: float, units: HeightUnits) -> str:
    amount = f"{cm_per_year:.1f} cm" if units == "cm" else f"{cm_per_year / CM_PER_INCH:.1f} in"
    return f"{amount} per year"


def weight(kg: float, units: HeightUnits) -> str:
    return f"{round(kg, 1):g} kg" if units == "cm" else f"{round(kg / KG_PER_POUND, 1):g} lb"
