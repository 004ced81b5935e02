"""Refuse a hand that is turned or in a cast, with a reason that says what to repeat."""

import numpy as np

from boneage.errors import NotAssessableError
from boneage.models.geometry import FOREARM, RAYS, Array, heading, upright_view
from boneage.models.locator import Hand
from boneage.models.projection import Projection

_TURNED = "the view is oblique or lateral: a PA view with the palm flat is needed"
_CAST = "a cast or splint covers the bones: a PA view without it is needed"
_TURNED_OR_CAST = (
    "the view is oblique or lateral, or the hand is in a cast: a PA view of the bare hand is needed"
)
# Of the four measures in `rotation`, over the training hands. Each SD has the sign in which a
# turned hand differs. The last figure is the SD of their standardised sum.
_MEANS = np.array([0.6363, 0.1636, 0.2812, -0.212])
_SDS = np.array([-0.0386, -0.0107, -0.0176, 0.0825])
_SD_OF_SUM = 2.875
# One training hand in 400 is this narrow.
_NARROW, _SURELY_TURNED = 3.0, 4.5
_POSSIBLE, _LIKELY, _CLEAR = 0.3, 0.5, 0.8


def check_hand_position(hand: Hand, projection: Projection) -> list[str]:
    """Refuse, or give any warning. A flat hand may show one sign of turning, but seldom two."""
    if projection.cast > _CLEAR:
        raise NotAssessableError(_CAST)
    score = rotation(hand.points)
    signs = [score > _NARROW, not hand.is_sure, projection.turned > _POSSIBLE]
    if score > _SURELY_TURNED or sum(signs) >= 2:
        raise NotAssessableError(_TURNED)
    if projection.cast > _LIKELY:
        return ["a strap, splint or dressing may lie over part of the hand"]
    return []


def check_film_position(projection: Projection) -> None:
    """For an image whose bones could not be located: refuse it if the cause is plain."""
    either = projection.turned + projection.cast
    if either <= _LIKELY:
        return
    if projection.cast > _CLEAR * either:
        raise NotAssessableError(_CAST)
    if projection.turned > _CLEAR * either:
        raise NotAssessableError(_TURNED)
    raise NotAssessableError(_TURNED_OR_CAST)


def rotation(points: Array) -> float:
    """How far a hand seems turned about its long axis, in SDs of flat hands.

    Turning narrows the palm, the knuckles' least gap and the wrist, but not the palm's length. It
    also shows the fingers' flexion as a lean toward the thumb.
    """
    upright = points @ upright_view(points).axes
    knuckles = upright[[ray[0] for ray in RAYS[1:]]]
    radius, ulna = upright[FOREARM]
    palm_length = np.linalg.norm(knuckles[:3] - (radius + ulna) / 2, axis=1).mean()
    palm_width = upright[RAYS[1][:2], 0].mean() - upright[RAYS[4][:2], 0].mean()
    least_gap = np.min(-np.diff(knuckles[:, 0]))
    widths = np.array([palm_width, least_gap, np.linalg.norm(radius - ulna)]) / palm_length
    lean = np.mean([heading(upright[ray[-1]] - upright[ray[1]]) for ray in RAYS[1:]])
    return float(((np.append(widths, lean) - _MEANS) / _SDS).sum() / _SD_OF_SUM)
