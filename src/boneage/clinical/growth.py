"""Add to a record all that follows from the heights and the weight."""

from dataclasses import replace

from boneage.clinical import plausibility, stature
from boneage.clinical.assessment import Assessment
from boneage.clinical.height_for_age import heights_at, percentile, reference_for
from boneage.clinical.stature import AdultHeight, HeightMethod, Place, Prediction
from boneage.clinical.subject import Subject
from boneage.clinical.tables import rounded
from boneage.settings.heights import HeightReference


def with_growth(result: Assessment, subject: Subject, chosen: HeightReference) -> Assessment:
    """A figure that is not plausible is named, and nothing is worked out from it."""
    sex, age, height = subject.sex, subject.age, subject.height_cm
    assert sex is not None
    result = result.warned(*plausibility.why_implausible_parents(subject))
    if midparent := _midparent_cm(subject):
        target, limits = stature.target_height(sex, midparent)
        result = replace(result, target_height_cm=target, target_height_range_cm=limits)
    if height is None:
        return result
    if why := plausibility.why_implausible_weight(subject):
        result = result.warned(why)
    if why := plausibility.why_implausible_height(height, sex, subject.age_months):
        return replace(result, no_adult_height_reason=why)
    if age is None:
        why = f"{subject.why_no_age}, and the child's age decides which table applies"
        return replace(result, no_adult_height_reason=why)
    age_months = round(age.months, 1)
    if reference := reference_for(chosen, age_months):
        z_score = heights_at(reference, sex, age_months).z_score(height)
        result = replace(
            result,
            height_z_score=rounded(z_score, 2),
            height_percentile=percentile(z_score),
            height_reference=reference,
        )
    return _with_adult_heights(result, subject)


def _with_adult_heights(result: Assessment, subject: Subject) -> Assessment:
    bayley, roche = _predictions(subject, result.bone_age_months or 0, result.interval_months)
    found: dict[HeightMethod, Prediction] = {
        "bayley-pinneau": bayley,
        "roche-wainer-thissen": roche,
    }
    target = result.target_height_range_cm
    return replace(
        result,
        adult_heights=[
            AdultHeight(method, each.adult_cm, each.adult_range_cm, _place(each.adult_cm, target))
            for method, each in found.items()
            if each.adult_cm is not None
        ],
        predicted_adult_height_cm=bayley.adult_cm,
        adult_height_range_cm=bayley.adult_range_cm,
        adult_height_table=bayley.table,
        adult_height_other_tables=list(bayley.other_tables),
        no_adult_height_reason=bayley.reason,
        no_roche_wainer_thissen_reason=roche.reason,
    )


def _predictions(
    subject: Subject, months: float, interval: tuple[float, float] | None
) -> tuple[Prediction, Prediction]:
    sex, age, height = subject.sex, subject.age, subject.height_cm
    assert sex is not None
    assert age is not None
    assert height is not None
    bayley = stature.bayley_pinneau(height, sex, age, months, interval)
    weight = None if plausibility.why_implausible_weight(subject) else subject.weight_kg
    midparent = _midparent_cm(subject)
    if weight and midparent:
        return bayley, stature.roche_wainer_thissen(height, weight, midparent, sex, age, months)
    inputs = {"a plausible weight" if subject.weight_kg else "the weight": weight}
    inputs["both parents' heights"] = midparent
    needed = " and ".join(name for name, each in inputs.items() if each is None)
    why = stature.why_no_roche_wainer_thissen(sex, age, months) or f"it needs {needed}"
    return bayley, Prediction(reason=why)


def _midparent_cm(subject: Subject) -> float | None:
    mother, father = subject.mother_cm, subject.father_cm
    if mother is None or father is None or plausibility.why_implausible_parents(subject):
        return None
    return (mother + father) / 2


def _place(cm: float, target: tuple[float, float] | None) -> Place | None:
    if target is None:
        return None
    return "below" if cm < target[0] else "above" if cm > target[1] else "within"
