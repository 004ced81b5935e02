"""The result as an HL7 v2.5.1 ORU^R01 message, after IHE's Send Imaging Result (RAD-128)."""

import secrets
import uuid
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hl7apy.core import Message, Segment
from pydicom import Dataset
from pydicom.sr.coding import Code

from boneage.clinical import wording
from boneage.clinical.assessment import Assessment
from boneage.imaging.header import day, items, text
from boneage.reports import codes
from boneage.reports.content import Document, ReportContent
from boneage.reports.figures import further_figures
from boneage.reports.formats import Formats
from boneage.reports.identity import PRODUCT
from boneage.reports.source_text import printable

_VERSION = "2.5.1"
_STUDY = Code("113014", "DCM", "DICOM Study")
_REPORT = Code("18748-4", "LN", "Diagnostic Imaging Report")
_FLAGS = {"normal": "N", "delayed": "L", "advanced": "H"}
_IDENTITY = (
    "PatientID",
    "IssuerOfPatientID",
    "AccessionNumber",
    "SOPInstanceUID",
)
_ESCAPES = str.maketrans({"\\": "\\E\\", "|": "\\F\\", "^": "\\S\\", "&": "\\T\\", "~": "\\R\\"})
_TIME = "%Y%m%d%H%M%S%z"


@dataclass(frozen=True)
class _Observation:
    """`value` is already HL7."""

    kind: str
    name: Code
    value: str
    unit: Code | None = None
    normal_range: str = ""
    flag: str = ""


def write(content: ReportContent, formats: Formats) -> Document:
    source = content.source
    message = Message("ORU_R01", version=_VERSION)
    parties = dict(zip((3, 4, 5, 6), map(_escaped, formats.hl7_parties), strict=True))
    header = {7: f"{content.issued:{_TIME}}", 9: "ORU^R01^ORU_R01", 10: secrets.token_hex(10)}
    del message.msh.msh_7
    _fill(message.msh, parties | header | {11: "P", 18: "UNICODE UTF-8"})
    result = message.add_group("ORU_R01_PATIENT_RESULT")
    patient = result.add_group("ORU_R01_PATIENT")
    _fill(patient.add_segment("PID"), _patient(source))
    _fill(patient.add_group("ORU_R01_VISIT").add_segment("PV1"), {1: "1", 2: "U"})
    order = result.add_group("ORU_R01_ORDER_OBSERVATION")
    _fill(order.add_segment("OBR"), _request(content))
    _fill(
        order.add_group("ORU_R01_TIMING_QTY").add_segment("TQ1"), {1: "1", 9: "R^Routine^HL70485"}
    )
    # Two hands of one study share an accession number, and must not be taken for one another.
    image = str(zlib.crc32(text(source, "SOPInstanceUID").encode()))
    for number, each in enumerate(_observations(content), 1):
        fields = {1: str(number), 2: each.kind, 3: _coded(each.name), 4: image, 5: each.value}
        fields |= {6: _coded(each.unit) if each.unit else "", 7: each.normal_range, 8: each.flag}
        segment = order.add_group("ORU_R01_OBSERVATION").add_segment("OBX")
        _fill(segment, fields | {11: _status(content)})
    # A later message with this identity takes this one's place.
    identity = [PRODUCT, "hl7", *(text(source, keyword) for keyword in _IDENTITY)]
    identity += [] if text(source, "AccessionNumber") else [text(source, "StudyInstanceUID")]
    name = str(uuid.uuid5(uuid.NAMESPACE_OID, repr(identity)))
    return Document(f"{message.to_er7()}\r".encode(), name)


def _status(content: ReportContent) -> str:
    """Table 0085."""
    if content.withdrawal:
        return "W"
    if content.review:
        return "C" if content.corrects else "F"
    return "P"


def _patient(source: Dataset) -> dict[int, str]:
    universal = next(iter(items(source, "IssuerOfPatientIDQualifiersSequence")), Dataset())
    authority = (
        printable(source, "IssuerOfPatientID"),
        text(universal, "UniversalEntityID"),
        text(universal, "UniversalEntityIDType"),
    )
    number, born = _escaped(printable(source, "PatientID")), day(source, "PatientBirthDate")
    sex = text(source, "PatientSex").upper()
    return {
        1: "1",
        3: number and f"{number}^^^{_joined('&', *authority)}^MR",
        5: _joined("^", *_name_parts(printable(source, "PatientName"))),
        7: f"{born:%Y%m%d}" if born else "",
        8: sex if sex in ("M", "F", "O") else "U",
    }


def _request(content: ReportContent) -> dict[int, str]:
    accession, review = _escaped(printable(content.source, "AccessionNumber")), content.review
    status = _status(content)
    return {
        1: "1",
        3: accession,
        4: _coded(codes.PROCEDURE),
        7: (content.assessment.study_date or "").replace("-", ""),
        18: accession,
        22: f"{content.issued:{_TIME}}",
        24: "RAD",
        # Table 0123 has no W, and its X would cancel the order.
        25: "C" if status == "W" else status,
        32: _joined("&", "", *_name_parts(review.reviewer)) if review else "",
        44: _coded(codes.PROCEDURE),
    }


def _observations(content: ReportContent) -> Iterator[_Observation]:
    result = content.assessment
    yield _Observation("ST", _STUDY, _escaped(text(content.source, "StudyInstanceUID")))
    for each in _figures(result):
        # Named again and empty, so that no field which it has filled keeps the wrong number.
        yield _Observation(each.kind, each.name, "") if content.withdrawal else each
    words = f"{result.impression}\n{wording.standing(result)}"
    lines = (content.withdrawal.words if content.withdrawal else words).splitlines()
    yield _Observation("TX", _REPORT, "~".join(map(_escaped, filter(None, lines))))


def _figures(result: Assessment) -> Iterator[_Observation]:
    if result.bone_age_months is None:
        return
    limits, conclusion = wording.normal_range(result), result.conclusion or "indeterminate"
    normal = "-".join(_number(round(max(0, each), 1)) for each in limits or ())
    months, flag = _number(result.bone_age_months), _FLAGS.get(conclusion, "")
    yield _Observation("NM", codes.BONE_AGE, months, codes.MONTHS, normal, flag)
    yield _Observation("CE", codes.NORMALITY, _coded(codes.NORMALITIES[conclusion]))
    for each in further_figures(result):
        yield _Observation("NM", each.name, _number(each.number), each.unit)


def _fill(segment: Segment, fields: Mapping[int, str]) -> None:
    for number, value in fields.items():
        name = f"{segment.name}_{number}"
        # The library takes one repetition at a time.
        for repetition in filter(None, value.split("~")):
            segment.add_field(name).value = repetition


def _name_parts(name: str) -> list[str]:
    """HL7 has the suffix before the prefix, and DICOM after it."""
    parts = next(filter(None, name.split("=")), "").split("^")
    family, given, middle, prefix, suffix = [*parts, *[""] * 5][:5]
    return [family, given, middle, suffix, prefix]


def _coded(code: Code) -> str:
    return _joined("^", code.value, code.meaning, code.scheme_designator)


def _number(number: float) -> str:
    return f"{number:z.2f}".rstrip("0").rstrip(".")


def _joined(separator: str, *parts: str) -> str:
    return separator.join(map(_escaped, parts)).rstrip(separator)


def _escaped(words: str) -> str:
    """A control character could end the segment or the frame. Two quotes alone mean "erase"."""
    plain = "".join(each if each.isprintable() else " " for each in words).strip()
    return "" if plain == '""' else plain.translate(_ESCAPES)
