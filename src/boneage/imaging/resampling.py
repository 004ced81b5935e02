"""Make an image smaller, and its pixels square, by averaging."""

import cv2
import numpy as np
from numpy.typing import DTypeLike

from boneage.imaging.radiograph import Array

BAND_PIXELS = 2**23
# Spacings are often rounded one by one.
_AS_GOOD_AS_SQUARE = 0.005


def squared(pixels: Array, aspect: float) -> tuple[Array, tuple[float, float]]:
    """From pixels `aspect` times as high as wide, with how much narrower and shorter that is."""
    if abs(aspect - 1) < _AS_GOOD_AS_SQUARE:
        return pixels, (1.0, 1.0)
    rows, columns = pixels.shape
    width = max(1, round(columns / max(aspect, 1)))
    height = max(1, round(rows * min(aspect, 1)))
    square = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    return square, (columns / width, rows / height)


def shrunk(pixels: Array, side: int, dtype: DTypeLike) -> tuple[Array, int]:
    """No shorter than `side`, by a whole factor, for which OpenCV has a quick path."""
    factor = max(1, min(max(pixels.shape) // side, min(pixels.shape)))
    if factor == 1:
        return pixels.astype(dtype, copy=False), 1
    rows, columns = (each // factor for each in pixels.shape)
    whole = pixels[: rows * factor, : columns * factor]
    small = np.empty((rows, columns), dtype)
    # In bands, since all of a large image in a wider type would not fit in memory.
    step = max(1, BAND_PIXELS // (columns * factor**2))
    for top in range(0, rows, step):
        band = whole[top * factor : (top + step) * factor].astype(dtype, copy=False)
        size = (columns, len(band) // factor)
        small[top : top + step] = cv2.resize(band, size, interpolation=cv2.INTER_AREA)
    return small, factor
