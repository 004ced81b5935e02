"""MSCS-CNN: a coarse maturity stage, a fine one, then an age within that stage.

The stages A to F are those of Gilsanz and Ratib, Hand Bone Age, 2005. Each class spans several.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import ClassVar

import numpy as np

from boneage.clinical.anatomy import REGIONS
from boneage.clinical.subject import SEXES, Sex
from boneage.models.alignment import AlignedHand
from boneage.models.geometry import CARPALS, RAYS, Array, View, hand_length, heading, upright_view
from boneage.models.method import (
    Area,
    Jitter,
    Method,
    Pixels,
    Prediction,
    Weights,
    identity,
    is_male,
    pictures,
)

STAGES = "ABCDEF"
# Where each stage starts, and the last one ends. The book ends girls at 204, but labels go on.
BOUNDS: dict[Sex, tuple[int, ...]] = {
    "M": (0, 14, 36, 108, 168, 192, 228),
    "F": (0, 10, 24, 84, 156, 180, 228),
}
FINE = ("AB", "BC", "CD", "DE", "EF")
# Each step is named for the stages that it sees, and has these classes. A regressor has none.
STEPS: dict[str, tuple[str, ...]] = {
    STAGES: ("ABC", "CD", "DEF"),
    "ABC": ("AB", "BC"),
    "DEF": ("DE", "EF"),
    **dict.fromkeys(FINE, ()),
}
SMALL_REGIONS = (0, 1, *RAYS[0][1:], *RAYS[2][1:], *RAYS[4][1:])


class Mscs(Method):
    """The backbone `residual` is the paper's: each step is a network, and each region a branch."""

    PAPER: ClassVar[Mapping[str, object]] = {
        "backbone": "residual",
        "hand_pixels": 720,
        "small_pixels": 32,
        "carpal_pixels": 256,
    }

    small_pixels: Pixels = 32
    carpal_pixels: Pixels = 64

    def network_names(self) -> Sequence[str]:
        return list(STEPS) if self.backbone == "residual" else ["age"]

    def steps_of(self, network: str) -> list[str]:
        return list(STEPS) if network == "age" else [network]

    def inputs(self, hand: AlignedHand, sex: Sex, jitter: Jitter) -> dict[str, Array]:
        *small, carpals = region_views(hand.points).values()
        return {
            "small": pictures(hand, small, self.small_pixels, jitter),
            "carpals": pictures(hand, [carpals], self.carpal_pixels, jitter),
            "male": is_male(sex),
        }

    def read(self, weights: Weights, hand: AlignedHand, sex: Sex) -> Prediction:
        inputs = self.inputs(hand, sex, identity)
        run = cache(lambda network: weights.run(network, inputs)["steps"])

        def logits(step: str) -> Array:
            network = step if step in weights.networks else "age"
            return np.asarray(run(network)[self.steps_of(network).index(step)])

        step = STAGES
        while classes := STEPS[step]:
            step = classes[logits(step)[: len(classes)].argmax()]
        base, scale = stage_scale(step, sex)
        return Prediction(
            base + scale * float(0.5 + 0.5 * np.tanh(logits(step)[0] / 2)),
            areas=[Area(*each) for each in region_views(hand.points).items()],
            predicted_class=FINE.index(step),
        )

    def scores(self, outcomes: Sequence[tuple[Prediction, Sex, float]]) -> dict[str, float]:
        """As in the paper, a fine stage is right if it spans the label's stage."""
        right = [
            (sex, stage_of(label, sex) in FINE[prediction.predicted_class or 0])
            for prediction, sex, label in outcomes
        ]
        groups = {"": SEXES, "_boys": ("M",), "_girls": ("F",)}
        hits = {name: [hit for sex, hit in right if sex in of] for name, of in groups.items()}
        return {
            f"stage_accuracy{name}": float(np.mean(each)) for name, each in hits.items() if each
        }


def stage_of(months: float, sex: Sex) -> str:
    return STAGES[sum(months >= start for start in BOUNDS[sex][1:-1])]


def stage_scale(stages: str, sex: Sex) -> tuple[float, float]:
    """Equation 4's base and scale."""
    base, end = BOUNDS[sex][STAGES.index(stages[0])], BOUNDS[sex][STAGES.index(stages[-1]) + 1]
    return base, end - base


def region_views(points: Array) -> dict[str, View]:
    """The 11 regions: a finger's are upright along it, and the wrist's level with its two bones."""
    hand, length = upright_view(points), hand_length(points)
    wrist = heading(points[0] - points[1]) + (np.pi / 2 if hand.mirrored else -np.pi / 2)
    angles = {row: heading(points[ray[-1]] - points[ray[1]]) for ray in RAYS for row in ray}
    sides = {0: 0.24, 1: 0.19, CARPALS: 0.3}
    return {
        REGIONS[row]: View(
            points[row], sides.get(row, 0.15) * length, angles.get(row, wrist), hand.mirrored
        )
        for row in (*SMALL_REGIONS, CARPALS)
    }
