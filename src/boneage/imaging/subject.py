"""What a header says of the child, as far as the result depends on it."""

import math
import re
from contextlib import suppress

from pydicom import Dataset

from boneage.clinical.age import DAYS_PER_MONTH, Age
from boneage.clinical.subject import Subject, known_sex
from boneage.imaging.header import day, text

_AGE = re.compile(r"([0-9]{1,3}) ?([DWMY])")
_MONTHS_PER_UNIT = {"D": 1 / DAYS_PER_MONTH, "W": 7 / DAYS_PER_MONTH, "M": 1.0}
_LONGEST_LIFE_YEARS = 110


def subject_of(header: Dataset) -> Subject:
    dates = (day(header, keyword) for keyword in ("StudyDate", "AcquisitionDate", "SeriesDate"))
    return Subject(
        sex=known_sex(text(header, "PatientSex")),
        birth_date=day(header, "PatientBirthDate"),
        study_date=next(filter(None, dates), None),
        height_cm=_height_cm(header),
        stated_age=_stated_age(header),
    )


def _stated_age(header: Dataset) -> Age | None:
    """Equipment writes 0 for unknown, or counts from a placeholder to more than a lifetime."""
    found = _AGE.fullmatch(text(header, "PatientAge").upper())
    if found is None or int(found[1]) == 0:
        return None
    count, unit = int(found[1]), found[2]
    if unit == "Y":
        return Age.of_years(count) if count <= _LONGEST_LIFE_YEARS else None
    return Age.of_months(count * _MONTHS_PER_UNIT[unit])


def _height_cm(header: Dataset) -> float | None:
    """PatientSize is in metres. Equipment writes 0 for unknown."""
    with suppress(ValueError):
        if 0 < (metres := float(text(header, "PatientSize"))) < math.inf:
            return round(100 * metres, 1)
    return None
