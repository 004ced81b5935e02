"""The impression: the conclusion, and then one finding a line.

It is in plain words and has no instruction to the reader, so that it can be pasted as it is.
`training.report_labels` reads the bone age back from it, which limits how other ages are put.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from boneage.clinical import units, wording
from boneage.clinical.assessment import Assessment
from boneage.clinical.norms import CONVENTION
from boneage.clinical.wording import sentence, spelt_out


def with_impression(result: Assessment, template: str | None = None) -> Assessment:
    """A site's template that fails on this result costs its wording, and not the report."""
    if template is None:
        return replace(result, impression=impression(result))
    from boneage.settings.template import TemplateError

    try:
        return replace(result, impression=_by_template(result, template))
    except TemplateError as error:
        return with_impression(result.warned(f"the site's template is not used, as it {error}"))


def impression(result: Assessment) -> str:
    if result.bone_age_months is None:
        return f"Bone age was not assessed. {sentence(result.reason or 'no reason is known')}"
    hand = f"{result.side} hand" if result.side else "hand"
    lines = [
        conclusion(result),
        *_bone_age(result, result.bone_age_months),
        *_against_age(result),
        *_comparison(result),
        *_height(result),
        *_adult_height(result),
        *wording.height_notes(result),
        wording.radiologists_comment(result),
        *map(sentence, result.warnings),
        f"Single frontal view of the {hand} and wrist.",
        "Bone morphology was not assessed by the software.",
    ]
    return "\n".join(filter(None, lines))


def conclusion(result: Assessment) -> str | None:
    gap = wording.printed_gap(result)
    if gap is None:
        return None
    about = "about " if result.age_in_whole_years else ""
    distance = f"{about}{spelt_out(abs(gap))} {'ahead of' if gap > 0 else 'behind'}"
    how = f"{distance if gap else f'{about}equal to'} chronological age"
    if result.z_score is not None:
        how += f" (z-score {wording.z_score(result.z_score)})"
    if result.conclusion in (None, "indeterminate"):
        return f"The comparison with age is indeterminate: the hand reads {how}."
    return f"Bone age is {wording.VERDICTS[result.conclusion].lower()}: {how}."


def _by_template(result: Assessment, template: str) -> str:
    """What the template never names of the reason, comment, notes and warnings is in our words."""
    from boneage.settings.template import NAMES, names_in, render

    named, known = names_in(template), _template_values(result)
    if result.bone_age_months is None and "reason" not in named:
        return impression(result)
    lines = render(template, {name: known[name] for name in NAMES}).splitlines()
    if "comment" not in named:
        lines.append(wording.radiologists_comment(result) or "")
    if "height_notes" not in named:
        lines += wording.height_notes(result)
    if "warnings" not in named:
        lines += map(sentence, result.warnings)
    return "\n".join(filter(None, map(wording.on_one_line, lines)))


def _template_values(result: Assessment) -> dict[str, Any]:
    change = result.change
    return result.as_dict() | {
        "height_notes": wording.height_notes(result),
        "prior_date": change and change.since.study_date,
        "prior_bone_age_months": change and change.since.bone_age_months,
        "maturation_rate": change and change.per_year,
    }


def _bone_age(result: Assessment, months: float) -> Iterator[str]:
    how = (
        ", as read by the radiologist" if result.verified_by and not result.interval_months else ""
    )
    sex = wording.SEXES[result.sex]
    yield f"Bone age is {spelt_out(months)} by the {sex} Greulich-Pyle standards{how}."
    if result.interval_months:
        low, high = map(spelt_out, result.interval_months)
        yield f"Automated estimate; the model's 90% interval is {low} to {high}."
    if standard := result.nearest_standard:
        yield f"The nearest standard is {spelt_out(standard.months)} (no. {standard.number})."
    if result.carpal_age_months is not None:
        yield f"The model's regional age is {spelt_out(result.carpal_age_months)} for the carpals."


def _against_age(result: Assessment) -> Iterator[str]:
    age = wording.spoken_age(result)
    if age is None:
        return
    taken = " (the month is unknown, so mid-year is used)" if result.age_in_whole_years else ""
    yield f"Chronological age is {spelt_out(age)}{taken}."
    limits = wording.printed_range(result)
    if limits and result.norm:
        low, high = map(spelt_out, limits)
        yield f"The normal range is {low} to {high}."
        yield f"It is taken as {CONVENTION}; SD {result.norm.sd_months:.1f} months."
    if (limit := wording.printed_lower_limit(result)) is not None:
        yield f"At the last age in the Brush table, the normal range starts at {spelt_out(limit)}."


def _comparison(result: Assessment) -> list[str | None]:
    if not (change := result.change):
        return []
    before = change.since
    was = f"On {before.study_date} bone age was {spelt_out(before.bone_age_months)}"
    if change.doubt:
        return [f"{was}.", wording.other_model(change)]
    # Between the ages as they are printed.
    moved = round(result.bone_age_months or 0) - round(before.bone_age_months)
    if moved > 0:
        how = f"has increased by {spelt_out(moved)}"
    else:
        how = f"reads {spelt_out(-moved)} younger" if moved else "is unchanged"
    lines: list[str | None] = [f"{was}; on {result.study_date} it {how}."]
    if moved > 0 and change.per_year is not None:
        lines.append(f"The rate over that interval is {change.per_year:.1f} years per year.")
    return [*lines, wording.other_model(change)]


def _height(result: Assessment) -> Iterator[str]:
    if result.charted_cm and result.height_z_score is not None:
        height = units.length(result.charted_cm, result.height_units)
        place = f"z-score {wording.z_score(result.height_z_score)}"
        if result.height_percentile is not None:
            place = f"percentile {wording.percentile(result.height_percentile)}, {place}"
        chart = wording.reference_name(result)
        yield f"{wording.height_name(result)} is {height} ({chart} {place})."
    if result.height_velocity_cm_per_year is not None:
        velocity = units.velocity(result.height_velocity_cm_per_year, result.height_units)
        yield f"Growth velocity is {velocity} since {result.height_velocity_since}."


def _adult_height(result: Assessment) -> Iterator[str]:
    if result.target_height_cm and result.target_height_range_cm:
        target = units.length(result.target_height_cm, result.height_units)
        limits = units.length_range(result.target_height_range_cm, result.height_units)
        yield f"Target height from the parents is {target} (range {limits})."
    for each in result.predictions:
        method = wording.HEIGHT_METHODS[each.method]
        if spread := wording.adult_range(result, each):
            method = f"{wording.adult_height_method(result)}; range {spread}"
        place = f", {each.against_target} the target range" if each.against_target else ""
        yield f"Predicted adult height is {wording.adult_height(result, each)}{place} ({method})."
