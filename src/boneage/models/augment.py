"""Random changes of exposure and shape that must not move an answer."""

import cv2
import numpy as np
from monai.transforms.intensity.array import RandAdjustContrast, RandGaussianNoise

from boneage.models.alignment import AlignedHand
from boneage.models.geometry import Array, View
from boneage.models.method import Jitter

_WIDEST_JITTERED = 80
_GAMMA = RandAdjustContrast(prob=1, gamma=(0.6, 1.5))
# Mostly slight, and now and then as much as the self-check lets through. In SDs of the image.
_GRAINS = (RandGaussianNoise(prob=0.35, std=0.05), RandGaussianNoise(prob=0.35, std=0.18))


def augmented(hand: AlignedHand, rng: np.random.Generator) -> AlignedHand:
    return AlignedHand(vary_exposure(vary_compression(hand.pixels, rng), rng), hand.points)


def random_jitter(rng: np.random.Generator) -> Jitter:
    """Views as a less exact locator would place them, on a hand of slightly other proportions."""
    zoom = rng.normal(0, 0.04)

    def jitter(view: View) -> View:
        # A landmark's error does not grow with the view.
        shift = rng.normal(0, 0.05, 2) * min(view.side, _WIDEST_JITTERED)
        return View(
            view.centre + shift,
            view.side * np.exp(zoom + rng.normal(0, 0.04)),
            view.angle + rng.normal(0, 0.12),
            view.mirrored,
            view.aspect * np.exp(rng.normal(0, 0.03)),
        )

    return jitter


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def vary_exposure(image: Array, rng: np.random.Generator) -> Array:
    """From 0 to 1, as another detector might show the image: other gamma, sharpness and noise."""
    # One generator for both: seeding MONAI's own would take longer than its transforms do.
    state = np.random.RandomState(rng.bit_generator)
    grain = _GRAINS[rng.integers(len(_GRAINS))]
    for each in (_GAMMA, grain):
        each.set_random_state(state=state)
    shown = _vary_sharpness(np.asarray(_GAMMA(image.astype(np.float32))), rng)
    grainy = np.asarray(grain(shown / (shown.std() + 1e-6)))
    return cv2.normalize(grainy, np.empty(0), 0, 1, cv2.NORM_MINMAX)


def _vary_sharpness(image: Array, rng: np.random.Generator) -> Array:
    """By OpenCV, whose blur is ten times as quick as MONAI's on a CPU."""
    chance = rng.random()
    if chance < 0.25:
        return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.9))
    if chance < 0.5:
        return image + rng.uniform(0.2, 1) * (image - cv2.GaussianBlur(image, (0, 0), 1.2))
    return image


def vary_compression(image: Array, rng: np.random.Generator) -> Array:
    """The training copies are JPEG and a PACS image is not, so artefacts must mean nothing."""
    if rng.random() > 0.3:
        return image
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 96))]
    return np.asarray(cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_GRAYSCALE))


def skew(matrix: Array, size: int, amount: float, rng: np.random.Generator) -> Array:
    """A view's matrix, stretched and sheared about the picture's middle."""
    linear = np.eye(2) + rng.normal(0, amount, (2, 2))
    middle = np.full(2, (size - 1) / 2)
    return np.asarray(
        matrix @ np.vstack([np.column_stack([linear, middle - linear @ middle]), [0, 0, 1]])
    )
