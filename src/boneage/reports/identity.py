"""Where an object is filed, what marks it as ours, and what a header says of the exposure."""

import re
from dataclasses import astuple, dataclass
from datetime import timedelta, timezone
from functools import cache
from importlib.metadata import version

from pydicom import Dataset, config
from pydicom.uid import UID, generate_uid

from boneage.imaging.header import text

PRODUCT = "boneage"
UTF_8 = "ISO_IR 192"

_NUMBER = re.compile(r"-?[0-9]{1,6}")
_TIME = re.compile(r"([0-9]{2}):?([0-9]{2}):?([0-9]{2})")
_OFFSET = re.compile(r"([+-])(0[0-9]|1[0-4]):?([0-5][0-9])")


@dataclass(frozen=True)
class Reference:
    """Where an object is filed."""

    study_uid: str
    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str

    @classmethod
    def to(cls, header: Dataset) -> Reference:
        keywords = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
        return cls(*(text(header, keyword) for keyword in keywords))

    @property
    def is_complete(self) -> bool:
        return all(map(is_fileable, astuple(self)))

    @property
    def is_valid_image(self) -> bool:
        """Whether a strict reader would accept it as a reference to an image."""
        instance = UID(self.sop_instance_uid, config.IGNORE)
        sop_class = UID(self.sop_class_uid, config.IGNORE)
        is_image = "Image Storage" in sop_class.name and not sop_class.is_retired
        return instance.is_valid and is_image and is_fileable(self.series_uid)


def is_fileable(uid: str) -> bool:
    """One value that can be copied, though it may be no valid UID."""
    return bool(re.fullmatch(r"[!-\[\]-~]{1,64}", uid))


def new_uid() -> str:
    return generate_uid(prefix=None)


@cache
def software_version() -> str:
    return version(PRODUCT)


def is_ours(header: Dataset) -> bool:
    return text(header, "Manufacturer") == text(header, "ManufacturerModelName") == PRODUCT


def time_zone(header: Dataset) -> timezone | None:
    found = _OFFSET.fullmatch(text(header, "TimezoneOffsetFromUTC"))
    if found is None:
        return None
    offset = timedelta(hours=int(found[2]), minutes=int(found[3]))
    return timezone(-offset if found[1] == "-" else offset)


def exposure(header: Dataset) -> str:
    """Tells the source from a repeated exposure in the same study. Empty if the header cannot."""
    numbers = {"series": text(header, "SeriesNumber"), "image": text(header, "InstanceNumber")}
    parts = [f"{name} {each}" for name, each in numbers.items() if _NUMBER.fullmatch(each)]
    if time := _TIME.match(text(header, "AcquisitionTime") or text(header, "ContentTime")):
        parts.append(":".join(time.groups()))
    return ", ".join(parts)
