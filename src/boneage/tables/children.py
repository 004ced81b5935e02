"""A table with a row for each child, as `assess --table` takes it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from boneage.clinical.age import Age
from boneage.clinical.subject import Subject
from boneage.errors import InputError
from boneage.tables.sheet import Row
from boneage.tables.table import Layout, Table, read_table

IMAGE_FIELDS = ("image", "id", "accession")
_SIZES = ("height", "weight", "mother", "father")
_DATES = ("birth_date", "study_date")
_FIELDS = (*IMAGE_FIELDS, "sex", "male", *_DATES, "age", *_SIZES)


@dataclass(frozen=True)
class Children:
    table: Table

    @classmethod
    def read(cls, path: Path, layout: Layout) -> Children:
        needs = "a column for the image, such as File name, ID or Accession"
        table = read_table(
            path, layout, _FIELDS, lambda found: any(f in found for f in IMAGE_FIELDS), needs
        )
        if not table.sheet.rows:
            raise InputError(f"{path} lists no images")
        has_dates = all(field in table for field in _DATES)
        if has_dates and "age" in table and not table.columns["age"][0].meaning.factor:
            columns = {field: each for field, each in table.columns.items() if field != "age"}
            table = replace(table, columns=columns)
        for field in ("age", *_SIZES):
            table.check_unit(field)
        return cls(table)

    def subject(self, row: Row) -> Subject:
        table = self.table
        table.check_width(row)
        born, seen = (table.day(row, field) for field in _DATES)
        sizes = (table.amount(row, field) for field in _SIZES)
        # An export writes 0 for unknown, as equipment does.
        height, weight, mother, father = (round(size, 2) if size else None for size in sizes)
        subject = Subject.parse(
            table.sex(row), born, seen, height, weight_kg=weight, mother_cm=mother, father_cm=father
        )
        months = table.amount(row, "age")
        if months is None:
            return subject
        if subject.age_months is not None:
            # The dates are the more exact.
            if abs(subject.age_months - months) >= (12 if self._is_in_whole_years else 2):
                raise InputError("the age contradicts the birth and study dates")
            return subject
        typed = Subject.parse(None, None, None, age_months=months)
        if self._is_in_whole_years:
            return replace(subject, stated_age=Age.of_years(int(months) // 12))
        return subject.overridden_by(typed)

    @cached_property
    def _is_in_whole_years(self) -> bool:
        """Then "10" is a child anywhere in that year of life, and not one on her birthday."""
        if self.table.columns["age"][0].meaning.factor != 12:
            return False
        for row in self.table.sheet.rows:
            with suppress(InputError):
                if (self.table.amount(row, "age") or 0) % 12:
                    return False
        return True
