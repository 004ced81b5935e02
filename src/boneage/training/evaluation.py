"""Score a model on labelled images."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from rich.progress import Progress

from boneage.clinical.assessment import Estimate
from boneage.clinical.subject import SEXES
from boneage.errors import InputError, NotAssessableError
from boneage.imaging.radiograph import Array, Radiograph
from boneage.models.bundle import Card
from boneage.models.model import Model
from boneage.training.agreement import bootstrap_interval, icc, limits_of_agreement
from boneage.training.cases import Failure, each_case
from boneage.training.manifest import Case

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
    failures: Mapping[Case, Failure] = field(default_factory=dict)
    is_grouped: bool = False

    def scores(self) -> dict[str, Any]:
        """As `evaluate --json` prints them. Age groups go by the estimate.

        Grouped by a noisy label, even a perfect model would seem drawn toward the middle.
        """
        by_sex = {sex: [each for each in self.scored if each.case.sex == sex] for sex in SEXES}
        by_age = {
            name: [each for each in self.scored if low <= each.estimate.months < high]
            for name, (low, high) in _AGE_GROUPS.items()
        }
        by_group: dict[str, list[Scored]] = {}
        for each in self.scored:
            by_group.setdefault(each.case.group, []).append(each)
        groups = {name: _figures(by_group[name]) for name in sorted(by_group) if self.is_grouped}
        return {
            "images": len(self.scored) + self.rejected + self.unreadable,
            "rejected": self.rejected,
            "unreadable": self.unreadable,
            **_figures(self.scored),
            **rounded({"icc_interval": bootstrap_interval(_readings(self.scored), icc)}),
            "by_sex": {name: _figures(group) for name, group in by_sex.items() if group},
            "by_age": {name: _figures(group) for name, group in by_age.items() if group},
            **({"by_group": groups} if self.is_grouped else {}),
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
    pairs = zip(cases, outcomes, strict=True)
    failures = {case: each for case, each in pairs if not isinstance(each, Scored)}
    own_scores = model.method.scores(predictions)
    return Evaluation(model.card, scored, rejected, unreadable, own_scores, failures)


def score_table(scores: dict[str, Any]) -> list[list[str]]:
    """The scores for people to read, below a row of headings."""
    headings = ["Group", "Hands", "MAE", "95% CI", "RMSE", "Bias", "Limits of agreement", "ICC"]
    table = [[*headings, "Within 6", "Within 12", "Within 24", "Coverage"]]
    groups = [("All", scores), *scores["by_sex"].items(), *scores["by_age"].items()]
    groups += [(name or "(empty)", each) for name, each in scores.get("by_group", {}).items()]
    for name, group in groups:
        limits = group["limits_of_agreement_months"]
        shares = (*(f"within_{months}_months" for months in (6, 12, 24)), "interval_coverage")
        table.append(
            [
                name,
                str(group["assessed"]),
                f"{group['mae_months']:.2f}",
                "{:.2f} to {:.2f}".format(*group["mae_interval_months"]),
                f"{group['rmse_months']:.2f}",
                f"{group['bias_months']:+.2f}",
                "{:+.1f} to {:+.1f}".format(*limits) if limits else "",
                "" if group["icc"] is None else f"{group['icc']:.3f}",
                *(f"{group[share]:.1%}" for share in shares),
            ]
        )
    return table


def _figures(group: Sequence[Scored]) -> dict[str, Any]:
    errors = np.array([each.error for each in group])
    misses = np.abs(errors)
    figures = {
        "mae_months": misses.mean(),
        "mae_interval_months": bootstrap_interval(misses),
        "rmse_months": np.sqrt(np.square(errors).mean()),
        "bias_months": errors.mean(),
        **{f"within_{months}_months": np.mean(misses <= months) for months in (6, 12, 24)},
        "interval_coverage": np.mean([each.covered for each in group]),
        "limits_of_agreement_months": limits_of_agreement(errors),
        "icc": icc(_readings(group)),
    }
    return {"assessed": len(group)} | rounded(figures)


def rounded(figures: Mapping[str, Any]) -> dict[str, Any]:
    return {key: None if v is None else np.round(v, 3).tolist() for key, v in figures.items()}


def _readings(group: Sequence[Scored]) -> Array:
    return np.array([(each.estimate.months, each.case.months) for each in group], float)
