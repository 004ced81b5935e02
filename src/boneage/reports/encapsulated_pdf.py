"""The printable page as an Encapsulated PDF (PS3.3 A.45.1)."""

from pydicom import Dataset
from pydicom.uid import EncapsulatedPDFStorage

from boneage.reports import codes
from boneage.reports.content import Document, ReportContent
from boneage.reports.formats import Formats
from boneage.reports.pdf import report_page
from boneage.reports.secondary_capture import derived_object

_SERIES_NUMBER = 9003


def write(content: ReportContent, formats: Formats) -> Document:
    page = content.once(report_page)
    document = derived_object(
        content.source,
        EncapsulatedPDFStorage,
        "DOC",
        _SERIES_NUMBER,
        "PDF",
        revised=content.revised,
    )
    name = Dataset()
    name.CodeValue, name.CodingSchemeDesignator, name.CodeMeaning = codes.PROCEDURE[:3]
    document.ConceptNameCodeSequence = [name]
    document.DocumentTitle = "Bone age report"
    document.AcquisitionDateTime = None
    document.VerificationFlag = "VERIFIED" if content.review else "UNVERIFIED"
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocumentLength = len(page)
    document.EncapsulatedDocument = page + b"\0" * (len(page) % 2)
    return Document.of(document)
