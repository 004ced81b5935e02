"""MAAL-Net: multi-branch attention learning with ambiguous labels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from boneage.clinical.subject import Sex
from boneage.models.alignment import AlignedHand
from boneage.models.geometry import Array, View, upright_view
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
        "least_crop": 0.25,
        "smooth_classes": False,
    }

    stride: int = Field(16, ge=16, le=32, multiple_of=16)
    raw_pixels: Pixels = 112
    raw_shrink: int = Field(3, ge=1, le=8)
    crop_pixels: Pixels = 224
    part_pixels: Pixels = 64
    parts: int = Field(2, ge=1, le=16)
    # The hand's box is grown to this share of the raw picture's width and height.
    least_crop: float = Field(0.75, gt=0, le=1)
    # Tie the weights of neighbouring months, which a short schedule cannot learn one by one.
    smooth_classes: bool = True

    def inputs(self, hand: AlignedHand, sex: Sex, jitter: Jitter) -> dict[str, Array]:
        size = self.raw_pixels * self.raw_shrink
        return {"picture": pictures(hand, [_raw_view(hand)], size, jitter), "male": is_male(sex)}

    def read(self, weights: Weights, hand: AlignedHand, sex: Sex) -> Prediction:
        seen, raw = weights.run("age", self.inputs(hand, sex, identity)), _raw_view(hand)
        crop = raw.part(seen["crop"])
        parts = [Area(f"part_{n}", raw.part(box)) for n, box in enumerate(seen["parts"], 1)]
        areas = [Area("attended_hand", crop), *parts]
        return Prediction.of(softmax(seen["hand"]), 1, areas=areas, heat=Heat(seen["heat"], crop))


def _raw_view(hand: AlignedHand) -> View:
    return replace(upright_view(hand.points), aspect=0.85)
