"""Read our objects as other software would."""

import subprocess
from io import BytesIO

import pydicom
from pypdf import PdfReader

from boneage.clinical.assessment import Estimate, Findings, Region
from boneage.clinical.interpretation import assessment_of
from boneage.imaging.header import quiet
from boneage.imaging.subject import subject_of
from boneage.models.overlay_geometry import OverlayGeometry
from boneage.reports.content import ReportContent
from boneage.reports.formats import PLAIN
from support.images import saved
from support.needs import program

IDENTITY = (
    "PatientName",
    "PatientID",
    "IssuerOfPatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyInstanceUID",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
)


def content_about(source, months=125, review=None, priors=()):
    """What a report would hold if a model had read this age."""
    regions = (Region("radius", (1, 2, 30, 40), months),)
    estimate = Estimate(months, (months - 10, months + 10), regions, False)
    findings = Findings("default", "v1", dict.fromkeys("MF", estimate))
    with quiet():
        subject = subject_of(source)
    result = assessment_of(findings, subject, review, priors)
    return ReportContent(result, subject, source, None, OverlayGeometry(), review)


def page_of(pdf):
    (page,) = PdfReader(BytesIO(pdf.EncapsulatedDocument[: pdf.EncapsulatedDocumentLength])).pages
    return page


def text_of(pdf):
    return " ".join(page_of(pdf).extract_text().split())


def dataset_of(content, name, formats=PLAIN):
    return pydicom.dcmread(BytesIO(formats.write(name, content).content))


def identity(dataset):
    return {keyword: str(dataset.get(keyword) or "") for keyword in IDENTITY}


def items(report, code):
    """Every content item with this concept, at any depth."""
    found = []
    for item in report.get("ContentSequence", []):
        if any(name.CodeValue == code for name in item.get("ConceptNameCodeSequence", [])):
            found.append(item)
        found += items(item, code)
    return found


def number(report, code):
    (item,) = items(report, code)
    return float(item.MeasuredValueSequence[0].NumericValue)


def impression(report):
    (item,) = items(report, "121073")
    return item.TextValue


def assert_valid(dataset, folder):
    path = saved(dataset, folder / f"{dataset.SOPInstanceUID}.dcm")
    check = subprocess.run([program("dciodvfy", "dicom3tools"), path], capture_output=True)
    said = check.stderr.decode(errors="replace").splitlines()
    assert [line for line in said if line.startswith("Error")] == []
    assert {
        "SCImage",
        "KeyObjectSelectionDocument",
        "EncapsulatedPDF",
        "ComprehensiveSR",
        "Comprehensive3DSR",
    } & set(said)
    if dataset.Modality == "SR":
        dump = subprocess.run([program("dsrdump", "dcmtk"), path], capture_output=True)
        assert dump.returncode == 0, dump.stderr
        assert b"E: " not in dump.stderr
        assert b"Imaging Measurement Report" in dump.stdout
