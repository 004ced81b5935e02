"""Check a caller's arguments, so that a wrong one is named."""

import os
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from boneage.clinical.style import ReportStyle
from boneage.clinical.subject import Subject
from boneage.errors import InputError, explain
from boneage.models.choice import ModelChoice
from boneage.settings.report import ReportSettings

_NUMBERS = ("age_months", "height_cm", "weight_kg", "mother_cm", "father_cm")


def subject_of(details: Mapping[str, Any]) -> Subject:
    _check_type("sex", details["sex"], (str,), "text")
    born, seen = (_day(name, details[name]) for name in ("birth_date", "study_date"))
    for name in _NUMBERS:
        _check_type(name, details[name], (Real, Decimal, str), "a number")
    return Subject.parse(details["sex"], born, seen, **{name: details[name] for name in _NUMBERS})


def is_gap(cell: object) -> bool:
    """NaN, NaT or NA, as a data frame has for an empty cell."""
    return not isinstance(cell, str) and str(cell).lower() in ("nan", "nat", "<na>")


def _day(name: str, given: Any) -> date | str | None:
    if is_gap(given):
        return None
    # NumPy's has no year, month and day of its own, but prints as ISO 8601.
    day = str(given).partition("T")[0] if type(given).__name__ == "datetime64" else given
    _check_type(name, day, (date, str), "a date or text")
    return day


def choice_of(method: str | None, model: str | os.PathLike[str] | None, device: str) -> ModelChoice:
    _check_type("method", method, (str,), "text")
    _check_type("model", model, (str, os.PathLike), "a path")
    if not isinstance(device, str):
        raise wrong_type("device", device, "text")
    return ModelChoice(method, Path(path_of("model", model)).absolute() if model else None, device)


def style_of(reference: str, units: str, template: str | os.PathLike[str] | None) -> ReportStyle:
    _check_type("height_reference", reference, (str,), "text")
    _check_type("height_units", units, (str,), "text")
    _check_type("impression_template", template, (str, os.PathLike), "a path")
    path = None if template is None else path_of("impression_template", template)
    chosen = {"height_reference": reference, "height_units": units, "impression_template": path}
    try:
        return ReportStyle.of(ReportSettings.model_validate(chosen))
    except ValidationError as error:
        raise InputError(explain(error)) from None


def _check_type(name: str, argument: object, types: tuple[type, ...], wanted: str) -> None:
    if isinstance(argument, bool) or not (argument is None or isinstance(argument, types)):
        raise wrong_type(name, argument, wanted)


def wrong_type(name: str, argument: object, wanted: str) -> InputError:
    return InputError(f"{name} must be {wanted}, not {type(argument).__name__}")


def path_of(name: str, argument: str | os.PathLike[str]) -> str:
    path = os.fsdecode(argument)
    if not path or "\0" in path:
        raise InputError(f"{name} is no path: it is empty, or holds a null character")
    return path
