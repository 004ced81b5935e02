"""MAAL-Net: multi-branch attention learning with ambiguous labels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from boneage.clinical.subject import Sex
from boneage.models.alignment import AlignedHand
from boneage.models.geometry import Array, View, hand_length, invert, transform, upright_view
from boneage.models.method import (
    Area,
    Heat,
    Jitter,
    Method,
    Pixels,
    Prediction,
    Weights,
    identity,
    is_male,
    pictures,
    softmax,
)

CLASSES = 241
# Round the outermost landmarks, in hand lengths.
_MARGIN = 0.1


class Maal(Method):
    """All three branches are cut from one picture, which is `raw_shrink` times the raw one."""

    PAPER: ClassVar[Mapping[str, object]] = {
        "backbone": "resnet50",
        "stride": 32,
        "hand_pixels": 720,
        "raw_pixels": 576,
        "raw_shrink": 2,
        "crop_pixels": 576,
        "part_pixels": 288,
        "parts": 4,
        "map_zoom": 1,
        "smooth_classes": False,
    }
    UNSTATED: ClassVar[Mapping[str, object]] = {"map_zoom": 1}

    backbone: str = "efficientnet_b0"
    stride: int = Field(16, ge=16, le=32, multiple_of=16)
    raw_pixels: Pixels = 80
    raw_shrink: int = Field(4, ge=1, le=8)
    crop_pixels: Pixels = 160
    part_pixels: Pixels = 48
    parts: int = Field(2, ge=1, le=16)
    # The class map is enlarged before its threshold, so that the box can end within a cell.
    map_zoom: int = Field(8, ge=1, le=16)
    # The hand's box is grown to this share of the raw picture's width and height.
    least_crop: float = Field(0.25, gt=0, le=1)
    # Tie the weights of neighbouring months, which a short schedule cannot learn one by one.
    smooth_classes: bool = True

    def inputs(self, hand: AlignedHand, sex: Sex, jitter: Jitter) -> dict[str, Array]:
        size = self.raw_pixels * self.raw_shrink
        return {"picture": pictures(hand, [raw_view(hand)], size, jitter), "male": is_male(sex)}

    def read(self, weights: Weights, hand: AlignedHand, sex: Sex) -> Prediction:
        seen, raw = weights.run("age", self.inputs(hand, sex, identity)), raw_view(hand)
        crop = raw.part(seen["crop"])
        parts = [Area(f"part_{n}", raw.part(box)) for n, box in enumerate(seen["parts"], 1)]
        areas = [Area("attended_hand", crop), *parts]
        return Prediction.of(softmax(seen["hand"]), 1, areas=areas, heat=Heat(seen["heat"], crop))


def raw_view(hand: AlignedHand) -> View:
    return replace(upright_view(hand.points), aspect=0.85)


def located_box(hand: AlignedHand, view: View) -> Array:
    """The hand as the locator has it, in shares of the view."""
    inside = transform(invert(view.matrix(1)), hand.points) + 0.5
    margin = _MARGIN * hand_length(hand.points) / view.side / np.array([view.aspect, 1])
    box = np.concatenate([inside.min(axis=0) - margin, inside.max(axis=0) + margin])
    return np.asarray(box.clip(0, 1), np.float32)
