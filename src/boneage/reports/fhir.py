"""The result as a FHIR R4 transaction: a DiagnosticReport and its Observations."""

import json
import re
import uuid
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from pydicom import Dataset
from pydicom.sr.coding import Code

from boneage.clinical import norms, wording
from boneage.clinical.assessment import Assessment
from boneage.clinical.patients import is_placeholder
from boneage.imaging.header import items, text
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
_UNIVERSAL_PREFIXES = {"ISO": "urn:oid:", "UUID": "urn:uuid:", "URI": ""}
_IDENTITY = ("PatientID", "StudyInstanceUID", "SOPInstanceUID")


def write(content: ReportContent, formats: Formats) -> Document:
    bundle = fhir_bundle(content, formats)
    return Document(json.dumps(bundle, indent=1).encode(), fhir_id(content.source))


def fhir_id(source: Dataset, part: str = "") -> str:
    """Of both resources, and of each version of a result, so that a later one replaces it."""
    identity = [PRODUCT, part, *(text(source, keyword) for keyword in _IDENTITY)]
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(identity)))


def fhir_bundle(content: ReportContent, formats: Formats) -> Json:
    source, result, withdrawal = content.source, content.assessment, content.withdrawal
    status = "final" if result.verified_by else "preliminary"
    shared = {
        "status": "entered-in-error" if withdrawal else status,
        "basedOn": _order(source),
        "subject": _patient(source, formats),
        "effectiveDateTime": result.study_date,
        "issued": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    observation: Json = {
        "resourceType": "Observation",
        "id": fhir_id(source),
        **shared,
        "category": [_hl7("observation-category", "imaging")],
        "code": _concept(codes.BONE_AGE),
        "method": _concept(codes.GREULICH_PYLE),
        "bodySite": _concept(codes.HAND),
        "device": {"display": f"{PRODUCT} {result.method}, model {result.model_version}"},
    }
    if withdrawal:
        observation["note"] = [{"text": withdrawal.words}]
    else:
        observation["note"] = [{"text": each} for each in map(wording.sentence, result.warnings)]
        observation |= _finding(result)
    conclusion = f"{result.impression} {wording.standing(result)}"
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
        "conclusion": withdrawal.words if withdrawal else conclusion,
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


def _patient(source: Dataset, formats: Formats) -> Json:
    """The server resolves a conditional reference to its own patient, or refuses the transaction.

    Without a system, the same number could be another issuer's patient. So there is then only an
    identifier, which a search by patient does not follow.
    """
    number, system = text(source, "PatientID"), _patient_system(source, formats)
    identifier = {
        "system": system,
        "value": number,
        "assigner": {"display": printable(source, "IssuerOfPatientID")},
    }
    token = "|".join(re.sub(r"([\\|,$])", r"\\\1", each) for each in (system or "", number))
    known = system and not is_placeholder(number)
    return {
        "reference": f"Patient?identifier={quote(token, safe=':/|')}" if known else None,
        "type": "Patient",
        "identifier": identifier if number else None,
        "display": wording.person(printable(source, "PatientName")) or "Unnamed",
    }


def _patient_system(source: Dataset, formats: Formats) -> str | None:
    if named := dict(formats.fhir_patient_systems).get(text(source, "IssuerOfPatientID")):
        return named
    for issuer in items(source, "IssuerOfPatientIDQualifiersSequence"):
        if entity := text(issuer, "UniversalEntityID"):
            prefix = _UNIVERSAL_PREFIXES.get(text(issuer, "UniversalEntityIDType"))
            return None if prefix is None else prefix + entity
    return formats.fhir_patient_system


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
