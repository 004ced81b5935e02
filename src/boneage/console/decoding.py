"""The console's work on pixels. It runs in a child, since a decoder may abort its process."""

from dataclasses import dataclass, replace
from datetime import date
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from boneage.clinical.assessment import Assessment, Review
from boneage.clinical.style import ReportStyle
from boneage.clinical.subject import Subject
from boneage.errors import InputError
from boneage.models.choice import ModelChoice
from boneage.models.overlay_geometry import OverlayGeometry
from boneage.reports.formats import FORMATS, Formats
from boneage.settings.logs import Logging
from boneage.worker import process_tuning
from boneage.worker.memory_cap import memory_cap

if TYPE_CHECKING:
    from boneage.reports.content import ReportContent

Output = Literal["json", "overlay", "pdf", "sr", "fhir"]
OUTPUT_FORMATS = {"overlay": "png", "pdf": "page", "sr": "sr", "fhir": "fhir"}
_SHOWN_SIDE = 1600


def warm_up(logging: Logging) -> None:
    logging.start()
    process_tuning.reuse_memory()


def radiograph(path: Path, geometry: OverlayGeometry) -> bytes:
    """A JPEG, with bright bones and the hand's own contrast."""
    import cv2

    from boneage.imaging.header import quiet
    from boneage.imaging.pixels import renderings
    from boneage.imaging.reading import read_bytes, read_dicom
    from boneage.models.upright_image import displayed
    from boneage.pipeline import radiograph_under

    # Without a size to stretch it to, the picture must keep the source's own.
    side = _SHOWN_SIDE if geometry.size else 2**16
    with quiet():
        shown = radiograph_under(renderings(read_dicom(read_bytes(path)), side), geometry)
    if shown is None:
        raise InputError("the image cannot be shown")
    quality = [cv2.IMWRITE_JPEG_QUALITY, 95]
    return cv2.imencode(".jpg", displayed(shown, geometry), quality)[1].tobytes()


@dataclass(frozen=True)
class StoredReport:
    """`header` names the patient where retention has removed the image's file."""

    assessment: Assessment
    subject: Subject
    geometry: OverlayGeometry
    review: Review | None
    file: Path | None
    header: dict[str, str]
    formats: Formats

    def pdf(self) -> bytes:
        from pydicom import Dataset

        from boneage.imaging.header import quiet
        from boneage.imaging.pixels import renderings
        from boneage.imaging.reading import read_dicom
        from boneage.pipeline import radiograph_under
        from boneage.reports.content import ReportContent

        with quiet():
            if self.file:
                header = read_dicom(self.file)
                shown = radiograph_under(renderings(header), self.geometry)
            else:
                header, shown = Dataset(), None
                for keyword, text in {"SpecificCharacterSet": "ISO_IR 192", **self.header}.items():
                    setattr(header, keyword, text)
        content = ReportContent(
            self.assessment, self.subject, header, shown, self.geometry, self.review
        )
        return self.formats.write("page", content).content


@dataclass(frozen=True)
class Assessed:
    """`stated` is what a header says, and `subject` what was used. A picture has no header."""

    assessment: Assessment
    subject: Subject
    stated: Subject | None
    patient: dict[str, str]
    outputs: dict[str, bytes]


@dataclass(frozen=True)
class Upload:
    """`today` is the study date where neither the image nor the sender gives one."""

    content: bytes
    given: Subject
    model: ModelChoice
    formats: Formats
    style: ReportStyle
    outputs: tuple[str, ...]
    today: date | None = None

    def assess(self) -> Assessed:
        from boneage.imaging.header import quiet, text
        from boneage.imaging.radiograph import Radiograph
        from boneage.imaging.reading import read_stream
        from boneage.imaging.subject import subject_of
        from boneage.models.model import load_model
        from boneage.pipeline import assess_image

        with memory_cap():
            source = read_stream(BytesIO(self.content))
        given, stated, patient = self.given, None, {}
        if not isinstance(source, Radiograph):
            with quiet():
                stated = subject_of(source)
                patient = {"name": text(source, "PatientName"), "id": text(source, "PatientID")}
        if not (given.study_date or (stated and stated.study_date)):
            given = replace(given, study_date=self.today)
        content = assess_image(source, load_model(self.model), given, self.style)
        outputs = {output: self._write(output, content) for output in self.outputs}
        return Assessed(content.assessment, content.subject, stated, patient, outputs)

    def _write(self, output: str, content: ReportContent) -> bytes:
        from boneage.imaging.header import why_unfileable

        name = OUTPUT_FORMATS[output]
        if FORMATS[name].protocol:
            if content.header is None:
                raise InputError(f"the output {output} needs a DICOM image, for its patient")
            if fault := why_unfileable(content.header):
                raise InputError(fault)
        return self.formats.write(name, content).content
