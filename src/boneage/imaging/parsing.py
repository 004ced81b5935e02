"""Parse a DICOM file within limits, and say plainly when it is broken."""

import errno
import os
import re
import zlib
from io import BytesIO
from typing import BinaryIO, cast

import pydicom
from pydicom import Dataset, FileMetaDataset
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.filereader import read_dataset
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    ExplicitVRBigEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
)

from boneage.errors import InputError
from boneage.imaging.header import MALFORMED, MOST_TEXT_BYTES, quiet, text
from boneage.imaging.limits import check_file_size

# The preamble and the mark after it.
START_BYTES = 132
_MOST_ELEMENTS = 50_000
_MOST_NESTING = 32
_TOO_DEEP = f"sequences are nested past the limit of {_MOST_NESTING} levels"
_DAMAGED = "the DICOM file is truncated or damaged"
_UNDEFINED_LENGTH = 0xFFFFFFFF
_PIECE_BYTES = 2**14
# pydicom splits these into values as it parses: the character set, in either byte order, and the
# file meta header.
_ALWAYS_CONVERTED = re.compile(rb"\x08\0\x05\0|\0\x08\0\x05|\x02\0.\0", re.DOTALL)


def looks_like_dicom(start: bytes) -> bool:
    """Old equipment leaves out the preamble, and the file meta header too."""
    return start[128:] == b"DICM" or start[:2] in (b"\x02\0", b"\x08\0", b"\0\x08")


def parse(file: BinaryIO) -> Dataset:
    reader = _LimitedReader(file)
    try:
        with quiet():
            dataset = _dataset(reader)
            _check_whole(dataset, reader.size)
            _check_nesting(dataset, _MOST_NESTING)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except MALFORMED as error:
        if isinstance(error, OSError) and error.errno == errno.EIO:
            raise
        # Within a sequence, pydicom puts an error of its own in the place of the reader's.
        reader.check_count()
        raise InputError(_DAMAGED) from None
    return dataset


class _LimitedReader:
    """The read, seek and tell that `dcmread` asks of a buffer.

    Each element takes a read or two, and a hundred times its least size in memory.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._reads = 0
        self.go_on_with(file)

    def go_on_with(self, file: BinaryIO) -> None:
        self._file, self.size = file, file.seek(0, os.SEEK_END)
        file.seek(0)

    def check_count(self) -> None:
        if self._reads > 2 * _MOST_ELEMENTS:
            raise InputError(f"the header is over the limit of {_MOST_ELEMENTS:,} elements")

    def read(self, size: int = -1, /) -> bytes:
        self._reads += 1
        self.check_count()
        # Only to inflate it does pydicom ask for all the rest, and it would do so without a limit.
        if size < 0 or self._is_at_long_converted_text(size):
            raise InputError(_DAMAGED)
        # A file sets aside as much as it is asked for, and a header may claim 4 GiB.
        return self._file.read(min(size, self.size))

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def _is_at_long_converted_text(self, size: int) -> bool:
        """pydicom reads a value at once, or if it has no stated length, four bytes of it first."""
        if size != 4 and size <= MOST_TEXT_BYTES:
            return False
        length = min(12, self.tell())
        self.seek(-length, os.SEEK_CUR)
        before = self._file.read(length)
        # The tag stands twelve bytes before a long value, or eight if it has no VR.
        element = before if before[-8:-6].isalpha() else before[-8:]
        is_long = size > MOST_TEXT_BYTES or element.endswith(b"\xff" * 4)
        return is_long and bool(_ALWAYS_CONVERTED.match(element))


def _dataset(reader: _LimitedReader) -> Dataset:
    file = cast(BinaryIO, reader)
    if file.read(START_BYTES)[128:] != b"DICM":
        file.seek(0)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if text(meta, "TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
        reader.go_on_with(_inflated(file))
        dataset = read_dataset(file, is_implicit_VR=False, is_little_endian=True)
        dataset.file_meta = FileMetaDataset(meta)
        del dataset.file_meta.TransferSyntaxUID
    else:
        file.seek(0)
        dataset = whole = pydicom.dcmread(file, force=True)
        whole.buffer = None
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little = dataset.original_encoding
        explicit = ExplicitVRLittleEndian if little else ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else explicit
    return dataset


def _inflated(file: BinaryIO) -> BytesIO:
    plain, inflater = BytesIO(), zlib.decompressobj(-zlib.MAX_WBITS)
    while not inflater.eof:
        piece = file.read(_PIECE_BYTES)
        if not piece:
            raise InputError("the DICOM file is truncated: it ends within its deflated data")
        plain.write(inflater.decompress(piece))
        check_file_size(plain.tell(), "unpacks to")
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
    if not any(each in dataset for each in ("SOPClassUID", "PixelData", "DirectoryRecordSequence")):
        raise InputError("the DICOM file is truncated, or is no image: it has no SOP Class UID")
