"""Reasons not to give an age for a hand that was found.

Each limit lies at or just past the extreme of the training hands, unless its comment says more.
"""

import cv2
import numpy as np

from boneage.errors import NotAssessableError
from boneage.models.alignment import AlignedHand, hand_intensities
from boneage.models.geometry import (
    CARPALS,
    FOREARM,
    RAYS,
    Array,
    hand_length,
    invert,
    render,
    transform,
    upright_view,
)
from boneage.models.locator import Hand

_LEAST_HAND_PIXELS = 90
_LEAST_CERTAINTY = 0.93
# From the landmarks of the radius and ulna, as a share of the way to the carpals.
_TO_GROWTH_PLATE = 0.15
_MOST_CLIPPED = 0.2
# In hand lengths.
_LEAST_GAP = 0.03
_LONGEST_BONE = 0.3
_SHARPEST_BEND_COSINE = 0.6
# Grain that is added to validation hands moves their answers by 2 to 3 months between these two.
_GRAINY, _MOST_NOISE = 0.36, 0.45
# Real images score 0.45 or more. Blurred to 0.33 their answers move by a month, to 0.17 by six.
_LEAST_SHARPNESS = 0.27
# In greys of the aligned hand. One validation hand in a hundred has less.
_LEAST_BONE_CONTRAST = 3.6
_DETAIL_SIZE = 256
_RIPPLE = np.outer([1, -2, 1], [1, -2, 1]).astype(np.float32)


def check_whole(image: Array, hand: Hand) -> None:
    plates = hand.points.copy()
    plates[FOREARM] += _TO_GROWTH_PLATE * (plates[CARPALS] - plates[FOREARM].mean(axis=0))
    inside = ((plates >= 0) & (plates < image.shape[::-1])).all(axis=1)
    shown = hand.visible & inside
    if not shown[[*FOREARM, CARPALS]].all():
        raise NotAssessableError("the wrist is cut off")
    if not shown.all():
        raise NotAssessableError("the fingers are cut off")


def check_size(hand: Hand, factor: int) -> None:
    """The hand's image is `factor` times smaller than the source."""
    length = hand_length(hand.points)
    if length < _LEAST_HAND_PIXELS:
        raise NotAssessableError(
            f"the hand is too small in the image: {length * factor:.0f} pixels long, "
            f"where {_LEAST_HAND_PIXELS * factor} are needed"
        )


def check_exposure(image: Array, hand: Hand) -> None:
    greys = hand_intensities(image, hand.points) * (-1 if hand.inverted else 1)
    if np.mean(greys >= greys.max() - 0.004 * np.ptp(greys)) > _MOST_CLIPPED:
        raise NotAssessableError("the bones are washed out to one flat grey")


def check_shape(hand: Hand) -> None:
    points, certainty = hand.points, hand.certainty
    upright = points @ upright_view(points).axes / hand_length(points)
    knuckles = upright[[ray[0] for ray in RAYS[1:]], 0]
    gaps = -np.concatenate([np.diff(knuckles), np.diff(upright[FOREARM, 0])])
    are_fingers = all(_is_a_finger(upright[ray]) for ray in RAYS)
    if gaps.min() < _LEAST_GAP or not are_fingers or certainty < _LEAST_CERTAINTY:
        raise NotAssessableError("the bones could not be told apart: the hand may not lie flat")


def _is_a_finger(points: Array) -> bool:
    bones = np.diff(points, axis=0)
    lengths = np.linalg.norm(bones, axis=1)
    cosines = (bones[1:] * bones[:-1]).sum(axis=1) / (lengths[1:] * lengths[:-1] + 1e-12)
    straight = cosines > _SHARPEST_BEND_COSINE
    return bool(straight.all() and lengths.max() < _LONGEST_BONE)


def check_detail(hand: AlignedHand) -> list[str]:
    """Compare ripple and fine edges with the contrast of whole bones, and give any warning."""
    ripple, edges, bones = _bands(hand)
    noise = np.median(ripple) / (bones.mean() + 1e-12)
    if noise > _MOST_NOISE:
        raise NotAssessableError("the image is too noisy")
    if np.percentile(edges, 90) < _LEAST_SHARPNESS * np.percentile(bones, 90):
        raise NotAssessableError("the image is too blurred to show the growth plates")
    if noise > _GRAINY:
        return ["the image is grainy, which can move the bone age by several months"]
    return []


def check_glare(hand: AlignedHand) -> None:
    """For a photograph. Glare takes up the hand's range of greys, and leaves the bones little."""
    _, _, bones = _bands(hand)
    if bones.mean() < _LEAST_BONE_CONTRAST:
        raise NotAssessableError("glare hides the bones")


def _bands(hand: AlignedHand) -> Array:
    """The strength of ripple, fine edges and whole bones along the rays, at one hand size."""
    matrix = upright_view(hand.points).matrix(_DETAIL_SIZE)
    picture = render(hand.pixels.astype(np.float32), matrix, _DETAIL_SIZE, 0)
    slight, some, much = (cv2.GaussianBlur(picture, (0, 0), sigma) for sigma in (0.8, 1.6, 3.2))
    bands = np.dstack([cv2.filter2D(slight, -1, _RIPPLE), picture - slight, some - much])
    return np.asarray(np.abs(hand_intensities(bands, transform(invert(matrix), hand.points))).T)
