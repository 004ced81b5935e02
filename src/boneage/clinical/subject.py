"""Whose hand it is, as far as the result depends on it."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Literal

from boneage.clinical.age import Age, is_future
from boneage.errors import InputError

Sex = Literal["M", "F"]
Side = Literal["left", "right"]
Typed = float | str | None
SEXES: tuple[Sex, ...] = ("M", "F")
CHILDREN: dict[Sex, str] = {"M": "boys", "F": "girls"}

_SPELLINGS: dict[str, Sex] = {"m": "M", "male": "M", "f": "F", "female": "F"}
# Systems that need a birth date fill an unknown one with their epoch: 1800, 1858, 1900 or 1970.
_UNIX_EPOCH = date(1970, 1, 1)
_LAST_PLACEHOLDER_YEAR = 1911
_OLDEST_CHILD_MONTHS = 12 * 22
_OLDEST_TYPED_MONTHS = 12 * 110
_LARGEST_TYPED = 100_000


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


def parse_height(given: Typed, name: str = "the height") -> float | None:
    """Whether it is plausible is judged later, against the child's age."""
    return _parse_size(given, name, "centimetres")


def parse_weight(given: Typed) -> float | None:
    return _parse_size(given, "the weight", "kilograms")


def _parse_size(given: Typed, name: str, unit: str) -> float | None:
    if given is None:
        return None
    if size := parse_number(given, f"{name} in {unit}", _LARGEST_TYPED):
        return size
    raise InputError(f"{name} must be more than 0")


def _parse_age(given: Typed) -> float | None:
    return None if given is None else parse_number(given, "the age in months", _OLDEST_TYPED_MONTHS)


@dataclass(frozen=True)
class Subject:
    """`age` is the one that counts: the typed one, the dates', or PatientAge as stated."""

    sex: Sex | None = None
    birth_date: date | None = None
    study_date: date | None = None
    height_cm: float | None = None
    stated_age: Age | None = None
    weight_kg: float | None = None
    mother_cm: float | None = None
    father_cm: float | None = None
    typed_age_months: float | None = None
    side: Side | None = None

    @classmethod
    def parse(
        cls,
        sex: str | None,
        born: date | str | None,
        seen: date | str | None,
        height_cm: Typed = None,
        *,
        age_months: Typed = None,
        weight_kg: Typed = None,
        mother_cm: Typed = None,
        father_cm: Typed = None,
    ) -> Subject:
        """From what a person typed, where a value that cannot be read is an error."""
        subject = cls(
            sex=None if sex is None else parse_sex(sex),
            birth_date=parse_date(born, "the birth date"),
            study_date=parse_date(seen, "the study date"),
            height_cm=parse_height(height_cm),
            weight_kg=parse_weight(weight_kg),
            mother_cm=parse_height(mother_cm, "the mother's height"),
            father_cm=parse_height(father_cm, "the father's height"),
            typed_age_months=_parse_age(age_months),
        )
        if subject.typed_age_contradicts_dates:
            raise InputError("the age in months contradicts the birth and study dates; give one")
        return subject

    def overridden_by(self, other: Subject) -> Subject:
        """A birth date that a person gives is not doubted for the header's PatientAge."""
        given = {field.name: getattr(other, field.name) for field in fields(other)}
        has_both_dates = other.birth_date and (other.study_date or self.study_date)
        base = replace(self, stated_age=None) if has_both_dates else self
        return replace(base, **{name: each for name, each in given.items() if each is not None})

    @property
    def age(self) -> Age | None:
        if self.typed_age_months is not None:
            return Age.of_months(self.typed_age_months)
        if self._is_in_the_future:
            return None
        if self._stated_age_stands_in:
            return self.stated_age
        return self._age_by_dates

    @property
    def age_months(self) -> float | None:
        return self.age.months if self.age else None

    @property
    def why_no_age(self) -> str | None:
        if self.typed_age_months is not None:
            return None
        if self._is_in_the_future:
            return "the study date is in the future"
        return None if self._stated_age_stands_in else self._why_no_age_by_dates

    @property
    def birth_date_is_overruled(self) -> bool:
        return bool(self.birth_date and self.study_date and self.age and self._stated_age_stands_in)

    @property
    def typed_age_contradicts_dates(self) -> bool:
        if self.typed_age_months is None or self._age_by_dates is None:
            return False
        return Age.of_months(self.typed_age_months).contradicts(self._age_by_dates)

    @property
    def _age_by_dates(self) -> Age | None:
        if self.birth_date and self.study_date and not self._why_no_age_by_dates:
            return Age.between(self.birth_date, self.study_date)
        return None

    @property
    def _is_in_the_future(self) -> bool:
        return self.study_date is not None and is_future(self.study_date)

    @property
    def _stated_age_stands_in(self) -> bool:
        stated, born, seen = self.stated_age, self.birth_date, self.study_date
        if stated is None or self.typed_age_months is not None:
            return False
        if born and _is_placeholder(born):
            # An adult's age has usually been worked out from the placeholder.
            return stated.months < _OLDEST_CHILD_MONTHS
        if born is None or seen is None:
            return True
        # Anonymisers move a birth date to 1 January, and leave the age.
        return (born.month, born.day) == (1, 1) and stated.contradicts(Age.between(born, seen))

    @property
    def _why_no_age_by_dates(self) -> str | None:
        if self.birth_date is None:
            return "the birth date is missing"
        if _is_placeholder(self.birth_date):
            return "the birth date is a placeholder"
        if self.study_date is None:
            return "the study date is missing"
        if self.birth_date > self.study_date:
            return "the birth date is after the study"
        return None


def _is_placeholder(born: date) -> bool:
    return born.year <= _LAST_PLACEHOLDER_YEAR or born == _UNIX_EPOCH
