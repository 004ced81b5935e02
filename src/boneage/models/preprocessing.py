"""The one path from an image to an aligned hand, for training and serving alike."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from boneage.clinical.assessment import Box
from boneage.errors import NotAssessableError
from boneage.imaging.radiograph import Radiograph
from boneage.models.alignment import AlignedHand, align
from boneage.models.engine import Network
from boneage.models.geometry import Array, View, hand_length, upright_view
from boneage.models.locator import Hand, locate
from boneage.models.self_check import check_detail, check_hand
from boneage.models.two_hands import choose_hand


@dataclass(frozen=True)
class Prepared:
    """`hand` lies in `image`, the radiograph's pixels as float32."""

    image: Array
    radiograph: Radiograph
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
        placed = self.radiograph.to_source(corners.reshape(-1, 2))
        corners = np.clip(placed, 0, self.radiograph.size).reshape(-1, 4)
        return [(x0, y0, x1, y1) for x0, y0, x1, y1 in corners.round().astype(int).tolist()]


def prepare(
    renderings: Iterable[Radiograph], locator: Network, hand_pixels: int
) -> tuple[Radiograph, Prepared]:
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
            return rendering, Prepared(image, rendering, hand, aligned, warnings)
    raise refusal
