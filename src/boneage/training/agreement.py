"""How well two readings of the same hands agree."""

from collections.abc import Callable

import numpy as np

from boneage.models.geometry import Array

_RESAMPLES = 2000
_SDS = 1.96


def limits_of_agreement(differences: Array) -> tuple[float, float] | None:
    """Where 95% of the differences are expected (Bland and Altman, Lancet 1986)."""
    if len(differences) < 2:
        return None
    bias, half = differences.mean(), _SDS * differences.std(ddof=1)
    return float(bias - half), float(bias + half)


def icc(readings: Array) -> float | None:
    """ICC(2,1) of Shrout and Fleiss (1979), for a row of readings of each hand.

    It measures absolute agreement, so a reader's constant bias lowers it.
    """
    hands, readers = readings.shape
    if hands < 2:
        return None
    by_hand, by_reader = readings.mean(axis=1), readings.mean(axis=0)
    residuals = readings - by_hand[:, None] - by_reader + readings.mean()
    between_hands = readers * by_hand.var(ddof=1)
    between_readers = hands * by_reader.var(ddof=1)
    error = np.square(residuals).sum() / ((hands - 1) * (readers - 1))
    total = between_hands + (readers - 1) * error + readers * (between_readers - error) / hands
    return float((between_hands - error) / total) if total > 1e-9 else None


def bootstrap_interval(
    rows: Array, statistic: Callable[[Array], float | None] = np.mean
) -> tuple[float, float] | None:
    """The middle 95% of a statistic, over rows drawn with replacement."""
    rng = np.random.default_rng(0)
    resampled = (statistic(rng.choice(rows, len(rows))) for _ in range(_RESAMPLES))
    defined = [each for each in resampled if each is not None]
    if not defined:
        return None
    low, high = np.percentile(defined, (2.5, 97.5)).tolist()
    return low, high
