"""Refuse a table whose labels cannot be these hands' bone ages, before anything is fitted to it.

The shipped default reads a sample of the hands, as a boy's and as a girl's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from rich.console import Console
from rich.progress import Progress

from boneage.clinical.subject import SEXES
from boneage.errors import InputError
from boneage.imaging.radiograph import Radiograph
from boneage.models.choice import ModelChoice
from boneage.models.geometry import Array
from boneage.models.model import load_model
from boneage.training.cases import each_case
from boneage.training.manifest import Case

# Over four times the usual disagreement between the model and one radiologist.
GROSS_MONTHS = 36
_SAMPLE = 120
_LEAST_FOR_A_UNIT = 3
_LEAST_FOR_AGREEMENT = 15
_MONTHS_IN = {"years": 12.0, "weeks": 12 / 52.18, "days": 12 / 365.25}
_MOST_GROSS_SHARE = 0.08
_LARGEST_OFFSET_MONTHS = 30
# Ages that vary by this SD correlate at about 0.8 with their own labels.
_VARIED_MONTHS = 12
_LEAST_CORRELATION = 0.4


@dataclass(frozen=True)
class Comparison:
    """A row of the table, and the estimates for its stated sex and for the other."""

    case: Case
    months: float
    other_sex_months: float


def check_labels(cases: Sequence[Case]) -> None:
    model = load_model(ModelChoice(threads=1))

    def compare(case: Case, images: Iterator[Radiograph]) -> Comparison:
        _, prepared = model.prepare(images)
        (other,) = set(SEXES) - {case.sex}
        return Comparison(case, *(model.read(prepared, sex).months for sex in (case.sex, other)))

    chosen = np.random.default_rng(0).permutation(len(cases))[:_SAMPLE]
    sample = [cases[at] for at in chosen.tolist()]
    # The command's own pass over the images names those that cannot be used.
    outcomes = each_case(compare, sample, "", Progress(console=Console(quiet=True), disable=True))
    fault = label_fault([each for each in outcomes if isinstance(each, Comparison)])
    if fault:
        raise InputError(fault)


def label_fault(rows: Sequence[Comparison]) -> str | None:
    if len(rows) < _LEAST_FOR_A_UNIT:
        return None
    labels = np.array([each.case.months for each in rows])
    estimates = np.array([each.months for each in rows])
    converted = {unit: labels * months - estimates for unit, months in _MONTHS_IN.items()}
    unit = min(converted, key=lambda each: np.median(np.abs(converted[each])))
    if _fits_better(converted[unit], labels - estimates, by=3):
        return f"the bone ages look like {unit}: {_example(rows)}; give them in months"
    if len(rows) < _LEAST_FOR_AGREEMENT:
        return None
    misses = labels - estimates
    as_other_sex = labels - np.array([each.other_sex_months for each in rows])
    if _fits_better(as_other_sex, misses, by=2):
        return "the sexes look swapped: the bone ages fit these hands only as the other sex's"
    return _disagreement(rows, labels, estimates)


def _disagreement(rows: Sequence[Comparison], labels: Array, estimates: Array) -> str | None:
    misses = labels - estimates
    offset = float(np.median(misses))
    gross = np.abs(misses - offset) > GROSS_MONTHS
    in_years = (misses < -GROSS_MONTHS) & (np.abs(12 * labels - estimates) < GROSS_MONTHS)
    if in_years.mean() > max(_MOST_GROSS_SHARE, gross.mean() / 2):
        return f"some of the bone ages look like years: {_example(rows)}; give all in months"
    unrelated = estimates.std() > _VARIED_MONTHS and (
        labels.std() == 0 or np.corrcoef(labels, estimates)[0, 1] < _LEAST_CORRELATION
    )
    if unrelated or gross.mean() > _MOST_GROSS_SHARE:
        return (
            f"the bone ages seem to belong to other images: {_example(rows)}; "
            "check that no column of the table was sorted or shifted alone"
        )
    if abs(offset) > _LARGEST_OFFSET_MONTHS:
        return (
            f"the bone ages are {offset:+.0f} months from what these hands show, which no "
            "difference between readers explains; check the column and its unit"
        )
    return None


def _fits_better(misses: Array, than: Array, *, by: float) -> bool:
    """Only where the table as it stands is off by over a year."""
    stated = np.median(np.abs(than))
    return bool(stated > 12 and by * np.median(np.abs(misses)) < stated)


def _example(rows: Sequence[Comparison]) -> str:
    worst = max(rows, key=lambda each: abs(each.case.months - each.months))
    label = f"{worst.case.image.name} is labelled {worst.case.months:g}"
    return f"{label}, and its hand shows about {worst.months:.0f} months"
