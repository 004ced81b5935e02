"""An ensemble of four small networks: the wrist, thumb, middle finger and little finger."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np

from boneage.clinical.subject import Sex
from boneage.models.alignment import AlignedHand
from boneage.models.geometry import (
    CARPALS,
    FOREARM,
    RAYS,
    Array,
    View,
    hand_length,
    heading,
    transform,
    upright_view,
)
from boneage.models.method import (
    Area,
    Jitter,
    Method,
    Prediction,
    Weights,
    identity,
    is_male,
    moments,
    pictures,
    softmax,
)
from boneage.models.methods.four_region.fingertips import silhouette

NAMES = ("wrist", "thumb", "middle_finger", "little_finger")
YEARS = 19
_PIXELS, _SILHOUETTE_PIXELS = 64, 256


class FourRegion(Method):
    PAPER: ClassVar[Mapping[str, object]] = {"extraction": "classical"}

    backbone: Literal["plain", "alexnet", "googlenet"] = "plain"
    extraction: Literal["locator", "classical"] = "locator"

    def views(self, hand: AlignedHand) -> list[View]:
        return classical_views(hand) if self.extraction == "classical" else _views(hand.points)

    def inputs(self, hand: AlignedHand, sex: Sex, jitter: Jitter) -> dict[str, Array]:
        return {"regions": pictures(hand, self.views(hand), _PIXELS, jitter), "male": is_male(sex)}

    def read(self, weights: Weights, hand: AlignedHand, sex: Sex) -> Prediction:
        each = softmax(weights.run("age", self.inputs(hand, sex, identity))["logits"])
        areas, mean = (
            [*map(Area, NAMES, self.views(hand), moments(each, 12)[0].tolist(), strict=True)],
            each.mean(0),
        )
        return Prediction.of(mean, 12, areas=areas, predicted_class=int(mean.argmax()))

    def scores(self, outcomes: Sequence[tuple[Prediction, Sex, float]]) -> dict[str, float]:
        """Precision, recall and F1 are means over the years that are labelled or chosen."""
        table = np.zeros((YEARS, YEARS))
        for prediction, _, label in outcomes:
            table[year_of(label), prediction.predicted_class] += 1
        right, labelled, chosen = table.diagonal(), table.sum(axis=1), table.sum(axis=0)
        shares = {"precision": chosen, "recall": labelled, "f1": (labelled + chosen) / 2}
        return {"accuracy": float(right.sum() / table.sum())} | {
            name: float((right / np.maximum(of, 0.5))[labelled + chosen > 0].mean())
            for name, of in shares.items()
        }


def year_of(months: float) -> int:
    return min(int(months / 12 + 0.5), YEARS - 1)


def _views(points: Array) -> list[View]:
    hand, length = upright_view(points), hand_length(points)
    wrist = (points[FOREARM].mean(axis=0) + points[CARPALS]) / 2
    fingers = [
        _finger(points[ray[0]], points[ray[-1]], 0.14 * length, 0.17 * length, hand.mirrored)
        for ray in RAYS[::2]
    ]
    return [View(wrist, 0.32 * length, hand.angle, hand.mirrored, 1.05), *fingers]


def classical_views(hand: AlignedHand) -> list[View]:
    """The wrist lies below the palm's centre, and each finger on the line from it to a tip."""
    whole = upright_view(hand.points)
    shape = silhouette(pictures(hand, [whole], _SILHOUETTE_PIXELS, identity)[0])
    matrix, radius = whole.matrix(_SILHOUETTE_PIXELS), shape.radius
    palm, wrist, *tips = transform(
        matrix, np.array([shape.palm, shape.palm + np.array([0, 1.4 * radius]), *shape.tips[::-2]])
    )
    radius *= whole.side / _SILHOUETTE_PIXELS
    fingers = [_finger(palm, tip, 0, radius, whole.mirrored) for tip in tips]
    return [View(wrist, 2.2 * radius, whole.angle, whole.mirrored), *fingers]


def _finger(base: Array, tip: Array, margin: float, width: float, mirrored: bool) -> View:
    height = float(np.linalg.norm(tip - base)) + margin
    return View((base + tip) / 2, height, heading(tip - base), mirrored, width / height)
