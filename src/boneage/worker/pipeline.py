"""The one path from an image to its result: read, locate, align, estimate, interpret, report."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import tee

import numpy as np
from PIL.Image import Image
from pydicom import Dataset

from boneage.clinical.assessment import (
    Assessment,
    Estimate,
    Review,
    interpret,
    rejected,
    unknown_sex,
    verify,
)
from boneage.clinical.errors import NotAssessableError
from boneage.clinical.follow_up import Visit
from boneage.clinical.subject import SEXES, Sex, Subject
from boneage.dicom_node.greys import Greys
from boneage.dicom_node.header import quiet, subject_of
from boneage.dicom_node.identity import Reference, exposure, is_ours
from boneage.dicom_node.overlay import PANE, Figure, draw_overlay
from boneage.dicom_node.pixels import renderings
from boneage.models.alignment import to_eight_bits
from boneage.models.method import Reading
from boneage.models.model import Model
from boneage.models.portrait import portrait
from boneage.models.preprocessing import Prepared
from boneage.worker.formats import PLAIN, Formats


@dataclass(frozen=True)
class Outcome:
    """A result, with what was seen on the way to it. `by_sex` is filled if the sex is unknown."""

    result: Assessment
    greys: Greys | None = None
    prepared: Prepared | None = None
    reading: Reading | None = None
    by_sex: Mapping[Sex, Estimate] = field(default_factory=dict)
    exposure: str = ""
    born: date | None = None

    def overlay(self, *, revised: bool = False) -> Image:
        return draw_overlay(self.result, self._figure, exposure=self.exposure, revised=revised)

    def page(self, source: Dataset | Greys) -> bytes:
        """The PDF."""
        from boneage.dicom_node.pdf import report_page

        with quiet():
            header = source if isinstance(source, Dataset) else None
            return report_page(
                header, self.result, self.born, self._figure.picture() if self._figure else None
            )

    def fhir(self, source: Dataset) -> bytes:
        from boneage.dicom_node.fhir import fhir_bundle

        with quiet():
            return json.dumps(fhir_bundle(source, self.result), indent=1).encode()

    def reports(
        self,
        source: Dataset,
        overlay: Image,
        formats: Formats = PLAIN,
        predecessor: Reference | None = None,
        review: Review | None = None,
    ) -> Iterator[tuple[str, Dataset]]:
        """Each DICOM object with its kind, the largest first. Each is built as it is asked for."""
        # highdicom is slow to import, and printing a result does not need it.
        from boneage.dicom_node.secondary_capture import secondary_capture
        from boneage.dicom_node.structured_report import structured_report

        voi, revised = self.greys.voi if self.greys else "none", predecessor is not None
        with quiet():
            yield "overlay", secondary_capture(source, overlay, revised=revised)
            yield (
                "sr",
                structured_report(
                    source, self.result, voi, predecessor, review, three_d=formats.three_d
                ),
            )
            if formats.pdf:
                from boneage.dicom_node.pdf import encapsulated_pdf

                page = self.page(source)
                yield "pdf", encapsulated_pdf(source, page, verified=bool(review), revised=revised)

    @cached_property
    def _figure(self) -> Figure | None:
        if self.prepared:
            return Figure(*portrait(self.prepared, *PANE, self.reading))
        if self.greys:
            image = self.greys.pixels
            return Figure(to_eight_bits(image, np.ravel(image[::4, ::4])))
        return None


def assess_image(
    source: Dataset | Greys,
    model: Model,
    given: Subject | None = None,
    review: Review | None = None,
    priors: Sequence[Visit] = (),
) -> Outcome:
    """Whatever is `given`, or is supplied in a review, overrides the header."""
    given = Subject(review.sex) if review else given or Subject()
    with quiet():
        subject = subject_of(source) if isinstance(source, Dataset) else Subject()
        outcome = _assess(source, model, subject := subject.overridden_by(given))
        if isinstance(source, Dataset):
            outcome = replace(outcome, exposure=exposure(source))
    result = replace(outcome.result, method=model.card.method, model_version=model.card.version)
    # For a review, the model has only found the hand again for the pictures.
    result = verify(subject, review) if review else result
    for seen in (outcome.prepared, outcome.greys):
        result = result.warned(*seen.warnings) if seen else result
    result = replace(result, priors=list(priors) if result.visit else [])
    return replace(outcome, result=result, born=subject.birth_date)


def _assess(source: Dataset | Greys, model: Model, subject: Subject) -> Outcome:
    if isinstance(source, Dataset) and is_ours(source):
        return Outcome(rejected(subject, "this is one of our own reports, not a radiograph"))
    to_try, to_show = tee(renderings(source))
    try:
        greys, prepared = model.prepare(to_try)
        if subject.sex is None:
            by_sex = {sex: model.estimate(prepared, sex) for sex in SEXES}
            return Outcome(rejected(subject, unknown_sex(by_sex)), greys, prepared, by_sex=by_sex)
        reading = model.read(prepared, subject.sex)
    except NotAssessableError as reason:
        return Outcome(rejected(subject, str(reason)), next(to_show, None))
    estimate = model.estimate(prepared, subject.sex, reading)
    return Outcome(interpret(subject, estimate), greys, prepared, reading)
