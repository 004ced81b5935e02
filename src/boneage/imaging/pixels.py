"""Stored values to greys: the modality LUT, then VOI, then at most one inversion (PS3.3 C.11)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydicom import Dataset
from pydicom.pixels.processing import apply_modality_lut, apply_voi, apply_windowing

from boneage.errors import NotAssessableError
from boneage.imaging.decoding import decode, shrink
from boneage.imaging.header import MALFORMED, text, value
from boneage.imaging.radiograph import Array, Radiograph

# Enough for an overlay, and for a hand that fills a quarter of the image.
_WORKING_SIDE = 1000
_LEAST_SIDE = 96
# A window or table that leaves fewer greys than this, out of 256, has destroyed the picture.
_LEAST_GREYS = 8
_LOOKUP_ATTRIBUTES = (
    "BitsStored",
    "PixelRepresentation",
    "ModalityLUTSequence",
    "RescaleSlope",
    "RescaleIntercept",
    "VOILUTSequence",
    "VOILUTFunction",
    "WindowCenter",
    "WindowWidth",
)


def renderings(
    source: Dataset | Radiograph, side: int = _WORKING_SIDE, decoded: Array | None = None
) -> Iterator[Radiograph]:
    """By the header's own VOI if that is sound, then by percentiles, which hide nothing.

    There is always at least one. The second serves when the window has clipped the hand.
    `decoded` is the dataset's `stored_values`, if they are at hand.
    """
    if isinstance(source, Radiograph):
        stored, factor = shrink(source.pixels.astype(np.float32), side)
    else:
        stored, factor = decode(source, side) if decoded is None else shrink(decoded, side)
    if min(stored.shape) * factor < _LEAST_SIDE:
        rows, columns = (each * factor for each in stored.shape)
        raise NotAssessableError(f"the image is too small: {columns} x {rows} pixels")
    if stored.min() == stored.max():
        raise NotAssessableError("the image is flat: every pixel is the same")
    if isinstance(source, Radiograph):
        yield replace(source, pixels=stored, factor=factor)
        return
    # Each transform is worked out once for each stored level, and applied as one table.
    low = int(stored.min())
    levels = np.arange(low, int(stored.max()) + 1)
    indices = stored if low == 0 else (stored - stored.dtype.type(low)).view(f"u{stored.itemsize}")
    sample = indices[::4, ::4].ravel()
    lookup = _lookup_attributes(source)
    values = _modality(levels, lookup)
    inverted, warnings = _polarity(source)
    for voi, table in _voi_tables(values, sample, lookup):
        scaled = (table - table.min()) / max(np.ptp(table), 1e-12)
        shown = np.round(65535 * (1 - scaled if inverted else scaled)).astype(np.float32)
        yield Radiograph(shown.take(indices), voi, warnings, factor)


def _lookup_attributes(dataset: Dataset) -> Dataset:
    """Only those that are filled in: pydicom takes an empty one for a real one."""
    lookup = Dataset()
    lookup.PhotometricInterpretation = "MONOCHROME2"
    lookup.file_meta = dataset.file_meta
    for keyword in _LOOKUP_ATTRIBUTES:
        if value(dataset, keyword) is not None:
            lookup.add(dataset[keyword])
    return lookup


def _modality(levels: Array, lookup: Dataset) -> Array:
    try:
        values = apply_modality_lut(levels, lookup)
        if np.isfinite(values).all() and np.ptp(values) > 0:
            return values
    except MALFORMED:
        pass
    for keyword in ("ModalityLUTSequence", "RescaleSlope", "RescaleIntercept"):
        lookup.pop(keyword, None)
    return levels


def _voi_tables(values: Array, sample: Array, lookup: Dataset) -> Iterator[tuple[str, Array]]:
    for name, keyword, apply, inputs in (
        ("lut", "VOILUTSequence", apply_voi, np.round(values).astype(np.int64)),
        ("window", "WindowWidth", apply_windowing, values),
    ):
        try:
            table = apply(inputs, lookup).astype(float) if keyword in lookup else None
        except MALFORMED:
            continue
        if table is not None and np.isfinite(table).all() and _keeps_greys(table[sample]):
            yield name, table
            break
    yield (
        "percentiles",
        np.clip(values.astype(float), *np.percentile(values[sample], (0.02, 99.98))),
    )


def _keeps_greys(shown: Array) -> bool:
    return bool(np.ptp(shown) > 0 and np.count_nonzero(np.histogram(shown, 256)[0]) >= _LEAST_GREYS)


def _polarity(dataset: Dataset) -> tuple[bool, tuple[str, ...]]:
    """MONOCHROME1 and INVERSE say the same thing twice; they do not cancel (PS3.3 C.8.11.3)."""
    photometric = text(dataset, "PhotometricInterpretation") == "MONOCHROME1"
    shape = text(dataset, "PresentationLUTShape")
    if shape not in ("IDENTITY", "INVERSE") or (shape == "INVERSE") == photometric:
        return photometric, ()
    return not photometric, ("the header contradicts itself about which way up the greys are",)
