"""A table whose columns are understood, and the value that each of them gives for a row."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

from boneage.clinical.subject import Sex, known_sex
from boneage.errors import InputError
from boneage.tables import dates
from boneage.tables.files import find_sheet
from boneage.tables.headings import FIELDS, UNITS, Meaning, meaning_of, narrow
from boneage.tables.results import own_headings
from boneage.tables.sheet import EMPTY, Row, Sheet

_IGNORE = "ignore"
_SEXES: dict[str, Sex] = {"boy": "M", "girl": "F", "男": "M", "女": "F"}
_MALE: dict[str, Sex] = {"true": "M", "1": "M", "yes": "M", "false": "F", "0": "F", "no": "F"}
_UNKNOWN = ("", "-", "?", ".", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown")
_NUMBER = r"\d{1,9}(?:[.,]\d*)?(?:e[+-]?\d{1,2})?"
_AMOUNT = re.compile(rf"({_NUMBER}) ?([^\W\d]*)")
_YEARS_AND_MONTHS = re.compile(r"(\d\d?) ?(?:y|yrs?|years?|岁),? ?(\d\d?) ?([^\W\d]+)")


@dataclass(frozen=True)
class Layout:
    """What the options say of a table. Each of `columns` is NAME=HEADING."""

    columns: Sequence[str] = ()
    sheet: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        if self.dates not in (None, *dates.ORDERS):
            raise InputError(f"--dates must be dmy, mdy or ymd, not {self.dates!r}")

    @cached_property
    def named(self) -> dict[str, Meaning | None]:
        """By heading. These outrank any heading that we know."""
        named: dict[str, Meaning | None] = {}
        for each in self.columns:
            name, _, heading = each.partition("=")
            meaning = meaning_of(name)
            if not heading or not (meaning or name == _IGNORE):
                names = (f"{f}_{next(iter(UNITS[f]))}" if f in UNITS else f for f in FIELDS)
                raise InputError(
                    f"--column takes NAME=HEADING, not {each!r}; the names are "
                    f"{', '.join(names)} and {_IGNORE}, and a name may end in another unit"
                )
            named[_loosely(heading)] = meaning and Meaning(meaning.field, -1, meaning.factor)
        return named


@dataclass(frozen=True)
class Column:
    index: int
    heading: str
    meaning: Meaning


@dataclass(frozen=True)
class Table:
    """A field has several columns only where they give it in different units."""

    path: Path
    sheet: Sheet
    columns: Mapping[str, Sequence[Column]]
    layout: Layout

    def __contains__(self, field: str) -> bool:
        return field in self.columns

    def place(self, row: Row) -> str:
        return f"{'line' if self.sheet.name is None else 'row'} {row.number}"

    def index_of(self, heading: str) -> int:
        """By its heading, or else by our name for it."""
        headings = [_loosely(each) for each in self.sheet.headings]
        if _loosely(heading) in headings:
            return headings.index(_loosely(heading))
        if heading in self:
            return self.columns[heading][0].index
        raise _no_column(self.path, self.sheet, heading)

    def check_width(self, row: Row) -> None:
        """In a text file, a stray separator moves each later value into another's column."""
        beyond = Row(row.number, row.cells[len(self.sheet.header.cells) :])
        if self.sheet.name is None and not beyond.is_empty:
            raise InputError("the row has more cells than the header")

    def written(self, row: Row, field: str) -> str:
        cell = row.at(self.columns[field][0].index) if field in self else EMPTY
        return cell.text.strip().replace("\r\n", "\n")

    def text(self, row: Row, field: str) -> str:
        """A data frame with a gap in its ids saves them all as 1377.0."""
        return whole(narrow(self.written(row, field)))

    def sex(self, row: Row) -> Sex | None:
        field = "sex" if "sex" in self else "male"
        text = self.text(row, field)
        if text.lower() in _UNKNOWN:
            return None
        if field == "sex" and (sex := known_sex(text) or _SEXES.get(text.lower())):
            return sex
        if field == "male" and text.lower() in _MALE:
            return _MALE[text.lower()]
        wanted = "M or F" if field == "sex" else "True or False"
        raise InputError(f"{field} must be {wanted}, not {text!r}")

    def day(self, row: Row, field: str) -> date | None:
        text = self.text(row, field)
        if text.lower() in _UNKNOWN:
            return None
        heading = self.columns[field][0].heading
        stated = self.layout.dates or dates.order_in(heading)
        try:
            return dates.parse_day(text, [stated] if stated else self._date_orders)
        except InputError as error:
            raise InputError(f"{heading}: {error}") from None

    def amount(self, row: Row, field: str, factor: float | None = None) -> float | None:
        """In our unit. `factor` serves where neither the cell nor its heading names one."""
        found = [
            (amount, column)
            for column in self.columns.get(field, ())
            if (amount := _amount(row, column, column.meaning.factor or factor)) is not None
        ]
        if not found:
            return None
        (amount, finest), *others = found
        for other, column in others:
            if abs(other - amount) >= (column.meaning.factor or 1):
                both = f"{finest.heading!r} and {column.heading!r}"
                raise InputError(f"{both} disagree; choose one with --column")
        return amount

    def check_unit(self, field: str) -> None:
        for column in self.columns.get(field, ()):
            texts = (self.text(row, field) for row in self.sheet.rows)
            if not column.meaning.factor and any(re.fullmatch(_NUMBER, each) for each in texts):
                unit = next(iter(UNITS[field]))
                raise InputError(
                    f"the column {column.heading!r} of {self.path} names no unit; add one to its "
                    f'heading, or give it as in --column "{field}_{unit}={column.heading}"'
                )

    @cached_property
    def _date_orders(self) -> Sequence[str]:
        fields = ("birth_date", "study_date")
        return dates.possible_orders(self.text(row, f) for row in self.sheet.rows for f in fields)


def read_table(
    path: Path,
    layout: Layout,
    fields: Collection[str],
    suffices: Callable[[Collection[str]], bool],
    needs: str,
) -> Table:
    """The header is a row whose fields suffice. `needs` says in words which those are."""

    def score(headings: Sequence[str]) -> int:
        found = {column.meaning.field for column in _columns(headings, layout)}
        return len(found) if suffices(found) else 0

    sheet = find_sheet(path, score, layout.sheet)
    if sheet is None:
        raise InputError(
            f"{path} has no header with {needs}; name others with --column NAME=HEADING"
        )
    if absent := layout.named.keys() - set(map(_loosely, sheet.headings)):
        raise _no_column(path, sheet, min(absent))
    known = _columns(sheet.headings, layout)
    by_field = {field: [c for c in known if c.meaning.field == field] for field in fields}
    columns = {field: _chosen(path, field, found) for field, found in by_field.items() if found}
    return Table(path, sheet, columns, layout)


def whole(text: str) -> str:
    return re.sub(r"^(\d+)[.,]0$", r"\1", text)


def _columns(headings: Sequence[str], layout: Layout) -> list[Column]:
    return [
        Column(index, " ".join(heading.split()), meaning)
        for index, heading in enumerate(own_headings(headings))
        if (meaning := layout.named.get(_loosely(heading), meaning_of(heading)))
    ]


def _chosen(path: Path, field: str, found: Sequence[Column]) -> list[Column]:
    best = min(column.meaning.rank for column in found)
    columns = [column for column in found if column.meaning.rank == best]
    if field == "patient":
        return columns[:1]
    factors = {column.meaning.factor for column in columns} - {None}
    if len(columns) > max(1, len(factors)):
        both = f"{columns[0].heading!r} and {columns[1].heading!r}"
        raise InputError(
            f"{path} has more than one column for {field}, {both}; choose with --column"
        )
    return sorted(columns, key=lambda column: column.meaning.factor or 1)


def _amount(row: Row, column: Column, factor: float | None) -> float | None:
    """No age, height or weight is written in thousands, so a comma is a decimal one."""
    written, field = row.at(column.index).text.strip(), column.meaning.field
    text, units = narrow(written).lower(), UNITS[field]
    if text in _UNKNOWN:
        return None
    if found := _AMOUNT.fullmatch(text):
        factor = units.get(found[2]) if found[2] else factor
        if factor and factor < 1 and re.fullmatch(r"\d+[.,]\d{3}", found[1]):
            raise InputError(f"{column.heading}: write {written!r} without a thousands separator")
        if factor:
            return round(float(found[1].replace(",", ".")) * factor, 6)
    found = _YEARS_AND_MONTHS.fullmatch(text)
    if found and "years" in units and units.get(found[3]) == 1:
        return 12.0 * int(found[1]) + int(found[2])
    raise InputError(f"{field.replace('_', ' ')} must be a number, not {written!r}")


def _loosely(heading: str) -> str:
    return " ".join(narrow(heading).casefold().split())


def _no_column(path: Path, sheet: Sheet, heading: str) -> InputError:
    headings = ", ".join(repr(each) for each in sheet.headings if each)
    return InputError(f"{path} has no column {heading!r}, but {headings}")
