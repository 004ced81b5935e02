"""Rows of cells, whichever kind of file they came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any


@dataclass(frozen=True, slots=True)
class Style:
    """How a workbook shows a cell. The font and fill are openpyxl's."""

    number_format: str
    font: Any
    fill: Any


@dataclass(frozen=True, slots=True)
class Cell:
    """A formula gives its saved value. `is_formula` marks one that was saved without any."""

    value: Any = None
    style: Style | None = None
    is_formula: bool = False

    @property
    def text(self) -> str:
        if isinstance(self.value, datetime) and self.value.time() == time():
            return self.value.date().isoformat()
        return "" if self.value is None else str(self.value)


EMPTY = Cell()


@dataclass(frozen=True, slots=True)
class Row:
    """`number` is the row's in a workbook, and its first line's in a text file."""

    number: int
    cells: Sequence[Cell]

    @property
    def is_empty(self) -> bool:
        return not any(cell.text.strip() for cell in self.cells)

    def at(self, index: int) -> Cell:
        return self.cells[index] if index < len(self.cells) else EMPTY


@dataclass(frozen=True)
class Sheet:
    """`name` is None for a text file, which may begin with a byte order mark."""

    title: Sequence[Row]
    header: Row
    rows: Sequence[Row]
    name: str | None = None
    has_byte_order_mark: bool = False

    @property
    def headings(self) -> list[str]:
        return [cell.text for cell in self.header.cells]
