"""Two settings that training no longer offers, for stored bundles whose cards have them on.

Such a bundle's graph takes the wide tiles, and its offsets were fitted to the median.
"""

from dataclasses import replace

import numpy as np

from boneage.models.geometry import CARPALS, FOREARM, RAYS, Array, View, hand_length, upright_view
from boneage.models.method import Prediction

# The wrist, palm, thumb and fingers: each tile's landmarks, and its side in hand lengths.
WIDE_TILES = (
    ([*FOREARM, CARPALS], 0.4),
    ([*(ray[0] for ray in RAYS[1:]), CARPALS, CARPALS], 0.5),
    (RAYS[0], 0.45),
    (RAYS[2] + RAYS[3][1:3], 0.55),
)


def wide_views(points: Array) -> list[View]:
    hand, length = upright_view(points), hand_length(points)
    return [
        replace(hand, centre=points[rows].mean(axis=0), side=side * length)
        for rows, side in WIDE_TILES
    ]


def with_median(prediction: Prediction) -> Prediction:
    assert prediction.distribution is not None
    ages, weights = prediction.distribution
    median = np.interp(0.5, np.cumsum(weights) - weights / 2, ages)
    return replace(prediction, months=float(median))
