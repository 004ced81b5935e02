"""Read a header tolerantly: a value that is absent, empty or unreadable is simply unknown."""

import re
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from io import BytesIO
from typing import Any

from pydicom import Dataset, Sequence
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.multival import MultiValue

# What pydicom and the decoders under it raise on malformed bytes.
MALFORMED = (
    ArithmeticError,
    AttributeError,
    BytesLengthException,
    EOFError,
    InvalidDicomError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    struct.error,
    zlib.error,
)
# An element in explicit VR can hold no more text than this.
MOST_TEXT_BYTES = 2**16
_MOST_BYTES = 2**20
_LONG_VRS = ("OB", "OW", "SQ", "UT")
_DATE = re.compile(r"(\d{4})[-./]?(\d{2})[-./]?(\d{2})")
# A result cannot be filed in the source's study, or point at the source, without these.
_FILING_UIDS = ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID")


@contextmanager
def quiet() -> Iterator[None]:
    """pydicom warns of each irregular value by quoting it, and the value may be a name."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="(pydicom|highdicom)")
        yield


def value(header: Dataset, keyword: str) -> Any:
    try:
        raw = header.get_item(keyword)
        if isinstance(raw, RawDataElement) and _is_too_long(raw, keyword):
            return None
        element = header[keyword]
        return None if element.is_empty else element.value
    except MALFORMED:
        return None


def _is_too_long(raw: RawDataElement, keyword: str) -> bool:
    """Opening a sequence, or a list of numbers, costs a hundred times its size in memory."""
    if raw.length <= MOST_TEXT_BYTES:
        return False
    if keyword == "PixelData":
        return raw.VR not in (None, "OB", "OW", "OB or OW", "UN")
    return raw.length > _MOST_BYTES or dictionary_VR(keyword) not in _LONG_VRS


def text(header: Dataset, keyword: str) -> str:
    found = value(header, keyword)
    if isinstance(found, MultiValue):
        return "\\".join(map(str, found)).strip()
    return "" if found is None else str(found).strip()


def items(header: Dataset, keyword: str) -> list[Dataset]:
    """Of a sequence. Under a wrong VR it has none."""
    found = value(header, keyword)
    return list(found) if isinstance(found, Sequence) else []


def day(header: Dataset, keyword: str) -> date | None:
    """Also in the dotted form of ACR-NEMA. A date that does not start with its year is unknown."""
    parts = _DATE.fullmatch(text(header, keyword))
    try:
        return date(*map(int, parts.groups())) if parts else None
    except ValueError:
        return None


def why_unfileable(header: Dataset) -> str | None:
    for keyword in _FILING_UIDS:
        if not re.fullmatch(r"[!-\[\]-~]{1,64}", text(header, keyword)):
            return f"{keyword} is missing or malformed"
    return None


def encoded(dataset: Dataset) -> bytes:
    """As a Part 10 file."""
    content = BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()
