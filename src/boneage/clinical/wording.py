"""A result in words, the same in every report and on the terminal."""

from boneage.clinical.assessment import Assessment
from boneage.clinical.conclusion import rounded_limits, side_of
from boneage.clinical.follow_up import Change
from boneage.clinical.norms import CONVENTION

CONFIRM = "Computer estimate. A radiologist must confirm it."
SEXES = {"M": "male", "F": "female", None: "unknown"}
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
    if (age := _spoken_age(result)) is not None:
        found["Age"] = f"{age // 12} y" if result.age_in_whole_years else years_months(age)
    if limits := _printed_range(result):
        found["Normal range"] = span(limits)
    if (limit := _printed_lower_limit(result)) is not None:
        found["Delayed below"] = years_months(limit)
    if result.z_score is not None:
        found["Z-score"] = z_score(result.z_score)
    if standard := result.nearest_standard:
        found["Nearest standard"] = f"{years_months(standard.months)} (no. {standard.number})"
    return found


def normal_range(result: Assessment) -> tuple[float, float] | None:
    """In months. A report that version 0.1 stored has only the age to work it out from."""
    return result.normal_range_months or (result.norm.range_months if result.norm else None)


def _spoken_age(result: Assessment) -> int | None:
    if result.age_calendar_months is None and result.chronological_age_months is not None:
        return int(result.chronological_age_months)
    return result.age_calendar_months


def _printed_range(result: Assessment) -> tuple[float, float] | None:
    limits, months = normal_range(result), result.bone_age_months
    if limits is None or months is None or result.z_score is None:
        return None
    return rounded_limits(limits, months, side_of(result.z_score), 0)


def _printed_lower_limit(result: Assessment) -> float | None:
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
    found = {} if result.height_cm is None else {"Height": f"{result.height_cm:g} cm"}
    if result.height_z_score is not None:
        found["Height z-score"] = z_score(result.height_z_score)
    if result.predicted_adult_height_cm and result.adult_height_range_cm:
        heights = (result.predicted_adult_height_cm, *result.adult_height_range_cm)
        # Rounding must not make the child shrink.
        adult, low, high = (max(round(each), result.height_cm or 0) for each in heights)
        found["Predicted adult"] = f"{adult:g} cm"
        found["Its range"] = f"{low:g} to {high:g} cm"
    if result.adult_height_table:
        found["Table"] = f"{result.adult_height_table.capitalize()} maturity"
    if others := result.adult_height_other_tables:
        found["Range also covers"] = others[0].capitalize() if len(others) == 1 else "Both others"
    return found


def adult_height_method(result: Assessment) -> str:
    if result.adult_height_table is None:
        return "Bayley-Pinneau"
    method = f"Bayley-Pinneau table for {result.adult_height_table} maturity"
    if others := result.adult_height_other_tables:
        return f"{method}, with the range widened to cover {' and '.join(others)} maturity"
    return method


def no_adult_height(result: Assessment) -> str | None:
    reason = result.no_adult_height_reason
    return reason and f"Adult height is not predicted, because {reason}."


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


def impression(result: Assessment) -> str:
    """In plain words and with no instruction to the reader, so that it can be pasted as it is."""
    if result.bone_age_months is None:
        return f"Bone age was not assessed. {sentence(result.reason or 'no reason is known')}"
    parts = [
        *_bone_age(result, result.bone_age_months),
        *_against_age(result),
        *_comparison(result),
        *_height(result),
        radiologists_comment(result),
        *map(sentence, result.warnings),
        "Bone morphology was not assessed by the software.",
    ]
    return " ".join(filter(None, parts))


def _bone_age(result: Assessment, months: float) -> list[str]:
    how = ""
    if result.interval_months:
        low, high = map(spelt_out, result.interval_months)
        how = f" (automated estimate; the model's 90% interval is {low} to {high})"
    elif result.verified_by:
        how = ", as read by the radiologist"
    parts = [
        "Single frontal view of the hand and wrist.",
        f"Bone age is {spelt_out(months)} by the {SEXES[result.sex]} Greulich-Pyle standards{how}.",
    ]
    if standard := result.nearest_standard:
        parts.append(
            f"The nearest standard is {spelt_out(standard.months)} (no. {standard.number})."
        )
    return parts


def _against_age(result: Assessment) -> list[str]:
    age = _spoken_age(result)
    if age is None:
        return []
    taken = " (the month is unknown, so mid-year is used)" if result.age_in_whole_years else ""
    parts = [f"Chronological age is {spelt_out(age)}{taken}."]
    limits = _printed_range(result)
    if limits and result.norm and result.z_score is not None:
        low, high = map(spelt_out, limits)
        parts.append(
            f"The normal range is {low} to {high}, taken as {CONVENTION}; "
            f"SD {result.norm.sd_months:.1f} months, z-score {z_score(result.z_score)}."
        )
    if (limit := _printed_lower_limit(result)) is not None:
        parts.append(
            f"At the last age in the Brush table, the normal range starts at {spelt_out(limit)}."
        )
    if result.conclusion not in (None, "indeterminate"):
        parts.append(f"Bone age is {VERDICTS[result.conclusion].lower()}.")
    elif limits:
        parts.append("The comparison with age is indeterminate.")
    return parts


def _comparison(result: Assessment) -> list[str | None]:
    if not (change := result.change):
        return []
    before = change.since
    was = f"On {before.study_date} bone age was {spelt_out(before.bone_age_months)}"
    if change.doubt:
        return [f"{was}.", other_model(change)]
    # Between the ages as they are printed.
    moved = round(result.bone_age_months or 0) - round(before.bone_age_months)
    if moved > 0:
        how = f"has increased by {spelt_out(moved)}"
    else:
        how = f"reads {spelt_out(-moved)} younger" if moved else "is unchanged"
    parts: list[str | None] = [f"{was}; on {result.study_date} it {how}."]
    if moved > 0 and change.per_year is not None:
        parts.append(f"The rate over that interval is {change.per_year:.1f} years per year.")
    return [*parts, other_model(change)]


def _height(result: Assessment) -> list[str | None]:
    parts = []
    if result.height_z_score is not None:
        parts.append(
            f"Height is {result.height_cm:g} cm (CDC z-score {z_score(result.height_z_score)})."
        )
    if result.adult_height_range_cm:
        adult, within = (height_facts(result)[name] for name in ("Predicted adult", "Its range"))
        method = adult_height_method(result)
        parts.append(f"Predicted adult height is {adult} ({method}; range {within}).")
    return [*parts, no_adult_height(result)]
