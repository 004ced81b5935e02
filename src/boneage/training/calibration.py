"""Fit a model's offsets and its interval to labelled hands that it was not trained on."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.progress import Progress

from boneage.clinical.subject import SEXES, Sex
from boneage.errors import InputError
from boneage.imaging.radiograph import Radiograph
from boneage.models.bundle import Bundle, Calibration, Card, check_unused, version_of, write_card
from boneage.models.choice import ModelChoice
from boneage.models.geometry import Array
from boneage.models.method import Prediction
from boneage.models.model import Model
from boneage.training.cases import each_case
from boneage.training.label_check import GROSS_MONTHS, check_labels
from boneage.training.manifest import Case

_LEAST_HANDS = 30
# An offset is held to its former value as if by this many hands, since few give a noisy one.
_PRIOR_HANDS = 20
_KNOTS_MONTHS = range(24, 217, 24)
_PRIOR_HANDS_AT_A_KNOT = 3


def fit_calibration(
    predictions: Sequence[tuple[Prediction, Sex, float]],
    youngest_months: float,
    former: Mapping[Sex, float],
) -> Calibration:
    """From each hand's prediction, sex and label, and the offsets that the model had."""
    misses = np.array([label - prediction.months for prediction, _, label in predictions])
    sexes = np.array([sex for _, sex, _ in predictions])
    # One mistyped label among thirty would move an offset by months.
    credible = np.abs(misses - np.median(misses)) <= GROSS_MONTHS
    offsets = {}
    for sex in SEXES:
        prior = [former.get(sex, 0)] * _PRIOR_HANDS
        offsets[sex] = round(float(np.mean([*misses[credible & (sexes == sex)], *prior])), 2)
    offset_only = Calibration(
        offsets_months=offsets, spread_factor=1, youngest_months=youngest_months
    )
    ages = np.array([offset_only.age(each.months, sex) for each, sex, _ in predictions])
    labels = np.array([label for _, _, label in predictions])
    ratios = np.abs(labels - ages) / [each.spread_months for each, _, _ in predictions]
    by_age = offset_only.model_copy(update={"spread_by_age": _spread_by_age(ages, ratios)})
    ratios = np.sort(ratios / [by_age.multiplier(age) for age in ages])
    # Split conformal: the least factor with which the interval holds 90% of new labels.
    rank = min(math.ceil(0.9 * (len(ratios) + 1)), len(ratios))
    return by_age.model_copy(update={"spread_factor": round(float(ratios[rank - 1]), 3)})


def _spread_by_age(ages: Array, ratios: Array) -> tuple[tuple[float, float], ...]:
    """The 90th percentile of the ratios near each age, over that of all; 1 where few are near."""
    overall, pairs = np.quantile(ratios, 0.9), []
    for knot in _KNOTS_MONTHS:
        weights = np.clip(1 - np.abs(ages - knot) / _KNOTS_MONTHS.step, 0, 1)
        multiplier = 1.0
        if weights.any() and overall > 0:
            near = np.quantile(ratios, 0.9, weights=weights, method="inverted_cdf")
            trust = weights.sum() / (weights.sum() + _PRIOR_HANDS_AT_A_KNOT)
            multiplier += trust * (near / overall - 1)
        pairs.append((float(knot), round(float(multiplier), 3)))
    return tuple(pairs)


def recalibrate(choice: ModelChoice, cases: Sequence[Case], out: Path, progress: Progress) -> Card:
    """Write a copy of a bundle with a calibration to these cases."""
    check_unused(out)
    bundle, model = Bundle.chosen(choice), Model(replace(choice, threads=1))
    check_labels(cases)

    def read(case: Case, images: Iterator[Radiograph]) -> tuple[Prediction, Sex, float]:
        return model.read(model.prepare(images)[1], case.sex), case.sex, case.months

    outcomes = each_case(read, cases, "Calibrating", progress)
    predictions = [each for each in outcomes if isinstance(each, tuple)]
    if len(predictions) < _LEAST_HANDS:
        raise InputError(f"calibration needs {_LEAST_HANDS} usable hands, not {len(predictions)}")
    old = bundle.card
    calibration = fit_calibration(
        predictions, old.calibration.youngest_months, old.calibration.offsets_months
    )
    card = old.model_copy(
        update={
            "version": version_of(old.checksums, calibration),
            "calibration": calibration,
            "data": old.data | {"calibration_hands": len(predictions)},
            "training": old.training | {"recalibrated_from": old.version},
            "scores": {},
        }
    )
    out.mkdir(parents=True, exist_ok=True)
    for file in old.checksums:
        (out / file).write_bytes(bundle.file(file))
    write_card(out, card)
    return card
