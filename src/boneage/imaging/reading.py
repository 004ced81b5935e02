"""Open a DICOM, PNG or JPEG file, and say plainly when it is broken."""

import errno
import os
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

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

from boneage.errors import InputError
from boneage.imaging.header import MALFORMED, quiet
from boneage.imaging.radiograph import MAX_PIXELS, Radiograph

MAX_FILE_BYTES = 512 * 2**20
_MOST_ELEMENTS = 50_000
_MOST_NESTING = 32
_TOO_DEEP = f"sequences are nested past the limit of {_MOST_NESTING} levels"
_PICTURE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")
_UNDEFINED_LENGTH = 0xFFFFFFFF


def read_file(path: Path) -> Dataset | Radiograph:
    with _opened(path) as file:
        return read_stream(file)


def read_stream(file: BinaryIO) -> Dataset | Radiograph:
    """A DICOM dataset, or a picture's greys. The content decides which, never the name."""
    start = _start(file)
    if start.startswith(_PICTURE_SIGNATURES) and start[128:] != b"DICM":
        return _read_picture(file)
    return _read_dicom(file)


def read_bytes(path: Path) -> bytes:
    with _opened(path) as file:
        return file.read()


def read_dicom(content: bytes | Path) -> Dataset:
    """A path is a file of our own. Its pixels are read straight into the dataset."""
    with BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
        return _read_dicom(file)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"the file is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
        if not path.is_file():
            raise InputError(
                "this is a folder with no files" if path.is_dir() else "this is no file"
            )
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"the file cannot be read: {error.strerror}") from error


def _start(file: BinaryIO) -> bytes:
    """As far as the mark of DICOM."""
    start = file.read(132)
    file.seek(0)
    return start


def _read_dicom(file: BinaryIO) -> Dataset:
    """Old equipment leaves out the preamble and the file meta header; such a file is read too."""
    if not (start := _start(file)):
        raise InputError("the file is empty")
    if start[128:] != b"DICM" and start[:2] not in (b"\x02\0", b"\x08\0", b"\0\x08"):
        raise InputError("the file is not DICOM")
    try:
        with quiet():
            metered = _Metered(_inflated(file))
            dataset = pydicom.dcmread(metered, force=True)
            _check_whole(dataset, metered.size)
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
        if isinstance(error, OSError) and error.errno == errno.EIO:
            raise
        # The exception's text may quote the header.
        raise InputError(
            f"the DICOM file is truncated or damaged ({type(error).__name__})"
        ) from None
    return dataset


class _Metered(BytesIO):
    """Each element takes a read or two, and a hundred times its least size in memory.

    This only passes reads on to the file. pydicom takes a BytesIO without asking for its name.
    """

    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        self._file, self._reads = file, 0
        self.size = file.seek(0, os.SEEK_END)
        file.seek(0)

    def read(self, size: int | None = -1, /) -> bytes:
        self._reads += 1
        if self._reads > 2 * _MOST_ELEMENTS:
            raise _TooManyError
        # A file sets aside as much as it is asked for, and a header may claim 4 GiB.
        return self._file.read(-1 if size is None else min(size, self.size))

    def seek(self, offset: int, whence: int = 0, /) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()


class _TooManyError(BaseException):
    """No Exception, since pydicom takes any of those within a sequence for the file's end."""


def _inflated(file: BinaryIO) -> BinaryIO:
    """A deflated file as its bare dataset. pydicom would inflate it without any limit."""
    stream = _Metered(file)
    stream.seek(132 if _start(file)[128:] == b"DICM" else 0)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") != DeflatedExplicitVRLittleEndian:
        return file
    plain = zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(), MAX_FILE_BYTES + 1)
    if len(plain) > MAX_FILE_BYTES:
        raise InputError(f"the file unpacks to over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    if plain[:2] != b"\x08\0" or plain[128:132] == b"DICM":
        raise InvalidDicomError
    return BytesIO(plain)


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


def _read_picture(file: BinaryIO) -> Radiograph:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(file, formats=("PNG", "JPEG"))
        if picture.width * picture.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        # Boxes refer to the picture as a viewer shows it.
        ImageOps.exif_transpose(picture, in_place=True)
        grey = picture if picture.mode in ("L", "I", "I;16") else picture.convert("L")
        return Radiograph(np.asarray(grey))
    except Image.DecompressionBombError:
        raise InputError(f"the picture is over the limit of {MAX_PIXELS:,} pixels") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"the picture is truncated or damaged: {error}") from error
