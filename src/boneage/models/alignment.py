"""Bring a located hand to the form that the age network was trained on, and cut its tiles.

Training and serving both call `align`, and both cut `tile_views` from what it returns.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from boneage.clinical.anatomy import REGIONS
from boneage.models.geometry import (
    CARPALS,
    FOREARM,
    RAYS,
    Array,
    View,
    edge_level,
    hand_length,
    heading,
    render,
    rescaling,
    transform,
    upright_view,
)
from boneage.models.locator import Hand

# The region that each tile shows: one for each bone, and four that share out the carpals.
TILE_REGIONS = (*range(CARPALS), *[CARPALS] * 4)
_CARPAL_OFFSETS = np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]]) * (0.06, 0.05)
_SIDES = np.array(
    [0.24 if name == "radius" else 0.15 if "phalanx" in name else 0.19 for name in REGIONS]
)


@dataclass(frozen=True)
class AlignedHand:
    """The hand cropped, with bright bones, in 8 bits that span its own contrast.

    It is not yet turned: each tile is cut along its own bone, so pixels are resampled only once.
    """

    pixels: Array
    points: Array


def align(image: Array, hand: Hand, hand_pixels: int) -> AlignedHand:
    length = hand_length(hand.points)
    low = np.maximum(hand.points.min(axis=0) - 0.22 * length, 0).astype(int)
    high = (hand.points.max(axis=0) + 0.22 * length).astype(int)
    crop, points = image[low[1] : high[1], low[0] : high[0]], hand.points - low
    reduced = _reduce(crop, length / hand_pixels)
    points = transform(rescaling(crop.shape, reduced.shape), points)
    reduced = -reduced if hand.inverted else reduced
    return AlignedHand(to_eight_bits(reduced, hand_intensities(reduced, points)), points)


def hand_intensities(image: Array, points: Array) -> Array:
    """The pixels along the hand's rays, and so none of a marker that lies beside it."""
    mask = np.zeros(image.shape[:2], np.uint8)
    chains = [points[[*FOREARM, CARPALS, *ray]].round().astype(np.int32) for ray in RAYS]
    cv2.polylines(mask, chains, False, 1, max(1, round(0.12 * hand_length(points))))
    return np.asarray(image[mask.astype(bool)])


def to_eight_bits(image: Array, greys: Array) -> Array:
    """Stretch an image so that the given greys just fit."""
    dark, bright = np.percentile(greys, (1, 99.5)).tolist()
    gain = 255 / 1.2 / max(bright - dark, 1e-6)
    return cv2.addWeighted(image, gain, image, 0, 255 / 12 - dark * gain, dtype=cv2.CV_8U)


def tile_views(points: Array) -> list[View]:
    """For each tile, a view that is upright along its bone, mirrored to a left hand."""
    hand, length = upright_view(points), hand_length(points)
    angles = np.full(len(REGIONS), hand.angle)
    for ray in RAYS:
        for place, row in enumerate(ray):
            proximal, distal = ray[max(place - 1, 0)], ray[min(place + 1, len(ray) - 1)]
            # A metacarpal's landmark is too near its phalanx's to give a reliable direction.
            start = CARPALS if place == 0 and ray is not RAYS[0] else proximal
            angles[row] = heading(points[distal] - points[start])
    centres = [*points[:CARPALS], *(points[CARPALS] + length * _CARPAL_OFFSETS @ hand.axes.T)]
    return [
        View(centre, _SIDES[row] * length, angles[row], hand.mirrored)
        for centre, row in zip(centres, TILE_REGIONS, strict=True)
    ]


def cut_tiles(pixels: Array, matrices: list[Array], size: int) -> Array:
    """Tiles of zero mean and about unit contrast, so that exposure tells the network nothing."""
    image = pixels.astype(np.float32, copy=False)
    fill = edge_level(image)
    tiles = np.stack([render(image, matrix, size, fill) for matrix in matrices])
    tiles -= tiles.mean(axis=(1, 2), keepdims=True)
    tiles /= tiles.std(axis=(1, 2), keepdims=True) + 0.01 * np.ptp(image) + 1e-6
    return tiles


def _reduce(crop: Array, factor: float) -> Array:
    """Soften an image as the training copies were: a triangle filter, then cubic enlargement."""
    if factor < 1.4:
        return crop
    extent = np.array(crop.shape[::-1]) / factor
    small = Image.fromarray(crop).resize(_whole(extent), Image.Resampling.BILINEAR)
    return cv2.resize(np.asarray(small), _whole(1.25 * extent), interpolation=cv2.INTER_CUBIC)


def _whole(extent: Array) -> tuple[int, int]:
    return max(1, round(extent[0])), max(1, round(extent[1]))
