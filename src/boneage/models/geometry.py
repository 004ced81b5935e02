"""A hand's pose, from its landmarks, and views cut from an image.

Points are `(x, y)` with pixel centres on whole numbers, one row for each of `REGIONS`.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boneage.clinical.anatomy import REGIONS

Array = NDArray[Any]


def rows(*names: str) -> list[int]:
    return [REGIONS.index(name) for name in names]


FOREARM = rows("radius", "ulna")
CARPALS = REGIONS.index("carpals")
# Each ray from its metacarpal to its tip.
RAYS = [[row for row, name in enumerate(REGIONS) if name[-1] == str(ray)] for ray in range(1, 6)]
_LONG_RAYS = np.array(RAYS[1:4])


@dataclass(frozen=True)
class View:
    """A rectangle of the image, `side` pixels high, whose top points `angle` radians clockwise.

    `aspect` is its width over its height. Its picture is square whatever that is.
    """

    centre: Array
    side: float
    angle: float = 0.0
    mirrored: bool = False
    aspect: float = 1.0

    @property
    def axes(self) -> Array:
        """The view's right and down directions in the image, as columns."""
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        flip = -1 if self.mirrored else 1
        return np.array([[cos * flip, -sin], [sin * flip, cos]])

    @property
    def corners(self) -> Array:
        """Clockwise in the picture, from its top left."""
        return transform(self.matrix(1), np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2)

    def part(self, box: Array) -> View:
        """The view of `(x0, y0, x1, y1)`, given in shares of this one's width and height."""
        (width, height), middle = box[2:] - box[:2], (box[:2] + box[2:]) / 2
        centre, aspect = transform(self.matrix(1), middle - 0.5), self.aspect * width / height
        return View(centre, self.side * height, self.angle, self.mirrored, aspect)

    def matrix(self, size: int) -> Array:
        """The affine map from a `size` x `size` picture of this view into the image."""
        linear = self.axes * (self.aspect, 1) * (self.side / size)
        return np.column_stack([linear, self.centre - linear.sum(axis=1) * (size - 1) / 2])


def transform(matrix: Array, points: Array) -> Array:
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])


def invert(matrix: Array) -> Array:
    return cv2.invertAffineTransform(matrix)


def heading(direction: Array) -> float:
    """The angle of a view whose top points along `direction`."""
    return float(np.arctan2(direction[0], -direction[1]))


def hand_length(points: Array) -> float:
    """Wrist to distal phalanx along the three long rays, so that bent fingers count in full."""
    fingers = points[_LONG_RAYS]
    palm = np.linalg.norm(fingers[:, 0] - points[FOREARM].mean(axis=0), axis=1)
    return float((palm + np.linalg.norm(np.diff(fingers, axis=1), axis=2).sum(axis=1)).mean())


def upright_view(points: Array) -> View:
    """The view that shows the whole hand with its fingers up and its thumb to the right."""
    up = points[_LONG_RAYS[:, :3]].mean(axis=(0, 1)) - points[FOREARM].mean(axis=0)
    radial = points[RAYS[0] + RAYS[1]].mean(axis=0) - points[RAYS[3] + RAYS[4]].mean(axis=0)
    turned = View(np.zeros(2), 1, heading(up), bool(up[0] * radial[1] - up[1] * radial[0] < 0))
    local = points @ turned.axes
    centre = turned.axes @ ((local.min(axis=0) + local.max(axis=0)) / 2)
    return View(centre, 1.35 * hand_length(points), turned.angle, turned.mirrored)


def edge_level(image: Array) -> float:
    """The grey of the image's rim, which stands in for whatever lies outside it."""
    return float(np.median(np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])))


def without_hand(image: Array, points: Array, percentile: float) -> Array:
    """A copy with the hand painted over, in the grey at this percentile of its own."""
    outline = cv2.convexHull(points[2:CARPALS].astype(np.int32))
    mask = np.zeros(image.shape, np.uint8)
    cv2.fillConvexPoly(mask, outline, 1)
    cv2.polylines(mask, [outline], True, 1, round(0.25 * hand_length(points)))
    covered, painted = mask.astype(bool), image.copy()
    if covered.any():
        painted[covered] = np.percentile(image[covered], percentile)
    return painted


def rescaling(source: tuple[int, ...], target: tuple[int, ...]) -> Array:
    """The affine map between the pixels of one image at two sizes, given as array shapes."""
    scale = np.array([target[1] / source[1], target[0] / source[0]])
    return np.column_stack([np.diag(scale), (scale - 1) / 2])


def render(
    image: Array, matrix: Array, size: int | tuple[int, int], fill: float, *, smooth: bool = True
) -> Array:
    """Draw the picture that `matrix` maps into `image`, averaging first where it shrinks.

    `size` is a square's side, or a width and a height. With `smooth`, enlarging is cubic.
    """
    step = np.sqrt(abs(np.linalg.det(matrix[:, :2])))
    if step > 1.5:
        height, width = (max(1, round(side * 1.2 / step)) for side in image.shape)
        small = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        matrix = rescaling(image.shape, small.shape) @ np.vstack([matrix, [0, 0, 1]])
        image = small
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_CUBIC if step < 1 and smooth else cv2.INTER_LINEAR)
    extent = (size, size) if isinstance(size, int) else size
    return cv2.warpAffine(image, matrix, extent, flags=flags, borderValue=fill)
