"""The one path from an image to its result: read, locate, align, estimate, interpret, report."""

from dataclasses import dataclass, replace
from itertools import tee

import numpy as np
from PIL.Image import Image
from pydicom import Dataset

from boneage.clinical.assessment import Assessment, interpret, rejected, unknown_sex
from boneage.clinical.errors import NotAssessableError
from boneage.clinical.subject import SEXES, Subject
from boneage.dicom_node.header import quiet, subject_of
from boneage.dicom_node.identity import Reference, exposure, is_ours
from boneage.dicom_node.overlay import PANE, Figure, draw_overlay
from boneage.dicom_node.pixels import Greys, renderings
from boneage.models.alignment import to_eight_bits
from boneage.models.model import Model
from boneage.models.portrait import portrait
from boneage.models.preprocessing import Prepared, shrink


@dataclass(frozen=True)
class Outcome:
    """A result, with what was seen on the way to it."""

    result: Assessment
    greys: Greys | None = None
    prepared: Prepared | None = None
    exposure: str = ""

    def overlay(self, *, revised: bool = False) -> Image:
        return draw_overlay(self.result, self._figure(), exposure=self.exposure, revised=revised)

    def reports(
        self,
        source: Dataset,
        overlay: Image,
        *,
        predecessor: Reference | None = None,
        three_d: bool = False,
    ) -> dict[str, Dataset]:
        # highdicom is slow to import, and printing a result does not need it.
        from boneage.dicom_node.secondary_capture import secondary_capture
        from boneage.dicom_node.structured_report import structured_report

        voi = self.greys.voi if self.greys else "none"
        with quiet():
            return {
                "sr": structured_report(
                    source, self.result, voi=voi, predecessor=predecessor, three_d=three_d
                ),
                "overlay": secondary_capture(source, overlay, revised=predecessor is not None),
            }

    def _figure(self) -> Figure | None:
        if self.prepared:
            greys, brackets = portrait(self.prepared, *PANE)
            return Figure(greys, brackets if self.result.regions else ())
        if self.greys:
            image, _ = shrink(self.greys.pixels)
            return Figure(to_eight_bits(image, np.ravel(image[::4, ::4])))
        return None


def assess_image(source: Dataset | Greys, model: Model, given: Subject | None = None) -> Outcome:
    """Whatever is `given` overrides the header."""
    with quiet():
        subject = subject_of(source) if isinstance(source, Dataset) else Subject()
        outcome = _assess(source, model, subject.overridden_by(given or Subject()))
        if isinstance(source, Dataset):
            outcome = replace(outcome, exposure=exposure(source))
    result = replace(outcome.result, method=model.card.method, model_version=model.card.version)
    for seen in (outcome.prepared, outcome.greys):
        result = result.warned(*seen.warnings) if seen else result
    return replace(outcome, result=result)


def _assess(source: Dataset | Greys, model: Model, subject: Subject) -> Outcome:
    if isinstance(source, Dataset) and is_ours(source):
        return Outcome(rejected(subject, "this is one of our own reports, not a radiograph"))
    to_try, to_show = tee(renderings(source))
    try:
        greys, prepared = model.prepare(to_try)
    except NotAssessableError as reason:
        return Outcome(rejected(subject, str(reason)), next(to_show, None))
    if subject.sex is None:
        estimates = {sex: model.estimate(prepared, sex) for sex in SEXES}
        return Outcome(rejected(subject, unknown_sex(estimates)), greys, prepared)
    return Outcome(interpret(subject, model.estimate(prepared, subject.sex)), greys, prepared)
