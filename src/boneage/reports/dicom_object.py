"""What all our DICOM objects share: a series of their own, in the source's patient and study."""

import re
from typing import Any

from anyascii import anyascii
from highdicom import SOPClass
from pydicom import DataElement, Dataset, Sequence, config
from pydicom.charset import convert_encodings, default_encoding
from pydicom.datadict import dictionary_VR
from pydicom.uid import ExplicitVRLittleEndian
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from boneage.imaging.header import day, text, value
from boneage.reports.content import Document, ReportContent
from boneage.reports.identity import (
    PRODUCT,
    UTF_8,
    Reference,
    exposure,
    is_fileable,
    new_uid,
    software_version,
    time_zone,
)
from boneage.reports.source_text import declares_character_set, verbatim

_TYPE_2 = ("PatientName", "PatientID", "AccessionNumber", "StudyID", "ReferringPhysicianName")
_ISSUERS = ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence")
_ISSUER_PARTS = ("LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType")
_TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d(([0-5]\d|60)(\.\d{1,6})?)?)?", re.ASCII)
_LONG_STRING_BYTES = 64
# Far beyond any name or number, and within what an explicit VR's length can say.
_MOST_COPIED_BYTES = 10_000


def new_object(
    content: ReportContent, sop_class: str, modality: str, series_number: int, kind: str
) -> Dataset:
    """With no content yet. `filed` then gives it the patient."""
    title = f"Revised bone age {kind}" if content.revised else f"Bone age {kind}"
    if content.review:
        title = f"Verified bone age {kind}"
    description = ": ".join(filter(None, (title, exposure(content.source))))
    dataset: Dataset = SOPClass(
        study_instance_uid=content.once(study_uid),
        series_instance_uid=new_uid(),
        series_number=series_number,
        series_description=description[:_LONG_STRING_BYTES],
        sop_instance_uid=new_uid(),
        sop_class_uid=sop_class,
        instance_number=1,
        modality=modality,
        transfer_syntax_uid=ExplicitVRLittleEndian,
        manufacturer=PRODUCT,
        manufacturer_model_name=PRODUCT,
        software_versions=software_version(),
    )
    dataset.InstanceCreationDate = dataset.ContentDate = f"{content.issued:%Y%m%d}"
    dataset.InstanceCreationTime = dataset.ContentTime = f"{content.issued:%H%M%S.%f}"
    # It governs every time in the object (PS3.3 C.12.1.1.8): the study's, and so ours too.
    if time_zone(content.source):
        dataset.TimezoneOffsetFromUTC = f"{content.issued:%z}"
    return dataset


def new_converted_object(
    content: ReportContent, sop_class: str, modality: str, series_number: int, kind: str
) -> Dataset:
    """For a picture or a page."""
    dataset = new_object(content, sop_class, modality, series_number, kind)
    dataset.ConversionType = "WSD"
    # A marker in the radiograph itself may carry a name.
    dataset.BurnedInAnnotation = "YES"
    return dataset


def study_uid(content: ReportContent) -> str:
    """A source that has none still gets results, in a study of their own."""
    uid = Reference.to(content.source).study_uid
    return uid if is_fileable(uid) else new_uid()


def filed(dataset: Dataset, source: Dataset) -> Document:
    """The finished object, under the source's patient and study.

    Bytes that came under no character set must leave under none, or the PACS would read another
    name. Such an object may hold only ASCII of our own.
    """
    declared = declares_character_set(source)
    copied = _copied(source, declared=declared)
    if declared or not _holds_bytes(copied):
        dataset.SpecificCharacterSet = UTF_8
    else:
        _transliterate(dataset)
    dataset.update(_elements(copied))
    for keyword in ("PatientBirthDate", "StudyDate"):
        when = day(source, keyword)
        setattr(dataset, keyword, when.isoformat().replace("-", "") if when else None)
    sex, time = text(source, "PatientSex").upper(), text(source, "StudyTime").replace(":", "")
    dataset.PatientSex = sex if sex in ("M", "F", "O") else None
    dataset.StudyTime = time if _TIME.fullmatch(time) else None
    # Else pydicom would open every sequence, encoded or not, to look for ambiguous VRs.
    encodings = convert_encodings(UTF_8) if "SpecificCharacterSet" in dataset else default_encoding
    dataset.set_original_encoding(False, True, encodings)
    return Document.of(dataset)


def long_string(words: str) -> str:
    """One valid LO value. Validators count bytes, of which UTF-8 may need more than the source."""
    plain = " ".join(words.replace("\\", "/").split())
    return plain.encode()[:_LONG_STRING_BYTES].decode(errors="ignore")


def _copied(source: Dataset, *, declared: bool) -> dict[str, Any]:
    """By keyword: text, bytes, or the same for a sequence's one item."""
    copied: dict[str, Any] = dict.fromkeys(_TYPE_2, "")
    copied |= _present(source, (*_TYPE_2, "IssuerOfPatientID", "StudyDescription"), declared)
    if isinstance(copied.get("StudyDescription"), str):
        copied["StudyDescription"] = long_string(copied["StudyDescription"])
    for keyword in _ISSUERS:
        issuers = value(source, keyword)
        parts = isinstance(issuers, Sequence) and _present(issuers[0], _ISSUER_PARTS, declared)
        if parts:
            copied[keyword] = parts
    return copied


def _present(holder: Dataset, keywords: tuple[str, ...], declared: bool) -> dict[str, str | bytes]:
    found = {keyword: verbatim(holder, keyword, declared=declared) for keyword in keywords}
    # A code string is ASCII under every character set.
    kind = found.get("UniversalEntityIDType", "")
    if isinstance(kind, bytes) or not kind.isascii():
        del found["UniversalEntityIDType"]
    return {keyword: each[:_MOST_COPIED_BYTES] for keyword, each in found.items() if each}


def _holds_bytes(copied: dict[str, Any]) -> bool:
    return any(
        _holds_bytes(each) if isinstance(each, dict) else isinstance(each, bytes)
        for each in copied.values()
    )


def _elements(copied: dict[str, Any]) -> Dataset:
    """Unvalidated: an irregular name or number must still file as the source's does."""
    dataset = Dataset()
    for keyword, each in copied.items():
        held = [_elements(each)] if isinstance(each, dict) else each
        vr = dictionary_VR(keyword)
        dataset.add(DataElement(keyword, vr, held, validation_mode=config.IGNORE))
    return dataset


def _transliterate(dataset: Dataset) -> None:
    for element in dataset.iterall():
        if element.VR in CUSTOMIZABLE_CHARSET_VR and not str(element.value).isascii():
            plain = anyascii(str(element.value))
            if element.VR == "PN":
                plain = next(filter(None, plain.split("=")), "Unknown")
            element.value = plain if element.VR == "UT" else long_string(plain)
