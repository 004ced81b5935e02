"""A U-Net finds the 13 TW3-RUS bones; a transformer over them joins a view of the whole hand."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from boneage.clinical.anatomy import REGIONS, REPORTED_REGIONS
from boneage.clinical.subject import Sex
from boneage.errors import NotAssessableError
from boneage.models.alignment import AlignedHand
from boneage.models.geometry import Array, View, hand_length, rows, transform, upright_view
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

BONES = REPORTED_REGIONS[:-1]
BONE_ROWS = rows(*BONES)
# The paper's 192 and 96 pixels, over the 1,075 that a hand is long in RSNA's originals.
SIDES = np.array([0.18 if name == "radius" else 0.09 for name in BONES])
# In hand lengths. Farther from the locator's landmark, the U-Net has found another bone.
_FARTHEST = 0.1


class UnetTransformer(Method):
    """`backbone` reads the whole hand. Each bone is read by a ResNet-18 that never learns."""

    PAPER: ClassVar[Mapping[str, object]] = {
        "backbone": "inception_resnet_v2",
        "stride": 32,
        "hand_pixels": 1075,
        "unet_pixels": 512,
        "unet_width": 32,
        "whole_pixels": 512,
        "bone_pixels": 96,
        "bone_zoom": 1,
    }

    backbone: str = "efficientnet_b0"
    stride: int = Field(16, ge=16, le=32, multiple_of=16)
    unet_pixels: Pixels = Field(96, multiple_of=32)
    unet_width: int = Field(12, ge=4, le=64)
    whole_pixels: Pixels = 160
    bone_pixels: Pixels = 40
    # A bone is cut this many times wider than its square.
    bone_zoom: float = Field(1.6, ge=1, le=4)

    def network_names(self) -> Sequence[str]:
        return ["unet", "age"]

    def inputs(
        self, hand: AlignedHand, sex: Sex, jitter: Jitter, centres: Array | None = None
    ) -> dict[str, Array]:
        """Without `centres`, the bones are cut where the U-Net learns to find them."""
        hand, whole = equalised(hand), upright_view(hand.points)
        bones = squares(
            hand, hand.points[BONE_ROWS] if centres is None else centres, self.bone_zoom
        )
        tight = replace(whole, side=0.9 * whole.side, aspect=0.8)
        return {
            "bones": pictures(hand, bones, self.bone_pixels, jitter),
            "whole": pictures(hand, [tight], self.whole_pixels, jitter),
            "male": is_male(sex),
        }

    def find_bones(self, weights: Weights, hand: AlignedHand) -> Array:
        whole, size = upright_view(hand.points), self.unet_pixels
        masks = weights.run("unet", {"picture": pictures(equalised(hand), [whole], size, identity)})
        return transform(whole.matrix(size), centroids(masks["masks"][:-1]))

    def read(self, weights: Weights, hand: AlignedHand, sex: Sex) -> Prediction:
        centres = self.find_bones(weights, hand)
        misses = np.linalg.norm(centres - hand.points[BONE_ROWS], axis=1)
        if misses.max() > _FARTHEST * hand_length(hand.points):
            lost = REGIONS[BONE_ROWS[misses.argmax()]].replace("_", " ")
            raise NotAssessableError(f"this method's U-Net did not find the {lost}")
        months = weights.run("age", self.inputs(hand, sex, identity, centres))["months"]
        areas = map(Area, BONES, squares(hand, centres), strict=True)
        return Prediction(float(months), areas=[*areas])


def equalised(hand: AlignedHand) -> AlignedHand:
    greys = cv2.normalize(hand.pixels, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return AlignedHand(cv2.createCLAHE(6, (8, 8)).apply(greys), hand.points)


def centroids(masks: Array) -> Array:
    """Of the part of each mask that is at least half as sure as its peak."""
    weights = masks * (masks >= masks.max(axis=(1, 2), keepdims=True) / 2) + 1e-12
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    steps = np.arange(masks.shape[-1])
    return np.column_stack([weights.sum(axis=1) @ steps, weights.sum(axis=2) @ steps])


def squares(hand: AlignedHand, centres: Array, zoom: float = 1) -> list[View]:
    whole, sides = upright_view(hand.points), SIDES * zoom * hand_length(hand.points)
    return [replace(whole, centre=at, side=side) for at, side in zip(centres, sides, strict=True)]
