"""How the node has been doing, month by month. No figure here names a patient."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from statistics import fmean, median
from typing import Any

from sqlalchemy import select

from boneage.clinical.interpretation import IMPLAUSIBLE_Z
from boneage.store.database import Store
from boneage.store.states import ReportState
from boneage.store.tables import Image, Job, Report, Result, now

MONTHS = 12
_FIGURES = ("z_score", "bone_age_months", "model_bone_age_months")
# A month has drifted if its median z lies this far from the other months', and 3 standard errors.
_DRIFT_Z = 0.3
_LEAST_FOR_DRIFT = 10
# For normal data, a median's standard error is 1.253 times a mean's, and an SD is 1.483 MADs.
_ERROR_PER_MAD = 1.253 * 1.483


@dataclass
class Tally:
    """A `doubtful` image is so far from its age that its header is probably wrong."""

    assessed: int = 0
    rejected: int = 0
    doubtful: int = 0
    z_scores: list[float] = field(default_factory=list)
    reviewed: int = 0
    corrected: int = 0
    unassessable: int = 0
    # Radiologist minus model in months, where both gave an age.
    corrections: list[float] = field(default_factory=list)

    @property
    def images(self) -> int:
        return self.assessed + self.rejected

    @property
    def median_z(self) -> float | None:
        return median(self.z_scores) if self.z_scores else None

    @property
    def mean_correction(self) -> float | None:
        return fmean(self.corrections) if self.corrections else None

    def add_reading(self, row: Any) -> None:
        if row.bone_age_months is None:
            self.rejected += 1
            return
        self.assessed += 1
        if row.z_score is not None and abs(row.z_score) > IMPLAUSIBLE_Z:
            self.doubtful += 1
        elif row.z_score is not None:
            self.z_scores.append(row.z_score)

    def add_review(self, row: Any) -> None:
        if row.bone_age_months is None:
            self.unassessable += 1
            return
        self.reviewed += 1
        self.corrected += row.bone_age_months != row.model_bone_age_months
        if row.model_bone_age_months is not None:
            self.corrections.append(row.bone_age_months - row.model_bone_age_months)


@dataclass
class Series:
    whole: Tally = field(default_factory=Tally)
    by_month: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    drifted: list[str] = field(default_factory=list)

    def over(self, months: Iterable[str]) -> list[Tally]:
        return [self.by_month[month] for month in months]

    def settle(self, months: Iterable[str]) -> None:
        """Do the slow part here, and not for each reader. Sorted values give a median quickly."""
        for tally in (self.whole, *self.over(months)):
            tally.z_scores.sort()
        self.drifted = [month for month in self.by_month if self.drifts_in(month)]

    def drifts_in(self, month: str) -> bool:
        own = self.by_month[month].z_scores
        others = [z for name, each in self.by_month.items() if name != month for z in each.z_scores]
        if min(len(own), len(others)) < _LEAST_FOR_DRIFT:
            return False
        usual = median(others)
        mad = median(abs(z - usual) for z in others)
        error = _ERROR_PER_MAD * mad * (1 / len(own) + 1 / len(others)) ** 0.5
        return bool(abs(median(own) - usual) > max(_DRIFT_Z, 3 * error))


@dataclass(frozen=True)
class Quality:
    at: datetime
    months: list[str]
    overall: Series
    by_device: dict[str, Series]
    by_version: dict[str, Series]
    reasons: list[tuple[str, int]]


def quality(store: Store) -> Quality:
    """Volume and z-scores are the model's, of live studies, before any review."""
    at = now()
    last = 12 * at.year + at.month - 1
    months = [f"{each // 12}-{each % 12 + 1:02}" for each in range(last - MONTHS + 1, last + 1)]
    overall, reasons = Series(), Counter[str]()
    by_device: dict[str, Series] = defaultdict(Series)
    by_version: dict[str, Series] = defaultdict(Series)

    def tallies(row: Any) -> list[Tally]:
        month = f"{row.received_at:%Y-%m}"
        if month < months[0]:
            return []
        groups = (
            by_device[row.device or "Not stated"],
            by_version[row.model_version or "Not stated"],
        )
        return [
            tally for each in (overall, *groups) for tally in (each.whole, each.by_month[month])
        ]

    rows = _reports(store, datetime.fromisoformat(f"{months[0]}-01"))
    for _, of_image in groupby(rows, lambda row: row.original_id):
        versions = list(of_image)
        first = _first_reading(versions)
        counted = tallies(first) if first else []
        for tally in counted:
            tally.add_reading(first)
        if counted and first.bone_age_months is None:
            # What follows a reason's first clause is particular to its image.
            reasons[str(first.reason).replace(";", ":").partition(":")[0]] += 1
        for verified in (each for each in versions if each.state == ReportState.VERIFIED):
            for tally in tallies(verified):
                tally.add_review(verified)
    for series in (overall, *by_device.values(), *by_version.values()):
        series.settle(months)
    devices, models = (dict(sorted(each.items())) for each in (by_device, by_version))
    return Quality(at, months, overall, devices, models, reasons.most_common())


def _reports(store: Store, since: datetime) -> Iterator[Any]:
    """Every report of each image that has had a live job since then."""
    figures = (Report.assessment_json[name].as_float().label(name) for name in _FIGURES)
    recent = select(Image.original_id).join(Image.jobs).where(Job.received_at >= since)
    recent = recent.where(~Job.batch)
    query = (
        select(Report.original_id, Report.state, Report.review_json.is_not(None).label("reviewed"))
        .add_columns(Job.received_at, Job.batch, Image.device, Result.model_version, *figures)
        .add_columns(Report.assessment_json["reason"].as_string().label("reason"))
        .join(Report.image)
        .join(Report.result)
        .join(Report.job)
        .where(Report.original_id.in_(recent.correlate(None)))
        .order_by(Report.original_id, Report.version)
    )
    with store.reading() as session:
        yield from session.execute(query.execution_options(yield_per=1000))


def _first_reading(versions: Sequence[Any]) -> Any:
    """An image counts once, by the model's first live report, unless all about it is withdrawn."""
    if all(each.state == ReportState.WITHDRAWN for each in versions):
        return None
    readings = [each for each in versions if not (each.batch or each.reviewed)]
    unwithdrawn = [each for each in readings if each.state != ReportState.WITHDRAWN]
    return next(iter(unwithdrawn or reversed(readings)), None)
