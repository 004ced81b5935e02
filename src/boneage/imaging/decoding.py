"""A DICOM image's stored values."""

from collections.abc import Callable
from functools import partial
from io import BytesIO

import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_fragments
from pydicom.pixels.utils import pixel_array

from boneage.errors import NotAssessableError
from boneage.imaging import colour, decompression
from boneage.imaging.code_streams import CUT_SHORT, Frame
from boneage.imaging.header import MALFORMED, quiet, text, value
from boneage.imaging.limits import MAX_COMPRESSED_BYTES
from boneage.imaging.radiograph import Array

_DECOMPRESSORS: dict[str, Callable[[bytes, Frame], tuple[Array, int]]] = {
    uid.JPEGBaseline8Bit: decompression.jpeg,
    uid.JPEGExtended12Bit: decompression.jpeg,
    uid.JPEGLossless: decompression.jpeg,
    uid.JPEGLosslessSV1: decompression.jpeg,
    uid.JPEGLSLossless: decompression.jpeg,
    uid.JPEGLSNearLossless: decompression.jpeg,
    uid.JPEG2000Lossless: decompression.jpeg_2000,
    uid.JPEG2000: decompression.jpeg_2000,
    uid.HTJ2KLossless: decompression.jpeg_2000,
    uid.HTJ2KLosslessRPCL: decompression.jpeg_2000,
    uid.HTJ2K: decompression.jpeg_2000,
    uid.RLELossless: decompression.rle,
}


def stored_values(dataset: Dataset) -> Array:
    """One value for each pixel, at full size. Every lossless encoding gives the same."""
    with quiet():
        content = value(dataset, "PixelData")
        if not isinstance(content, bytes | bytearray):
            raise NotAssessableError("the object holds no pixel data")
        stated = _stated_frame(dataset)
        syntax = text(getattr(dataset, "file_meta", Dataset()), "TransferSyntaxUID")
        if syntax in uid.UncompressedTransferSyntaxes:
            pixels, bits = _uncompressed(dataset, stated), stated.bits
        else:
            pixels, bits = _decompressed(bytes(content), syntax, stated)
        pixels = _as_stored(pixels, bits, dataset)
        if pixels.ndim == 3:
            return colour.greys_of(pixels)
        if text(dataset, "PhotometricInterpretation") == "PALETTE COLOR":
            return colour.through_palette(pixels, dataset)
        return pixels


def _stated_frame(header: Dataset) -> Frame:
    if text(header, "NumberOfFrames") and _number(header, "NumberOfFrames", least=0) > 1:
        raise NotAssessableError("the image has several frames, and a radiograph has one")
    allocated = _number(header, "BitsAllocated")
    if allocated > 16:
        raise NotAssessableError("the image has more than 16 bits to a pixel")
    frame = Frame(
        columns=_number(header, "Columns"),
        rows=_number(header, "Rows"),
        samples=_number(header, "SamplesPerPixel"),
        bits=min(_number(header, "BitsStored"), allocated),
    )
    decompression.check_size(frame)
    return frame


def _number(header: Dataset, keyword: str, least: int = 1) -> int:
    number = value(header, keyword)
    if not isinstance(number, int) or number < least:
        raise NotAssessableError(f"the pixels cannot be decoded: {keyword} is missing or malformed")
    return int(number)


def _uncompressed(dataset: Dataset, stated: Frame) -> Array:
    allocated, label = dataset.BitsAllocated, "MONOCHROME2" if stated.samples == 1 else "RGB"
    if allocated not in (8, 16):
        raise NotAssessableError(f"the pixels cannot be decoded: BitsAllocated is {allocated}")
    plane, found = stated.rows * stated.columns * allocated // 8, len(dataset.PixelData)
    if found < plane * stated.samples:
        if text(dataset, "PhotometricInterpretation") != "YBR_FULL_422" or found < plane * 2:
            raise NotAssessableError("the pixels cannot be decoded: the pixel data is cut short")
        label = "YBR_FULL_422"
    # Only the layout is asked of pydicom, so it is told no more of the header than that.
    layout = Dataset()
    layout.file_meta = dataset.file_meta
    layout.add(dataset["PixelData"])
    read = partial(
        pixel_array,
        layout,
        raw=True,
        view_only=True,
        correct_unused_bits=False,
        allow_excess_frames=False,
        rows=stated.rows,
        columns=stated.columns,
        samples_per_pixel=stated.samples,
        bits_allocated=allocated,
        bits_stored=allocated,
        pixel_representation=0,
        photometric_interpretation=label,
    )
    in_planes = value(dataset, "PlanarConfiguration") == 1
    try:
        pixels = read(planar_configuration=int(in_planes))
        if label != "RGB" or colour.is_grey(pixels):
            return pixels
        otherwise = read(planar_configuration=int(not in_planes))
    except MALFORMED:
        raise NotAssessableError(
            "the pixels cannot be decoded: they are not laid out as the header states"
        ) from None
    return otherwise if colour.is_grey(otherwise) else pixels


def _decompressed(content: bytes, syntax: str, stated: Frame) -> tuple[Array, int]:
    name = uid.UID(syntax).name if syntax in uid.AllTransferSyntaxes else "missing or unknown"
    if syntax not in _DECOMPRESSORS:
        raise NotAssessableError(
            f"the pixels cannot be decoded: their transfer syntax is {name}; "
            "export the image uncompressed"
        )
    if len(content) > MAX_COMPRESSED_BYTES:
        limit = MAX_COMPRESSED_BYTES // 2**20
        raise NotAssessableError(f"the compressed image is over the limit of {limit} MiB")
    try:
        pixels, bits = _DECOMPRESSORS[syntax](_only_frame(content), stated)
    except NotAssessableError as error:
        raise NotAssessableError(f"{error} ({name})") from None
    except MALFORMED:
        raise NotAssessableError(f"{CUT_SHORT} or damaged ({name})") from None
    return pixels, min(bits, stated.bits) if syntax == uid.JPEGLSLossless else bits


def _only_frame(content: bytes) -> bytes:
    """All the fragments. The offset table is passed over, since one frame needs none."""
    fragments = BytesIO(content)
    fragments.seek(8 + int.from_bytes(content[4:8], "little"))
    frame = BytesIO()
    frame.writelines(generate_fragments(fragments))
    return frame.getvalue()


def _as_stored(pixels: Array, bits: int, header: Dataset) -> Array:
    """Without the unused high bits, in the header's type. OpenCV cannot average signed bytes."""
    kind = "i" if value(header, "PixelRepresentation") == 1 else "u"
    size = 2 if kind == "i" or header.BitsAllocated > 8 else pixels.itemsize
    pixels = pixels.astype(f"{kind}{size}", order="C", copy=False)
    if kind == "u" and int(pixels.max()) < 2**bits:
        return pixels
    pixels = np.require(pixels, requirements=["OWNDATA", "WRITEABLE"])
    unused = 8 * size - bits
    pixels <<= unused
    pixels >>= unused
    return pixels
