"""How a bone age compares with the same child's other ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from boneage.clinical.age import DAYS_PER_MONTH
from boneage.clinical.norms import norm_for
from boneage.clinical.subject import Sex
from boneage.clinical.tables import rounded

# Over less time, a month's difference in reading would look like a growth spurt.
_LEAST_MONTHS_APART = 3
# About half the width of the default model's 90% interval.
_NOISE_MONTHS = 12
_FASTEST_YEARS_PER_YEAR = 4
_MARGIN_MONTHS = 12


@dataclass(frozen=True)
class Visit:
    """One study's standing result. `study_date` is ISO text."""

    study_date: str
    chronological_age_months: float
    bone_age_months: float
    model_version: str | None
    verified: bool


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
    # By the dates, since an age may be known only in whole years.
    days = (date.fromisoformat(now.study_date) - date.fromisoformat(prior.study_date)).days
    elapsed = rounded(days / DAYS_PER_MONTH, 1)
    gained = rounded(now.bone_age_months - prior.bone_age_months, 1)
    doubt = _doubt(prior, elapsed, gained)
    # Bones never grow younger, so a small step back is noise, and has no rate either.
    has_rate = doubt is None and gained >= 0 and elapsed >= _LEAST_MONTHS_APART
    rate = rounded(gained / elapsed, 2) if has_rate else None
    return Change(prior, elapsed, gained, rate, prior.model_version != now.model_version, doubt)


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


Point = tuple[float, float]


@dataclass(frozen=True)
class Chart:
    """Bone age against age. Points run from (0, 0) at the bottom left to (1, 1).

    Both axes have the same `ticks`, each a place and a number of years. `band` is the outline of
    the normal range, and `current` the place in `visits` of the study at hand.
    """

    ticks: list[tuple[float, int]]
    band: list[Point]
    visits: list[Point]
    current: int


def growth_chart(sex: Sex, now: Visit, others: Sequence[Visit]) -> Chart:
    visits = sorted([now, *others], key=lambda each: each.chronological_age_months)
    ages = [m for each in visits for m in (each.chronological_age_months, each.bone_age_months)]
    first = max(0, math.floor((min(ages) - _MARGIN_MONTHS) / 12))
    last = math.ceil((max(ages) + _MARGIN_MONTHS) / 12)

    def place(months: float) -> float:
        return min(max((months / 12 - first) / (last - first), 0), 1)

    norms = filter(None, (norm_for(sex, age) for age in range(12 * first, 12 * last + 1)))
    edges = [[(place(n.age_months), place(limit)) for limit in n.range_months] for n in norms]
    return Chart(
        [(place(12 * year), year) for year in range(first, last + 1, 1 + (last - first) // 8)],
        [low for low, _ in edges] + [high for _, high in reversed(edges)],
        [(place(each.chronological_age_months), place(each.bone_age_months)) for each in visits],
        visits.index(now),
    )
