"""What both of our objects take from the source, and what marks them as ours."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.uid import UID, generate_uid

from boneage.imaging.header import day, text, value

PRODUCT = "boneage"
UTF_8 = "ISO_IR 192"

_ALWAYS = ("PatientName", "PatientID", "AccessionNumber", "StudyID", "ReferringPhysicianName")
_ISSUERS = ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence")
_ISSUER_PARTS = ("LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType")
_TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d(([0-5]\d|60)(\.\d{1,6})?)?)?")


@dataclass(frozen=True)
class Reference:
    """Where an object is filed."""

    study_uid: str
    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str

    @classmethod
    def to(cls, header: Dataset) -> "Reference":
        keywords = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
        return cls(*(text(header, keyword) for keyword in keywords))

    @property
    def is_valid(self) -> bool:
        return UID(self.sop_instance_uid).is_valid

    def as_dataset(self) -> Dataset:
        """With a blank patient and study, which highdicom accepts whatever the source holds."""
        header = Dataset()
        for keyword in (*_ALWAYS, "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime"):
            setattr(header, keyword, None)
        header.StudyInstanceUID = self.study_uid
        header.SeriesInstanceUID = self.series_uid
        header.SOPClassUID = self.sop_class_uid
        header.SOPInstanceUID = self.sop_instance_uid
        return header


def new_uid() -> str:
    return generate_uid(prefix=None)


@cache
def software_version() -> str:
    return version(PRODUCT)


def new_series(number: int, kind: str, source: Dataset, *, revised: bool) -> dict[str, Any]:
    """highdicom's arguments for an object of ours that is alone in its series."""
    title = f"{'Revised bone' if revised else 'Bone'} age {kind}"
    return {
        "series_instance_uid": new_uid(),
        "series_number": number,
        "series_description": ": ".join(filter(None, (title, exposure(source))))[:64],
        "sop_instance_uid": new_uid(),
        "instance_number": 1,
        "manufacturer": PRODUCT,
        "manufacturer_model_name": PRODUCT,
        "software_versions": software_version(),
        "specific_character_set": UTF_8,
    }


def is_ours(header: Dataset) -> bool:
    return text(header, "Manufacturer") == text(header, "ManufacturerModelName") == PRODUCT


def copy_identity(source: Dataset, result: Dataset) -> None:
    """Names and numbers go over decoded but unchanged; an invalid sex, date or time goes empty."""
    for keyword in (*_ALWAYS, "IssuerOfPatientID"):
        if (found := _unchanged(source, keyword)) or keyword in _ALWAYS:
            setattr(result, keyword, found)
    # Validators count bytes, of which UTF-8 may need more than the source did.
    if description := text(source, "StudyDescription").encode()[:64].decode(errors="ignore"):
        result.StudyDescription = description
    for keyword in _ISSUERS:
        if issuers := value(source, keyword):
            issuer = Dataset()
            for part in (each for each in _ISSUER_PARTS if text(issuers[0], each)):
                setattr(issuer, part, text(issuers[0], part))
            if issuer:
                setattr(result, keyword, [issuer])
    for keyword in ("PatientBirthDate", "StudyDate"):
        when = day(source, keyword)
        setattr(result, keyword, when.isoformat().replace("-", "") if when else None)
    sex, time = text(source, "PatientSex").upper(), text(source, "StudyTime").replace(":", "")
    result.PatientSex = sex if sex in ("M", "F", "O") else None
    result.StudyTime = time if _TIME.fullmatch(time) else None


def _unchanged(source: Dataset, keyword: str) -> str | bytes:
    """Bytes that break the source's own character set go over as they are, to file alike."""
    raw = source.get_item(keyword) if keyword in source else None
    # On a copy, since decoding an element discards its bytes.
    decoded = text(source[:], keyword)
    if "\N{REPLACEMENT CHARACTER}" in decoded and isinstance(raw, RawDataElement) and raw.value:
        return raw.value
    return decoded


def laterality(header: Dataset) -> str | None:
    """From the header alone: a left hand seen from the other side looks like a right one."""
    side = text(header, "ImageLaterality") or text(header, "Laterality")
    return side if side in ("L", "R") else None


def exposure(header: Dataset) -> str:
    """Tells the source from a repeated exposure in the same study. Empty if the header cannot."""
    numbers = {"series": text(header, "SeriesNumber"), "image": text(header, "InstanceNumber")}
    parts = [f"{name} {each}" for name, each in numbers.items() if re.fullmatch(r"-?\d{1,6}", each)]
    if time := re.match(
        r"(\d\d):?(\d\d):?(\d\d)", text(header, "AcquisitionTime") or text(header, "ContentTime")
    ):
        parts.append(":".join(time.groups()))
    return ", ".join(parts)
