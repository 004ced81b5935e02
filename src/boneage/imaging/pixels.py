"""Stored values to greys: the modality LUT, then VOI, then at most one inversion (PS3.3 C.11).

A window is set for a person's eye, and often turns dense bone to plain white. The model sets its
own contrast from the hand, so it is given every grey that was stored.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydicom import Dataset
from pydicom.pixels.processing import apply_modality_lut, apply_voi

from boneage.errors import NotAssessableError
from boneage.imaging.decoding import stored_values
from boneage.imaging.header import MALFORMED, quiet, text, value
from boneage.imaging.limits import LEAST_SIDE
from boneage.imaging.pixel_shape import pixel_aspect
from boneage.imaging.radiograph import Array, Radiograph
from boneage.imaging.resampling import shrunk, squared

# Enough for an overlay, and for a hand that fills a quarter of the image.
_WORKING_SIDE = 1000
_PERCENTILES = (0.02, 99.98)
# A VOI LUT is judged over so many equal steps of the image's range. Each step of the brighter half,
# where bone lies, must keep this share of the contrast that a straight line would give it.
_STEPS = 32
_LEAST_CONTRAST = 0.25
_LOOKUP_ATTRIBUTES = (
    "BitsStored",
    "PixelRepresentation",
    "ModalityLUTSequence",
    "RescaleSlope",
    "RescaleIntercept",
    "VOILUTSequence",
)


def renderings(
    source: Dataset | Radiograph, side: int = _WORKING_SIDE, decoded: Array | None = None
) -> Iterator[Radiograph]:
    """By the header's VOI LUT if that hides nothing, then by percentiles. There is at least one.

    `decoded` is the dataset's `stored_values`, if they are at hand.
    """
    if isinstance(source, Radiograph):
        yield _reduced(source, side, np.dtype(np.float32))
        return
    reduced = _reduced_dataset(source, side, decoded)
    stored = reduced.pixels
    # Each transform is worked out once for each stored level, and applied as one table.
    low = int(stored.min())
    levels = np.arange(low, int(stored.max()) + 1)
    indices = stored if low == 0 else (stored - stored.dtype.type(low)).view(f"u{stored.itemsize}")
    inverted, warnings = _polarity(source)
    with quiet(), np.errstate(all="ignore"):
        tables = _tables(source, levels, indices[::4, ::4].ravel(), inverted)
    for voi, table in tables.items():
        scaled = (table - table.min()) / max(np.ptp(table), 1e-12)
        shown = np.round(65535 * (1 - scaled if inverted else scaled)).astype(np.float32)
        yield replace(reduced, pixels=shown.take(indices), voi=voi, warnings=warnings)


def _reduced_dataset(dataset: Dataset, side: int, decoded: Array | None) -> Radiograph:
    stored = stored_values(dataset) if decoded is None else decoded
    stored = _without_padding(stored)
    with quiet():
        stored, squeeze = squared(stored, pixel_aspect(dataset))
    return _reduced(Radiograph(stored, squeeze=squeeze), side, stored.dtype)


def _without_padding(stored: Array) -> Array:
    """A border or label at one value, far beyond all the others, would drown their contrast."""
    sample = stored[::8, ::8].copy()
    least, most = int(sample.min()), int(sample.max())
    others = sample[(sample > least) & (sample < most)]
    if not others.size:
        return stored
    low, high = int(others.min()), int(others.max())
    floor = low if low - least > high - low > 0 else None
    ceiling = high if most - high > high - low > 0 else None
    return stored if floor is None and ceiling is None else np.clip(stored, floor, ceiling)


def _reduced(whole: Radiograph, side: int, dtype: np.dtype[np.generic]) -> Radiograph:
    columns, rows = whole.size
    if min(columns, rows) < LEAST_SIDE:
        raise NotAssessableError(f"the image is too small: {columns} x {rows} pixels")
    pixels, factor = shrunk(whole.pixels, side, dtype)
    if pixels.min() == pixels.max():
        raise NotAssessableError("the image is flat: every pixel is the same")
    return replace(whole, pixels=pixels, factor=whole.factor * factor)


def _tables(header: Dataset, levels: Array, sample: Array, inverted: bool) -> dict[str, Array]:
    lookup = _lookup_attributes(header)
    values = _modality(levels, lookup).astype(float)
    low, high = np.percentile(values[sample], _PERCENTILES)
    straight = {"percentiles": np.clip(values, low, high)}
    if "VOILUTSequence" not in lookup:
        return straight
    steps = np.linspace(low, high, _STEPS + 1)
    try:
        curve, table = (_through_lut(each, lookup) for each in (steps, values))
    except MALFORMED:
        return straight
    return {"lut": table} | straight if _hides_nothing(-curve if inverted else curve) else straight


def _lookup_attributes(dataset: Dataset) -> Dataset:
    """Only those that are filled in: pydicom takes an empty one for a real one."""
    lookup = Dataset()
    lookup.file_meta = dataset.file_meta
    for keyword in _LOOKUP_ATTRIBUTES:
        if value(dataset, keyword) is not None:
            lookup.add(dataset[keyword])
    return lookup


def _modality(levels: Array, lookup: Dataset) -> Array:
    try:
        values = apply_modality_lut(levels, lookup)
        usable = values.shape == levels.shape and 0 < np.ptp(values) < np.inf
    except MALFORMED:
        return levels
    return values if usable else levels


def _through_lut(values: Array, lookup: Dataset) -> Array:
    return apply_voi(np.round(values).astype(np.int64), lookup).astype(float)


def _hides_nothing(brightness: Array) -> bool:
    dark_to_bright = brightness if brightness[0] < brightness[-1] else brightness[::-1]
    gains = np.diff(dark_to_bright)
    return bool(gains.min() > 0 and gains[_STEPS // 2 :].min() > _LEAST_CONTRAST * gains.mean())


def _polarity(dataset: Dataset) -> tuple[bool, tuple[str, ...]]:
    """MONOCHROME1 and INVERSE say the same thing twice; they do not cancel (PS3.3 C.8.11.3)."""
    photometric = text(dataset, "PhotometricInterpretation") == "MONOCHROME1"
    shape = text(dataset, "PresentationLUTShape")
    if shape not in ("IDENTITY", "INVERSE") or (shape == "INVERSE") == photometric:
        return photometric, ()
    return not photometric, ("the header contradicts itself about its polarity",)
