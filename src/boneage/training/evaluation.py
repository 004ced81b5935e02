"""Score a model on labelled images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from rich.progress import Progress

from boneage.clinical.assessment import Estimate
from boneage.clinical.errors import InputError, NotAssessableError
from boneage.dicom_node.pixels import Greys
from boneage.models.model import Model
from boneage.training.cases import each_case
from boneage.training.manifest import Case

_RESAMPLES = 2000


@dataclass(frozen=True)
class Scores:
    """Errors are estimate minus label, over the assessed images."""

    images: int
    rejected: int
    unreadable: int
    mae_months: float
    mae_interval_months: tuple[float, float]
    rmse_months: float
    bias_months: float
    interval_coverage: float
    method: str
    model_version: str


def evaluate(model: Model, cases: Sequence[Case], progress: Progress) -> Scores:
    def estimate(case: Case, images: Iterator[Greys]) -> Estimate:
        return model.estimate(model.prepare(images)[1], case.sex)

    outcomes = each_case(estimate, cases, "Evaluating", progress)
    table = [
        (case.months, outcome.months, *outcome.interval_months)
        for case, outcome in zip(cases, outcomes, strict=True)
        if isinstance(outcome, Estimate)
    ]
    if not table:
        raise InputError("none of the images could be assessed, so there is nothing to score")
    labels, estimates, lows, highs = np.array(table).T
    errors = estimates - labels
    rng = np.random.default_rng(0)
    resampled = [rng.choice(np.abs(errors), len(errors)).mean() for _ in range(_RESAMPLES)]
    low, high = np.percentile(resampled, (2.5, 97.5)).round(3).tolist()
    return Scores(
        images=len(cases),
        rejected=sum(isinstance(outcome, NotAssessableError) for outcome in outcomes),
        unreadable=sum(isinstance(outcome, InputError) for outcome in outcomes),
        mae_months=round(float(np.abs(errors).mean()), 3),
        mae_interval_months=(low, high),
        rmse_months=round(float(np.sqrt(np.square(errors).mean())), 3),
        bias_months=round(float(errors.mean()), 3),
        interval_coverage=round(float(((lows <= labels) & (labels <= highs)).mean()), 3),
        method=model.card.method,
        model_version=model.card.version,
    )
