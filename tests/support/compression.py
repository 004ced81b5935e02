"""One image in each of DICOM's compressed forms, and as a picture."""

import struct
from functools import partial
from io import BytesIO

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from support.images import hand


def rle(pixels):
    rows = pixels.astype(pixels.dtype.newbyteorder(">")).view(np.uint8)
    planes = rows.reshape(pixels.shape[0] * pixels.shape[1], -1).T
    segments = [bytes(imagecodecs.packbits_encode(plane.tobytes())) for plane in planes]
    segments = [each + bytes(len(each) % 2) for each in segments]
    offsets = np.cumsum([64, *map(len, segments[:-1])]).tolist()
    header = struct.pack("<16I", len(segments), *offsets, *[0] * (15 - len(segments)))
    return header + b"".join(segments)


def jpeg(pixels, bits=12, **options):
    bits = min(bits, 8 * pixels.itemsize)
    return imagecodecs.jpeg8_encode(pixels, 97, bitspersample=bits, **options)


lossless_jpeg = partial(jpeg, lossless=True, bits=16)
LOSSLESS = {
    uid.JPEGLosslessSV1: partial(lossless_jpeg, predictor=1),
    uid.JPEGLossless: partial(lossless_jpeg, predictor=6),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True),
    uid.HTJ2KLossless: partial(imagecodecs.htj2k_encode, reversible=True),
    uid.HTJ2KLosslessRPCL: partial(imagecodecs.htj2k_encode, reversible=True, tile=(64, 64)),
    uid.RLELossless: rle,
}
LOSSY = {
    uid.JPEGExtended12Bit: jpeg,
    uid.JPEGLSNearLossless: partial(imagecodecs.jpegls_encode, level=2),
    uid.JPEG2000: partial(imagecodecs.jpeg2k_encode, level=95, codecformat="jp2"),
    uid.HTJ2K: partial(imagecodecs.htj2k_encode, level=0.0001),
}
ENCODERS = LOSSLESS | LOSSY


def uncompressed(pixels, label="MONOCHROME2", bits=None):
    """With these very values, where `hand` would stretch them."""
    image = hand(np.ones((2, 2)))
    image.set_pixel_data(pixels, label, bits or 8 * pixels.itemsize, generate_instance_uid=False)
    return image


def with_stream(image, syntax, stream, fragments=1):
    image.PixelData = encapsulate([bytes(stream)], fragments)
    image["PixelData"].VR, image.file_meta.TransferSyntaxUID = "OB", syntax
    return image


def transcoded(image, syntax):
    return with_stream(image, syntax, ENCODERS[syntax](image.pixel_array))


def compressed(pixels, syntax, label="MONOCHROME2", bits=None):
    """JPEG knows no sign, so it is given the bit patterns."""
    has_sign = syntax in uid.JPEG2000TransferSyntaxes
    stream = ENCODERS[syntax](pixels if has_sign else pixels.view(f"u{pixels.itemsize}"))
    return with_stream(uncompressed(pixels, label, bits), syntax, stream, fragments=3)


def picture(pixels, kind, mode=None, **options):
    image, content = Image.fromarray(pixels), BytesIO()
    (image.convert(mode) if mode else image).save(content, kind, **options)
    return content.getvalue()
