"""The overlay as a Secondary Capture image (PS3.3 A.8.1)."""

from highdicom.base import SOPClass
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage

from boneage.reports.content import Document, ReportContent
from boneage.reports.formats import Formats
from boneage.reports.identity import Reference, copy_identity, laterality, new_series
from boneage.reports.overlay import draw_overlay

_SERIES_NUMBER = 9002


def derived_object(
    source: Dataset, sop_class: str, modality: str, series: int, kind: str, *, revised: bool
) -> Dataset:
    """A picture or document of ours, in the source's study, with no content yet."""
    derived = SOPClass(
        study_instance_uid=Reference.to(source).study_uid,
        sop_class_uid=sop_class,
        transfer_syntax_uid=ExplicitVRLittleEndian,
        modality=modality,
        **new_series(series, kind, source, revised=revised),
    )
    copy_identity(source, derived)
    derived.ConversionType = "WSD"
    # A marker in the radiograph itself may carry a name.
    derived.BurnedInAnnotation = "YES"
    return derived


def write(content: ReportContent, formats: Formats) -> Document:
    """highdicom's own class for this would have us invent a patient orientation."""
    source, picture, revised = content.source, content.once(draw_overlay), content.revised
    image, sop_class = Reference.to(source), SecondaryCaptureImageStorage
    capture = derived_object(source, sop_class, "OT", _SERIES_NUMBER, "overlay", revised=revised)
    origin = Dataset()
    origin.ReferencedSOPClassUID = image.sop_class_uid
    origin.ReferencedSOPInstanceUID = image.sop_instance_uid
    if image.is_valid:
        capture.SourceImageSequence = [origin]
    capture.ImageType = ["DERIVED", "SECONDARY"]
    capture.PatientOrientation = None
    capture.BodyPartExamined = "HAND"
    capture.Laterality = laterality(source)
    capture.PhotometricInterpretation = "RGB"
    capture.SamplesPerPixel = 3
    capture.PlanarConfiguration = 0
    capture.Rows = picture.height
    capture.Columns = picture.width
    capture.BitsAllocated = 8
    capture.BitsStored = 8
    capture.HighBit = 7
    capture.PixelRepresentation = 0
    capture.add_new("PixelData", "OB", picture.tobytes())
    return Document.of(capture)
