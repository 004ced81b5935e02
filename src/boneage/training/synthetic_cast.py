"""Draw a cast or a splint over a located hand."""

import cv2
import numpy as np

from boneage.models.alignment import hand_intensities
from boneage.models.augment import log_uniform
from boneage.models.geometry import CARPALS, FOREARM, RAYS, Array, hand_length

# The rays that each kind encloses: all four fingers, two gutter splints and a thumb spica.
_KINDS = (RAYS[1:], RAYS[1:], RAYS[1:], RAYS[3:], RAYS[1:3], RAYS[:1])


def with_cast(image: Array, points: Array, rng: np.random.Generator) -> Array:
    """A mottled shell, brightest where the beam runs along its wall. Bones must be bright."""
    length = hand_length(points)
    inside = _outline(image.shape, points, rng)
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 3) / length
    wall = rng.uniform(0.012, 0.04)
    rim = np.exp(-(((depth - wall) / wall) ** 2)) * rng.uniform(0, 1.6)
    folds = _noise(image.shape, length * rng.uniform(0.015, 0.05), rng)
    weave = _noise(image.shape, length * rng.uniform(0.002, 0.007), rng)
    texture = 1 + rng.uniform(0.05, 0.3) * folds + rng.uniform(0.02, 0.15) * weave
    cover = cv2.GaussianBlur(inside.astype(np.float32), (0, 0), 0.004 * length)
    dark, bright = np.percentile(hand_intensities(image, points), (1, 99))
    density = log_uniform(rng, 0.15, 0.7)
    # Behind plaster the beam is harder, and bones lose contrast.
    dimmed = image - 0.7 * density * cover * (image - dark)
    return np.asarray(dimmed + density * (bright - dark) * cover * (1 + rim) * texture, np.float32)


def _outline(shape: tuple[int, ...], points: Array, rng: np.random.Generator) -> Array:
    length, reach = hand_length(points), rng.choice([0, 0, 1, 2, 3])
    rays = _KINDS[rng.integers(len(_KINDS))]
    ends = points[[row for ray in rays for row in ray[: reach + 1]]]
    wrist = points[[*FOREARM, CARPALS]]
    elbow = wrist + 2 * (wrist.mean(axis=0) - points[RAYS[2][0]])
    mask = np.zeros(shape, np.uint8)
    for part in (ends, elbow):
        hull = cv2.convexHull(np.vstack([wrist, part]).astype(np.int32))
        cv2.fillConvexPoly(mask, hull, 1)
    distance = cv2.distanceTransform(1 - mask, cv2.DIST_L2, 3) / length
    lumps = rng.uniform(0.002, 0.012) * _noise(shape, 0.04 * length, rng)
    return np.asarray(distance + lumps < rng.uniform(0.07, 0.13), np.uint8)


def _noise(shape: tuple[int, ...], sigma: float, rng: np.random.Generator) -> Array:
    smooth = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), sigma)
    return np.asarray(smooth / smooth.std())
