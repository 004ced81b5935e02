"""What a header says of the child, as far as the result depends on it."""

import math
from contextlib import suppress

from pydicom import Dataset

from boneage.clinical.subject import Subject, known_sex
from boneage.imaging.header import day, text


def subject_of(header: Dataset) -> Subject:
    dates = (day(header, keyword) for keyword in ("StudyDate", "AcquisitionDate", "SeriesDate"))
    return Subject(
        sex=known_sex(text(header, "PatientSex")),
        birth_date=day(header, "PatientBirthDate"),
        study_date=next(filter(None, dates), None),
        height_cm=_height_cm(header),
    )


def _height_cm(header: Dataset) -> float | None:
    """PatientSize is in metres. Equipment writes 0 for unknown."""
    with suppress(ValueError):
        if 0 < (metres := float(text(header, "PatientSize"))) < math.inf:
            return round(100 * metres, 1)
    return None
