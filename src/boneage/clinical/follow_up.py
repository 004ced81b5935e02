"""How a bone age compares with the same child's other ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from boneage.clinical.norms import norm_for
from boneage.clinical.subject import Sex

# Over less time, a month's difference in reading would look like a growth spurt.
_LEAST_MONTHS_APART = 3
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
    """Since the latest earlier study. `per_year` is in years of bone age."""

    since: Visit
    elapsed_months: float
    months: float
    per_year: float | None
    other_model: bool


def change_since(prior: Visit, now: Visit) -> Change:
    elapsed = now.chronological_age_months - prior.chronological_age_months
    gained = now.bone_age_months - prior.bone_age_months
    rate = round(gained / elapsed, 2) if elapsed >= _LEAST_MONTHS_APART else None
    return Change(prior, elapsed, gained, rate, prior.model_version != now.model_version)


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
