"""Find a hand's landmarks at any angle, size and polarity.

A first look at the whole image gives a rough pose. Each further look is at the hand turned upright
and filling the picture, which is where the network is precise, until the pose stops moving.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from boneage.clinical.anatomy import REGIONS
from boneage.models.engine import Network
from boneage.models.geometry import (
    FOREARM,
    Array,
    View,
    edge_level,
    hand_length,
    render,
    transform,
    upright_view,
)

SIZE = 160
_MOST_LOOKS = 5
# Chosen on the validation hands and the validation split of other body parts.
_WORTH_A_LOOK = 0.05
_LEAST_PROBABILITY = 0.9
_LEAST_CERTAINTY = 0.8
# All but 2% of the validation hands reach this.
_USUAL_CERTAINTY = 0.985
# The landmarks of the radius and ulna lie in the metaphysis, so their growth plates are still in
# view when the landmarks are just on the image's edge.
_LEAST_VISIBLE_LOGITS = np.where(np.isin(np.arange(len(REGIONS)), FOREARM), -2, 0)


@dataclass(frozen=True)
class Hand:
    """Points are in the image's pixels; box sizes are in hand lengths, for an upright hand."""

    points: Array
    sizes: Array
    visible: Array
    inverted: bool
    probability: float
    certainty: float

    @property
    def is_sure(self) -> bool:
        return self.certainty >= _USUAL_CERTAINTY


def search(image: Array, network: Network, starts: list[View]) -> Hand | None:
    """The first hand on which the looks settle, in a float32 image."""
    fill = edge_level(image)

    def look(view: View, *, inverted: bool) -> Hand:
        matrix = view.matrix(SIZE)
        picture = even_contrast(render(image, matrix, SIZE, fill)) * (-1 if inverted else 1)
        seen = {name: each[0] for name, each in network(pictures=picture[None, None]).items()}
        return Hand(
            points=transform(matrix, seen["points"]),
            sizes=np.exp(seen["log_sizes"]),
            visible=seen["visible"] > _LEAST_VISIBLE_LOGITS,
            inverted=inverted != bool(seen["verdict"][1] > 0),
            probability=float(0.5 + 0.5 * np.tanh(seen["verdict"][0] / 2)),
            certainty=float(seen["certainty"].mean()),
        )

    for start in starts:
        hand = look(start, inverted=False)
        for _ in range(_MOST_LOOKS - 1):
            if hand.probability < _WORTH_A_LOOK or hand_length(hand.points) < 8:
                break
            before, hand = hand, look(upright_view(hand.points), inverted=hand.inverted)
            if _settled(before, hand):
                if hand.probability >= _LEAST_PROBABILITY and hand.certainty >= _LEAST_CERTAINTY:
                    return hand
                break
    return None


def even_contrast(picture: Array) -> Array:
    """Local contrast, so that a dim hand beside a bright marker looks like any other hand."""

    def surroundings(values: Array) -> Array:
        return cv2.blur(cv2.blur(values, (21, 21)), (21, 21))

    detail = picture - surroundings(picture)
    strength = surroundings(np.abs(detail))
    return np.asarray(np.arcsinh(detail / (strength + 0.1 * strength.mean() + 1e-6)), np.float32)


def first_views(image: Array) -> list[View]:
    """The whole image, then overlapping parts of it, for a small hand or a pair of hands."""
    extent = np.array(image.shape[::-1], float)
    side = extent.max()
    quarters = ((0.27, 0.3), (0.73, 0.3), (0.27, 0.7), (0.73, 0.7))
    return [
        View(extent / 2, side),
        View(extent / 2, 0.65 * side, np.pi / 4),
        *(View(extent * place, 0.6 * side) for place in quarters),
    ]


def _settled(before: Hand, after: Hand) -> bool:
    moved = np.linalg.norm(after.points - before.points, axis=1) / hand_length(before.points)
    return bool(before.inverted == after.inverted and moved.mean() < 0.02 and moved.max() < 0.08)
