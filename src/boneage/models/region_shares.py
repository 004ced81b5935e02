"""How far a model's answer depends on each region, found by blurring one at a time."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from boneage.clinical.anatomy import REGIONS
from boneage.clinical.subject import Sex
from boneage.models.alignment import TILE_REGIONS, AlignedHand, tile_views
from boneage.models.geometry import Array, hand_length
from boneage.models.model import Model

# Of the hand's length. No epiphysis can be made out through it.
_BLUR = 0.03


@dataclass(frozen=True)
class RegionShares:
    """`shifts_months` is the answer for the whole hand minus that with the region blurred."""

    names: Array
    shifts_months: Array

    @property
    def shares(self) -> Array:
        """Each shift's size over the sum of all their sizes."""
        sizes = np.abs(self.shifts_months)
        return np.asarray(sizes / sizes.sum() if sizes.any() else sizes)


def region_shares(model: Model, hand: AlignedHand, sex: Sex) -> RegionShares:
    def months(pixels: Array) -> float:
        return model.method.read(model.weights, replace(hand, pixels=pixels), sex).months

    blurred = cv2.GaussianBlur(hand.pixels, (0, 0), _BLUR * hand_length(hand.points))
    owners = region_map(hand)
    without = [months(np.where(owners == row, blurred, hand.pixels)) for row in range(len(REGIONS))]
    return RegionShares(np.array(REGIONS), months(hand.pixels) - np.array(without))


def region_map(hand: AlignedHand) -> Array:
    """For each pixel, the region of the nearest tile that reaches it, or else -1."""
    rows, columns = np.indices(hand.pixels.shape)
    owners, nearest = np.full(hand.pixels.shape, -1), np.full(hand.pixels.shape, np.inf)
    for view, region in zip(tile_views(hand.points), TILE_REGIONS, strict=True):
        distance = np.hypot(columns - view.centre[0], rows - view.centre[1])
        is_its = (distance < nearest) & (distance <= view.side / 2)
        owners[is_its], nearest[is_its] = region, distance[is_its]
    return owners
