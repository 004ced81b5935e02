"""Workbooks for tests."""

from openpyxl import Workbook, load_workbook


def workbook(path, rows, **more_sheets):
    book = Workbook()
    for sheet, its_rows in [(book.active, rows)] + [
        (book.create_sheet(name), each) for name, each in more_sheets.items()
    ]:
        for row in its_rows:
            sheet.append(row)
    book.save(path)
    return path


def values(path):
    return [list(row) for row in load_workbook(path).active.values]
