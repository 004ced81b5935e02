"""The TID 1500 Measurement Report (PS3.16), for an assessed or a rejected image."""

from collections.abc import Iterator
from dataclasses import replace

from pydicom import Dataset
from pydicom.uid import Comprehensive3DSRStorage, ComprehensiveSRStorage, generate_uid

from boneage.clinical import wording
from boneage.clinical.assessment import Assessment, Review
from boneage.reports import codes, sr_items
from boneage.reports.content import Document, ReportContent
from boneage.reports.dicom_object import filed, long_string, new_object
from boneage.reports.formats import Formats
from boneage.reports.identity import PRODUCT, Reference
from boneage.reports.source_text import UNKNOWN_LETTER, printable
from boneage.reports.sr_items import CONTAINS, CONTEXT, MODIFIER, item
from boneage.reports.sr_measurements import measurement_groups

_SERIES_NUMBER = 9001
_DEVICE_UID = generate_uid(entropy_srcs=[PRODUCT])


def write(content: ReportContent, formats: Formats) -> Document:
    sop_class = Comprehensive3DSRStorage if formats.three_d else ComprehensiveSRStorage
    report = new_object(content, sop_class, "SR", _SERIES_NUMBER, "report")
    image = replace(Reference.to(content.source), study_uid=report.StudyInstanceUID)
    _add_document_module(report, content, image)
    report.ValueType = "CONTAINER"
    report.ConceptNameCodeSequence = sr_items.coded(codes.REPORT_TITLE)
    report.ContinuityOfContent = "SEPARATE"
    report.ContentTemplateSequence = sr_items.template("1500")
    report.ContentSequence = [
        sr_items.code(MODIFIER, codes.LANGUAGE, codes.ENGLISH),
        *_observers(content.review),
        *_subject(content.assessment),
        sr_items.code(MODIFIER, codes.PROCEDURE_REPORTED, codes.PROCEDURE),
        _image_library(image),
        sr_items.container(codes.MEASUREMENTS, measurement_groups(content)),
        _evaluations(content.assessment),
    ]
    return filed(report, content.source)


def _add_document_module(report: Dataset, content: ReportContent, image: Reference) -> None:
    """PS3.3 C.17.2."""
    review = content.review
    report.CompletionFlag = "COMPLETE"
    report.VerificationFlag = "VERIFIED" if review else "UNVERIFIED"
    report.PreliminaryFlag = "FINAL" if review else "PRELIMINARY"
    if review:
        report.VerifyingObserverSequence = [_verifier(review, content.source)]
    if content.predecessor:
        report.PredecessorDocumentsSequence = [_hierarchical_reference(content.predecessor)]
    if image.is_complete:
        report.CurrentRequestedProcedureEvidenceSequence = [_hierarchical_reference(image)]
    report.PerformedProcedureCodeSequence = sr_items.coded(codes.PROCEDURE)
    report.ReferencedPerformedProcedureStepSequence = []
    scheme = item(CodingSchemeDesignator=codes.PRIVATE_SCHEME, CodingSchemeName=PRODUCT)
    report.CodingSchemeIdentificationSequence = [scheme]


def _verifier(review: Review, source: Dataset) -> Dataset:
    institution = long_string(printable(source, "InstitutionName"))
    legible = institution and institution.isprintable() and UNKNOWN_LETTER not in institution
    return item(
        VerifyingObserverName=review.reviewer,
        VerifyingOrganization=institution if legible else "Unknown",
        VerificationDateTime=review.at,
        VerifyingObserverIdentificationCodeSequence=[],
    )


def _hierarchical_reference(reference: Reference) -> Dataset:
    instances = [sr_items.instance(reference)]
    series = item(SeriesInstanceUID=reference.series_uid, ReferencedSOPSequence=instances)
    return item(StudyInstanceUID=reference.study_uid, ReferencedSeriesSequence=[series])


def _observers(review: Review | None) -> Iterator[Dataset]:
    """TID 1002."""
    if review:
        yield sr_items.code(CONTEXT, codes.OBSERVER_TYPE, codes.PERSON)
        yield sr_items.person_name(CONTEXT, codes.PERSON_NAME, review.reviewer)
    yield sr_items.code(CONTEXT, codes.OBSERVER_TYPE, codes.DEVICE)
    yield sr_items.uid(CONTEXT, codes.DEVICE_UID, _DEVICE_UID)
    for name in (codes.DEVICE_NAME, codes.DEVICE_MANUFACTURER, codes.DEVICE_MODEL):
        yield sr_items.text(CONTEXT, name, PRODUCT)


def _subject(result: Assessment) -> Iterator[Dataset]:
    """The sex and age that the result rests on (TID 1007), which options may have overridden."""
    if result.status != "assessed" or result.sex is None:
        return
    yield sr_items.code(CONTEXT, codes.SUBJECT_SEX, codes.SEXES[result.sex])
    if age := codes.subject_age(result):
        yield sr_items.number(CONTEXT, codes.SUBJECT_AGE, *age)


def _image_library(image: Reference) -> Dataset:
    # DCMTK refuses a whole report if its content, unlike its evidence, holds an invalid UID.
    if not image.is_valid_image:
        return sr_items.container(codes.IMAGE_LIBRARY, [])
    group = sr_items.container(codes.IMAGE_LIBRARY_GROUP, [sr_items.image(CONTAINS, image)])
    return sr_items.container(codes.IMAGE_LIBRARY, [group])


def _evaluations(result: Assessment) -> Dataset:
    texts = [
        sr_items.text(CONTAINS, codes.IMPRESSION, result.impression),
        sr_items.text(CONTAINS, codes.COMMENT, wording.standing(result)),
    ]
    return sr_items.container(codes.EVALUATIONS, texts)
