"""The result as a FHIR R4 transaction: a DiagnosticReport and its Observations."""

import json
import uuid
from datetime import UTC, datetime
from typing import Any

from pydicom import Dataset, Sequence
from pydicom.sr.coding import Code

from boneage.clinical import norms, wording
from boneage.clinical.assessment import Assessment
from boneage.imaging.header import text, value
from boneage.reports import codes
from boneage.reports.content import Document, ReportContent
from boneage.reports.figures import further_figures
from boneage.reports.formats import Formats
from boneage.reports.identity import PRODUCT
from boneage.reports.source_text import printable

Json = dict[str, Any]

_SYSTEMS = {"LN": "http://loinc.org", "SCT": "http://snomed.info/sct"}
_HL7 = "http://terminology.hl7.org/CodeSystem"
_INTERPRETATIONS = {"normal": "N", "delayed": "L", "advanced": "H", "indeterminate": "IND"}
_IDENTITY = ("PatientID", "StudyInstanceUID", "SOPInstanceUID")


def write(content: ReportContent, formats: Formats) -> Document:
    bundle = fhir_bundle(content.source, content.assessment)
    return Document(json.dumps(bundle, indent=1).encode(), fhir_id(content.source))


def fhir_id(source: Dataset, part: str = "") -> str:
    """Of both resources, and of each version of a result, so that a later one replaces it."""
    identity = [PRODUCT, part, *(text(source, keyword) for keyword in _IDENTITY)]
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(identity)))


def fhir_bundle(source: Dataset, result: Assessment) -> Json:
    shared = {
        "status": "final" if result.verified_by else "preliminary",
        "basedOn": _order(source),
        "subject": _patient(source),
        "effectiveDateTime": result.study_date,
        "issued": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    observation = {
        "resourceType": "Observation",
        "id": fhir_id(source),
        **shared,
        "category": [_hl7("observation-category", "imaging")],
        "code": _concept(codes.BONE_AGE),
        "method": _concept(codes.GREULICH_PYLE),
        "bodySite": _concept(codes.HAND),
        "device": {"display": f"{PRODUCT} {result.method}, model {result.model_version}"},
        "note": [{"text": each} for each in map(wording.sentence, result.warnings)],
        **_finding(result),
    }
    reader = [{"display": wording.person(result.verified_by)}] if result.verified_by else None
    study = {"system": "urn:dicom:uid", "value": f"urn:oid:{text(source, 'StudyInstanceUID')}"}
    report = {
        "resourceType": "DiagnosticReport",
        "id": fhir_id(source),
        **shared,
        "category": [_hl7("v2-0074", "RAD")],
        "code": _concept(codes.PROCEDURE),
        "resultsInterpreter": reader,
        "imagingStudy": [{"type": "ImagingStudy", "identifier": study}],
        "result": [{"reference": f"Observation/{observation['id']}"}],
        "conclusion": f"{result.impression} {wording.standing(result)}",
    }
    entries = [
        {
            "fullUrl": f"urn:uuid:{fhir_id(source, str(each['resourceType']))}",
            "resource": each,
            "request": {"method": "PUT", "url": f"{each['resourceType']}/{each['id']}"},
        }
        for each in (observation, report)
    ]
    bundle: Json = _filled({"resourceType": "Bundle", "type": "transaction", "entry": entries})
    return bundle


def _finding(result: Assessment) -> Json:
    if result.bone_age_months is None:
        absent = _hl7("data-absent-reason", "not-performed")
        return {"dataAbsentReason": absent | {"text": wording.sentence(str(result.reason))}}
    finding: Json = {"valueQuantity": _quantity(result.bone_age_months, codes.MONTHS)}
    finding["referenceRange"] = _reference_range(result)
    interpretation = _INTERPRETATIONS[result.conclusion or "indeterminate"]
    finding["interpretation"] = [_hl7("v3-ObservationInterpretation", interpretation)]
    finding["component"] = [
        {"code": _concept(each.name), "valueQuantity": _quantity(each.number, each.unit)}
        for each in further_figures(result)
    ]
    return finding


def _reference_range(result: Assessment) -> list[Json]:
    if limits := wording.normal_range(result):
        low, high = (_quantity(round(each, 1), codes.MONTHS) for each in limits)
        return [{"low": low, "high": high, "text": norms.CONVENTION}]
    if result.delayed_below_months is not None:
        low = _quantity(result.delayed_below_months, codes.MONTHS)
        return [{"low": low, "text": norms.PAST_THE_TABLE}]
    return []


def _patient(source: Dataset) -> Json:
    """By identifier, since we cannot know the server's own id for the patient."""
    issuers = value(source, "IssuerOfPatientIDQualifiersSequence")
    qualifiers = issuers[0] if isinstance(issuers, Sequence) else Dataset()
    prefix = {"ISO": "urn:oid:", "URI": ""}.get(text(qualifiers, "UniversalEntityIDType"))
    entity = text(qualifiers, "UniversalEntityID")
    identifier = {
        "system": None if prefix is None or not entity else prefix + entity,
        "value": text(source, "PatientID"),
        "assigner": {"display": printable(source, "IssuerOfPatientID")},
    }
    return {
        "type": "Patient",
        "identifier": identifier if identifier["value"] else None,
        "display": wording.person(printable(source, "PatientName")) or "Unnamed",
    }


def _order(source: Dataset) -> list[Json]:
    number = {"type": _hl7("v2-0203", "ACSN"), "value": text(source, "AccessionNumber")}
    return [{"type": "ServiceRequest", "identifier": number}] if number["value"] else []


def _concept(code: Code) -> Json:
    """A code of DICOM's or of our own goes as its meaning alone."""
    system = _SYSTEMS.get(code.scheme_designator)
    return {"coding": system and [{"system": system, "code": code.value}], "text": code.meaning}


def _hl7(system: str, code: str) -> Json:
    return {"coding": [{"system": f"{_HL7}/{system}", "code": code}]}


def _quantity(number: float, unit: Code) -> Json:
    ucum = {"system": "http://unitsofmeasure.org", "code": unit.value}
    return {"value": number, "unit": unit.meaning, **ucum}


def _filled(part: Any) -> Any:
    """FHIR allows no null, and no empty text, list or object."""
    if isinstance(part, list):
        return [*map(_filled, part)]
    if isinstance(part, dict):
        parts = {key: _filled(each) for key, each in part.items()}
        return {key: each for key, each in parts.items() if each not in (None, "", [], {})}
    return part
