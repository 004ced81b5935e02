"""Find the table in a CSV file or an Excel workbook. The content decides which, never the name."""

import codecs
import csv
import io
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from boneage.errors import InputError
from boneage.tables.sheet import EMPTY, Cell, Row, Sheet, Style

# How many of a row's cells are headings that we know, or 0 if it cannot be the header.
Score = Callable[[Sequence[str]], int]

_MOST_BYTES = 256 * 2**20
_MOST_UNPACKED_BYTES = 100 * 2**20
_MOST_CELLS = 3_000_000
_MOST_TITLE_ROWS = 20
_LONGEST_HEADER = 10_000
_MOST_HEADER_LINES = 12
_SEPARATORS = ",;\t|\N{FULLWIDTH COMMA}"
_ZIP, _COMPOUND_FILE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# What openpyxl, and the zip and XML readers under it, raise on a damaged file.
_DAMAGED = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def find_sheet(
    path: Path, score: Score, name: str | None = None, most_rows: int | None = None
) -> Sheet | None:
    """From the row that is most like a header, in the sheet of that name or in any."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    if len(content) > _MOST_BYTES:
        raise InputError(f"{path} is over the limit of {_MOST_BYTES // 2**20} MiB")
    if content.startswith(_COMPOUND_FILE):
        raise InputError(f"{path} is an old .xls file or has a password; save it as a plain .xlsx")
    if not content.startswith(_ZIP):
        return _in_text(path, content, score, most_rows)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _in_workbook(path, content, score, name, most_rows)
    except _DAMAGED:
        raise InputError(f"{path} is damaged or no Excel workbook; save it as .xlsx") from None


def _in_text(path: Path, content: bytes, score: Score, most_rows: int | None) -> Sheet | None:
    try:
        lines = list(io.StringIO(content.decode("utf-8-sig"), newline=""))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    starts = range(min(len(lines), _MOST_TITLE_ROWS))
    scores = {
        (start, separator): score(_first_row(lines, start, separator))
        for start in starts
        for separator in _SEPARATORS
    }
    if not any(scores.values()):
        return None
    start, separator = max(scores, key=lambda each: scores[each])
    header, *rows = islice(_limited(path, _text_rows(path, lines, start, separator)), most_rows)
    return Sheet((), header, rows, has_byte_order_mark=content.startswith(codecs.BOM_UTF8))


def _first_row(lines: list[str], start: int, separator: str) -> list[str]:
    """A heading that was wrapped in its cell goes on in the next line."""
    first = (line[:_LONGEST_HEADER] for line in lines[start : start + _MOST_HEADER_LINES])
    return next(csv.reader(first, delimiter=separator, skipinitialspace=True), [])


def _text_rows(path: Path, lines: list[str], start: int, separator: str) -> Iterator[Row]:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for texts in reader:
            yield Row(number, [Cell(text) if text else EMPTY for text in texts])
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path} is no table from line {number}: {error}") from error


def _limited(path: Path, rows: Iterator[Row]) -> Iterator[Row]:
    """Those that are not empty."""
    count = 0
    for row in rows:
        count += max(1, len(row.cells))
        if count > _MOST_CELLS:
            raise InputError(f"{path} is over the limit of {_MOST_CELLS:,} cells")
        if not row.is_empty:
            yield row


def _in_workbook(
    path: Path, content: bytes, score: Score, name: str | None, most_rows: int | None
) -> Sheet | None:
    from openpyxl import load_workbook

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED_BYTES:
            limit = _MOST_UNPACKED_BYTES // 2**20
            raise InputError(f"{path} unpacks to over the limit of {limit} MiB")
    with (
        closing(load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as values,
        closing(load_workbook(io.BytesIO(content), read_only=True)) as formulas,
    ):
        names = [each.title for each in values.worksheets if each.sheet_state == "visible"]
        if name is not None and name not in values.sheetnames:
            raise InputError(f"{path} has no sheet {name!r}, but {', '.join(map(repr, names))}")
        found = [
            sheet
            for each in (names if name is None else [name])
            if (sheet := _in_worksheet(path, values[each], formulas[each], score, most_rows))
        ]
    filled = [sheet for sheet in found if sheet.rows] or found[:1]
    # A sheet that explains the columns has one of their names in a row.
    filled = [sheet for sheet in filled if score(sheet.headings) > 1] or filled
    if len(filled) > 1:
        both = f"{filled[0].name!r} and {filled[1].name!r}"
        raise InputError(f"{path} has a table in the sheets {both}; choose with --sheet")
    return filled[0] if filled else None


def _in_worksheet(
    path: Path, values: Any, formulas: Any, score: Score, most_rows: int | None
) -> Sheet | None:
    rows = _limited(path, _worksheet_rows(values, formulas))
    top = list(islice(rows, _MOST_TITLE_ROWS))
    scores = [score([cell.text for cell in row.cells]) for row in top]
    if not any(scores):
        return None
    place = scores.index(max(scores))
    header, *below = islice(chain(top[place:], rows), most_rows)
    return Sheet(top[:place], header, below, values.title)


def _worksheet_rows(values: Any, formulas: Any) -> Iterator[Row]:
    # Some programs state a sheet's size wrongly.
    values.reset_dimensions()
    formulas.reset_dimensions()
    for number, pair in enumerate(zip(values.rows, formulas.rows, strict=True), 1):
        yield Row(number, list(map(_cell, *pair, strict=True)))


def _cell(saved: Any, typed: Any) -> Cell:
    if typed.value is None:
        return EMPTY
    style = Style(saved.number_format, saved.font, saved.fill) if saved.has_style else None
    # A formula whose value is empty text has that type.
    if saved.value is None and saved.data_type != "str" and typed.data_type == "f":
        return Cell(getattr(typed.value, "text", typed.value), style, is_formula=True)
    return Cell(saved.value, style)
