"""Find the hand in an image, and a second one if there is one."""

import numpy as np

from boneage.errors import NotAssessableError
from boneage.models.engine import Network
from boneage.models.geometry import Array, hand_length, upright_view, without_hand
from boneage.models.locator import Hand, first_views, search

# A child's two hands are alike. More than this apart, one may be a parent's who holds the child.
_MOST_UNLIKE = 1.15
# In hand lengths: no second hand fits in a narrower margin.
_LEAST_ROOM = 0.55


def find_hands(image: Array, locator: Network) -> list[Hand]:
    """None, one or two. Of two, the one that looks like a left hand is first, as in the atlas."""
    starts = first_views(image)
    found = search(image, locator, starts)
    if found is None:
        return []
    length = hand_length(found.points)
    margins = [*found.points.min(axis=0), *(image.shape[::-1] - found.points.max(axis=0))]
    if max(margins) < _LEAST_ROOM * length:
        return [found]
    # Beside an oblique view there is often a PA one, which is worth a longer search.
    other = search(
        without_hand(image, found.points, 20), locator, starts[:1] if found.is_sure else starts
    )
    if other is None or np.linalg.norm(_offset(other, found)) < 0.3 * length:
        return [found]
    if not 1 / _MOST_UNLIKE < hand_length(other.points) / length < _MOST_UNLIKE:
        raise NotAssessableError("the image shows two hands of different sizes")
    return sorted(
        (found, other), key=lambda hand: (upright_view(hand.points).mirrored, -hand.certainty)
    )


def which_of_two(chosen: Hand, other: Hand) -> str:
    across, down = _offset(chosen, other)
    if abs(across) > abs(down):
        side = "left" if across < 0 else "right"
    else:
        side = "top" if down < 0 else "bottom"
    return f"of two hands, the one at the {side} of the image was assessed"


def _offset(hand: Hand, origin: Hand) -> Array:
    return np.asarray((hand.points - origin.points).mean(axis=0))
