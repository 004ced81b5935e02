"""A result in words, the same in every report and on the terminal."""

from unicodedata import category

from boneage.clinical import units
from boneage.clinical.assessment import Assessment
from boneage.clinical.conclusion import rounded_limits, side_of
from boneage.clinical.follow_up import Change
from boneage.clinical.height_for_age import STANDING_MONTHS
from boneage.clinical.stature import AdultHeight

CONFIRM = "Computer estimate. A radiologist must confirm it."
SEXES = {"M": "male", "F": "female", None: "unknown"}
HEIGHT_METHODS = {
    "bayley-pinneau": "Bayley-Pinneau",
    "roche-wainer-thissen": "Roche-Wainer-Thissen",
}
VERDICTS = {
    "normal": "Within the normal range",
    "delayed": "Delayed",
    "advanced": "Advanced",
    "indeterminate": "Indeterminate",
}


def years_months(months: float) -> str:
    years, rest = divmod(round(months), 12)
    return f"{years} y {rest} m"


def spelt_out(months: float) -> str:
    """For dictation, where "m" would be read as metres."""
    parts = zip(divmod(round(months), 12), ("year", "month"), strict=True)
    return " ".join(f"{n} {unit}{'s' * (n != 1)}" for n, unit in parts if n) or "0 months"


def span(months: tuple[float, float]) -> str:
    return " to ".join(map(years_months, months))


def z_score(number: float) -> str:
    """To two places, since -2.04 is delayed and -2.0 is not."""
    return f"{number:+z.2f}"


def rate(change: Change) -> str:
    """Years of bone age per year. Empty where there is neither a rate nor a doubt."""
    if change.doubt:
        return "In doubt"
    return "" if change.per_year is None else f"{change.per_year:+z.1f} y"


def sentence(clause: str) -> str:
    stop = "" if clause.endswith((".", "!", "?", "。")) else "."
    return f"{clause[:1].upper()}{clause[1:]}{stop}"


def on_one_line(typed: str) -> str:
    """Without control characters, which DICOM and HL7 forbid."""
    seen = (" " if category(each) in ("Cc", "Cs") else each for each in typed)
    return " ".join("".join(seen).split())


def region_title(name: str) -> str:
    return name.replace("_", " ").capitalize()


def person(name: str) -> str:
    """A DICOM name, family name first, in the first of the scripts that it has."""
    family, *others = next(filter(None, name.split("=")), "").split("^")
    return ", ".join(filter(None, (family, " ".join(filter(None, others)))))


def standing(result: Assessment) -> str:
    """Who answers for the result."""
    return f"Verified by {person(result.verified_by)}." if result.verified_by else CONFIRM


def radiologists_comment(result: Assessment) -> str | None:
    """None for a verdict of "not assessable", whose comment is its reason."""
    if result.comment is None or result.bone_age_months is None:
        return None
    return f"Radiologist's comment: {sentence(result.comment)}"


def facts(result: Assessment) -> dict[str, str]:
    """The labelled figures that stand beside the bone age, leaving out what is unknown."""
    found = {"Sex": SEXES[result.sex]}
    if result.side:
        found["Hand"] = result.side
    if (age := spoken_age(result)) is not None:
        found["Age"] = f"{age // 12} y" if result.age_in_whole_years else years_months(age)
    if (gap := printed_gap(result)) is not None:
        sign = "+" if gap > 0 else "-" * (gap < 0)
        found["Bone age minus age"] = sign + years_months(abs(gap))
    if limits := printed_range(result):
        found["Normal range"] = span(limits)
    if (limit := printed_lower_limit(result)) is not None:
        found["Delayed below"] = years_months(limit)
    if result.z_score is not None:
        found["Z-score"] = z_score(result.z_score)
    if standard := result.nearest_standard:
        found["Nearest standard"] = f"{years_months(standard.months)} (no. {standard.number})"
    if result.carpal_age_months is not None:
        found["Carpal age"] = years_months(result.carpal_age_months)
    return found


def normal_range(result: Assessment) -> tuple[float, float] | None:
    """In months. A report that version 0.1 stored has only the age to work it out from."""
    return result.normal_range_months or (result.norm.range_months if result.norm else None)


def spoken_age(result: Assessment) -> int | None:
    if result.age_calendar_months is None and result.chronological_age_months is not None:
        return int(result.chronological_age_months)
    return result.age_calendar_months


def printed_gap(result: Assessment) -> int | None:
    """Between the two ages as they are printed, so that a reader's own subtraction agrees."""
    if result.bone_age_minus_age_months is None or result.bone_age_months is None:
        return None
    if result.age_in_whole_years:
        return round(result.bone_age_minus_age_months)
    return round(result.bone_age_months) - (spoken_age(result) or 0)


def printed_range(result: Assessment) -> tuple[float, float] | None:
    limits, months = normal_range(result), result.bone_age_months
    if limits is None or months is None or result.z_score is None:
        return None
    return rounded_limits(limits, months, side_of(result.z_score), 0)


def printed_lower_limit(result: Assessment) -> float | None:
    limit, months = result.delayed_below_months, result.bone_age_months
    if limit is None or months is None:
        return None
    return rounded_limits((limit, limit), months, "delayed", 0)[0]


def certainty(result: Assessment) -> dict[str, str]:
    """The model's interval; or its estimate, where a radiologist has read otherwise."""
    if result.interval_months:
        return {"90% interval": span(result.interval_months)}
    if result.model_bone_age_months is not None:
        return {"Model's estimate": years_months(result.model_bone_age_months)}
    return {}


def height_facts(result: Assessment) -> dict[str, str]:
    """The height today, and then as an adult, for a list that has no headings."""
    names = {name: f"Predicted adult ({name})" for name in HEIGHT_METHODS.values()}
    adult = {names.get(label, label): fact for label, fact in adult_facts(result).items()}
    return measured_facts(result) | adult


def measured_facts(result: Assessment) -> dict[str, str]:
    found, chosen = {}, result.height_units
    if result.charted_cm:
        found[height_name(result)] = units.length(result.charted_cm, chosen)
    elif result.height_cm:
        # As it was given, since it may be in the wrong unit.
        found["Height"] = f"{result.height_cm:g} cm"
    if result.height_percentile is not None:
        found[f"Percentile ({reference_name(result)})"] = percentile(result.height_percentile)
    if result.height_z_score is not None:
        found[f"{height_name(result)} z-score"] = z_score(result.height_z_score)
    if result.height_velocity_cm_per_year is not None:
        found["Growth velocity"] = units.velocity(result.height_velocity_cm_per_year, chosen)
    if result.used_weight_kg:
        found["Weight"] = units.weight(result.used_weight_kg, chosen)
    return found


def adult_facts(result: Assessment) -> dict[str, str]:
    """To stand under the heading "Adult height"."""
    found, chosen = {}, result.height_units
    for each in result.predictions:
        place = f", {each.against_target} target" if each.against_target else ""
        found[HEIGHT_METHODS[each.method]] = adult_height(result, each) + place
        if limits := adult_range(result, each):
            found["Its range"] = limits
            found |= _table_facts(result)
    if result.target_height_cm and result.target_height_range_cm:
        found["Target height"] = units.length(result.target_height_cm, chosen)
        found["Target range"] = units.length_range(result.target_height_range_cm, chosen)
        parents = (units.length(cm or 0, chosen) for cm in (result.mother_cm, result.father_cm))
        found["Mother, father"] = ", ".join(parents)
    return found


def _table_facts(result: Assessment) -> dict[str, str]:
    found = {}
    if result.adult_height_table:
        found["Its table"] = f"{result.adult_height_table.capitalize()} maturity"
    if others := result.adult_height_other_tables:
        found["Range also covers"] = others[0].capitalize() if len(others) == 1 else "Both others"
    return found


def height_name(result: Assessment) -> str:
    age = result.chronological_age_months
    return "Length" if age is not None and age < STANDING_MONTHS else "Height"


def reference_name(result: Assessment) -> str:
    """A report that names none was made when CDC's was the only one."""
    return (result.height_reference or "cdc").upper()


def percentile(number: float) -> str:
    """To a tenth in the tails, where the 3rd and the 97th are limits for referral."""
    if not 0.1 <= number <= 99.9:
        return "under 0.1" if number < 0.1 else "over 99.9"
    return f"{number:.0f}" if 5 <= number <= 95 else f"{number:.1f}"


def adult_height(result: Assessment, prediction: AdultHeight) -> str:
    """To the centimetre, unless that would take it past the present height or a target limit."""
    marks = (result.height_cm or 0, *(result.target_height_range_cm or ()))
    is_near = any(abs(prediction.cm - mark) < 1 for mark in marks)
    digits = 1 if is_near or result.height_units != "cm" else 0
    return units.length(prediction.cm, result.height_units, digits)


def adult_range(result: Assessment, prediction: AdultHeight) -> str | None:
    if prediction.range_cm is None:
        return None
    # Rounding must not make the child shrink.
    is_near = prediction.range_cm[0] - (result.height_cm or 0) < units.CM_PER_INCH / 2
    return units.length_range(prediction.range_cm, result.height_units, 1 if is_near else 0)


def adult_height_method(result: Assessment) -> str:
    if result.adult_height_table is None:
        return "Bayley-Pinneau"
    method = f"Bayley-Pinneau table for {result.adult_height_table} maturity"
    if others := result.adult_height_other_tables:
        return f"{method}, with the range widened to cover {' and '.join(others)} maturity"
    return method


def _missing_predictions(result: Assessment) -> list[str]:
    """Roche-Wainer-Thissen is missed only if it was tried for, or if there is nothing else."""
    bayley, roche = result.no_adult_height_reason, result.no_roche_wainer_thissen_reason
    notes = []
    if bayley and result.predictions:
        notes.append(f"Only one method predicts adult height, because {bayley}.")
    elif bayley:
        notes.append(f"Adult height is not predicted, because {bayley}.")
    if roche and (bayley or result.mother_cm or result.father_cm):
        notes.append(f"There is no Roche-Wainer-Thissen prediction, because {roche}.")
    return notes


def height_notes(result: Assessment) -> list[str]:
    """Why a figure is missing from `height_facts`, or may mislead, in sentences."""
    notes = _missing_predictions(result)
    if result.used_weight_kg and result.conclusion == "advanced":
        notes.append("Roche-Wainer-Thissen gives bone age little weight, and may be too high here.")
    if result.bone_age_months is not None and bool(result.mother_cm) != bool(result.father_cm):
        notes.append("There is no target height, because it needs both parents' heights.")
    if why := result.no_height_velocity_reason:
        notes.append(f"There is no growth velocity, because {why}.")
    return notes


def change_facts(result: Assessment) -> dict[str, str]:
    if not (change := result.change):
        return {}
    found = {
        change.since.study_date: years_months(change.since.bone_age_months),
        str(result.study_date): years_months(result.bone_age_months or 0),
    }
    return found | ({"Per year": rate(change)} if rate(change) else {})


def other_model(change: Change | None) -> str | None:
    if not (change and change.other_model):
        return None
    return f"The earlier study was read with another model version, {change.since.model_version}."
