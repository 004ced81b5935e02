"""The SR's group for each region. Only a few values change, so highdicom builds each just once."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.coding import Code

from boneage.clinical import wording
from boneage.clinical.assessment import Box, Region
from boneage.reports import codes
from boneage.reports.encoding import Pattern
from boneage.reports.identity import Reference, new_uid


def outline(box: Box) -> list[float]:
    x0, y0, x1, y1 = map(float, box)
    return [x0, y0, x1, y0, x1, y1, x0, y1, x0, y0]


def region_groups(regions: list[Region], image: Reference, side: Code | None) -> list[Dataset]:
    """Where the image's UID is invalid they have no coordinates, which would have to name it."""
    source = None
    if image.is_valid:
        on = sr.SourceImageForRegion(image.sop_class_uid, image.sop_instance_uid)
        on.RelationshipType = "SELECTED FROM"
        source = Pattern(on)
    return [_patterns(region.name, side).filled(region, source) for region in regions]


@dataclass(frozen=True)
class _Patterns:
    group: Pattern
    title: Pattern
    uid: Pattern
    site: Pattern
    age: Pattern
    value: Pattern
    coordinates: Pattern

    def filled(self, region: Region, source: Pattern | None) -> Dataset:
        items = [self.title(), self.uid(UID=new_uid()), self.site()]
        if (months := region.bone_age_months) is not None:
            value = self.value(NumericValue=str(months), FloatingPointValue=float(months))
            items.append(self.age(MeasuredValueSequence=[value]))
        if source:
            items.append(
                self.coordinates(GraphicData=outline(region.box), ContentSequence=[source()])
            )
        return self.group(ContentSequence=items)


@cache
def _patterns(name: str, side: Code | None) -> _Patterns:
    on = sr.SourceImageForRegion("1.2.840.10008.5.1.4.1.1.1", new_uid())
    (group,) = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(new_uid(), wording.region_title(name)),
        sr.ImageRegion("POLYLINE", np.reshape(outline((0, 0, 1, 1)), (-1, 2)), on),
        finding_sites=[sr.FindingSite(codes.SITES.get(name, codes.HAND), side)],
        measurements=[sr.Measurement(codes.REGIONAL_AGE, 0.0, codes.MONTHS)],
    )
    title, uid, site, age, coordinates = group.ContentSequence
    return _Patterns(
        *map(Pattern, (group, title, uid, site, age, age.MeasuredValueSequence[0], coordinates))
    )
