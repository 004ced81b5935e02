"""Assessments as CSV."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from boneage.errors import InputError

COLUMNS = (
    "source",
    "status",
    "reason",
    "sex",
    "bone_age_months",
    "interval_low_months",
    "interval_high_months",
    "chronological_age_months",
    "z_score",
    "conclusion",
    "predicted_adult_height_cm",
    "warnings",
    "method",
    "model_version",
    "height_cm",
    "height_z_score",
    "adult_height_low_cm",
    "adult_height_high_cm",
    "no_adult_height_reason",
    "impression",
)
# These come after any command's own, so that no earlier column moves.
_LAST_COLUMNS = (
    "side",
    "bone_age_minus_age_months",
    "carpal_age_months",
    "height_percentile",
    "height_reference",
    "height_velocity_cm_per_year",
    "weight_kg",
    "mother_cm",
    "father_cm",
    "target_height_cm",
    "target_height_low_cm",
    "target_height_high_cm",
    "roche_wainer_thissen_cm",
    "no_roche_wainer_thissen_reason",
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def spreadsheet(
    path: Path | None, columns: Sequence[str] = COLUMNS
) -> Iterator[Callable[[Mapping[str, Any]], object]]:
    """Gives a function that adds a record. Only an earlier table of ours is ever overwritten."""
    if path is None:
        yield lambda _: None
        return
    columns = (*columns, *_LAST_COLUMNS)
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as earlier:
            if earlier.read(14) != b"source,status,":
                raise InputError(f"{path} exists and is not a table of results; name another file")
    with path.open("a", 1, encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)

        # Not before there is something to show, so that a command that fails keeps the old table.
        @cache
        def begin() -> None:
            if path.is_file():
                file.truncate(0)
            writer.writerow(columns)

        def add(record: Mapping[str, Any]) -> None:
            begin()
            writer.writerow(_row(record, columns))

        yield add
        begin()


def _row(record: Mapping[str, Any], columns: Sequence[str]) -> list[object]:
    low, high = record.get("interval_months") or (None, None)
    shortest, tallest = record.get("adult_height_range_cm") or (None, None)
    target_low, target_high = record.get("target_height_range_cm") or (None, None)
    adult_cm = {each["method"]: each["cm"] for each in record.get("adult_heights", ())}
    values = {
        **record,
        "interval_low_months": low,
        "interval_high_months": high,
        "adult_height_low_cm": shortest,
        "adult_height_high_cm": tallest,
        "target_height_low_cm": target_low,
        "target_height_high_cm": target_high,
        "roche_wainer_thissen_cm": adult_cm.get("roche-wainer-thissen"),
        "warnings": "; ".join(record.get("warnings", ())),
    }
    cells = map(values.get, columns)
    return [f"'{c}" if isinstance(c, str) and c.startswith(_FORMULA_STARTS) else c for c in cells]
