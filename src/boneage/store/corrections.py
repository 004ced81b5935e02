"""Radiologists' ages, as a manifest to train on."""

import csv
import shutil
from collections.abc import Sequence
from io import StringIO
from pathlib import Path
from typing import Any

from sqlalchemy import select

from boneage.store.accesses import COMMAND_LINE, add_access
from boneage.store.database import Store
from boneage.store.states import ReportState, Standing
from boneage.store.tables import Image, Report

_COLUMNS = ("id", "image", "sex", "bone_age_months", "model_bone_age_months")


def corrections(store: Store, *, accepted: bool) -> list[tuple[Any, ...]]:
    """Rows whose images are relative to the data directory."""
    # The image may have come again since its review, and only that copy be kept.
    copies = select(Image.file).where(Image.original_id == Report.original_id)
    copies = copies.where(Image.standing == Standing.CURRENT, Image.file.is_not(None))
    file = copies.order_by(Image.id).limit(1).scalar_subquery()
    figures = (Report.assessment_json[name] for name in _COLUMNS[2:])
    query = select(Report.job_id, file, *figures).where(file.is_not(None))
    query = query.where(Report.state == ReportState.VERIFIED, Report.conclusion.is_not(None))
    with store.reading() as session:
        rows = session.execute(query.order_by(Report.job_id))
        return [tuple(row) for row in rows if accepted or row[-2] != row[-1]]


def record_export(store: Store, login: str, rows: Sequence[tuple[Any, ...]]) -> None:
    with store.writing() as session:
        action = f"exported {len(rows)} correction(s)"
        add_access(session, login, action, shown=[row[0] for row in rows])


def manifest(rows: Sequence[tuple[Any, ...]]) -> str:
    table = StringIO()
    csv.writer(table, lineterminator="\n").writerows([_COLUMNS, *rows])
    return table.getvalue()


def export_corrections(store: Store, out: Path, *, accepted: bool) -> int:
    """With copies of the images, which retention would one day remove."""
    rows = corrections(store, accepted=accepted)
    out.mkdir(mode=0o700, parents=True)
    record_export(store, COMMAND_LINE, rows)
    for _, file, *_ in rows:
        (out / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(store.path(file), out / file)
    (out / "corrections.csv").write_text(manifest(rows), encoding="utf-8")
    return len(rows)
