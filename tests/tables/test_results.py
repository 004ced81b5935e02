import csv
from datetime import datetime

import pytest
from openpyxl import load_workbook
from openpyxl.styles import Font
from support.tables import values, workbook

from boneage.errors import InputError
from boneage.tables.files import find_sheet
from boneage.tables.results import results_table

OURS = ("source", "status", "reason")


def written_back(table, out):
    own = find_sheet(table, lambda headings: "File" in headings)
    with results_table(out, OURS, own) as add:
        for row in own.rows:
            add(row, ["=1+1", "\x1b", -1.5])
    return out


def lines(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_a_workbooks_cells_come_back_in_their_places(tmp_path):
    born = datetime(2016, 2, 1)
    rows = [["Study"], [], ["File", "status", "Born"], ["007", "", born], [], [8, True, 0.25, "x"]]
    book = load_workbook(workbook(tmp_path / "a.xlsx", rows))
    book.active["B4"], book.active["B4"].data_type = "=text", "s"
    book.active["C6"].number_format, book.active["C6"].font = "0%", Font(bold=True)
    book.save(tmp_path / "a.xlsx")
    out = written_back(tmp_path / "a.xlsx", tmp_path / "out.xlsx")
    assert [row[:4] for row in values(out)] == values(tmp_path / "a.xlsx")
    assert values(out)[2][4:] == ["source", "result_status", "reason"]
    assert values(out)[5][4:] == ["=1+1", "?", -1.5]
    sheet = load_workbook(out).active
    assert (sheet["B4"].data_type, sheet["E4"].data_type) == ("s", "s")
    assert (sheet["C6"].number_format, sheet["C6"].font.bold) == ("0%", True)
    as_text = lines(written_back(tmp_path / "a.xlsx", tmp_path / "out.csv"))
    assert as_text[1] == ["007", "'=text", "2016-02-01", "", "'=1+1", "\x1b", "-1.5"]


def test_a_text_files_cells_come_back_as_written(tmp_path):
    (tmp_path / "a.csv").write_text('File;A;B;C\n007;-2;"1,50";"=two\nlines "\n')
    cells = ["007", "-2", "1,50", "=two\nlines "]
    assert lines(written_back(tmp_path / "a.csv", tmp_path / "out.csv"))[1][:4] == cells
    out = written_back(tmp_path / "a.csv", tmp_path / "out.xlsx")
    assert values(out)[1][:4] == ["007", -2, *cells[2:]]
    assert load_workbook(out).active["D2"].data_type == "s"


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_only_earlier_results_are_replaced(tmp_path, name):
    table = workbook(tmp_path / "a.xlsx", [["File"], ["a"]])
    written_back(table, tmp_path / name)
    written_back(table, tmp_path / name)
    with pytest.raises(InputError, match="not a table of results"):
        written_back(table, table)
    assert values(table) == [["File"], ["a"]]
