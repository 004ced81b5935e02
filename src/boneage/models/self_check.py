"""Reasons not to give an age for a hand that was found."""

import numpy as np

from boneage.clinical.errors import NotAssessableError
from boneage.models.alignment import hand_greys
from boneage.models.geometry import CARPALS, FOREARM, Array, hand_length
from boneage.models.locator import Hand

# The smallest hands of the training copies are about this long.
_LEAST_HAND_PIXELS = 90
_MOST_CLIPPED = 0.2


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
    greys = hand_greys(image, hand.points) * (-1 if hand.inverted else 1)
    if np.mean(greys >= greys.max() - 0.004 * np.ptp(greys)) > _MOST_CLIPPED:
        raise NotAssessableError("the bones are washed out to one flat grey")
