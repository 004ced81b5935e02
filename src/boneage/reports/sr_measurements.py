"""The SR's measurement groups (TID 1410): one for the hand, and one for each region."""

from collections.abc import Iterator, Sequence

from pydicom import Dataset
from pydicom.sr.coding import Code

from boneage.clinical import norms, wording
from boneage.clinical.assessment import Assessment, Box, Region
from boneage.clinical.height_for_age import CITATIONS
from boneage.imaging.header import value
from boneage.imaging.subject import laterality
from boneage.reports import codes, sr_items
from boneage.reports.content import ReportContent
from boneage.reports.identity import PRODUCT, Reference, new_uid, software_version
from boneage.reports.sr_items import CONTAINS, CONTEXT, MODIFIER, PROPERTY


def measurement_groups(content: ReportContent) -> list[Dataset]:
    """Viewers show only groups that have coordinates, so even a rejection outlines the image."""
    result, image = content.assessment, Reference.to(content.source)
    side, algorithm = laterality(content.source), _algorithm(content)
    if result.status != "assessed":
        finding = sr_items.code(CONTAINS, codes.FINDING, codes.NOT_ATTEMPTED)
        return [_group("Not assessed", [finding, *algorithm], _whole_image(content.source), image)]
    site = _site(codes.HAND, side)
    # OHIF shows the first five numbers.
    hand = [
        site,
        _bone_age(result, site, algorithm),
        *_age_gap(result),
        *_adult_heights(result),
        *_other_ages(result, algorithm),
        *_present_size(result),
        *_follow_up(result),
    ]
    boxes = [region.box for region in result.regions] or [_whole_image(content.source)]
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return [
        _group("Hand", hand, (min(x0), min(y0), max(x1), max(y1)), image),
        *(_region_group(region, side, image) for region in result.regions),
    ]


def _group(title: str, items: Sequence[Dataset], box: Box, image: Reference) -> Dataset:
    """Coordinates have to name the image. Without them the template is TID 1501."""
    children = [
        sr_items.text(CONTEXT, codes.TRACKING_IDENTIFIER, title),
        sr_items.uid(CONTEXT, codes.TRACKING_UID, new_uid()),
        *items,
    ]
    located = image.is_valid_image
    if located:
        children.append(sr_items.outline(box, image))
    template = sr_items.template("1410" if located else "1501")
    return sr_items.container(codes.MEASUREMENT_GROUP, children, ContentTemplateSequence=template)


def _region_group(region: Region, side: str | None, image: Reference) -> Dataset:
    """The site and age lie under the finding, since OHIF prints a group's own beside its box."""
    about = [_site(codes.SITES.get(region.name, codes.HAND), side)]
    if region.bone_age_months is not None:
        about.append(_property(codes.REGIONAL_AGE, region.bone_age_months))
    finding = sr_items.code(CONTAINS, codes.FINDING, codes.REGION, about)
    return _group(wording.region_title(region.name), [finding], region.box, image)


def _whole_image(source: Dataset) -> Box:
    sides = (value(source, keyword) for keyword in ("Columns", "Rows"))
    width, height = (side if isinstance(side, int) else 1 for side in sides)
    return 0, 0, width, height


def _site(site: Code, side: str | None) -> Dataset:
    modifiers = [sr_items.code(MODIFIER, codes.LATERALITY, codes.SIDES[side])] if side else []
    return sr_items.code(MODIFIER, codes.FINDING_SITE, site, modifiers)


def _algorithm(content: ReportContent) -> list[Dataset]:
    result = content.assessment
    return [
        sr_items.text(MODIFIER, codes.ALGORITHM_NAME, f"{PRODUCT} {result.method}"),
        sr_items.text(MODIFIER, codes.ALGORITHM_VERSION, str(result.model_version)),
        sr_items.text(MODIFIER, codes.ALGORITHM_PARAMETERS, f"software={software_version()}"),
        sr_items.text(MODIFIER, codes.ALGORITHM_PARAMETERS, f"voi={content.geometry.voi}"),
    ]


def _bone_age(result: Assessment, site: Dataset, algorithm: list[Dataset]) -> Dataset:
    assert result.bone_age_months is not None
    normality = codes.NORMALITIES[result.conclusion or "indeterminate"]
    children = [
        sr_items.code(MODIFIER, codes.METHOD, codes.GREULICH_PYLE),
        site,
        sr_items.code(PROPERTY, codes.NORMALITY, normality),
        *_norm(result),
    ]
    # Without an interval, the number is the radiologist's own.
    if result.interval_months:
        low, high = result.interval_months
        children += [_property(codes.INTERVAL_LOW, low), _property(codes.INTERVAL_HIGH, high)]
        children += algorithm
    return _measurement(codes.BONE_AGE, result.bone_age_months, codes.MONTHS, children)


def _norm(result: Assessment) -> Iterator[Dataset]:
    """No population mean is given: the range is centred on the subject's age, which is not one."""
    limits = wording.normal_range(result)
    if limits and result.norm and result.z_score is not None:
        yield _property(codes.Z_SCORE, result.z_score, codes.NO_UNITS)
        yield _property(codes.POPULATION_SD, result.norm.sd_months)
        yield _property(codes.RANGE_LOW, limits[0])
        yield _property(codes.RANGE_HIGH, limits[1])
        yield sr_items.text(PROPERTY, codes.RANGE_DESCRIPTION, norms.CONVENTION)
    elif result.delayed_below_months is not None:
        yield _property(codes.RANGE_LOW, result.delayed_below_months)
        yield sr_items.text(PROPERTY, codes.RANGE_DESCRIPTION, norms.PAST_THE_TABLE)
    else:
        return
    yield sr_items.text(PROPERTY, codes.RANGE_AUTHORITY, norms.CITATION)


def _age_gap(result: Assessment) -> Iterator[Dataset]:
    if result.bone_age_minus_age_months is not None:
        yield _measurement(codes.AGE_GAP, result.bone_age_minus_age_months)


def _other_ages(result: Assessment, algorithm: list[Dataset]) -> Iterator[Dataset]:
    if result.carpal_age_months is not None:
        yield _measurement(codes.CARPAL_AGE, result.carpal_age_months)
    if result.nearest_standard:
        yield _measurement(codes.STANDARD, result.nearest_standard.months)
    if result.model_bone_age_months is not None and not result.interval_months:
        yield _measurement(codes.MODEL_AGE, result.model_bone_age_months, codes.MONTHS, algorithm)


def _adult_heights(result: Assessment) -> Iterator[Dataset]:
    for each in result.predictions:
        properties = []
        if each.range_cm:
            low, high = each.range_cm
            properties += [
                _property(codes.ADULT_LOW, low, codes.CENTIMETRES),
                _property(codes.ADULT_HIGH, high, codes.CENTIMETRES),
                sr_items.text(PROPERTY, codes.TABLE_CITATION, wording.adult_height_method(result)),
            ]
        if each.against_target:
            place = codes.PLACES[each.against_target]
            properties.append(sr_items.code(PROPERTY, codes.AGAINST_TARGET, place))
        yield _measurement(codes.ADULT_HEIGHTS[each.method], each.cm, codes.CENTIMETRES, properties)
    if result.target_height_cm and result.target_height_range_cm:
        names = (codes.TARGET_LOW, codes.TARGET_HIGH, codes.MOTHERS_HEIGHT, codes.FATHERS_HEIGHT)
        heights = (*result.target_height_range_cm, result.mother_cm, result.father_cm)
        properties = [
            _property(name, cm, codes.CENTIMETRES)
            for name, cm in zip(names, heights, strict=True)
            if cm
        ]
        target = result.target_height_cm
        yield _measurement(codes.TARGET_HEIGHT, target, codes.CENTIMETRES, properties)


def _present_size(result: Assessment) -> Iterator[Dataset]:
    if result.height_cm and result.height_z_score is not None:
        properties = [
            _property(codes.Z_SCORE, result.height_z_score, codes.NO_UNITS),
            sr_items.text(
                PROPERTY, codes.REFERENCE_AUTHORITY, CITATIONS[result.height_reference or "cdc"]
            ),
        ]
        if (percentile := result.height_percentile) is not None:
            properties.append(_property(codes.HEIGHT_PERCENTILE, percentile, codes.PERCENT))
        yield _measurement(codes.HEIGHT, result.height_cm, codes.CENTIMETRES, properties)
    velocity, since = result.height_velocity_cm_per_year, result.height_velocity_since
    if velocity is not None and since:
        properties = [sr_items.date(PROPERTY, codes.STUDY_DATE, since)]
        yield _measurement(codes.HEIGHT_VELOCITY, velocity, codes.CENTIMETRES_PER_YEAR, properties)
    if result.used_weight_kg:
        yield _measurement(codes.WEIGHT, result.used_weight_kg, codes.KILOGRAMS)


def _follow_up(result: Assessment) -> Iterator[Dataset]:
    change = result.change
    if change is None:
        return
    properties = [sr_items.date(PROPERTY, codes.STUDY_DATE, change.since.study_date)]
    if change.doubt:
        properties.append(sr_items.text(PROPERTY, codes.COMMENT, wording.sentence(change.doubt)))
    yield _measurement(codes.PRIOR_AGE, change.since.bone_age_months, codes.MONTHS, properties)
    if change.per_year is not None:
        yield _measurement(codes.RATE, change.per_year, codes.NO_UNITS)


def _measurement(
    name: Code, number: float, unit: Code = codes.MONTHS, children: Sequence[Dataset] = ()
) -> Dataset:
    return sr_items.number(CONTAINS, name, number, unit, children)


def _property(name: Code, number: float, unit: Code = codes.MONTHS) -> Dataset:
    return sr_items.number(PROPERTY, name, number, unit)
