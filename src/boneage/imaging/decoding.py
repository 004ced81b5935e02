"""An image's stored values, reduced once and early to the size that we work at."""

from contextlib import suppress
from io import BytesIO

import cv2
import numpy as np
from openjpeg.utils import get_parameters
from PIL import Image
from pydicom import Dataset
from pydicom.encaps import get_frame
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import _get_jpg_parameters, pixel_array
from pydicom.uid import (
    UID,
    JPEG2000TransferSyntaxes,
    JPEGExtended12Bit,
    JPEGLSTransferSyntaxes,
    JPEGTransferSyntaxes,
)

from boneage.errors import NotAssessableError
from boneage.imaging.header import MALFORMED, text, value
from boneage.imaging.radiograph import MAX_PIXELS, Array

# Halving a JPEG 2000 image saves three quarters of its decoding, so it may fall a little short.
_SHORTFALL = 0.75


def stored_values(dataset: Dataset) -> Array:
    """One value for each pixel, at full size. Every lossless encoding gives the same."""
    return decode(dataset, 2**16)[0]


def decode(dataset: Dataset, side: int) -> tuple[Array, int]:
    """No shorter than about `side`, and the whole factor by which that is smaller."""
    if not value(dataset, "PixelData"):
        raise NotAssessableError("the object holds no pixel data")
    syntax = UID(text(getattr(dataset, "file_meta", Dataset()), "TransferSyntaxUID"))
    try:
        _check_header(dataset, syntax)
        _check_code_stream(dataset, syntax)
        coarse = _coarse_levels(dataset, side) if syntax in JPEG2000TransferSyntaxes else None
        pixels, factor = coarse or (_whole(dataset), 1)
        pixels, more = shrink(pixels.astype(np.int16) if pixels.dtype == np.int8 else pixels, side)
        return pixels, factor * more
    except (*MALFORMED, StopIteration, cv2.error) as error:
        cause = " ".join(str(error).split())[:160].rstrip(".")
        raise NotAssessableError(
            f"the pixels cannot be decoded ({syntax.name}): {cause}"
        ) from error


def shrink(pixels: Array, side: int) -> tuple[Array, int]:
    """By a whole factor, for which OpenCV has a quick path."""
    factor = max(1, min(max(pixels.shape) // side, min(pixels.shape)))
    if factor == 1:
        return pixels, 1
    rows, columns = (each // factor for each in pixels.shape)
    whole = pixels[: rows * factor, : columns * factor]
    return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA), factor


def _check_header(dataset: Dataset, syntax: UID) -> None:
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


def _check_code_stream(dataset: Dataset, syntax: UID) -> None:
    """A decoder believes the size in the stream, whatever the header says."""
    if syntax in JPEG2000TransferSyntaxes:
        found = get_parameters(_frame(dataset))
        shape = found["rows"], found["columns"], found["samples_per_pixel"]
    elif syntax in (*JPEGTransferSyntaxes, *JPEGLSTransferSyntaxes):
        found = _get_jpg_parameters(_frame(dataset))
        shape = found["height"], found["width"], found["components"]
    else:
        return
    if shape != (dataset.Rows, dataset.Columns, dataset.SamplesPerPixel):
        raise ValueError("the compressed image is not of the size that the header states")


def _frame(dataset: Dataset) -> bytes:
    return get_frame(dataset.PixelData, 0, number_of_frames=1)


def _whole(dataset: Dataset) -> Array:
    pixels = pixel_array(dataset, index=0)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)[..., :3]
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels


def _coarse_levels(dataset: Dataset, side: int) -> tuple[Array, int] | None:
    """Plain unsigned greys from JPEG 2000's coarser levels alone, if the stream has enough."""
    frame = _frame(dataset)
    stream = get_parameters(frame)
    grey = dataset.PhotometricInterpretation.startswith("MONOCHROME")
    if not grey or stream["is_signed"] or dataset.PixelRepresentation:
        return None
    spare = int(max(dataset.Rows, dataset.Columns) / (_SHORTFALL * side))
    for levels in range(spare.bit_length() - 1, 0, -1):
        with suppress(OSError), Image.open(BytesIO(frame), formats=["JPEG2000"]) as picture:
            picture.reduce = levels  # type: ignore[assignment, method-assign]
            picture.load()
            pixels = np.asarray(picture)
            # Pillow moves the values up to fill their 8 or 16 bits.
            return pixels >> (8 * pixels.itemsize - int(stream["precision"])), 2**levels
    return None
