"""Score a model on labelled images."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from rich.progress import Progress

from boneage.clinical.assessment import Estimate
from boneage.clinical.subject import SEXES
from boneage.errors import InputError, NotAssessableError
from boneage.imaging.radiograph import Radiograph
from boneage.models.bundle import Card
from boneage.models.model import Model
from boneage.training.cases import each_case
from boneage.training.manifest import Case

_RESAMPLES = 2000
_AGE_GROUPS = {"0-4 y": (0, 60), "5-9 y": (60, 120), "10-14 y": (120, 180), "15-20 y": (180, 241)}


@dataclass(frozen=True)
class Scored:
    case: Case
    estimate: Estimate

    @property
    def error(self) -> float:
        return self.estimate.months - self.case.months

    @property
    def covered(self) -> bool:
        low, high = self.estimate.interval_months
        return low <= self.case.months <= high


@dataclass(frozen=True)
class Evaluation:
    card: Card
    scored: list[Scored]
    rejected: int
    unreadable: int
    method_scores: Mapping[str, float] = field(default_factory=dict)

    def scores(self) -> dict[str, Any]:
        """As `evaluate --json` prints them. Age groups go by the estimate.

        Grouped by a noisy label, even a perfect model would seem drawn toward the middle.
        """
        by_sex = {sex: [each for each in self.scored if each.case.sex == sex] for sex in SEXES}
        by_age = {
            name: [each for each in self.scored if low <= each.estimate.months < high]
            for name, (low, high) in _AGE_GROUPS.items()
        }
        return {
            "images": len(self.scored) + self.rejected + self.unreadable,
            "rejected": self.rejected,
            "unreadable": self.unreadable,
            **_figures(self.scored),
            "by_sex": {name: _figures(group) for name, group in by_sex.items() if group},
            "by_age": {name: _figures(group) for name, group in by_age.items() if group},
            "method_scores": {name: round(each, 3) for name, each in self.method_scores.items()},
            "method": self.card.method,
            "model_version": self.card.version,
        }


def evaluate(model: Model, cases: Sequence[Case], progress: Progress) -> Evaluation:
    predictions = []

    def score(case: Case, images: Iterator[Radiograph]) -> Scored:
        _, prepared = model.prepare(images)
        predictions.append((prediction := model.read(prepared, case.sex), case.sex, case.months))
        return Scored(case, model.estimate(prepared, case.sex, prediction))

    outcomes = each_case(score, cases, "Evaluating", progress)
    scored = [each for each in outcomes if isinstance(each, Scored)]
    if not scored:
        raise InputError("none of the images could be assessed, so there is nothing to score")
    rejected = sum(isinstance(each, NotAssessableError) for each in outcomes)
    unreadable = len(cases) - len(scored) - rejected
    return Evaluation(model.card, scored, rejected, unreadable, model.method.scores(predictions))


def score_table(scores: dict[str, Any]) -> list[list[str]]:
    """The scores for people to read, below a row of headings."""
    headings = ["Group", "Hands", "MAE", "95% CI", "RMSE", "Bias"]
    table = [[*headings, "Within 6", "Within 12", "Within 24", "Coverage"]]
    for name, group in {"All": scores, **scores["by_sex"], **scores["by_age"]}.items():
        shares = (*(f"within_{months}_months" for months in (6, 12, 24)), "interval_coverage")
        table.append(
            [
                name,
                str(group["assessed"]),
                f"{group['mae_months']:.2f}",
                "{:.2f} to {:.2f}".format(*group["mae_interval_months"]),
                f"{group['rmse_months']:.2f}",
                f"{group['bias_months']:+.2f}",
                *(f"{group[share]:.1%}" for share in shares),
            ]
        )
    return table


def _figures(group: Sequence[Scored]) -> dict[str, Any]:
    errors = np.array([each.error for each in group])
    misses, rng = np.abs(errors), np.random.default_rng(0)
    resampled = [rng.choice(misses, len(misses)).mean() for _ in range(_RESAMPLES)]
    figures = {
        "mae_months": misses.mean(),
        "mae_interval_months": np.percentile(resampled, (2.5, 97.5)),
        "rmse_months": np.sqrt(np.square(errors).mean()),
        "bias_months": errors.mean(),
        **{f"within_{months}_months": np.mean(misses <= months) for months in (6, 12, 24)},
        "interval_coverage": np.mean([each.covered for each in group]),
    }
    return {"assessed": len(group)} | {key: np.round(v, 3).tolist() for key, v in figures.items()}
