"""Whose hand it is, as far as the result depends on it."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Literal

from boneage.errors import InputError

Sex = Literal["M", "F"]
SEXES: tuple[Sex, ...] = ("M", "F")

_DAYS_PER_MONTH = 365.25 / 12
_SPELLINGS: dict[str, Sex] = {"m": "M", "male": "M", "f": "F", "female": "F"}
# Systems that need a birth date fill an unknown one with their epoch: 1800, 1858, 1900 or 1970.
_UNIX_EPOCH = date(1970, 1, 1)
_LAST_PLACEHOLDER_YEAR = 1911
_TALLEST_TYPED = 100_000


def known_sex(text: str) -> Sex | None:
    return _SPELLINGS.get(text.strip().lower())


def parse_sex(text: str) -> Sex:
    if (sex := known_sex(text)) is None:
        raise InputError(f"sex must be M or F, not {text!r}")
    return sex


def parse_date(given: date | str | None, name: str) -> date | None:
    if not isinstance(given, str):
        return given and date(given.year, given.month, given.day)
    try:
        return date.fromisoformat(given.strip())
    except ValueError:
        raise InputError(f"{name} must be a day written YYYY-MM-DD, not {given!r}") from None


def parse_number(given: float | str, name: str, most: float) -> float:
    """With a decimal point or comma."""
    with suppress(ValueError):
        if 0 <= (number := float(str(given).replace(",", "."))) <= most:
            return number
    raise InputError(f"{name} must be a number from 0 to {most:g}, not {given!r}")


def parse_height(given: float | str | None) -> float | None:
    """Whether it is plausible is judged later, against the child's age."""
    if given is None:
        return None
    if height := parse_number(given, "the height in centimetres", _TALLEST_TYPED):
        return height
    raise InputError("the height must be more than 0")


@dataclass(frozen=True)
class Subject:
    sex: Sex | None = None
    birth_date: date | None = None
    study_date: date | None = None
    height_cm: float | None = None

    @classmethod
    def parse(
        cls,
        sex: str | None,
        born: date | str | None,
        seen: date | str | None,
        height_cm: float | str | None = None,
    ) -> "Subject":
        """From what a person typed, where a value that cannot be read is an error."""
        dates = parse_date(born, "the birth date"), parse_date(seen, "the study date")
        return cls(None if sex is None else parse_sex(sex), *dates, parse_height(height_cm))

    def overridden_by(self, other: "Subject") -> "Subject":
        given = {field.name: getattr(other, field.name) for field in fields(other)}
        return replace(self, **{name: value for name, value in given.items() if value})

    @property
    def why_no_age(self) -> str | None:
        if self.birth_date is None:
            return "the birth date is missing"
        if self.birth_date.year <= _LAST_PLACEHOLDER_YEAR or self.birth_date == _UNIX_EPOCH:
            return "the birth date is a placeholder"
        if self.study_date is None:
            return "the study date is missing"
        if self.birth_date > self.study_date:
            return "the birth date is after the study"
        return None

    @property
    def age_months(self) -> float | None:
        if self.why_no_age or not (self.birth_date and self.study_date):
            return None
        return (self.study_date - self.birth_date).days / _DAYS_PER_MONTH
