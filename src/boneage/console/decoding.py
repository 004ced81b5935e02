"""The console's work on pixels. It runs in a child, since a decoder may abort its process."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Literal

from boneage.clinical.assessment import Assessment
from boneage.clinical.subject import Subject
from boneage.errors import InputError
from boneage.models.choice import ModelChoice
from boneage.models.overlay_geometry import OverlayGeometry
from boneage.reports.formats import FORMATS, Formats
from boneage.settings.logs import Logging
from boneage.worker import process_tuning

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
class Upload:
    content: bytes
    given: Subject
    model: ModelChoice
    formats: Formats
    output: Output

    def assess(self) -> tuple[Assessment, bytes]:
        """The record, and the output unless that is the record."""
        from boneage.imaging.header import why_unfileable
        from boneage.imaging.reading import read_stream
        from boneage.models.model import load_model
        from boneage.pipeline import assess_image

        source = read_stream(BytesIO(self.content))
        content = assess_image(source, load_model(self.model), self.given)
        if self.output == "json":
            return content.assessment, b""
        name = OUTPUT_FORMATS[self.output]
        if FORMATS[name].protocol:
            if content.header is None:
                raise InputError(f"the output {self.output} needs a DICOM image, for its patient")
            if fault := why_unfileable(content.header):
                raise InputError(fault)
        return content.assessment, self.formats.write(name, content).content
