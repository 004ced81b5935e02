"""A result in words, the same in every report and on the terminal."""

from boneage.clinical.assessment import Assessment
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


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def region_title(name: str) -> str:
    return name.replace("_", " ").capitalize()


def person(name: str) -> str:
    """A DICOM name, family name first, in the first of the scripts that it has."""
    family, *others = next(filter(None, name.split("=")), "").split("^")
    return ", ".join(filter(None, (family, " ".join(filter(None, others)))))


def standing(result: Assessment) -> str:
    """Who answers for the result."""
    return f"Verified by {person(result.verified_by)}." if result.verified_by else CONFIRM


def facts(result: Assessment) -> dict[str, str]:
    """The labelled figures that stand beside the bone age, leaving out what is unknown."""
    found = {"Sex": SEXES[result.sex]}
    if result.chronological_age_months is not None:
        # People count a child's age down to the last whole month.
        found["Age"] = years_months(int(result.chronological_age_months))
    if result.norm and result.z_score is not None:
        found["Normal range"] = span(result.norm.range_months)
        found["Z-score"] = f"{result.z_score:+.2f}"
    if standard := result.nearest_standard:
        found["Nearest standard"] = f"{years_months(standard.months)} (no. {standard.number})"
    return found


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
        found["Height z-score"] = f"{result.height_z_score:+.2f}"
    if result.adult_height_range_cm:
        found["Predicted adult"] = f"{result.predicted_adult_height_cm:.0f} cm"
        found["Its range"] = "{:.0f} to {:.0f} cm".format(*result.adult_height_range_cm)
    return found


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
    return found | ({} if change.per_year is None else {"Per year": f"{change.per_year:+.1f} y"})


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
    if result.chronological_age_months is None:
        return []
    parts = [f"Chronological age is {spelt_out(int(result.chronological_age_months))}."]
    if result.norm and result.z_score is not None and result.conclusion:
        low, high = map(spelt_out, result.norm.range_months)
        parts += [
            f"The normal range is {low} to {high}, taken as {CONVENTION}; "
            f"SD {result.norm.sd_months:.1f} months, z-score {result.z_score:+.2f}.",
            f"Bone age is {VERDICTS[result.conclusion].lower()}.",
        ]
    return parts


def _comparison(result: Assessment) -> list[str | None]:
    if not (change := result.change):
        return []
    # Between the ages as they are printed.
    before = change.since
    moved = round(result.bone_age_months or 0) - round(before.bone_age_months)
    how = (
        f"has increased by {spelt_out(moved)}"
        if moved > 0
        else f"reads {spelt_out(-moved)} younger"
    )
    rate = "" if change.per_year is None else f", or {change.per_year:.1f} years per year"
    return [
        f"On {before.study_date} bone age was {spelt_out(before.bone_age_months)}; "
        f"on {result.study_date} it {how if moved else 'is unchanged'}{rate}.",
        other_model(change),
    ]


def _height(result: Assessment) -> list[str | None]:
    parts = []
    if result.height_z_score is not None:
        parts.append(
            f"Height is {result.height_cm:g} cm (CDC z-score {result.height_z_score:+.2f})."
        )
    if result.adult_height_range_cm:
        adult, within = (height_facts(result)[name] for name in ("Predicted adult", "Its range"))
        parts.append(f"Predicted adult height is {adult} (Bayley-Pinneau; range {within}).")
    return [*parts, no_adult_height(result)]
