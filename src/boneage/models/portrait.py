"""The hand for people to look at: upright with bright bones, but never mirrored."""

import cv2
import numpy as np

from boneage.clinical.anatomy import REGIONS, REPORTED_REGIONS
from boneage.models.alignment import hand_greys, tile_views, to_eight_bits
from boneage.models.geometry import (
    Array,
    View,
    hand_length,
    invert,
    render,
    transform,
    upright_view,
)
from boneage.models.locator import Hand
from boneage.models.method import Reading
from boneage.models.preprocessing import Prepared

# In hand lengths, x toward the thumb: a bracket's distance from its landmark, its shift along the
# bone, and half its height. A bone with a close neighbour has one on its free side only.
_BRACKETS = {
    "radius": ((0.095,), -0.04, 0.035),
    "ulna": ((-0.065,), -0.04, 0.035),
    "metacarpal_5": ((-0.05,), -0.03, 0.025),
    "metacarpal": ((-0.04, 0.04), -0.03, 0.025),
    "metacarpal_1": ((0.055,), 0.02, 0.035),
    "carpals": ((-0.18, 0.18), 0.0, 0.035),
    "phalanx": ((-0.055, 0.055), 0.01, 0.028),
}
_ARM = 0.008


def portrait(
    prepared: Prepared, width: int, height: int, reading: Reading | None = None
) -> tuple[Array, list[Array], Array | None]:
    """An 8-bit picture that is no wider than it is high, and a reading's lines and heat in it."""
    hand = prepared.hand
    image = -prepared.image if hand.inverted else prepared.image
    upright = upright_view(hand.points)
    across, down = np.ptp(hand.points @ upright.axes, axis=0) + 0.25 * hand_length(hand.points)
    matrix = View(upright.centre, max(down, across * height / width), upright.angle).matrix(height)
    matrix[:, 2] += matrix[:, 0] * (height - width) / 2
    greys = to_eight_bits(image, hand_greys(image, hand.points))
    picture = render(greys, matrix, (width, height), 0, smooth=False)
    if reading is None:
        return picture, [], None

    def outline(view: View) -> Array:
        return transform(invert(matrix), prepared.in_image(view.corners))

    lines = [transform(invert(matrix), line) for line in _brackets(hand) if reading.region_months]
    lines += [outline(area.view)[[0, 1, 2, 3, 0]] for area in reading.areas]
    if reading.heat is None:
        return picture, lines, None
    return picture, lines, _spread(reading.heat.values, outline(reading.heat.view), width, height)


def _spread(values: Array, corners: Array, width: int, height: int) -> Array:
    own = np.array([[0, 0], [1, 0], [1, 1]]) * values.shape[::-1] - 0.5
    matrix = cv2.getAffineTransform(own.astype(np.float32), corners[:3].astype(np.float32))
    return np.asarray(
        cv2.warpAffine(values, matrix, (width, height), flags=cv2.INTER_CUBIC).clip(0, 1)
    )


def _brackets(hand: Hand) -> list[Array]:
    views, length, lines = tile_views(hand.points), hand_length(hand.points), []
    for name in REPORTED_REGIONS:
        row = REGIONS.index(name)
        kind = name if name in _BRACKETS else name.split("_")[-2]
        sides, shift, half = _BRACKETS[kind]
        for x in sides:
            tip, top, bottom = x - np.sign(x) * _ARM, shift - half, shift + half
            shape = np.array([[tip, top], [x, top], [x, bottom], [tip, bottom]])
            lines.append(hand.points[row] + length * shape @ views[row].axes.T)
    return lines
