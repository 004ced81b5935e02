"""Assessments as the rows of a table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from boneage.tables.results import results_table
from boneage.tables.sheet import Row, Sheet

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
    "study_date",
)
IDENTIFIERS = ("patient_id", "accession")


@contextmanager
def spreadsheet(
    path: Path | None,
    columns: Sequence[str] = COLUMNS,
    *,
    identifiers: bool = False,
    own: Sheet | None = None,
) -> Iterator[Callable[..., None]]:
    """Gives a function that adds a record, after its row of the user's `own` table."""
    if path is None:
        yield lambda *_: None
        return
    columns = (*columns, *_LAST_COLUMNS, *(IDENTIFIERS if identifiers else ()))
    with results_table(path, columns, own) as add_row:

        def add(record: Mapping[str, Any], row: Row | None = None) -> None:
            add_row(row, _row(record, columns))

        yield add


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
    return list(map(values.get, columns))
