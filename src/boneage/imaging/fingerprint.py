"""Know an image again by its pixels, whatever its UIDs and its encoding."""

import hashlib
import zlib
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset, uid

from boneage.imaging.header import text, value
from boneage.imaging.radiograph import Array

_PLAIN = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
_LOSSY = (
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    uid.HTJ2K,
)
_THUMBNAIL_SIDE = 24
_LEAST_CORRELATION = 0.9995


def checksum_of(image: Dataset) -> str:
    """Without decoding: CRCs of the size, the encoding, the pixels and their first half.

    Rows from database revision 0002 lack the last, which makes 64 bits at no cost.
    """
    syntax = image.file_meta.TransferSyntaxUID
    size = f"{text(image, 'Columns')}x{text(image, 'Rows')}".encode()
    found = value(image, "PixelData")
    pixels = memoryview(found if isinstance(found, bytes) else b"")
    half = zlib.crc32(pixels[: len(pixels) // 2])
    whole = zlib.crc32(pixels[len(pixels) // 2 :], half)
    encoding = 0 if syntax in _PLAIN else zlib.crc32(str(syntax).encode())
    return f"{zlib.crc32(size):x} {encoding:x} {whole:x} {half:x}"


def forms_of(checksum: str) -> list[str]:
    """Each way in which the same pixels may have been recorded."""
    return [checksum, " ".join(checksum.split()[:3])]


def same_size(checksum: str, other: str) -> bool:
    return checksum.split()[:1] == other.split()[:1]


def is_lossy(image: Dataset) -> bool:
    syntax = image.file_meta.TransferSyntaxUID
    return syntax in _LOSSY or text(image, "LossyImageCompression") == "01"


@dataclass(frozen=True)
class Fingerprint:
    """Lossless encodings share a digest. A lossy one has only a like thumbnail."""

    digest: str
    thumbnail: bytes

    @classmethod
    def of(cls, stored: Array) -> Fingerprint:
        import cv2

        digest = hashlib.sha256(repr(stored.shape).encode())
        digest.update(np.ascontiguousarray(stored).data)
        step = max(1, min(stored.shape) // (16 * _THUMBNAIL_SIDE))
        sample = stored[::step, ::step].astype(np.float32)
        small = cv2.resize(sample, (_THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        greys = cv2.normalize(small, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        return cls(digest.hexdigest(), greys.tobytes())


def look_alike(thumbnail: bytes, other: bytes) -> bool:
    greys = [np.frombuffer(each, np.uint8) for each in (thumbnail, other)]
    return all(map(np.ptp, greys)) and bool(np.min(np.corrcoef(greys)) > _LEAST_CORRELATION)
