"""From an estimate or a review, and the child's details, to every figure and sentence."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from unicodedata import category

from boneage.clinical.assessment import Assessment, Estimate, Findings, Review
from boneage.clinical.conclusion import Comparison, Interval, compare
from boneage.clinical.follow_up import Visit
from boneage.clinical.norms import last_norm
from boneage.clinical.standards import nearest_standard
from boneage.clinical.stature import stature, why_implausible
from boneage.clinical.subject import Sex, Subject
from boneage.clinical.tables import rounded
from boneage.clinical.wording import impression

# From about here the plates of the hand have fused, and the atlas tells ages apart poorly.
_MATURE_MONTHS: dict[Sex, float] = {"M": 204, "F": 186}
IMPLAUSIBLE_Z = 6
_MATURE = "the hand is at or near skeletal maturity, so the true bone age may be higher"
_YOUNG = "the hand is younger than the model's training covers"
_NOT_ASSESSABLE = "the radiologist found the image not assessable"
_UNSEEN = ("Cc", "Cs")
_MARKED_GAP_MONTHS = 24
# The carpals finish early, so past this age a gap says nothing.
_CARPALS_MATURE_MONTHS = 144


def assessment_of(
    findings: Findings,
    subject: Subject,
    review: Review | None = None,
    priors: Sequence[Visit] = (),
) -> Assessment:
    """The whole record. `priors` are the child's earlier studies, oldest first."""
    if review:
        result = verify(subject, review, findings.estimates.get(review.sex))
    elif findings.reason:
        result = rejected(subject, findings.reason)
    elif subject.sex is None:
        result = rejected(subject, unknown_sex(findings.estimates))
    else:
        result = interpret(subject, findings.estimates[subject.sex])
    result = replace(
        result.warned(*findings.warnings),
        method=findings.method,
        model_version=findings.model_version,
        priors=list(priors) if result.visit else [],
    )
    if result.change and result.change.doubt:
        result = result.warned(result.change.doubt)
    return replace(result, impression=impression(result))


def unreadable(reason: str) -> Assessment:
    result = Assessment(None, "error", reason)
    return replace(result, impression=impression(result))


def rejected(subject: Subject, reason: str) -> Assessment:
    return replace(_about(subject), status="rejected", reason=reason)


def unknown_sex(estimates: Mapping[Sex, Estimate]) -> str:
    return (
        "the sex is missing or not M/F, and is never guessed; bone age would be "
        f"{round(estimates['M'].months, 1):.0f} months if male and "
        f"{round(estimates['F'].months, 1):.0f} months if female"
    )


def interpret(subject: Subject, estimate: Estimate) -> Assessment:
    low, high = estimate.interval_months
    warnings = [_YOUNG] * estimate.younger_than_training + _carpal_disagreement(estimate)
    interval = rounded(low, 1), rounded(high, 1)
    result = _at_age(subject, estimate.months, interval, warnings)
    return replace(result, regions=list(estimate.regions))


def verify(subject: Subject, review: Review, estimate: Estimate | None) -> Assessment:
    """The model's interval and warnings speak of its own estimate, and go if that is changed."""
    subject = replace(
        subject,
        sex=review.sex,
        height_cm=review.height_cm,
        weight_kg=review.weight_kg,
        mother_cm=review.mother_cm,
        father_cm=review.father_cm,
    )
    comment = _on_one_line(review.comment) or None
    if review.months is None:
        result = rejected(subject, comment or _NOT_ASSESSABLE)
        return replace(result, verified_by=review.reviewer, comment=comment)
    own = rounded(estimate.months, 1) if estimate else None
    if estimate and own == rounded(review.months, 1):
        result = interpret(subject, estimate)
    else:
        result = _at_age(subject, review.months, None, [])
        result = replace(result, regions=list(estimate.regions) if estimate else [])
    return replace(result, verified_by=review.reviewer, model_bone_age_months=own, comment=comment)


def _on_one_line(typed: str) -> str:
    """Without control characters, which DICOM and HL7 forbid."""
    return " ".join("".join(" " if category(each) in _UNSEEN else each for each in typed).split())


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
        height_cm=subject.height_cm,
    )


def _at_age(
    subject: Subject, bone_age_months: float, interval: Interval | None, warnings: list[str]
) -> Assessment:
    """Everything follows from the rounded figures, so that it can be checked."""
    sex, age, months = subject.sex, subject.age, rounded(bone_age_months, 1)
    assert sex is not None
    comparison = compare(sex, age, months, interval) if age else Comparison()
    result = replace(
        _about(subject),
        bone_age_months=months,
        interval_months=interval,
        z_score=comparison.z_score,
        conclusion=comparison.conclusion,
        normal_range_months=comparison.normal_range_months,
        delayed_below_months=comparison.delayed_below_months,
        nearest_standard=nearest_standard(sex, months),
    )
    result = _with_stature(result, subject, sex, months)
    if months >= _MATURE_MONTHS[sex]:
        result = result.warned(_MATURE)
    return result.warned(*warnings, *_age_warnings(subject, sex, months, comparison))


def _with_stature(result: Assessment, subject: Subject, sex: Sex, months: float) -> Assessment:
    if subject.height_cm is None:
        return result
    if subject.age is None:
        unknown = f"{subject.why_no_age}, and the child's age decides which table applies"
        reason = why_implausible(subject.height_cm, None) or unknown
        return replace(result, no_adult_height_reason=reason)
    grown = stature(subject.height_cm, sex, subject.age, months, result.interval_months)
    return replace(
        result,
        height_z_score=grown.z_score,
        predicted_adult_height_cm=grown.adult_cm,
        adult_height_range_cm=grown.adult_range_cm,
        adult_height_table=grown.table,
        adult_height_other_tables=list(grown.other_tables),
        no_adult_height_reason=grown.reason,
    )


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


def _carpal_disagreement(estimate: Estimate) -> list[str]:
    ages = {r.name: r.bone_age_months for r in estimate.regions if r.bone_age_months is not None}
    short = [age for name, age in ages.items() if "phalanx" in name or "metacarpal" in name]
    if "carpals" not in ages or not short:
        return []
    gap = ages["carpals"] - fmean(short)
    if (
        abs(gap) < _MARKED_GAP_MONTHS
        or min(ages["carpals"], fmean(short)) >= _CARPALS_MATURE_MONTHS
    ):
        return []
    how = "older" if gap > 0 else "younger"
    return [f"the carpals read {abs(gap):.0f} months {how} than the short bones"]
