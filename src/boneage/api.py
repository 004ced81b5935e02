"""The Python interface."""

import os
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from boneage.clinical.assessment import Assessment
from boneage.clinical.interpretation import unreadable
from boneage.clinical.subject import Subject
from boneage.errors import InputError
from boneage.models.choice import ModelChoice

if TYPE_CHECKING:
    from pydicom import Dataset


def assess(
    source: "str | os.PathLike[str] | Dataset",
    *,
    sex: str | None = None,
    birth_date: date | str | None = None,
    study_date: date | str | None = None,
    height_cm: float | None = None,
    method: str | None = None,
    model: str | os.PathLike[str] | None = None,
    device: str = "cpu",
) -> Assessment:
    """Assess a DICOM, PNG or JPEG file, or a pydicom dataset. Arguments override its header.

    A file that cannot be read gives a record with the status `error`. A bad argument or model
    raises `InputError`. The model is loaded on the first call and kept.
    """
    from boneage.imaging.reading import read_file
    from boneage.models.model import load_model
    from boneage.pipeline import assess_image

    given = Subject.parse(sex, birth_date, study_date, height_cm)
    loaded = load_model(ModelChoice(method, Path(model) if model else None, device))
    if not isinstance(source, str | os.PathLike):
        return assess_image(source, loaded, given).assessment
    try:
        result = assess_image(read_file(Path(source)), loaded, given).assessment
    except InputError as error:
        result = unreadable(str(error))
    return replace(result, source=os.fspath(source))
