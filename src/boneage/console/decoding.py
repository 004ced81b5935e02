"""The console's work on pixels. It runs in a child, since a decoder may abort its process."""

from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Literal

from boneage.clinical.assessment import Assessment
from boneage.clinical.errors import InputError
from boneage.clinical.subject import Subject
from boneage.models.choice import ModelChoice
from boneage.worker import process_tuning
from boneage.worker.formats import Formats
from boneage.worker.logs import Logging
from boneage.worker.scene import Scene

Output = Literal["json", "overlay", "pdf", "sr", "fhir"]


def warm_up(logging: Logging) -> None:
    logging.start()
    process_tuning.reuse_memory()


def radiograph(path: Path, scene: Scene) -> bytes:
    from boneage.dicom_node.reading import read_bytes
    from boneage.worker.staging import radiograph_under

    return radiograph_under(scene, read_bytes(path))


@dataclass(frozen=True)
class Upload:
    content: bytes
    given: Subject
    model: ModelChoice
    formats: Formats
    output: Output

    def assess(self) -> tuple[Assessment, bytes]:
        """The record, and the output unless that is the record."""
        from boneage.dicom_node.greys import Greys
        from boneage.dicom_node.header import encoded, why_unfileable
        from boneage.dicom_node.reading import read_stream
        from boneage.models.model import load_model
        from boneage.worker.pipeline import assess_image

        source = read_stream(BytesIO(self.content))
        outcome = assess_image(source, load_model(self.model), self.given)
        if self.output == "json":
            return outcome.result, b""
        if self.output == "pdf":
            return outcome.result, outcome.page(source)
        if self.output == "overlay":
            outcome.overlay().save(picture := BytesIO(), "PNG", compress_level=1)
            return outcome.result, picture.getvalue()
        if isinstance(source, Greys):
            raise InputError(f"the output {self.output} needs a DICOM image, for its patient")
        if fault := why_unfileable(source):
            raise InputError(fault)
        if self.output == "fhir":
            return outcome.result, outcome.fhir(source)
        reports = outcome.reports(source, outcome.overlay(), replace(self.formats, pdf=False))
        return outcome.result, encoded(dict(reports)["sr"])
