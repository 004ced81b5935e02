"""The hand for people to look at: upright with bright bones, but never mirrored."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from boneage.clinical.anatomy import REGIONS, REPORTED_REGIONS
from boneage.imaging.radiograph import Radiograph
from boneage.models.alignment import hand_intensities, tile_views, to_eight_bits
from boneage.models.geometry import (
    Array,
    View,
    hand_length,
    invert,
    render,
    transform,
    upright_view,
)
from boneage.models.overlay_geometry import Line, OverlayGeometry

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


@dataclass(frozen=True)
class UprightImage:
    """Eight-bit greys, with lines to draw on them and a heat map from 0 to 1 to tint them."""

    greys: Array
    lines: list[Array] = field(default_factory=list)
    heat: Array | None = None


def displayed(radiograph: Radiograph, geometry: OverlayGeometry) -> Array:
    """All of it in eight bits, with bright bones and the hand's own contrast if one was found."""
    if geometry.pose is None:
        return to_eight_bits(radiograph.pixels, np.ravel(radiograph.pixels[::4, ::4]))
    image = -radiograph.pixels if geometry.pose.inverted else radiograph.pixels
    points = radiograph.from_source(np.array(geometry.pose.landmarks))
    return to_eight_bits(image, hand_intensities(image, points))


def upright_image(
    radiograph: Radiograph, geometry: OverlayGeometry, width: int, height: int
) -> UprightImage:
    """No wider than it is high. Without a hand it is the whole image, at its own size."""
    greys = displayed(radiograph, geometry)
    if geometry.pose is None:
        return UprightImage(greys)
    points = radiograph.from_source(np.array(geometry.pose.landmarks))
    upright = upright_view(points)
    across, down = np.ptp(points @ upright.axes, axis=0) + 0.25 * hand_length(points)
    matrix = View(upright.centre, max(down, across * height / width), upright.angle).matrix(height)
    matrix[:, 2] += matrix[:, 0] * (height - width) / 2

    def placed(corners: Line) -> Array:
        return transform(invert(matrix), radiograph.from_source(np.array(corners)))

    if geometry.bracketed:
        lines = [transform(invert(matrix), line) for line in _brackets(points)]
    else:
        lines = [placed([*corners, corners[0]]) for corners in geometry.outlines.values()]
    heat = None
    if geometry.heat:
        values = np.array(geometry.heat.values, np.float32)
        heat = _spread(values, placed(geometry.heat.corners), width, height)
    return UprightImage(render(greys, matrix, (width, height), 0, smooth=False), lines, heat)


def _spread(values: Array, corners: Array, width: int, height: int) -> Array:
    own = np.array([[0, 0], [1, 0], [1, 1]]) * values.shape[::-1] - 0.5
    matrix = cv2.getAffineTransform(own.astype(np.float32), corners[:3].astype(np.float32))
    return np.asarray(
        cv2.warpAffine(values, matrix, (width, height), flags=cv2.INTER_CUBIC).clip(0, 1)
    )


def _brackets(points: Array) -> list[Array]:
    views, length, lines = tile_views(points), hand_length(points), []
    for name in REPORTED_REGIONS:
        row = REGIONS.index(name)
        kind = name if name in _BRACKETS else name.split("_")[-2]
        sides, shift, half = _BRACKETS[kind]
        for x in sides:
            tip, top, bottom = x - np.sign(x) * _ARM, shift - half, shift + half
            shape = np.array([[tip, top], [x, top], [x, bottom], [tip, bottom]])
            lines.append(points[row] + length * shape @ views[row].axes.T)
    return lines
