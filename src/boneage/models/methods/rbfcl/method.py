"""RB-FCL: features of five regions and the whole hand, fused by PCA and a classical regressor."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from boneage.clinical.subject import Sex
from boneage.errors import NotAssessableError
from boneage.models.alignment import AlignedHand
from boneage.models.geometry import (
    CARPALS,
    FOREARM,
    RAYS,
    Array,
    View,
    hand_length,
    invert,
    transform,
    upright_view,
)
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
from boneage.models.methods.rbfcl.regressors import Regressor, components, predict

DETECTOR, DETECTOR_PIXELS = "detector", 600
# Each region's landmarks, and its margins across and along the hand, in hand lengths.
_REGIONS = {
    "radius_and_ulna": (FOREARM, (0.1, 0.12)),
    "carpals": ([CARPALS], (0.15, 0.12)),
    "metacarpophalangeal_joints": ([row for ray in RAYS[1:] for row in ray[:2]], (0.06, 0.06)),
    "phalanges": ([row for ray in RAYS[1:] for row in ray[1:]], (0.06, 0.08)),
    "interphalangeal_epiphyses": ([row for ray in RAYS[1:4] for row in ray[2:]], (0.05, 0.05)),
}
NAMES = tuple(_REGIONS)
# The regions, then the whole hand.
PLACES = tuple(range(len(NAMES) + 1))


class Rbfcl(Method):
    """`backbone` names several, joined by `+`. With `shared`, one network reads every region."""

    PAPER: ClassVar[Mapping[str, object]] = {
        "backbone": "inception_v3+densenet121+inception_resnet_v2",
        "hand_pixels": 720,
        "region_pixels": 299,
        "stride": 32,
        "features": 1024,
        "shared": False,
        "finder": "faster-rcnn",
        "regressor": "linear",
        "fitted_hands": 50_000,
    }

    backbone: str = Field("resnet18+efficientnet_b0", pattern=r"^\w+(\+\w+)+$")
    region_pixels: Pixels = 64
    stride: int = Field(16, ge=16, le=32, multiple_of=16)
    features: int = Field(64, ge=8, le=4096)
    shared: bool = True
    finder: Literal["locator", "faster-rcnn"] = "locator"
    regressor: Regressor = "svr"
    # The most hands that PCA and the regressor are fitted to.
    fitted_hands: int = Field(4000, ge=2)

    def feature_networks(self) -> dict[str, tuple[str, Sequence[int]]]:
        """Each feature network's backbone, and the places that it reads."""
        backbones = self.backbone.split("+")
        if self.shared:
            return {name: (name, PLACES) for name in backbones}
        return {f"{name}_{place}": (name, [place]) for name in backbones for place in PLACES}

    def network_names(self) -> Sequence[str]:
        return [DETECTOR] * (self.finder != "locator") + [*self.feature_networks()]

    def inputs(
        self, hand: AlignedHand, sex: Sex, jitter: Jitter, views: Sequence[View] | None = None
    ) -> dict[str, Array]:
        views = views or region_views(hand, boxes_from_landmarks(hand.points))
        return {
            "regions": pictures(hand, views, self.region_pixels, jitter),
            "layers": np.arange(len(views)),
            "male": is_male(sex),
        }

    def extract_features(
        self, weights: Weights, hand: AlignedHand, sex: Sex
    ) -> tuple[Array, list[Area]]:
        """Every network's features, end to end, and each region with its own age."""
        views = region_views(hand, self._boxes(weights, hand))
        features, ages = [], []
        for name, (_, places) in self.feature_networks().items():
            seen = weights.run(name, self.inputs(hand, sex, identity, [views[at] for at in places]))
            features.append(seen["features"].ravel())
            ages.append(seen["months"])
        means = np.concatenate(ages).reshape(-1, len(PLACES)).mean(axis=0)
        areas = map(Area, NAMES, views[:-1], means[:-1].tolist(), strict=True)
        return np.concatenate(features), [*areas]

    def read(self, weights: Weights, hand: AlignedHand, sex: Sex) -> Prediction:
        features, areas = self.extract_features(weights, hand, sex)
        point = components(weights.arrays, features, is_male(sex))
        return Prediction(predict(self.regressor, weights.arrays, point), areas=areas)

    def _boxes(self, weights: Weights, hand: AlignedHand) -> Array:
        if self.finder == "locator":
            return boxes_from_landmarks(hand.points)
        picture = pictures(hand, [upright_view(hand.points)], DETECTOR_PIXELS, identity)
        boxes = weights.run(DETECTOR, {"picture": picture})["boxes"]
        if not (boxes[:, 2:] > boxes[:, :2]).all():
            raise NotAssessableError("this method's detector did not find all five regions")
        return boxes


def boxes_from_landmarks(points: Array, view: View | None = None) -> Array:
    """In shares of the view, which by default is the upright hand's."""
    view = view or upright_view(points)
    inside = transform(invert(view.matrix(1)), points) + 0.5
    unit = hand_length(points) / view.side
    return np.array(
        [
            [*inside[rows].min(0) - unit * np.array(by), *inside[rows].max(0) + unit * np.array(by)]
            for rows, by in _REGIONS.values()
        ]
    )


def region_views(hand: AlignedHand, boxes: Array) -> list[View]:
    return [*map(upright_view(hand.points).part, [*boxes, np.array([0.15, 0.05, 0.85, 0.95])])]
