"""The one way from an image to an assessment: locate, align, estimate, interpret."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import tee

import numpy as np
from pydicom import Dataset

from boneage.clinical.interpretation import assessment_of
from boneage.clinical.style import DEFAULT, ReportStyle
from boneage.clinical.subject import SEXES, Sex, Subject
from boneage.errors import NotAssessableError
from boneage.imaging.header import quiet
from boneage.imaging.pixels import renderings
from boneage.imaging.radiograph import Radiograph
from boneage.imaging.subject import subject_of
from boneage.models.geometry import upright_view
from boneage.models.method import Prediction
from boneage.models.model import Model
from boneage.models.outlines import overlay_geometry
from boneage.models.overlay_geometry import Line, OverlayGeometry
from boneage.models.result import ModelResult
from boneage.reports.content import ReportContent
from boneage.reports.identity import is_ours

_LEAST_WEIGHT_SHOWN = 0.002


def assess_image(
    source: Dataset | Radiograph,
    model: Model,
    given: Subject | None = None,
    style: ReportStyle = DEFAULT,
) -> ReportContent:
    """Whatever is `given` overrides the header."""
    header = source if isinstance(source, Dataset) else None
    with quiet():
        stated = Subject() if header is None else subject_of(header)
        subject = stated.overridden_by(given or Subject())
        result, radiograph = predict(model, _candidates(source), subject.sex)
    assessment = assessment_of(result, subject, style=style)
    return ReportContent(assessment, subject, header, radiograph, result.geometry)


def predict(
    model: Model, candidates: Iterator[Radiograph], sex: Sex | None
) -> tuple[ModelResult, Radiograph | None]:
    """From the first rendering of an image that shows a usable hand, which is returned too."""
    result = ModelResult(model.card.method, model.card.version)
    to_try, to_show = tee(candidates)
    try:
        radiograph, prepared = model.prepare(to_try)
        predictions = {each: model.read(prepared, each) for each in ([sex] if sex else SEXES)}
    except NotAssessableError as error:
        result = replace(result, reason=str(error))
        shown = next(to_show, None)
        if shown is None:
            return result, None
        return replace(result, warnings=shown.warnings, geometry=overlay_geometry(shown)), shown
    estimates = {each: model.estimate(prepared, each, predictions[each]) for each in predictions}
    result = replace(
        result,
        estimates=estimates,
        mirrored=upright_view(prepared.hand.points).mirrored,
        warnings=(*prepared.warnings, *radiograph.warnings),
        distribution=_distribution(predictions[sex], estimates[sex].months) if sex else [],
        geometry=overlay_geometry(radiograph, prepared, predictions[sex] if sex else None),
    )
    return result, radiograph


def radiograph_under(
    candidates: Iterator[Radiograph], geometry: OverlayGeometry
) -> Radiograph | None:
    """The rendering that an earlier result was read from, if the image has any."""
    first = None
    with suppress(NotAssessableError):
        for each in candidates:
            if each.voi == geometry.voi:
                return each
            first = first or each
    return first


def _candidates(source: Dataset | Radiograph) -> Iterator[Radiograph]:
    if isinstance(source, Dataset) and is_ours(source):
        raise NotAssessableError("this is one of our own reports, not a radiograph")
    yield from renderings(source)


def _distribution(prediction: Prediction, calibrated_months: float) -> Line:
    if prediction.distribution is None:
        return []
    ages, weights = prediction.distribution
    shown = np.flatnonzero(weights > _LEAST_WEIGHT_SHOWN * weights.max())
    pairs = np.column_stack([ages + calibrated_months - prediction.months, weights / weights.max()])
    return [(round(age, 1), round(w, 3)) for age, w in pairs[shown[0] : shown[-1] + 1].tolist()]
