"""Several models on the same hands, and each image's own result."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from boneage.errors import NotAssessableError
from boneage.training.agreement import bootstrap_interval
from boneage.training.evaluation import Evaluation, Scored, rounded
from boneage.training.manifest import Case

IMAGE_COLUMNS = (
    "source",
    "status",
    "reason",
    "id",
    "sex",
    "group",
    "label_months",
    "bone_age_months",
    "error_months",
    "interval_low_months",
    "interval_high_months",
    "method",
    "model_version",
)


def difference(this: Evaluation, other: Evaluation) -> dict[str, Any]:
    """This model's figures minus the other's, over the hands that both assessed."""
    theirs = {each.case: each.error for each in other.scored}
    pairs = np.array(
        [(each.error, theirs[each.case]) for each in this.scored if each.case in theirs]
    )
    named = {"method": other.card.method, "model_version": other.card.version, "paired": len(pairs)}
    if not len(pairs):
        return named
    misses, shifts = np.abs(pairs) @ (1, -1), pairs @ (1, -1)
    figures = {
        "mae_months": misses.mean(),
        "mae_interval_months": bootstrap_interval(misses),
        "bias_months": shifts.mean(),
        "bias_interval_months": bootstrap_interval(shifts),
    }
    return named | rounded(figures)


def difference_table(all_scores: Sequence[dict[str, Any]]) -> list[list[str]]:
    """For people to read, below a row of headings."""
    table = [["Model", "Minus", "Hands", "MAE", "95% CI", "Bias", "95% CI"]]
    for scores in all_scores:
        for each in scores.get("differences", ()):
            row = [name_of(scores), name_of(each), str(each["paired"])]
            for figure in ("mae", "bias") if each["paired"] else ():
                row.append(f"{each[f'{figure}_months']:+.2f}")
                row.append("{:+.2f} to {:+.2f}".format(*each[f"{figure}_interval_months"]))
            table.append(row + [""] * (len(table[0]) - len(row)))
    return table


def name_of(scores: dict[str, Any]) -> str:
    return f"{scores['method']} {scores['model_version']}"


def image_rows(evaluation: Evaluation, cases: Sequence[Case]) -> Iterator[list[object]]:
    """Under `IMAGE_COLUMNS`, a row for each case, whether or not it was assessed."""
    scored = {each.case: each for each in evaluation.scored}
    for case in cases:
        row: dict[str, object] = {
            "source": str(case.image),
            "id": case.id,
            "sex": case.sex,
            "group": case.group,
            "label_months": case.months,
            "method": evaluation.card.method,
            "model_version": evaluation.card.version,
        }
        if case in scored:
            row |= _estimate(scored[case])
        else:
            failure = evaluation.failures[case]
            row["status"] = "rejected" if isinstance(failure, NotAssessableError) else "error"
            row["reason"] = str(failure)
        yield list(map(row.get, IMAGE_COLUMNS))


def _estimate(scored: Scored) -> dict[str, object]:
    low, high = scored.estimate.interval_months
    figures = {
        "bone_age_months": scored.estimate.months,
        "error_months": scored.error,
        "interval_low_months": low,
        "interval_high_months": high,
    }
    return {"status": "assessed", **rounded(figures)}
