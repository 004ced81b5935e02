"""A result in words, the same in the SR, the overlay and the terminal."""

from boneage.clinical.assessment import Assessment
from boneage.clinical.norms import CONVENTION

CONFIRM = "Computer estimate. A radiologist must confirm it."
SEXES = {"M": "male", "F": "female", None: "unknown"}
_CONCLUSIONS = {
    "normal": "Bone age is within the normal range.",
    "delayed": "Bone age is delayed.",
    "advanced": "Bone age is advanced.",
}


def years_months(months: float) -> str:
    years, rest = divmod(round(months), 12)
    return f"{years} y {rest} m"


def completed_years_months(months: float) -> str:
    """A child's age, which people count down to the last whole month."""
    return years_months(int(months))


def span(months: tuple[float, float]) -> str:
    return " to ".join(map(years_months, months))


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def region_title(name: str) -> str:
    return name.replace("_", " ").capitalize()


def facts(result: Assessment) -> dict[str, str]:
    """The labelled figures that stand beside the bone age, leaving out what is unknown."""
    found = {"Sex": SEXES[result.sex]}
    if result.chronological_age_months is not None:
        found["Age"] = completed_years_months(result.chronological_age_months)
    if result.norm and result.z_score is not None:
        found["Normal range"] = span(result.norm.range_months)
        found["Z-score"] = f"{result.z_score:+.2f}"
    return found


def impression(result: Assessment) -> str:
    if result.bone_age_months is None or result.interval_months is None:
        return f"Bone age was not assessed. {sentence(result.reason or 'no reason is known')}"
    parts = [
        f"Bone age {years_months(result.bone_age_months)} by the {SEXES[result.sex]} "
        f"Greulich-Pyle standard (model's 90% interval {span(result.interval_months)})."
    ]
    if result.chronological_age_months is not None:
        parts.append(f"Chronological age {facts(result)['Age']}.")
    if result.norm and result.conclusion in _CONCLUSIONS:
        parts.append(
            f"Normal range {span(result.norm.range_months)}, taken as {CONVENTION}; "
            f"SD {result.norm.sd_months:.1f} months, z-score {facts(result)['Z-score']}."
        )
        parts.append(_CONCLUSIONS[result.conclusion])
    parts += map(sentence, result.warnings)
    return " ".join([*parts, "Bone morphology was not assessed.", CONFIRM])
