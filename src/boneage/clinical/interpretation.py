"""From an estimate or a review, and the child's details, to every figure and sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from boneage.clinical.assessment import Assessment, Conclusion, Estimate, Findings, Review
from boneage.clinical.follow_up import Visit
from boneage.clinical.standards import nearest_standard
from boneage.clinical.stature import stature
from boneage.clinical.subject import Sex, Subject
from boneage.clinical.wording import impression

# From about here the plates of the hand have fused, and the atlas tells ages apart poorly.
_MATURE_MONTHS: dict[Sex, float] = {"M": 204, "F": 186}
IMPLAUSIBLE_Z = 6
_YOUNG = "the hand is younger than the model's training covers"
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
    return replace(
        _at_age(subject, estimate.months, warnings),
        interval_months=(round(low, 1), round(high, 1)),
        regions=list(estimate.regions),
    )


def verify(subject: Subject, review: Review, estimate: Estimate | None) -> Assessment:
    """The model's interval and warnings speak of its own estimate, and go if that is changed."""
    subject = replace(subject, sex=review.sex, height_cm=review.height_cm)
    result = _at_age(subject, review.months, [])
    own = round(estimate.months, 1) if estimate else None
    if estimate:
        accepted = own == result.bone_age_months
        result = (
            interpret(subject, estimate)
            if accepted
            else replace(result, regions=[*estimate.regions])
        )
    return replace(
        result,
        verified_by=review.reviewer,
        model_bone_age_months=own,
    )


def _about(subject: Subject) -> Assessment:
    age, day = subject.age_months, subject.study_date
    return Assessment(
        None,
        "assessed",
        sex=subject.sex,
        chronological_age_months=None if age is None else round(age, 1),
        study_date=day.isoformat() if day else None,
        height_cm=subject.height_cm,
    )


def _at_age(subject: Subject, bone_age_months: float, warnings: list[str]) -> Assessment:
    """Everything follows from the rounded figures, so that it can be checked."""
    assert subject.sex is not None
    months, result = round(bone_age_months, 1), _about(subject)
    z_score = round(result.norm.z_score(months), 2) if result.norm else None
    result = replace(
        result,
        bone_age_months=months,
        z_score=z_score,
        conclusion=_conclusion(z_score),
        nearest_standard=nearest_standard(subject.sex, months),
    )
    if subject.height_cm is not None:
        grown = stature(subject.height_cm, subject.sex, result.chronological_age_months, months)
        result = replace(
            result,
            height_z_score=grown.z_score,
            predicted_adult_height_cm=grown.adult_cm,
            adult_height_range_cm=grown.adult_range_cm,
            no_adult_height_reason=grown.reason,
        )
    if months >= _MATURE_MONTHS[subject.sex]:
        result = result.warned(
            "the hand is at or near skeletal maturity, so the true bone age may be higher"
        )
    result = result.warned(*warnings)
    if z_score is not None and abs(z_score) > IMPLAUSIBLE_Z:
        result = result.warned(
            "bone age is very far from age, so the patient or birth date may be wrong"
        )
    if z_score is None:
        cause = subject.why_no_age or "the age is outside the Brush table"
        result = result.warned(f"there is no z-score, because {cause}")
    return result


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


def _conclusion(z_score: float | None) -> Conclusion:
    if z_score is None:
        return "indeterminate"
    return "delayed" if z_score < -2 else "advanced" if z_score > 2 else "normal"
