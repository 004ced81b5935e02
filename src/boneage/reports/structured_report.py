"""The TID 1500 Measurement Report (PS3.16), for an assessed or a rejected image."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset, Sequence
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from boneage.clinical import norms, wording
from boneage.clinical.assessment import Assessment, Box, Review
from boneage.imaging.header import text, value
from boneage.reports import codes
from boneage.reports.content import Document, ReportContent
from boneage.reports.encoding import Pattern, settled
from boneage.reports.formats import Formats
from boneage.reports.identity import (
    PRODUCT,
    Reference,
    copy_identity,
    laterality,
    new_series,
    new_uid,
    software_version,
)
from boneage.reports.region_groups import outline, region_groups

Group = sr.PlanarROIMeasurementsAndQualitativeEvaluations | sr.MeasurementsAndQualitativeEvaluations

_SERIES_NUMBER = 9001
_DEVICE_UID = generate_uid(entropy_srcs=[PRODUCT])


def write(content: ReportContent, formats: Formats) -> Document:
    source, result, voi = content.source, content.assessment, content.geometry.voi
    review, predecessor = content.review, content.predecessor
    image, side = Reference.to(source), codes.SIDES.get(laterality(source) or "")
    frame = _frame()
    groups = [*_whole_group(source, result, voi, side), *region_groups(result.regions, image, side)]
    # The template's own image library would demand a spacing and an orientation of the source.
    library = _image_library(image)
    # The constructor copies and searches all that it is given, only to find this one reference.
    root = sr.ContainerContentItem(frame.title, template_id="1500")
    root.ContentSequence = Sequence([library])
    report: Dataset = (sr.Comprehensive3DSR if formats.three_d else sr.ComprehensiveSR)(
        evidence=[image.as_dataset()],
        content=root,
        is_complete=True,
        **_verification(source, review),
        previous_versions=[predecessor.as_dataset()] if predecessor else None,
        performed_procedure_codes=[codes.PROCEDURE],
        coding_schemes=[CodingSchemeIdentificationItem(codes.PRIVATE_SCHEME, name=PRODUCT)],
        **new_series(_SERIES_NUMBER, "report", source, revised=predecessor is not None),
    )
    report.ContentSequence = [
        frame.language(),
        *_person(review),
        *(each() for each in frame.device),
        *_subject(result),
        frame.procedure(),
        library,
        frame.measurements(ContentSequence=groups),
        _container(codes.EVALUATIONS, *_texts(result)),
    ]
    if review:
        report.VerifyingObserverSequence[0].VerificationDateTime = review.at
    copy_identity(source, report)
    return Document.of(settled(report))


def _verification(source: Dataset, review: Review | None) -> dict[str, Any]:
    if review is None:
        return {}
    institution = text(source, "InstitutionName").replace("\\", "/").encode()[:64]
    return {
        "is_final": True,
        "is_verified": True,
        "verifying_observer_name": review.reviewer,
        "verifying_organization": institution.decode(errors="ignore") or "Unknown",
    }


@dataclass(frozen=True)
class _Frame:
    title: sr.CodedConcept
    language: Pattern
    device: list[Pattern]
    procedure: Pattern
    measurements: Pattern


@cache
def _frame() -> _Frame:
    """What every report has, from highdicom's template."""
    device = sr.DeviceObserverIdentifyingAttributes(
        uid=_DEVICE_UID, name=PRODUCT, manufacturer_name=PRODUCT, model_name=PRODUCT
    )
    observer = sr.ObserverContext(sr.CodedConcept.from_code(codes.DEVICE), device)
    (root,) = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=observer),
        codes.PROCEDURE,
        [sr.MeasurementsAndQualitativeEvaluations(sr.TrackingIdentifier(new_uid(), PRODUCT))],
    )
    language, *context, procedure, measurements = map(Pattern, root.ContentSequence)
    return _Frame(root.name, language, context, procedure, measurements)


def _person(review: Review | None) -> list[sr.ContentItem]:
    if review is None:
        return []
    person = sr.PersonObserverIdentifyingAttributes(review.reviewer)
    return list(sr.ObserverContext(sr.CodedConcept.from_code(codes.PERSON), person))  # type: ignore[arg-type]


def _subject(result: Assessment) -> list[sr.ContentItem]:
    """The sex and age that the result rests on (TID 1007), which options may have overridden."""
    if result.status != "assessed" or result.sex is None:
        return []
    context = "HAS OBS CONTEXT"
    sex = sr.CodeContentItem(codes.SUBJECT_SEX, codes.SEXES[result.sex], context)
    if (age := result.chronological_age_months) is None:
        return [sex]
    return [sex, sr.NumContentItem(codes.SUBJECT_AGE, age, codes.MONTHS, None, context)]


def _image_library(image: Reference) -> sr.ContentItem:
    entry = sr.ImageContentItem(
        codes.SOURCE, image.sop_class_uid, image.sop_instance_uid, relationship_type="CONTAINS"
    )
    # DCMTK refuses a whole report if its content, unlike its evidence, holds an invalid UID.
    groups = [_container(codes.IMAGE_LIBRARY_GROUP, entry)] if image.is_valid else []
    return _container(codes.IMAGE_LIBRARY, *groups)


def _container(name: Code, *children: sr.ContentItem) -> sr.ContentItem:
    container = sr.ContainerContentItem(name, False, relationship_type="CONTAINS")
    if children:
        container.ContentSequence = Sequence(children)
    return container


def _texts(result: Assessment) -> list[sr.ContentItem]:
    return [
        sr.TextContentItem(codes.IMPRESSION, result.impression, "CONTAINS"),
        sr.TextContentItem(codes.COMMENT, wording.standing(result), "CONTAINS"),
    ]


def _whole_group(source: Dataset, result: Assessment, voi: str, side: Code | None) -> Group:
    """Viewers show only groups that have coordinates, so even a rejection outlines the image."""
    image = Reference.to(source)
    algorithm = sr.AlgorithmIdentification(
        name=f"{PRODUCT} {result.method}",
        version=str(result.model_version),
        parameters=[f"software={software_version()}", f"voi={voi}"],
    )

    def group(title: str, box: Box, **content: Any) -> Group:
        tracking = sr.TrackingIdentifier(new_uid(), title)
        if not image.is_valid:
            return sr.MeasurementsAndQualitativeEvaluations(tracking, **content)
        on = sr.SourceImageForRegion(image.sop_class_uid, image.sop_instance_uid)
        region = sr.ImageRegion("POLYLINE", np.reshape(outline(box), (-1, 2)), on)
        return sr.PlanarROIMeasurementsAndQualitativeEvaluations(tracking, region, **content)

    sides = (value(source, keyword) for keyword in ("Columns", "Rows"))
    width, height = (side if isinstance(side, int) else 1 for side in sides)
    whole = (0, 0, width, height)
    if result.status != "assessed":
        return group(
            "Not assessed", whole, finding_type=codes.NOT_ATTEMPTED, algorithm_id=algorithm
        )
    x0, y0, x1, y1 = zip(*([region.box for region in result.regions] or [whole]), strict=True)
    site = sr.FindingSite(codes.HAND, side)
    return group(
        "Hand",
        (min(x0), min(y0), max(x1), max(y1)),
        finding_sites=[site],
        measurements=[_bone_age(result, site, algorithm), *_further(result, algorithm)],
    )


def _bone_age(
    result: Assessment, site: sr.FindingSite, algorithm: sr.AlgorithmIdentification
) -> sr.Measurement:
    assert result.bone_age_months is not None
    statistics = normal_range = None
    if result.norm and result.z_score is not None:
        low, high = result.norm.range_months
        statistics = sr.MeasurementStatisticalProperties(
            [
                _property(codes.Z_SCORE, result.z_score, codes.NO_UNITS),
                _property(codes.POPULATION_MEAN, result.norm.age_months),
                _property(codes.POPULATION_SD, result.norm.sd_months),
            ]
        )
        normal_range = sr.NormalRangeProperties(
            [_property(codes.RANGE_LOW, low), _property(codes.RANGE_HIGH, high)],
            description=norms.CONVENTION,
            authority=norms.CITATION,
        )
    properties = sr.MeasurementProperties(
        normality=codes.NORMALITY[result.conclusion or "indeterminate"],
        measurement_statistical_properties=statistics,
        normal_range_properties=normal_range,
    )
    interval = result.interval_months or ()
    properties.extend([*map(_property, (codes.INTERVAL_LOW, codes.INTERVAL_HIGH), interval)])
    return sr.Measurement(
        codes.BONE_AGE,
        result.bone_age_months,
        codes.MONTHS,
        method=codes.GREULICH_PYLE,
        finding_sites=[site],
        properties=properties,
        # Without an interval, the number is the radiologist's own.
        algorithm_id=algorithm if interval else None,
    )


def _further(result: Assessment, algorithm: sr.AlgorithmIdentification) -> list[sr.Measurement]:
    """What else is known of the hand and the child."""
    standard, change = result.nearest_standard, result.change
    found = _measured(codes.STANDARD, standard.months if standard else None)
    if not result.interval_months:
        found += _measured(codes.MODEL_AGE, result.model_bone_age_months, algorithm_id=algorithm)
    if result.height_z_score is not None:
        z_score = _property(codes.Z_SCORE, result.height_z_score, codes.NO_UNITS)
        found += _measured(codes.HEIGHT, result.height_cm, codes.CENTIMETRES, z_score)
    if within := result.adult_height_range_cm:
        bounds = map(
            _property, (codes.ADULT_LOW, codes.ADULT_HIGH), within, [codes.CENTIMETRES] * 2
        )
        adult = result.predicted_adult_height_cm
        found += _measured(codes.ADULT_HEIGHT, adult, codes.CENTIMETRES, *bounds)
    if change:
        day = change.since.study_date.replace("-", "")
        when = sr.DateContentItem(codes.STUDY_DATE, day, "HAS PROPERTIES")
        found += _measured(codes.PRIOR_AGE, change.since.bone_age_months, codes.MONTHS, when)
        found += _measured(codes.RATE, change.per_year, codes.NO_UNITS)
    return found


def _measured(
    name: Code,
    number: float | None,
    unit: Code = codes.MONTHS,
    *properties: sr.ContentItem,
    **more: Any,
) -> list[sr.Measurement]:
    if number is None:
        return []
    measurement = sr.Measurement(name, number, unit, **more)
    if properties:
        measurement[0].ContentSequence = properties
    return [measurement]


def _property(name: Code, number: float, unit: Code = codes.MONTHS) -> sr.NumContentItem:
    return sr.NumContentItem(name, round(number, 2), unit, None, "HAS PROPERTIES")
