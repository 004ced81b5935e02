"""Random changes of exposure and shape that must not move an answer."""

import cv2
import numpy as np

from boneage.models.alignment import AlignedHand
from boneage.models.geometry import Array, View
from boneage.models.method import Jitter

_WIDEST_JITTERED = 80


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
    """The image as another detector might show it: other gamma, sharpness and noise."""
    low, high = float(image.min()), float(image.max())
    scaled = (image.astype(np.float32) - low) / max(high - low, 1e-6)
    augmented: Array = cv2.pow(scaled, log_uniform(rng, 0.6, 1.6))
    choice = rng.random()
    if choice < 0.25:
        augmented = cv2.GaussianBlur(augmented, (0, 0), rng.uniform(0.3, 0.9))
    elif choice < 0.5:
        amount = rng.uniform(0.2, 1)
        augmented = cv2.addWeighted(
            augmented, 1 + amount, cv2.GaussianBlur(augmented, (0, 0), 1.2), -amount, 0
        )
    if rng.random() < 0.35:
        # Mostly slight, and now and then as much as the self-check lets through.
        level = 0.18 * rng.random() ** 2 * float(augmented.std())
        augmented = augmented + level * rng.standard_normal(augmented.shape, dtype=np.float32)
    return augmented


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
