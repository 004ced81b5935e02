"""From an estimate or a review, and the child's details, to every figure and sentence."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from boneage.clinical.anatomy import can_be_aged, is_short_bone
from boneage.clinical.assessment import Assessment, Estimate, Findings, Region, Review
from boneage.clinical.conclusion import Comparison, Interval, compare
from boneage.clinical.follow_up import Visit, height_velocity
from boneage.clinical.growth import with_growth
from boneage.clinical.impression import with_impression
from boneage.clinical.norms import MATURE_MONTHS, last_norm
from boneage.clinical.standards import nearest_standard
from boneage.clinical.style import DEFAULT, ReportStyle
from boneage.clinical.subject import Sex, Subject
from boneage.clinical.tables import rounded
from boneage.clinical.wording import on_one_line

IMPLAUSIBLE_Z = 6
_MATURE = "the hand is at or near skeletal maturity, so the true bone age may be higher"
_YOUNG = "the hand is younger than the model's training covers"
_NOT_ASSESSABLE = "the radiologist found the image not assessable"
_MARKED_GAP_MONTHS = 24
# The carpals finish early, so past this age a gap says nothing.
_CARPALS_MATURE_MONTHS = 144


def assessment_of(
    findings: Findings,
    subject: Subject,
    review: Review | None = None,
    priors: Sequence[Visit] = (),
    style: ReportStyle = DEFAULT,
) -> Assessment:
    """The whole record. `priors` are the child's earlier studies, oldest first."""
    if review:
        result = verify(subject, review, findings.estimates.get(review.sex), style)
    elif findings.reason:
        result = rejected(subject, findings.reason)
    elif subject.sex is None:
        result = rejected(subject, unknown_sex(findings.estimates))
    else:
        result = interpret(subject, findings.estimates[subject.sex], style)
    result = replace(
        result.warned(*findings.warnings),
        method=findings.method,
        model_version=findings.model_version,
        height_reference=result.height_reference or style.height_reference,
        height_units=style.height_units,
    )
    return with_impression(_with_priors(result, priors), style.template)


def unreadable(reason: str) -> Assessment:
    return with_impression(Assessment(None, "error", reason))


def rejected(subject: Subject, reason: str) -> Assessment:
    return replace(_about(subject), status="rejected", reason=reason)


def unknown_sex(estimates: Mapping[Sex, Estimate]) -> str:
    return (
        "the sex is missing or not M/F, and is never guessed; bone age would be "
        f"{round(estimates['M'].months, 1):.0f} months if male and "
        f"{round(estimates['F'].months, 1):.0f} months if female"
    )


def interpret(subject: Subject, estimate: Estimate, style: ReportStyle = DEFAULT) -> Assessment:
    low, high = estimate.interval_months
    interval = rounded(low, 1), rounded(high, 1)
    result = _with_regions(_at_age(subject, estimate.months, interval, style), estimate)
    young = [_YOUNG] * estimate.younger_than_training
    return result.warned(*young, *_carpal_disagreement(result.regions))


def verify(
    subject: Subject, review: Review, estimate: Estimate | None, style: ReportStyle = DEFAULT
) -> Assessment:
    """The model's interval and warnings speak of its own estimate, and go if that is changed."""
    subject = replace(
        subject,
        sex=review.sex,
        height_cm=review.height_cm,
        weight_kg=review.weight_kg,
        mother_cm=review.mother_cm,
        father_cm=review.father_cm,
    )
    comment = on_one_line(review.comment) or None
    if review.months is None:
        result = rejected(subject, comment or _NOT_ASSESSABLE)
        return replace(result, verified_by=review.reviewer, comment=comment)
    own = rounded(estimate.months, 1) if estimate else None
    if estimate and own == rounded(review.months, 1):
        result = interpret(subject, estimate, style)
    else:
        result = _at_age(subject, review.months, None, style)
        result = _with_regions(result, estimate) if estimate else result
    return replace(result, verified_by=review.reviewer, model_bone_age_months=own, comment=comment)


def _about(subject: Subject) -> Assessment:
    age, day = subject.age, subject.study_date
    return Assessment(
        None,
        "assessed",
        sex=subject.sex,
        chronological_age_months=round(age.months, 1) if age else None,
        age_calendar_months=age.calendar_months if age else None,
        age_in_whole_years=bool(age and age.in_whole_years),
        study_date=day.isoformat() if day else None,
        side=subject.side,
        height_cm=subject.height_cm,
        weight_kg=subject.weight_kg,
        mother_cm=subject.mother_cm,
        father_cm=subject.father_cm,
    )


def _at_age(
    subject: Subject, bone_age_months: float, interval: Interval | None, style: ReportStyle
) -> Assessment:
    """Everything follows from the rounded figures, so that it can be checked."""
    sex, age, months = subject.sex, subject.age, rounded(bone_age_months, 1)
    assert sex is not None
    comparison = compare(sex, age, months, interval) if age else Comparison()
    result = replace(
        _about(subject),
        bone_age_months=months,
        interval_months=interval,
        bone_age_minus_age_months=rounded(months - round(age.months, 1), 1) if age else None,
        z_score=comparison.z_score,
        conclusion=comparison.conclusion,
        normal_range_months=comparison.normal_range_months,
        delayed_below_months=comparison.delayed_below_months,
        nearest_standard=nearest_standard(sex, months),
    )
    if months >= MATURE_MONTHS[sex]:
        result = result.warned(_MATURE)
    result = result.warned(*_age_warnings(subject, sex, months, comparison))
    return with_growth(result, subject, style.height_reference)


def _with_regions(result: Assessment, estimate: Estimate) -> Assessment:
    sex, months = result.sex, result.bone_age_months
    assert sex is not None
    assert months is not None
    # The regions of a hand that is younger than the training's are least to be trusted.
    months = 0 if estimate.younger_than_training else months
    regions = [
        each if can_be_aged(each.name, sex, months) else replace(each, bone_age_months=None)
        for each in estimate.regions
    ]
    carpal_age = next((each.bone_age_months for each in regions if each.name == "carpals"), None)
    return replace(result, regions=regions, carpal_age_months=carpal_age)


def _with_priors(result: Assessment, priors: Sequence[Visit]) -> Assessment:
    if result.visit is None:
        return result
    velocity = height_velocity(priors, result.visit)
    result = replace(
        result,
        priors=list(priors),
        height_velocity_cm_per_year=velocity.cm_per_year,
        height_velocity_since=velocity.since,
        no_height_velocity_reason=velocity.doubt,
    )
    return result.warned(result.change.doubt) if result.change and result.change.doubt else result


def _age_warnings(subject: Subject, sex: Sex, months: float, found: Comparison) -> Iterator[str]:
    distance = last_norm(sex).z_score(months) if found.delayed_below_months else found.z_score
    if distance is not None and abs(distance) > IMPLAUSIBLE_Z:
        yield "bone age is very far from age, so the patient or birth date may be wrong"
    if subject.birth_date_is_overruled:
        yield "the header's patient age is used, since its birth date seems not to be the real one"
    if subject.typed_age_contradicts_dates:
        yield "the age that was given is used, although the birth and study dates contradict it"
    if found.z_score is None:
        cause = subject.why_no_age or "the age is outside the Brush table"
        yield f"there is no z-score, because {cause}"
    if found.doubt:
        yield f"there is no conclusion, because {found.doubt}"


def _carpal_disagreement(regions: Sequence[Region]) -> list[str]:
    ages = {r.name: r.bone_age_months for r in regions if r.bone_age_months is not None}
    short = [age for name, age in ages.items() if is_short_bone(name)]
    if "carpals" not in ages or not short:
        return []
    gap = ages["carpals"] - fmean(short)
    if (
        abs(gap) < _MARKED_GAP_MONTHS
        or min(ages["carpals"], fmean(short)) >= _CARPALS_MATURE_MONTHS
    ):
        return []
    how = "older" if gap > 0 else "younger"
    return [f"the hand reads {abs(gap):.0f} months {how} in the carpals than in the short bones"]
