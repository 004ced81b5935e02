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
_MOST_CLIPPED = 0.2
# In hand lengths.
_LEAST_GAP = 0.03
_LONGEST_BONE = 0.3
# A palm of the usual 0.32 looks this narrow when it is turned by 45 degrees.
_NARROWEST_PALM = 0.225
_SHARPEST_BEND_COSINE = 0.6
_MOST_NOISE = 0.36
# Real images score 0.45 or more. Blurred to 0.33 their answers move by a month, to 0.17 by six.
_LEAST_SHARPNESS = 0.27
_DETAIL_SIZE = 256
_RIPPLE = np.outer([1, -2, 1], [1, -2, 1]).astype(np.float32)


def check_hand(image: Array, hand: Hand, factor: int) -> None:
    """`image` is `factor` times smaller than the source."""
    inside = ((hand.points >= 0) & (hand.points < image.shape[::-1])).all(axis=1)
    shown = hand.visible & inside
    if not shown[[*FOREARM, CARPALS]].all():
        raise NotAssessableError("the wrist is cut off")
    if not shown.all():
        raise NotAssessableError("the fingers are cut off")
    length = hand_length(hand.points)
    if length < _LEAST_HAND_PIXELS:
        raise NotAssessableError(
            f"the hand is too small in the image: {length * factor:.0f} pixels long, "
            f"where {_LEAST_HAND_PIXELS * factor} are needed"
        )
    check_shape(hand.points)
    greys = hand_intensities(image, hand.points) * (-1 if hand.inverted else 1)
    if np.mean(greys >= greys.max() - 0.004 * np.ptp(greys)) > _MOST_CLIPPED:
        raise NotAssessableError("the bones are washed out to one flat grey")


def check_shape(points: Array) -> None:
    upright = points @ upright_view(points).axes / hand_length(points)
    knuckles = upright[[ray[0] for ray in RAYS[1:]], 0]
    gaps = -np.concatenate([np.diff(knuckles), np.diff(upright[FOREARM, 0])])
    if gaps.min() < _LEAST_GAP or not all(_is_a_finger(upright[ray]) for ray in RAYS):
        raise NotAssessableError("the bones could not be told apart: the hand may not lie flat")
    if upright[RAYS[1][:2], 0].mean() - upright[RAYS[4][:2], 0].mean() < _NARROWEST_PALM:
        raise NotAssessableError("the palm is foreshortened, as in an oblique or lateral view")


def _is_a_finger(points: Array) -> bool:
    bones = np.diff(points, axis=0)
    lengths = np.linalg.norm(bones, axis=1)
    straight = (bones[1:] * bones[:-1]).sum(axis=1) > _SHARPEST_BEND_COSINE * lengths[1:] * lengths[
        :-1
    ]
    return bool(straight.all() and lengths.max() < _LONGEST_BONE)


def check_detail(hand: AlignedHand) -> None:
    """Compare ripple and fine edges with the contrast of whole bones, all at one hand size."""
    matrix = upright_view(hand.points).matrix(_DETAIL_SIZE)
    picture = render(hand.pixels.astype(np.float32), matrix, _DETAIL_SIZE, 0)
    slight, some, much = (cv2.GaussianBlur(picture, (0, 0), sigma) for sigma in (0.8, 1.6, 3.2))
    bands = np.dstack([cv2.filter2D(slight, -1, _RIPPLE), picture - slight, some - much])
    ripple, edges, bones = np.abs(hand_intensities(bands, transform(invert(matrix), hand.points))).T
    if np.median(ripple) > _MOST_NOISE * bones.mean():
        raise NotAssessableError("the image is too noisy")
    if np.percentile(edges, 90) < _LEAST_SHARPNESS * np.percentile(bones, 90):
        raise NotAssessableError("the image is too blurred to show the growth plates")
