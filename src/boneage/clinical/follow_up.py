"""How a bone age compares with the same child's other ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from boneage.clinical.age import DAYS_PER_MONTH
from boneage.clinical.height_for_age import STANDING_MONTHS
from boneage.clinical.tables import rounded

# Over less time, a month's difference in reading would look like a growth spurt.
_LEAST_MONTHS_APART = 3
# About half the width of the default model's 90% interval.
_NOISE_MONTHS = 12
_FASTEST_YEARS_PER_YEAR = 4
# Well over the peak of puberty, and of the first months of life.
_FASTEST_CM_PER_YEAR, _FASTEST_INFANT_CM_PER_YEAR = 25, 60


@dataclass(frozen=True)
class Visit:
    """One study's standing result. `study_date` is ISO text, and a height is a plausible one."""

    study_date: str
    chronological_age_months: float
    bone_age_months: float
    model_version: str | None
    verified: bool
    height_cm: float | None = None


@dataclass(frozen=True)
class Change:
    """Since the latest earlier study. `per_year` is in years of bone age.

    A change that no child could show has a `doubt`, and no rate.
    """

    since: Visit
    elapsed_months: float
    months: float
    per_year: float | None
    other_model: bool
    doubt: str | None = None


def change_since(prior: Visit, now: Visit) -> Change:
    elapsed = rounded(_months_between(prior, now), 1)
    gained = rounded(now.bone_age_months - prior.bone_age_months, 1)
    doubt = _doubt(prior, elapsed, gained)
    # Bones never grow younger, so a small step back is noise, and has no rate either.
    has_rate = doubt is None and gained >= 0 and elapsed >= _LEAST_MONTHS_APART
    rate = rounded(gained / elapsed, 2) if has_rate else None
    return Change(prior, elapsed, gained, rate, prior.model_version != now.model_version, doubt)


@dataclass(frozen=True)
class Velocity:
    """Of height, since an earlier study's date. Heights that cannot both be right give a doubt."""

    since: str | None = None
    cm_per_year: float | None = None
    doubt: str | None = None


def height_velocity(priors: Sequence[Visit], now: Visit) -> Velocity:
    """Since the latest earlier height that is far enough back."""
    measured = (each for each in reversed(priors) if each.height_cm)
    prior = next(
        (e for e in measured if round(_months_between(e, now), 1) >= _LEAST_MONTHS_APART), None
    )
    if prior is None or prior.height_cm is None or now.height_cm is None:
        return Velocity()
    since = prior.study_date
    per_year = 12 * (now.height_cm - prior.height_cm) / _months_between(prior, now)
    is_infant = prior.chronological_age_months < STANDING_MONTHS
    if per_year == 0:
        return Velocity(doubt=f"the height is the same as on {since}, and may have been copied")
    if per_year < 0:
        return Velocity(doubt=f"the height is less than on {since}")
    if per_year > (_FASTEST_INFANT_CM_PER_YEAR if is_infant else _FASTEST_CM_PER_YEAR):
        return Velocity(doubt=f"the height has risen faster since {since} than a child's can")
    return Velocity(since, rounded(per_year, 1))


def _months_between(prior: Visit, now: Visit) -> float:
    """By the dates, since an age may be known only in whole years."""
    days = (date.fromisoformat(now.study_date) - date.fromisoformat(prior.study_date)).days
    return days / DAYS_PER_MONTH


def _doubt(prior: Visit, elapsed: float, gained: float) -> str | None:
    if gained < -_NOISE_MONTHS:
        how = "the hand reads much younger than it did"
    elif gained > max(_NOISE_MONTHS, _FASTEST_YEARS_PER_YEAR * elapsed):
        how = "the hand has matured faster than a child's can"
    else:
        return None
    return (
        f"the comparison with {prior.study_date} is in doubt: {how}, "
        "so one study may be misread, misdated or another child's"
    )
