"""Write a table of results, as CSV or as an Excel workbook, a row at a time.

Its first columns may be a table of the user's own. Ours always begin with `source` and `status`.
"""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from boneage.errors import InputError
from boneage.tables.files import find_sheet
from boneage.tables.sheet import Cell, Row, Sheet

# Takes the user's own row, if there is one, and our values.
AddRow = Callable[[Row | None, Sequence[object]], None]

_PREFIX = "result_"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,8})(\.\d{0,5}[1-9])?", re.ASCII)
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NO_SHEET = Sheet((), Row(1, ()), ())
_COLUMN_WIDTHS = (12, 30)


def own_headings(headings: Sequence[str]) -> Sequence[str]:
    """Without those that we once added, so that an estimate is never taken for a label."""
    return headings[: _start_of_ours(headings) or None]


def _start_of_ours(headings: Sequence[str]) -> int | None:
    bare = [each.rpartition(_PREFIX)[2] for each in headings]
    starts = (at for at, each in enumerate(bare) if each == "source")
    return next((at for at in starts if bare[at + 1 : at + 3] == ["status", "reason"]), None)


@contextmanager
def results_table(path: Path, columns: Sequence[str], own: Sheet | None = None) -> Iterator[AddRow]:
    """Only an earlier table of results is ever overwritten."""
    own = own or _NO_SHEET
    if path.suffix.lower() in (".xls", ".xlsm", ".ods"):
        raise InputError(f"{path} cannot be written in that format; name a .xlsx or .csv file")
    if path.is_file() and path.stat().st_size and not _is_ours(path):
        raise InputError(f"{path} exists and is not a table of results; name another file")
    # A file that cannot be written is to be known before the work.
    path.open("ab").close()
    width = max(len(row.cells) for row in (own.header, *own.rows))
    write = _workbook if path.suffix.lower() == ".xlsx" else _text
    with ExitStack() as stack:
        # Not before there is something to show, so that a command that fails keeps the old table.
        @cache
        def begun() -> AddRow:
            add = stack.enter_context(write(path, own, width))
            add(own.header, [_unused(name, own.headings) for name in columns])
            return add

        yield lambda row, values: begun()(row, values)
        begun()


def _is_ours(path: Path) -> bool:
    def has_ours(headings: Sequence[str]) -> bool:
        return _start_of_ours(headings) is not None

    try:
        return bool(find_sheet(path, has_ours, most_rows=1))
    except InputError:
        return False


def _unused(name: str, taken: Sequence[str]) -> str:
    return _unused(_PREFIX + name, taken) if name in taken else name


@contextmanager
def _text(path: Path, own: Sheet, width: int) -> Iterator[AddRow]:
    def as_it_was(cell: Cell) -> object:
        """A workbook's text would become a formula here, which it was not."""
        is_text = own.name is not None and isinstance(cell.value, str)
        return _no_formula(cell.text) if is_text else cell.text

    def add(row: Row | None, values: Sequence[object]) -> None:
        cells = [as_it_was(row.at(index)) for index in range(width)] if row else []
        writer.writerow([*cells, *map(_no_formula, values)])

    encoding = "utf-8-sig" if own.has_byte_order_mark else "utf-8"
    with path.open("w", 1, encoding=encoding, errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        yield add


def _no_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


@contextmanager
def _workbook(path: Path, own: Sheet, width: int) -> Iterator[AddRow]:
    """Each of a workbook's rows keeps its number."""
    from openpyxl import Workbook
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet(own.name or "Results")
    last = 0

    def append(row: Row | None, values: Sequence[object]) -> None:
        nonlocal last
        number = row.number if row and own.name else last + 1
        for _ in range(last + 1, number):
            sheet.append([])
        last = number
        count = max(width, len(row.cells)) if row else 0
        cells = [row.at(index) for index in range(count)] if row else []
        cells = cells if own.name else list(map(_typed, cells))
        sheet.append([_written(sheet, cell) for cell in (*cells, *map(Cell, values))])

    def add(row: Row | None, values: Sequence[object]) -> None:
        if row is own.header:
            headings = [*(row.at(index).text for index in range(width)), *map(str, values)]
            least, most = _COLUMN_WIDTHS
            for place, heading in enumerate(headings, 1):
                size = min(max(least, len(heading) + 2), most)
                sheet.column_dimensions[get_column_letter(place)].width = size
            for title in own.title:
                append(title, ())
        append(row, values)

    try:
        yield add
    finally:
        book.save(path)


def _typed(cell: Cell) -> Cell:
    """A text file's number becomes one only if it then reads the same, as 007 would not."""
    return Cell(float(cell.text)) if _NUMBER.fullmatch(cell.text) else cell


def _written(sheet: Any, cell: Cell) -> Any:
    from openpyxl.cell import WriteOnlyCell

    if cell.value is None:
        return None
    is_text = isinstance(cell.value, str) and not cell.is_formula
    written = WriteOnlyCell(sheet, _NOT_IN_XML.sub("?", cell.value) if is_text else cell.value)
    if is_text:
        written.data_type = "s"
    if cell.style:
        written.number_format = cell.style.number_format
        written.font, written.fill = cell.style.font, cell.style.fill
    return written
