"""The TID 1500 Measurement Report (PS3.16), for an assessed or a rejected image."""

from typing import Any

import numpy as np
from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset, Sequence
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from boneage.clinical import norms, wording
from boneage.clinical.assessment import Assessment, Box, Region
from boneage.dicom_node import codes
from boneage.dicom_node.header import value
from boneage.dicom_node.identity import (
    PRODUCT,
    Reference,
    copy_identity,
    laterality,
    new_series,
    new_uid,
    software_version,
)

Group = sr.PlanarROIMeasurementsAndQualitativeEvaluations | sr.MeasurementsAndQualitativeEvaluations

_SERIES_NUMBER = 9001
_DEVICE_UID = generate_uid(entropy_srcs=[PRODUCT])


def structured_report(
    source: Dataset,
    result: Assessment,
    *,
    voi: str,
    predecessor: Reference | None = None,
    three_d: bool = False,
) -> Dataset:
    """`voi` says how the greys were windowed; `three_d` picks the Comprehensive 3D SR class."""
    image = Reference.to(source)
    content = sr.MeasurementReport(
        observation_context=_observer(),
        procedure_reported=codes.PROCEDURE,
        imaging_measurements=_groups(source, result, voi),
    )
    language, *observer, procedure, measurements = content[0].ContentSequence
    # The template's own image library would demand a spacing and an orientation of the source.
    library = _image_library(image)
    # The constructor copies and searches all that it is given, only to find this one reference.
    content[0].ContentSequence = [library]
    report: Dataset = (sr.Comprehensive3DSR if three_d else sr.ComprehensiveSR)(
        evidence=[image.as_dataset()],
        content=content,
        is_complete=True,
        previous_versions=[predecessor.as_dataset()] if predecessor else None,
        performed_procedure_codes=[codes.PROCEDURE],
        coding_schemes=[CodingSchemeIdentificationItem(codes.PRIVATE_SCHEME, name=PRODUCT)],
        **new_series(_SERIES_NUMBER, "report", source, revised=predecessor is not None),
    )
    report.ContentSequence = [
        language,
        *observer,
        *_subject(result),
        procedure,
        library,
        measurements,
        _container(codes.EVALUATIONS, _impression(result)),
    ]
    copy_identity(source, report)
    return report


def _observer() -> sr.ObservationContext:
    device = sr.DeviceObserverIdentifyingAttributes(
        uid=_DEVICE_UID, name=PRODUCT, manufacturer_name=PRODUCT, model_name=PRODUCT
    )
    return sr.ObservationContext(
        observer_device_context=sr.ObserverContext(sr.CodedConcept.from_code(codes.DEVICE), device)
    )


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


def _impression(result: Assessment) -> sr.ContentItem:
    return sr.TextContentItem(codes.IMPRESSION, wording.impression(result), "CONTAINS")


def _groups(source: Dataset, result: Assessment, voi: str) -> list[Group]:
    """Viewers show only groups that have coordinates, so even a rejection outlines the image."""
    image, side = Reference.to(source), codes.SIDES.get(laterality(source) or "")
    algorithm = sr.AlgorithmIdentification(
        name=f"{PRODUCT} {result.method}",
        version=str(result.model_version),
        parameters=[f"software={software_version()}", f"voi={voi}"],
    )

    def group(title: str, box: Box, **content: Any) -> Group:
        tracking = sr.TrackingIdentifier(new_uid(), title)
        if not image.is_valid:
            return sr.MeasurementsAndQualitativeEvaluations(tracking, **content)
        x0, y0, x1, y1 = box
        outline = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]], float)
        on = sr.SourceImageForRegion(image.sop_class_uid, image.sop_instance_uid)
        region = sr.ImageRegion("POLYLINE", outline, on)
        return sr.PlanarROIMeasurementsAndQualitativeEvaluations(tracking, region, **content)

    def region_group(region: Region) -> Group:
        return group(
            wording.region_title(region.name),
            region.box,
            finding_sites=[sr.FindingSite(codes.SITES[region.name], side)],
            measurements=[sr.Measurement(codes.REGIONAL_AGE, region.bone_age_months, codes.MONTHS)],
        )

    if result.status != "assessed":
        sides = (value(source, keyword) for keyword in ("Columns", "Rows"))
        width, height = (side if isinstance(side, int) else 1 for side in sides)
        whole = (0, 0, width, height)
        return [
            group("Not assessed", whole, finding_type=codes.NOT_ATTEMPTED, algorithm_id=algorithm)
        ]
    x0, y0, x1, y1 = zip(*(region.box for region in result.regions), strict=True)
    site = sr.FindingSite(codes.HAND, side)
    hand = group(
        "Hand",
        (min(x0), min(y0), max(x1), max(y1)),
        finding_sites=[site],
        measurements=[_bone_age(result, site, algorithm)],
    )
    return [hand, *map(region_group, result.regions)]


def _bone_age(
    result: Assessment, site: sr.FindingSite, algorithm: sr.AlgorithmIdentification
) -> sr.Measurement:
    assert result.bone_age_months is not None
    assert result.interval_months is not None
    statistics = normal_range = None
    if result.norm and result.z_score is not None:
        low, high = result.norm.range_months
        statistics = sr.MeasurementStatisticalProperties(
            [
                _property(codes.Z_SCORE, result.z_score, codes.NO_UNITS),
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
    properties.extend(
        [*map(_property, (codes.INTERVAL_LOW, codes.INTERVAL_HIGH), result.interval_months)]
    )
    return sr.Measurement(
        codes.BONE_AGE,
        result.bone_age_months,
        codes.MONTHS,
        method=codes.GREULICH_PYLE,
        finding_sites=[site],
        properties=properties,
        algorithm_id=algorithm,
    )


def _property(name: Code, number: float, unit: Code = codes.MONTHS) -> sr.NumContentItem:
    return sr.NumContentItem(name, round(number, 2), unit, None, "HAS PROPERTIES")
