"""Open a DICOM, PNG or JPEG file, and say plainly when it is broken."""

import warnings
import zlib
from io import BytesIO
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image, ImageOps
from pydicom import Dataset
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.errors import InvalidDicomError
from pydicom.filereader import read_dataset
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    ExplicitVRBigEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
)

from boneage.clinical.errors import InputError
from boneage.dicom_node.header import MALFORMED, quiet
from boneage.dicom_node.pixels import MAX_PIXELS, Greys

MAX_FILE_BYTES = 512 * 2**20
_MOST_ELEMENTS = 50_000
_MOST_NESTING = 32
_TOO_DEEP = f"sequences are nested past the limit of {_MOST_NESTING} levels"
_PICTURE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")
_UNDEFINED_LENGTH = 0xFFFFFFFF


def read_file(path: Path) -> Dataset | Greys:
    return read_content(read_bytes(path))


def read_content(content: bytes) -> Dataset | Greys:
    """A DICOM dataset, or a picture's greys. The content decides which, never the name."""
    if content.startswith(_PICTURE_SIGNATURES) and content[128:132] != b"DICM":
        return _read_picture(BytesIO(content))
    return read_dicom(content)


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"the file is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
        if not path.is_file():
            raise InputError(
                "this is a folder with no files" if path.is_dir() else "this is no file"
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"the file cannot be read: {error.strerror}") from error


def read_dicom(content: bytes) -> Dataset:
    """Old equipment leaves out the preamble and the file meta header; such a file is read too."""
    if not content:
        raise InputError("the file is empty")
    if content[128:132] != b"DICM" and content[:2] not in (b"\x02\0", b"\x08\0", b"\0\x08"):
        raise InputError("the file is not DICOM")
    try:
        with quiet():
            content = _inflated(content)
            dataset = pydicom.dcmread(_Metered(content), force=True)
            _check_whole(dataset, len(content))
            _check_nesting(dataset, _MOST_NESTING)
            if not dataset.file_meta.get("TransferSyntaxUID"):
                implicit, little = dataset.original_encoding
                explicit = ExplicitVRLittleEndian if little else ExplicitVRBigEndian
                dataset.file_meta.TransferSyntaxUID = (
                    ImplicitVRLittleEndian if implicit else explicit
                )
    except _TooManyError:
        raise InputError(f"the header is over the limit of {_MOST_ELEMENTS:,} elements") from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except MALFORMED as error:
        # The exception's text may quote the header.
        raise InputError(
            f"the DICOM file is truncated or damaged ({type(error).__name__})"
        ) from None
    return dataset


class _Metered(BytesIO):
    """Each element takes a read or two, and a hundred times its least size in memory."""

    reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self.reads += 1
        if self.reads > 2 * _MOST_ELEMENTS:
            raise _TooManyError
        return super().read(size)


class _TooManyError(BaseException):
    """No Exception, since pydicom takes any of those within a sequence for the file's end."""


def _inflated(content: bytes) -> bytes:
    """A deflated file as its bare dataset. pydicom would inflate it without any limit."""
    stream = _Metered(content)
    stream.seek(132 if content[128:132] == b"DICM" else 0)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") != DeflatedExplicitVRLittleEndian:
        return content
    plain = zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(), MAX_FILE_BYTES + 1)
    if len(plain) > MAX_FILE_BYTES:
        raise InputError(f"the file unpacks to over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    if plain[:2] != b"\x08\0" or plain[128:132] == b"DICM":
        raise InvalidDicomError
    return plain


def _check_nesting(dataset: Dataset, room: int) -> None:
    """Of the sequences that parsing had to open. One with a stated length stays mere bytes."""
    if room < 0:
        raise InputError(_TOO_DEEP)
    for element in dataset.values():
        if isinstance(element, DataElement) and element.VR == "SQ":
            for item in element.value:
                _check_nesting(item, room - 1)


def _check_whole(dataset: Dataset, size: int) -> None:
    """pydicom returns what it could read of a truncated file without complaint."""
    if not dataset:
        raise InputError("the DICOM file is truncated: it ends before its data")
    last = dataset.get_item(max(dataset.keys()), keep_deferred=True)
    if isinstance(last, RawDataElement) and last.length != _UNDEFINED_LENGTH:
        cut_inside = len(last.value or b"") < last.length
        cut_after = "PixelData" not in dataset and last.value_tell + last.length < size
        if (cut_inside and last.tag <= 0x7FE00010) or cut_after:
            raise InputError(f"the DICOM file is truncated: it ends near element {last.tag}")
    if "SOPClassUID" not in dataset and "PixelData" not in dataset:
        raise InputError("the DICOM file is truncated, or is no image: it has no SOP Class UID")


def _read_picture(file: BytesIO) -> Greys:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(file, formats=("PNG", "JPEG"))
        if picture.width * picture.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        # Boxes refer to the picture as a viewer shows it.
        ImageOps.exif_transpose(picture, in_place=True)
        grey = picture if picture.mode in ("L", "I", "I;16") else picture.convert("L")
        return Greys(np.asarray(grey))
    except Image.DecompressionBombError:
        raise InputError(f"the picture is over the limit of {MAX_PIXELS:,} pixels") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"the picture is truncated or damaged: {error}") from error
