"""The one path from an image to an aligned hand, for training and serving alike."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from boneage.clinical.assessment import Box
from boneage.errors import NotAssessableError
from boneage.imaging.radiograph import Radiograph
from boneage.models.alignment import AlignedHand, align
from boneage.models.engine import Network
from boneage.models.geometry import Array, View, hand_length, upright_view
from boneage.models.locator import Hand
from boneage.models.moire import without_moire
from boneage.models.positioning import check_film_position, check_hand_position
from boneage.models.projection import classify, film_picture, hand_picture
from boneage.models.self_check import (
    check_detail,
    check_exposure,
    check_glare,
    check_shape,
    check_size,
    check_whole,
)
from boneage.models.two_hands import find_hands, which_of_two

_PHOTOGRAPH = "the image has stripes like those of a photographed screen"


@dataclass(frozen=True)
class Prepared:
    """`hand` lies in `image`, the radiograph's pixels as float32 and without any moire."""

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


@dataclass(frozen=True)
class Preprocessor:
    """`classifier` is the projection classifier."""

    locator: Network
    classifier: Network
    hand_pixels: int

    def __call__(self, renderings: Iterable[Radiograph]) -> tuple[Radiograph, Prepared]:
        """The hand in the first rendering of an image that shows a usable one."""
        refusal = NotAssessableError("there is no image")
        for rendering in renderings:
            try:
                return rendering, self._prepare(rendering)
            except NotAssessableError as error:
                refusal = error
        raise refusal

    def _prepare(self, radiograph: Radiograph) -> Prepared:
        image = radiograph.pixels.astype(np.float32, copy=False)
        cleaned = without_moire(image)
        if cleaned is None:
            return self._usable_hand(image, radiograph)
        try:
            prepared = self._usable_hand(cleaned, radiograph)
            check_glare(prepared.aligned)
        except NotAssessableError as error:
            # Perspective can look like an oblique view, and glare like plaster.
            reason = f"{_PHOTOGRAPH}, so send the original; in this copy it seems that {error}"
            raise NotAssessableError(reason) from error
        warning = f"{_PHOTOGRAPH}, which can move the bone age by several months"
        return replace(prepared, warnings=(*prepared.warnings, warning))

    def _usable_hand(self, image: Array, radiograph: Radiograph) -> Prepared:
        hands = find_hands(image, self.locator)
        if not hands:
            check_film_position(classify(film_picture(image), self.classifier))
            raise NotAssessableError("no hand was found in the image")
        refusals = []
        for hand in hands:
            try:
                aligned, warnings = self._checked(image, hand, radiograph.factor)
            except NotAssessableError as error:
                refusals.append(error)
                continue
            warnings += [which_of_two(hand, other) for other in hands if other is not hand]
            return Prepared(image, radiograph, hand, aligned, tuple(warnings))
        raise refusals[0]

    def _checked(self, image: Array, hand: Hand, factor: int) -> tuple[AlignedHand, list[str]]:
        try:
            check_whole(image, hand)
        except NotAssessableError:
            # The bones that seem cut off may be hidden by plaster, or by each other.
            check_film_position(classify(film_picture(image), self.classifier))
            raise
        check_size(hand, factor)
        check_exposure(image, hand)
        aligned = align(image, hand, self.hand_pixels)
        warnings = check_detail(aligned)
        warnings += check_hand_position(hand, classify(hand_picture(aligned), self.classifier))
        check_shape(hand)
        return aligned, warnings
