"""The content items of an SR (PS3.3 C.17.3), as plain datasets.

highdicom's classes check and copy a tree at every level, which takes longer than the model does.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from io import BytesIO
from typing import Any

from pydicom import DataElement, Dataset, config
from pydicom.charset import default_encoding
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import data_element_generator
from pydicom.filewriter import write_data_element
from pydicom.sr.coding import Code
from pydicom.tag import BaseTag, Tag

from boneage.clinical.assessment import Box
from boneage.reports import codes
from boneage.reports.identity import Reference

CONTAINS = "CONTAINS"
CONTEXT = "HAS OBS CONTEXT"
MODIFIER = "HAS CONCEPT MOD"
PROPERTY = "HAS PROPERTIES"


def item(**attributes: Any) -> Dataset:
    """An item of any sequence. A `Code` stands for the sequence that holds it."""
    elements = [_element(keyword, value) for keyword, value in attributes.items()]
    dataset = Dataset({element.tag: element for element in elements})
    # Else pydicom searches it for ambiguous VRs, once for every level above it. Ours have none.
    dataset.set_original_encoding(False, True, default_encoding)
    return dataset


def coded(code: Code) -> list[Dataset]:
    return [_code_item(code.value, code.scheme_designator, code.meaning)]


def template(number: str) -> list[Dataset]:
    return [item(MappingResource="DCMR", TemplateIdentifier=number)]


def container(name: Code, children: Sequence[Dataset], **more: Any) -> Dataset:
    return _content(CONTAINS, "CONTAINER", name, children, ContinuityOfContent="SEPARATE", **more)


def code(relationship: str, name: Code, value: Code, children: Sequence[Dataset] = ()) -> Dataset:
    return _content(relationship, "CODE", name, children, ConceptCodeSequence=value)


def text(relationship: str, name: Code, value: str) -> Dataset:
    return _content(relationship, "TEXT", name, TextValue=value)


def uid(relationship: str, name: Code, value: str) -> Dataset:
    return _content(relationship, "UIDREF", name, UID=value)


def person_name(relationship: str, name: Code, value: str) -> Dataset:
    return _content(relationship, "PNAME", name, PersonName=value)


def date(relationship: str, name: Code, iso_date: str) -> Dataset:
    return _content(relationship, "DATE", name, Date=iso_date.replace("-", ""))


def number(
    relationship: str, name: Code, value: float, unit: Code, children: Sequence[Dataset] = ()
) -> Dataset:
    shown = round(float(value), 2) + 0.0
    measured = item(
        MeasurementUnitsCodeSequence=unit, NumericValue=str(shown), FloatingPointValue=shown
    )
    return _content(relationship, "NUM", name, children, MeasuredValueSequence=[measured])


def image(relationship: str, source: Reference) -> Dataset:
    return _content(relationship, "IMAGE", codes.SOURCE, ReferencedSOPSequence=[instance(source)])


def outline(box: Box, source: Reference) -> Dataset:
    x0, y0, x1, y1 = map(float, box)
    return _content(
        CONTAINS,
        "SCOORD",
        codes.IMAGE_REGION,
        [image("SELECTED FROM", source)],
        GraphicType="POLYLINE",
        GraphicData=[x0, y0, x1, y0, x1, y1, x0, y1, x0, y0],
    )


def instance(reference: Reference) -> Dataset:
    return item(
        ReferencedSOPClassUID=reference.sop_class_uid,
        ReferencedSOPInstanceUID=reference.sop_instance_uid,
    )


def _content(
    relationship: str, kind: str, name: Code, children: Iterable[Dataset] = (), **value: Any
) -> Dataset:
    if children:
        value["ContentSequence"] = children
    return item(
        RelationshipType=relationship, ValueType=kind, ConceptNameCodeSequence=name, **value
    )


def _code_item(value: str, scheme: str, meaning: str) -> Dataset:
    return item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)


def _element(keyword: str, value: Any) -> DataElement | RawDataElement:
    tag, vr = _tag_and_vr(keyword)
    if isinstance(value, Code):
        return _constant(keyword, value.value, value.scheme_designator, value.meaning)
    if vr == "CS":
        return _constant(keyword, value)
    return DataElement(tag, vr, value, validation_mode=config.IGNORE)


@cache
def _constant(keyword: str, *words: str) -> DataElement | RawDataElement:
    """A code or a code string of ours, in ASCII. These are most of an SR, and are encoded once."""
    assert all(each.isascii() for each in words)
    tag, vr = _tag_and_vr(keyword)
    buffer = DicomBytesIO()
    buffer.is_implicit_VR, buffer.is_little_endian = False, True
    value = [_code_item(*words)] if vr == "SQ" else words[0]
    write_data_element(buffer, DataElement(tag, vr, value))
    return next(data_element_generator(BytesIO(buffer.getvalue()), False, True))


@cache
def _tag_and_vr(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)
