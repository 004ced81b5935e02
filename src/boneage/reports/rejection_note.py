"""IHE's rejection note (IOCM, RAD-66): a Key Object Selection document, TID 2010."""

from pydicom.sr.coding import Code
from pydicom.uid import KeyObjectSelectionDocumentStorage

from boneage.reports import sr_items
from boneage.reports.content import Document, ReportContent
from boneage.reports.dicom_object import filed, new_object
from boneage.reports.formats import Formats
from boneage.reports.sr_items import CONTAINS, item

_SERIES_NUMBER = 9004
# Unlike a rejection for quality, an archive may never show these objects again.
_TITLE = Code("113037", "DCM", "Rejected for Patient Safety Reasons")
_DESCRIPTION = Code("113012", "DCM", "Key Object Description")


def write(content: ReportContent, formats: Formats) -> Document:
    assert content.withdrawal is not None
    objects = content.withdrawal.objects
    sop_class = KeyObjectSelectionDocumentStorage
    note = new_object(content, sop_class, "KO", _SERIES_NUMBER, "rejection note")
    note.ReferencedPerformedProcedureStepSequence = []
    series = [
        item(SeriesInstanceUID=each.series_uid, ReferencedSOPSequence=[sr_items.instance(each)])
        for each in objects
    ]
    evidence = item(StudyInstanceUID=note.StudyInstanceUID, ReferencedSeriesSequence=series)
    note.CurrentRequestedProcedureEvidenceSequence = [evidence]
    note.ValueType = "CONTAINER"
    note.ConceptNameCodeSequence = sr_items.coded(_TITLE)
    note.ContinuityOfContent = "SEPARATE"
    note.ContentTemplateSequence = sr_items.template("2010")
    references = [
        item(
            RelationshipType=CONTAINS,
            ValueType="IMAGE" if each.is_valid_image else "COMPOSITE",
            ReferencedSOPSequence=[sr_items.instance(each)],
        )
        for each in objects
    ]
    description = sr_items.text(CONTAINS, _DESCRIPTION, content.withdrawal.words)
    note.ContentSequence = [description, *references]
    return filed(note, content.source)
