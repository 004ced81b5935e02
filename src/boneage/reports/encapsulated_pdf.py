"""The printable page as an Encapsulated PDF (PS3.3 A.45.1)."""

from pydicom.uid import EncapsulatedPDFStorage

from boneage.reports import codes
from boneage.reports.content import Document, ReportContent
from boneage.reports.dicom_object import filed, new_converted_object
from boneage.reports.formats import Formats
from boneage.reports.pdf import report_page
from boneage.reports.sr_items import coded

_SERIES_NUMBER = 9003


def write(content: ReportContent, formats: Formats) -> Document:
    page = content.once(report_page)
    document = new_converted_object(content, EncapsulatedPDFStorage, "DOC", _SERIES_NUMBER, "PDF")
    document.ConceptNameCodeSequence = coded(codes.PROCEDURE)
    document.DocumentTitle = "Bone age report"
    document.AcquisitionDateTime = None
    document.VerificationFlag = "VERIFIED" if content.review else "UNVERIFIED"
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocumentLength = len(page)
    document.EncapsulatedDocument = page + b"\0" * (len(page) % 2)
    return filed(document, content.source)
