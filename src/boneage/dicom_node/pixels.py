"""Stored values to greys: the modality LUT, then VOI, then at most one inversion (PS3.3 C.11)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from openjpeg.utils import get_parameters
from pydicom import Dataset
from pydicom.encaps import get_frame
from pydicom.pixels.processing import (
    apply_color_lut,
    apply_modality_lut,
    apply_voi,
    apply_windowing,
)
from pydicom.pixels.utils import _get_jpg_parameters, pixel_array
from pydicom.uid import (
    UID,
    JPEG2000TransferSyntaxes,
    JPEGExtended12Bit,
    JPEGLSTransferSyntaxes,
    JPEGTransferSyntaxes,
)

from boneage.clinical.errors import NotAssessableError
from boneage.dicom_node.header import MALFORMED, text, value

Array = NDArray[Any]

MAX_PIXELS = 100_000_000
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


@dataclass(frozen=True)
class Greys:
    """An image as a viewer would show it. `voi` records how it was windowed."""

    pixels: Array
    voi: str = "none"
    warnings: tuple[str, ...] = ()

    @property
    def size(self) -> tuple[int, int]:
        """The source's width and height."""
        return self.pixels.shape[1], self.pixels.shape[0]


def renderings(source: Dataset | Greys) -> Iterator[Greys]:
    """By the header's own VOI if that is sound, then by percentiles, which hide nothing.

    There is always at least one. The second serves when the window has clipped the hand.
    """
    stored = source.pixels if isinstance(source, Greys) else _decode(source)
    if min(stored.shape) < _LEAST_SIDE:
        rows, columns = stored.shape
        raise NotAssessableError(f"the image is too small: {columns} x {rows} pixels")
    if stored.min() == stored.max():
        raise NotAssessableError("the image is flat: every pixel is the same")
    if isinstance(source, Greys):
        yield source
        return
    # Each transform is worked out once for each stored level, and applied as one table.
    low = int(stored.min())
    levels = np.arange(low, int(stored.max()) + 1)
    indices = stored if low == 0 else (stored - stored.dtype.type(low)).view(f"u{stored.itemsize}")
    sample = indices[::7, ::7].ravel()
    lookup = _lookup_attributes(source)
    values = _modality(levels, lookup)
    inverted, warnings = _polarity(source)
    for voi, table in _voi_tables(values, sample, lookup):
        scaled = (table - table.min()) / max(np.ptp(table), 1e-12)
        shown = np.round(65535 * (1 - scaled if inverted else scaled)).astype(np.uint16)
        yield Greys(shown.take(indices), voi, warnings)


def _decode(dataset: Dataset) -> Array:
    if not value(dataset, "PixelData"):
        raise NotAssessableError("the object holds no pixel data")
    syntax = UID(text(getattr(dataset, "file_meta", Dataset()), "TransferSyntaxUID"))
    try:
        if int(dataset.Rows) * int(dataset.Columns) > MAX_PIXELS:
            raise NotAssessableError(f"the image is over the limit of {MAX_PIXELS:,} pixels")
        if int(value(dataset, "NumberOfFrames") or 1) > 1:
            raise NotAssessableError("the image has several frames, and a radiograph has one")
        if dataset.BitsAllocated > 16:
            raise NotAssessableError("the image has more than 16 bits to a pixel")
        if syntax == JPEGExtended12Bit and dataset.BitsStored > 8:
            raise NotAssessableError(
                "the pixels are in 12-bit lossy JPEG (JPEG Extended), which cannot be decoded "
                "here; send the image uncompressed or in a lossless syntax"
            )
        _check_code_stream(dataset, syntax)
        pixels = pixel_array(dataset, index=0)
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            pixels = apply_color_lut(pixels, dataset)[..., :3]
        pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
    except (*MALFORMED, StopIteration, cv2.error) as error:
        cause = " ".join(str(error).split())[:160].rstrip(".")
        raise NotAssessableError(
            f"the pixels cannot be decoded ({syntax.name}): {cause}"
        ) from error


def _check_code_stream(dataset: Dataset, syntax: UID) -> None:
    """A decoder believes the size in the stream, whatever the header says."""
    if syntax in JPEG2000TransferSyntaxes:
        found = get_parameters(get_frame(dataset.PixelData, 0, number_of_frames=1))
        shape = found["rows"], found["columns"], found["samples_per_pixel"]
    elif syntax in (*JPEGTransferSyntaxes, *JPEGLSTransferSyntaxes):
        found = _get_jpg_parameters(get_frame(dataset.PixelData, 0, number_of_frames=1))
        shape = found["height"], found["width"], found["components"]
    else:
        return
    if shape != (dataset.Rows, dataset.Columns, dataset.SamplesPerPixel):
        raise ValueError("the compressed image is not of the size that the header states")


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
