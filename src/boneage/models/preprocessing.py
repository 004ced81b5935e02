"""The one path from an image to an aligned hand, for training and serving alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from boneage.clinical.assessment import Box
from boneage.clinical.errors import NotAssessableError
from boneage.models.alignment import AlignedHand, align
from boneage.models.engine import Network
from boneage.models.geometry import Array, View, hand_length, upright_view
from boneage.models.locator import Hand, locate
from boneage.models.self_check import check_detail, check_hand
from boneage.models.two_hands import choose_hand


class Rendering(Protocol):
    @property
    def pixels(self) -> Array: ...
    @property
    def factor(self) -> int: ...


R = TypeVar("R", bound=Rendering)


@dataclass(frozen=True)
class Prepared:
    """`hand` lies in `image`, a float32 copy of the source that is `factor` times smaller."""

    image: Array
    factor: int
    hand: Hand
    aligned: AlignedHand
    warnings: tuple[str, ...]

    def boxes(self) -> list[Box]:
        """Each region's box in the source's pixels."""
        points = self.hand.points
        # The bounds of the ellipse in each upright box, which do not swell as the hand turns.
        halves = (
            0.5
            * hand_length(points)
            * np.sqrt(self.hand.sizes**2 @ upright_view(points).axes.T ** 2)
        )
        return self._in_source(np.hstack([points - halves, points + halves]))

    def in_image(self, points: Array) -> Array:
        """Points of the aligned hand, which is a part of `image` that was only scaled."""
        source, target = self.aligned.points, self.hand.points
        scale = np.ptp(target, axis=0) / np.ptp(source, axis=0)
        return np.asarray((points - source.min(axis=0)) * scale + target.min(axis=0))

    def box_of(self, view: View) -> Box:
        corners = self.in_image(view.corners)
        return self._in_source(np.hstack([corners.min(axis=0), corners.max(axis=0)])[None])[0]

    def _in_source(self, corners: Array) -> list[Box]:
        corners = np.clip(corners + 0.5, 0, self.image.shape[::-1] * 2) * self.factor
        return [(x0, y0, x1, y1) for x0, y0, x1, y1 in corners.round().astype(int).tolist()]


def prepare(renderings: Iterable[R], locator: Network, hand_pixels: int) -> tuple[R, Prepared]:
    """The hand in the first rendering of an image that shows a usable one."""
    refusal = NotAssessableError("there is no image")
    for rendering in renderings:
        image, factor = rendering.pixels.astype(np.float32, copy=False), rendering.factor
        try:
            hand, warnings = choose_hand(image, locate(image, locator), locator)
            check_hand(image, hand, factor)
            aligned = align(image, hand, hand_pixels)
            check_detail(aligned)
        except NotAssessableError as error:
            refusal = error
        else:
            return rendering, Prepared(image, factor, hand, aligned, warnings)
    raise refusal
