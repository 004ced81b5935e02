"""Radiologists' ages, as a manifest to train on."""

import csv
import shutil
from collections.abc import Sequence
from io import StringIO
from pathlib import Path
from typing import Any

from sqlalchemy import select

from boneage.store.database import Store
from boneage.store.states import ReportState
from boneage.store.tables import Image, Report

_COLUMNS = ("id", "image", "sex", "bone_age_months", "model_bone_age_months")


def corrections(store: Store, *, accepted: bool) -> list[tuple[Any, ...]]:
    """Rows whose images are relative to the data directory."""
    figures = (Report.assessment_json[name] for name in _COLUMNS[2:])
    query = select(Report.job_id, Image.file, *figures).join(Report.image)
    query = query.where(Report.state == ReportState.VERIFIED, Image.file.is_not(None))
    with store.reading() as session:
        rows = session.execute(query.order_by(Report.job_id))
        return [tuple(row) for row in rows if accepted or row[-2] != row[-1]]


def manifest(rows: Sequence[tuple[Any, ...]]) -> str:
    table = StringIO()
    csv.writer(table, lineterminator="\n").writerows([_COLUMNS, *rows])
    return table.getvalue()


def export_corrections(store: Store, out: Path, *, accepted: bool) -> int:
    """With copies of the images, which retention would one day remove."""
    rows = corrections(store, accepted=accepted)
    out.mkdir(mode=0o700, parents=True)
    for _, file, *_ in rows:
        (out / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(store.path(file), out / file)
    (out / "corrections.csv").write_text(manifest(rows), encoding="utf-8")
    return len(rows)
