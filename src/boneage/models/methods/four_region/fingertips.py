"""Find a hand's fingertips with no network: threshold, largest component, convex hull."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from boneage.errors import NotAssessableError
from boneage.models.geometry import Array

# In radii of the palm.
_LEAST_REACH = 1.6
_LEAST_VALLEY = 0.35


@dataclass(frozen=True)
class Silhouette:
    """The palm is the largest circle that fits the hand. `tips` run from left to right."""

    palm: Array
    radius: float
    tips: Array


def silhouette(picture: Array) -> Silhouette:
    """Of a bright hand whose fingers point up."""
    mask = (picture >= picture.mean()).astype(np.uint8)
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = max(outlines, key=cv2.contourArea).reshape(-1, 2)
    hand = cv2.fillPoly(np.zeros_like(mask), [outline], 1)
    depths = cv2.distanceTransform(np.pad(hand, 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
    _, radius, _, centre = cv2.minMaxLoc(depths)
    palm = np.array(centre, float)
    tips = outline[_tips(outline - palm, radius)].astype(float)
    if len(tips) != 5:
        raise NotAssessableError(f"the hand's outline shows {len(tips)} fingertips, not five")
    return Silhouette(palm, radius, tips[np.argsort(np.arctan2(*((tips - palm) * (1, -1)).T))])


def _tips(outline: Array, radius: float) -> list[int]:
    """Corners of the hull far above the palm. Those with no valley between them are one tip."""
    reach = np.linalg.norm(outline, axis=1) / radius
    corners = np.sort(
        cv2.convexHull(outline.astype(np.float32), returnPoints=False).ravel().astype(int)
    )
    # Start below the palm, so that no finger is split between the outline's two ends.
    corners = np.roll(corners, -int(outline[corners, 1].argmax()))
    far = [int(at) for at in corners if reach[at] > _LEAST_REACH and outline[at, 1] < 0.5 * radius]
    groups = [far[:1]] if far else []
    for before, after in pairwise(far):
        between = np.roll(reach, -before)[: (after - before) % len(reach) + 1]
        if min(reach[before], reach[after]) - between.min() > _LEAST_VALLEY:
            groups.append([])
        groups[-1].append(after)
    return [max(group, key=lambda at: reach[at]) for group in groups]
