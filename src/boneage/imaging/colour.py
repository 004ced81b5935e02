"""Colour to greys. The pixels say what they are, since converters often leave the wrong label."""

import cv2
import numpy as np
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut

from boneage.errors import NotAssessableError
from boneage.imaging.header import MALFORMED, value
from boneage.imaging.radiograph import Array

_PALETTE = [
    f"{colour}PaletteColorLookupTable{part}"
    for colour in ("Red", "Green", "Blue")
    for part in ("Descriptor", "Data")
]


def greys_of(pixels: Array) -> Array:
    """In RGB a radiograph's three channels rise and fall together. In YBR only one of them does."""
    sample = _sample(pixels).astype(np.float32)
    spreads = sample.std(axis=0)
    differences = (sample[:, 1:] - sample[:, :1]).std(axis=0)
    if pixels.dtype.kind == "u" and differences.sum() < 0.7 * spreads[1:].sum():
        return cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGB2GRAY)
    return np.ascontiguousarray(pixels[..., spreads.argmax()])


def is_grey(pixels: Array) -> bool:
    sample = _sample(pixels)
    return bool((sample == sample[:, :1]).all())


def through_palette(indices: Array, header: Dataset) -> Array:
    """Without any palette, the values are greys under the wrong label."""
    if "SegmentedRedPaletteColorLookupTableData" in header:
        raise NotAssessableError("the image has a segmented palette; export it in greys")
    stated = [keyword for keyword in _PALETTE if value(header, keyword) is not None]
    if not stated:
        return indices
    palette = Dataset()
    palette.file_meta = header.file_meta
    palette.update({header[keyword].tag: header[keyword] for keyword in stated})
    unsigned = indices.view(f"u{indices.itemsize}")
    levels = np.arange(256**indices.itemsize).astype(indices.dtype)
    try:
        colours = apply_color_lut(levels[None], palette)
        table = cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY)[0]
    except (*MALFORMED, cv2.error):
        raise NotAssessableError("the image's palette is damaged") from None
    return np.asarray(table[unsigned])


def _sample(pixels: Array) -> Array:
    step = max(1, max(pixels.shape) // 200)
    return pixels[::step, ::step].reshape(-1, 3)
