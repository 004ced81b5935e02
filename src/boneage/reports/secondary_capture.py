"""The overlay as a Secondary Capture image (PS3.3 A.8.1)."""

from pydicom.uid import SecondaryCaptureImageStorage

from boneage.imaging.subject import laterality
from boneage.reports.content import Document, ReportContent
from boneage.reports.dicom_object import filed, new_converted_object
from boneage.reports.formats import Formats
from boneage.reports.identity import Reference
from boneage.reports.overlay import draw_overlay
from boneage.reports.sr_items import instance

_SERIES_NUMBER = 9002


def write(content: ReportContent, formats: Formats) -> Document:
    """highdicom's own class for this would have us invent a patient orientation."""
    source, picture = content.source, content.once(draw_overlay)
    image, sop_class = Reference.to(source), SecondaryCaptureImageStorage
    capture = new_converted_object(content, sop_class, "OT", _SERIES_NUMBER, "overlay")
    if image.is_valid_image:
        capture.SourceImageSequence = [instance(image)]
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
    return filed(capture, source)
