"""Tell a flat PA hand from a turned one, one in a cast, and an image with no hand.

One small network serves every bundle. It sees the located hand or, failing that, the whole image.
"""

from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from boneage.models.alignment import AlignedHand
from boneage.models.bundle import StoredNetwork, network_files
from boneage.models.engine import Network, OnnxNetwork
from boneage.models.geometry import Array, View, render, upright_view
from boneage.models.method import softmax

NAME = "projection"
FOLDER = Path(__file__).resolve().with_name("projection_weights")
SIZE = 224


@dataclass(frozen=True)
class Projection:
    """Probabilities that sum to 1. `turned` is oblique or lateral."""

    no_hand: float
    pa: float
    turned: float
    cast: float


CLASSES = tuple(each.name for each in fields(Projection))


@cache
def load_classifier(threads: int) -> Network:
    files = [(FOLDER / name).read_bytes() for name in network_files(NAME)]
    return OnnxNetwork(StoredNetwork.parse(*files), threads)


def classify(picture: Array, classifier: Network) -> Projection:
    logits = classifier(pictures=picture[None, None])["logits"][0]
    return Projection(*softmax(logits).tolist())


def hand_picture(hand: AlignedHand) -> Array:
    matrix = upright_view(hand.points).matrix(SIZE)
    return _normalised(render(hand.pixels.astype(np.float32) / 255, matrix, SIZE, 0))


def film_picture(image: Array) -> Array:
    scale = min(1, 2 * SIZE / max(image.shape))
    width, height = (max(1, round(scale * side)) for side in image.shape[::-1])
    small = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    dark, bright = np.percentile(small, (1, 99.5))
    scaled = np.clip((small - dark) / max(bright - dark, 1e-6), 0, 1).astype(np.float32)
    whole = View(np.array([width, height]) / 2, max(width, height))
    return _normalised(render(scaled, whole.matrix(SIZE), SIZE, 0))


def _normalised(picture: Array) -> Array:
    """As ImageNet's pictures are."""
    return np.asarray((picture - 0.45) / 0.225, np.float32)
