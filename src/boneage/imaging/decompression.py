"""A compressed frame to its samples, by imagecodecs, with no conversion of colour."""

import struct
import zlib
from dataclasses import replace
from functools import partial
from itertools import pairwise

import imagecodecs
import numpy as np

from boneage.errors import NotAssessableError
from boneage.imaging import code_streams
from boneage.imaging.code_streams import CUT_SHORT, DAMAGED, Frame, JpegFrame
from boneage.imaging.limits import MAX_PIXELS, why_too_large
from boneage.imaging.radiograph import Array

# OpenJPEG holds each sample in four bytes, beside the two of the result.
MOST_JPEG_2000_SAMPLES = MAX_PIXELS // 2
_JPEG_2000_THREADS = 4
_RLE_HEADER = struct.Struct("<16I")
# An encoder may pad a segment to an even length before packing it, or each of its rows.
_RLE_SLACK = 2**16


def check_size(frame: Frame, most_samples: int = MAX_PIXELS) -> None:
    if frame.samples not in (1, 3):
        raise NotAssessableError(f"the image has {frame.samples} samples to a pixel, not 1 or 3")
    if not 0 < frame.bits <= 16:
        raise NotAssessableError(f"the image has {frame.bits} bits to a sample, not 1 to 16")
    if reason := why_too_large(frame.columns, frame.rows, most_samples // frame.samples):
        raise NotAssessableError(reason)


def jpeg(stream: bytes, stated: Frame) -> tuple[Array, int]:
    """The samples of any JPEG or JPEG-LS, and how many of their bits count."""
    if not stream.startswith(code_streams.JPEG_START):
        raise NotAssessableError(DAMAGED)
    frame = code_streams.jpeg_frame(stream)
    _check_against(frame, stated, MAX_PIXELS)
    if frame.is_jpeg_ls:
        return _samples_last(imagecodecs.jpegls_decode(stream)), frame.bits
    # A lossless encoder may have kept the unused high bits, where a lossy one overshoots into them.
    bits = min(frame.bits, stated.bits) if frame.is_lossless else frame.bits
    return _whole_jpeg(stream, frame), bits


def jpeg_2000(stream: bytes, stated: Frame) -> tuple[Array, int]:
    """HTJ2K too: OpenJPEG notices when that is cut short, and OpenJPH does not."""
    frame = code_streams.jpeg_2000_frame(stream)
    _check_against(frame, stated, MOST_JPEG_2000_SAMPLES)
    # Without any JP2 box, whose palette could multiply the samples.
    bare = stream[stream.index(code_streams.JPEG_2000_START) :]
    return imagecodecs.jpeg2k_decode(bare, numthreads=_JPEG_2000_THREADS), frame.bits


def rle(stream: bytes, stated: Frame) -> tuple[Array, int]:
    """Each segment holds one byte of one sample, the most significant first (PS3.5 annex G)."""
    count, *offsets = _RLE_HEADER.unpack_from(stream)
    width, odd = divmod(count, stated.samples)
    if odd or width not in (1, 2):
        raise NotAssessableError(DAMAGED)
    check_size(replace(stated, bits=8 * width))
    size = stated.rows * stated.columns
    samples = np.empty((size, stated.samples, width), np.uint8)
    plane = bytearray(size + _RLE_SLACK)
    for number, (start, end) in enumerate(pairwise([*offsets[:count], len(stream)])):
        if len(imagecodecs.packbits_decode(stream[start:end], out=plane)) < size:
            raise NotAssessableError(CUT_SHORT)
        sample, byte = divmod(number, width)
        samples[:, sample, width - 1 - byte] = np.frombuffer(plane, np.uint8, size)
    pixels = samples.view(f"<u{width}").reshape(stated.rows, stated.columns, -1)
    return pixels[..., 0] if stated.samples == 1 else pixels, stated.bits


def _check_against(frame: Frame, stated: Frame, most_samples: int) -> None:
    if (frame.columns, frame.rows) != (stated.columns, stated.rows):
        raise NotAssessableError("the compressed image is not of the size that the header states")
    check_size(frame, most_samples)


def _whole_jpeg(stream: bytes, frame: JpegFrame) -> Array:
    # Naming the same colour space on both sides turns libjpeg's conversion off.
    space = "RGB" if frame.samples == 3 else None
    decode = partial(imagecodecs.jpeg8_decode, colorspace=space, outcolorspace=space)
    if frame.is_progressive:
        check_size(frame, MAX_PIXELS // 2)
    pixels: Array = decode(stream)
    ends_in_mid_grey = np.any(pixels[-1, -1] == 2 ** (frame.bits - 1))
    if ends_in_mid_grey or frame.is_progressive:
        checksum = zlib.crc32(pixels.data)
        decode(code_streams.with_noise_at_the_end(stream, frame), out=pixels)
        if zlib.crc32(pixels.data) != checksum:
            raise NotAssessableError(CUT_SHORT)
    return pixels


def _samples_last(pixels: Array) -> Array:
    """JPEG-LS may keep colour in planes."""
    return np.moveaxis(pixels, 0, -1) if pixels.ndim == 3 and pixels.shape[2] != 3 else pixels
