"""What a header says of the child, as far as the result depends on it."""

import math
import re
from contextlib import suppress

from pydicom import Dataset

from boneage.clinical.age import DAYS_PER_MONTH, Age
from boneage.clinical.subject import Side, Subject, known_sex
from boneage.clinical.units import CM_PER_INCH
from boneage.imaging.header import day, items, text

_AGE = re.compile(r"([0-9]{1,3}) ?([DWMY])")
_MONTHS_PER_UNIT = {"D": 1 / DAYS_PER_MONTH, "W": 7 / DAYS_PER_MONTH, "M": 1.0}
_LONGEST_LIFE_YEARS = 110
_SIDES: dict[str | None, Side] = {"L": "left", "R": "right"}
_CM_PER_UNIT = {"cm": 1, "m": 100, "[in_i]": CM_PER_INCH}
_MOTHERS_HEIGHT, _FATHERS_HEIGHT = "83846-6", "83845-8"


def subject_of(header: Dataset) -> Subject:
    dates = (day(header, keyword) for keyword in ("StudyDate", "AcquisitionDate", "SeriesDate"))
    return Subject(
        sex=known_sex(text(header, "PatientSex")),
        birth_date=day(header, "PatientBirthDate"),
        study_date=next(filter(None, dates), None),
        height_cm=_size(header, "PatientSize", _CM_PER_UNIT["m"]),
        stated_age=_stated_age(header),
        weight_kg=_size(header, "PatientWeight", 1),
        mother_cm=_parent_cm(header, _MOTHERS_HEIGHT),
        father_cm=_parent_cm(header, _FATHERS_HEIGHT),
        side=_SIDES.get(laterality(header)),
    )


def laterality(header: Dataset) -> str | None:
    """From the header alone: a left hand seen from the other side looks like a right one."""
    side = text(header, "ImageLaterality") or text(header, "Laterality")
    return side if side in _SIDES else None


def _stated_age(header: Dataset) -> Age | None:
    """Equipment writes 0 for unknown, or counts from a placeholder to more than a lifetime."""
    found = _AGE.fullmatch(text(header, "PatientAge").upper())
    if found is None or int(found[1]) == 0:
        return None
    count, unit = int(found[1]), found[2]
    if unit == "Y":
        return Age.of_years(count) if count <= _LONGEST_LIFE_YEARS else None
    return Age.of_months(count * _MONTHS_PER_UNIT[unit])


def _size(dataset: Dataset, keyword: str, factor: float) -> float | None:
    """Equipment writes 0 for unknown."""
    with suppress(ValueError):
        if 0 < (size := round(factor * float(text(dataset, keyword)), 1)) < math.inf:
            return size
    return None


def _parent_cm(header: Dataset, loinc: str) -> float | None:
    """No attribute holds it, but a worklist or a modality can give it as a coded number."""
    protocols = [
        protocol
        for request in items(header, "RequestAttributesSequence")
        for protocol in items(request, "ScheduledProtocolCodeSequence")
    ]
    context = items(header, "AcquisitionContextSequence")
    context += [item for each in protocols for item in items(each, "ProtocolContextSequence")]
    for item in context:
        factor = _CM_PER_UNIT.get(_code(item, "MeasurementUnitsCodeSequence"))
        if factor and _code(item, "ConceptNameCodeSequence") == loinc:
            return _size(item, "NumericValue", factor)
    return None


def _code(item: Dataset, keyword: str) -> str:
    return next((text(code, "CodeValue") for code in items(item, keyword)), "")
