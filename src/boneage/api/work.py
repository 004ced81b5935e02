"""What the Python interface has a worker process do."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from boneage.api.sources import Source
from boneage.clinical.assessment import Assessment
from boneage.clinical.interpretation import unreadable
from boneage.clinical.style import ReportStyle
from boneage.clinical.subject import Sex, Subject
from boneage.errors import InputError
from boneage.models.choice import ModelChoice

if TYPE_CHECKING:
    from PIL.Image import Image

    from boneage.imaging.radiograph import Array
    from boneage.models.model import Model
    from boneage.models.preprocessing import Prepared
    from boneage.models.region_shares import RegionShares
    from boneage.reports.content import ReportContent

# Another count of threads may add up in another order, which can turn the last digit.
_SAME_MONTHS = 0.15


@dataclass(frozen=True)
class Request:
    choice: ModelChoice
    given: Subject
    style: ReportStyle


def assess(source: Source, request: Request) -> Assessment:
    from boneage.models.model import load_model
    from boneage.pipeline import assess_image

    model = load_model(request.choice)
    try:
        image = source.read()
    except InputError as error:
        return unreadable(str(error))
    return assess_image(image, model, request.given, request.style).assessment


def overlay(source: Source, request: Request, record: Assessment) -> Image:
    from boneage.imaging.header import quiet
    from boneage.reports.overlay import draw_overlay

    with quiet():
        return draw_overlay(_again(source, request, record)[1])


def distribution(source: Source, request: Request, record: Assessment) -> tuple[Array, Array]:
    model, prepared, sex = _hand(source, request, record)
    found = model.read(prepared, sex).distribution
    if found is None:
        raise InputError(f"the method {record.method} gives one age, and no distribution")
    ages, probabilities = found
    return ages + model.card.calibration.offsets_months.get(sex, 0.0), probabilities


def shares(source: Source, request: Request, record: Assessment) -> RegionShares:
    from boneage.models.region_shares import region_shares

    model, prepared, sex = _hand(source, request, record)
    return region_shares(model, prepared.aligned, sex)


def _hand(source: Source, request: Request, record: Assessment) -> tuple[Model, Prepared, Sex]:
    if record.status != "assessed" or record.sex is None:
        raise InputError(f"the image was not assessed: {record.reason}")
    model, content = _again(source, request, record)
    assert content.radiograph
    return model, model.prepare([content.radiograph])[1], record.sex


def _again(source: Source, request: Request, record: Assessment) -> tuple[Model, ReportContent]:
    from boneage.models.model import load_model
    from boneage.pipeline import assess_image

    model = load_model(request.choice)
    content = assess_image(source.read(), model, request.given, request.style)
    now = content.assessment
    has_moved = abs((now.bone_age_months or 0) - (record.bone_age_months or 0)) > _SAME_MONTHS
    if has_moved or (now.status, now.sex) != (record.status, record.sex):
        raise InputError("the file has changed since it was assessed")
    return model, content
