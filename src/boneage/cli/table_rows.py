"""The rows of `assess --table`, each with its outcome."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from boneage.clinical.interpretation import unreadable
from boneage.errors import InputError
from boneage.tables.children import IMAGE_FIELDS, Children
from boneage.tables.sheet import Row
from boneage.tables.table import Table
from boneage.training.image_folder import ImageFolder
from boneage.worker.file_pool import FileWork, Found, Outcome, stem_of


def row_outcomes(children: Children, images: Path, work: FileWork) -> Iterator[Outcome]:
    """One for each row, in order. A row that cannot be used is an error in its place."""
    folder = ImageFolder(images)
    plans = [_plan(children, folder, row) for row in children.table.sheet.rows]
    with closing(work.outcomes([each for each in plans if isinstance(each, Found)])) as outcomes:
        for plan in plans:
            yield next(outcomes) if isinstance(plan, Found) else plan


def columns_read(table: Table) -> str:
    """So that a column which we did not recognise is noticed."""
    read = {c.index: f"{c.heading} as {f}" for f, each in table.columns.items() for c in each}
    others = [each for at, each in enumerate(table.sheet.headings) if each and at not in read]
    said = f"Reading {', '.join(read[index] for index in sorted(read))}."
    return f"{said} Not read (see --column): {', '.join(others)}." if others else said


def _plan(children: Children, folder: ImageFolder, row: Row) -> Found | Outcome:
    table = children.table
    try:
        subject = children.subject(row)
        image, *others = folder.find(table, row)
        if others:
            raise InputError(f"the study has {len(others) + 1} hands; name one by its file")
    except InputError as fault:
        name = next(filter(None, (table.written(row, field) for field in IMAGE_FIELDS)), "")
        return Outcome(replace(unreadable(f"{table.place(row)}: {fault}"), source=name))
    return Found(image, stem_of(image, folder.path), subject)
