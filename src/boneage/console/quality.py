"""How the node has been doing, month by month. No figure here names a patient."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Text, case, cast, exists, func, select
from sqlalchemy.orm import aliased

from boneage.store.database import Store
from boneage.store.states import ReportState
from boneage.store.tables import Image, Job, Report, Result, now

MONTHS = 12
_FIGURES = ("z_score", "bone_age_months", "model_bone_age_months")
# A month has drifted if its mean z lies this far from the other months', and 3 standard errors.
_DRIFT_Z = 0.3
_LEAST_FOR_DRIFT = 10


@dataclass
class Tally:
    assessed: int = 0
    rejected: int = 0
    scored: int = 0
    z_sum: float = 0
    z_squares: float = 0
    reviewed: int = 0
    corrected: int = 0
    compared: int = 0
    correction_sum: float = 0

    def add(self, other: "Tally") -> None:
        vars(self).update({name: vars(self)[name] + each for name, each in vars(other).items()})

    @property
    def images(self) -> int:
        return self.assessed + self.rejected

    @property
    def mean_z(self) -> float | None:
        return self.z_sum / self.scored if self.scored else None

    @property
    def sd_z(self) -> float:
        return float(max(0, self.z_squares / self.scored - (self.z_sum / self.scored) ** 2) ** 0.5)

    @property
    def mean_correction(self) -> float | None:
        """Radiologist minus model in months, over the reviews where both gave an age."""
        return self.correction_sum / self.compared if self.compared else None

    def drifts_from(self, whole: "Tally") -> bool:
        if min(self.scored, others := whole.scored - self.scored) < _LEAST_FOR_DRIFT:
            return False
        gap = abs(self.z_sum / self.scored - (whole.z_sum - self.z_sum) / others)
        return bool(gap > max(_DRIFT_Z, 3 * whole.sd_z * (1 / self.scored + 1 / others) ** 0.5))


@dataclass
class Series:
    whole: Tally = field(default_factory=Tally)
    by_month: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))

    def over(self, months: Iterable[str]) -> list[Tally]:
        return [self.by_month[month] for month in months]


@dataclass(frozen=True)
class Quality:
    months: list[str]
    overall: Series
    by_device: dict[str, Series]
    by_version: dict[str, Series]
    reasons: list[tuple[str, int]]


def quality(store: Store) -> Quality:
    """Of live studies alone. Volume and z-scores are the model's, before any review."""
    last = 12 * now().year + now().month - 1
    months = [f"{each // 12}-{each % 12 + 1:02}" for each in range(last - MONTHS + 1, last + 1)]
    since = datetime.fromisoformat(f"{months[0]}-01")
    first, verified = _is_first_reading(), Report.state == ReportState.VERIFIED
    figure = {name: Report.assessment_json[name].as_float() for name in _FIGURES}
    z_score = case((first, figure["z_score"]))
    moved = case((verified, figure["bone_age_months"] - figure["model_bone_age_months"]))
    rejected = first & Report.conclusion.is_(None)
    sums = (
        func.count(case((first & Report.conclusion.is_not(None), 1))),
        func.count(case((rejected, 1))),
        *(func.count(z_score), func.sum(z_score), func.sum(z_score * z_score)),
        func.count(case((verified, 1))),
        func.count(case((verified & (func.coalesce(moved, 1) != 0), 1))),
        *(func.count(moved), func.sum(moved)),
    )
    keys = (func.substr(cast(Job.received_at, Text), 1, 7), Image.device, Result.model_version)
    live = select(Job).join(Job.report).join(Report.image).join(Report.result)
    live = live.where(Job.received_at >= since, ~Job.batch, Report.job_id == Job.id)
    live = live.where(Report.state != ReportState.WITHDRAWN)
    by_group = live.with_only_columns(*keys, *sums).group_by(*keys)
    rejections = live.with_only_columns(Job.reason, func.count()).where(rejected)
    reasons: Counter[str] = Counter()
    with store.reading() as session:
        rows = session.execute(by_group).all()
        for reason, count in session.execute(rejections.group_by(Job.reason)):
            # What follows a reason's first clause is particular to its image.
            reasons[str(reason).replace(";", ":").partition(":")[0]] += count
    return Quality(
        months,
        _grouped(rows, lambda _: "").get("", Series()),
        _grouped(rows, lambda row: row[1] or "Not stated"),
        _grouped(rows, lambda row: row[2] or "Not stated"),
        reasons.most_common(),
    )


def _is_first_reading() -> ColumnElement[bool]:
    """An image counts once, by the first of its live reports that is not withdrawn."""
    earlier, job = aliased(Report), aliased(Job)
    return Report.review_json.is_(None) & ~exists().where(
        earlier.original_id == Report.original_id,
        earlier.version < Report.version,
        earlier.state != ReportState.WITHDRAWN,
        job.id == earlier.job_id,
        ~job.batch,
    )


def _grouped(rows: Iterable[Any], key: Callable[[Any], str]) -> dict[str, Series]:
    groups: dict[str, Series] = defaultdict(Series)
    for row in rows:
        tally, series = Tally(*(each or 0 for each in row[3:])), groups[key(row)]
        series.whole.add(tally)
        series.by_month[row[0]].add(tally)
    return dict(sorted(groups.items()))
