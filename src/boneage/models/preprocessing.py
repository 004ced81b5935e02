"""The one path from an image to an aligned hand, for training and serving alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import cv2
import numpy as np

from boneage.clinical.assessment import Box
from boneage.clinical.errors import NotAssessableError
from boneage.models.alignment import AlignedHand, align
from boneage.models.bundle import Preprocessing
from boneage.models.engine import Network
from boneage.models.geometry import Array, hand_length, upright_view
from boneage.models.locator import Hand, locate
from boneage.models.self_check import check_detail, check_hand
from boneage.models.two_hands import choose_hand

# Enough for an overlay, and for a hand that fills a quarter of the image.
_WORKING_SIDE = 1000


class Rendering(Protocol):
    @property
    def pixels(self) -> Array: ...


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
        corners = np.hstack([points + 0.5 - halves, points + 0.5 + halves])
        corners = np.clip(corners, 0, self.image.shape[::-1] * 2) * self.factor
        return [(x0, y0, x1, y1) for x0, y0, x1, y1 in corners.round().astype(int).tolist()]


def prepare(
    renderings: Iterable[R], locator: Network, settings: Preprocessing
) -> tuple[R, Prepared]:
    """The hand in the first rendering of an image that shows a usable one."""
    refusal = NotAssessableError("there is no image")
    for rendering in renderings:
        image, factor = shrink(rendering.pixels)
        try:
            hand, warnings = choose_hand(image, locate(image, locator), locator)
            check_hand(image, hand, factor)
            aligned = align(image, hand, settings.hand_pixels)
            check_detail(aligned)
        except NotAssessableError as error:
            refusal = error
        else:
            return rendering, Prepared(image, factor, hand, aligned, warnings)
    raise refusal


def shrink(pixels: Array) -> tuple[Array, int]:
    """To the working size by a whole factor, for which OpenCV has a quick path."""
    factor = max(1, min(max(pixels.shape) // _WORKING_SIDE, min(pixels.shape)))
    rows, columns = (side // factor for side in pixels.shape)
    whole = pixels[: rows * factor, : columns * factor].astype(np.float32)
    return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA), factor
