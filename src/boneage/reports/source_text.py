"""Names and numbers from the source's header, with no guess at what their bytes mean."""

import re
from contextlib import suppress

from pydicom import Dataset
from pydicom.charset import convert_encodings, default_encoding
from pydicom.dataelem import RawDataElement
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from boneage.imaging.header import MALFORMED, text, value

UNKNOWN_LETTER = "\N{REPLACEMENT CHARACTER}"

# An escape begins a run of another character set, written in seven bits.
_BEYOND_ASCII = re.compile(rb"[\x1b\x80-\xff]")
_ESCAPED_RUN = re.compile(rb"\x1b(?!\(B).*?(?:\x1b\(B|\Z)", re.DOTALL)


def declares_character_set(source: Dataset) -> bool:
    """One that goes beyond ASCII, and that we know."""
    with suppress(*MALFORMED):
        return set(convert_encodings(value(source, "SpecificCharacterSet"))) != {default_encoding}
    return False


def verbatim(holder: Dataset, keyword: str, *, declared: bool) -> str | bytes:
    """Decoded text; or the bytes, if no character set is `declared` for them or they break it."""
    stored = _stored_bytes(holder, keyword)
    if not declared and _BEYOND_ASCII.search(stored):
        return stored
    decoded = text(_alone(holder, keyword), keyword)
    if stored.strip(b" \0") and (not decoded or UNKNOWN_LETTER in decoded):
        return stored
    return decoded


def printable(source: Dataset, keyword: str) -> str:
    """For a person to read. A byte whose letter cannot be known shows as unknown."""
    found = verbatim(source, keyword, declared=declares_character_set(source))
    if isinstance(found, str):
        return found
    if declares_character_set(source):
        return text(_alone(source, keyword), keyword)
    return _ESCAPED_RUN.sub(b"\xff", found).decode("ascii", "replace").strip(" \0")


def _alone(holder: Dataset, keyword: str) -> Dataset:
    """A copy to decode, since decoding an element discards its bytes."""
    with suppress(*MALFORMED):
        return holder[Tag(keyword) : Tag(keyword) + 1]
    return Dataset()


def _stored_bytes(holder: Dataset, keyword: str) -> bytes:
    with suppress(*MALFORMED):
        element = holder.get_item(keyword)
        if isinstance(element, RawDataElement):
            return element.value or b""
        # Without a character set pydicom has read a letter for each byte, which can be undone.
        parts = element.value if isinstance(element.value, MultiValue) else [element.value]
        return "\\".join(str(part) for part in parts if part is not None).encode(default_encoding)
    return b""
