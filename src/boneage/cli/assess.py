"""`boneage assess`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from boneage.cli import options
from boneage.cli.terminal import progress_bars, remark, say, say_json
from boneage.clinical import wording
from boneage.clinical.assessment import Assessment
from boneage.clinical.style import ReportStyle
from boneage.clinical.subject import Subject
from boneage.errors import InputError
from boneage.models.choice import ModelChoice
from boneage.reports.formats import Formats

if TYPE_CHECKING:
    from boneage.tables.sheet import Sheet
    from boneage.tables.table import Layout
    from boneage.worker.file_pool import FileWork, Outcome


def assess(
    paths: Annotated[
        list[Path] | None,
        Argument(
            metavar="[PATH]...", readable=False, help="DICOM, pictures, folders, discs or zips."
        ),
    ] = None,
    table: Annotated[
        Path | None, Option(metavar="FILE", help="CSV or Excel, with a row for each child.")
    ] = None,
    images: Annotated[
        Path | None, Option(metavar="DIR", help="Where the images are, if not beside the table.")
    ] = None,
    column: options.Columns = None,
    sheet: options.Sheet = None,
    dates: Annotated[
        str | None, Option(metavar="dmy|mdy|ymd", help="How the table's dates are written.")
    ] = None,
    sex: options.Sex = None,
    birth_date: options.BirthDate = None,
    study_date: options.StudyDate = None,
    age_months: options.AgeMonths = None,
    height_cm: options.Height = None,
    weight_kg: options.Weight = None,
    mother_cm: options.Mother = None,
    father_cm: options.Father = None,
    method: options.Method = None,
    model: options.Model = None,
    device: options.Device = None,
    as_json: options.Json = False,
    csv: options.Csv = None,
    identifiers: Annotated[
        bool, Option("--identifiers", help="Add the patient ID and accession to the table.")
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write each image's SR and overlay here.")
    ] = None,
    also: Annotated[
        list[str] | None, Option(metavar="pdf|fhir", help="Write these too. May be repeated.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Estimate bone age for files, folders or a table. Exits with 1 if one could not be read."""
    from boneage.cli.spreadsheet import spreadsheet
    from boneage.settings import load_settings
    from boneage.tables.table import Layout
    from boneage.worker.file_pool import FileWork, find_files

    if bool(paths) == bool(table):
        raise InputError("give either the paths of images, or --table")
    if not table and (images or column or sheet or dates):
        raise InputError("--images, --column, --sheet and --dates need --table")
    if table and not (csv or as_json):
        csv = Path(f"{table.stem}-results{'.xlsx' if '.xls' in table.suffix.lower() else '.csv'}")
    if identifiers and not csv:
        raise InputError("--identifiers needs --csv, for the table to add them to")
    settings = load_settings(config, method=method, model=model, device=device, extra_outputs=also)
    given = Subject.parse(
        sex,
        birth_date,
        study_date,
        height_cm,
        age_months=age_months,
        weight_kg=weight_kg,
        mother_cm=mother_cm,
        father_cm=father_cm,
    )
    if also and not out:
        raise InputError("--also needs --out, for the folder to write in")
    work = FileWork(
        ModelChoice.of(settings), given, out, Formats.of(settings), ReportStyle.of(settings)
    )
    own = None
    outcomes: Iterator[Outcome]
    if table:
        own, outcomes = _rows(table, images, Layout(column or (), sheet, dates), work, csv)
        count = len(own.rows)
    else:
        files = find_files(paths or (), but=out)
        count, outcomes = len(files), work.outcomes(files)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    counts: Counter[str] = Counter()
    with spreadsheet(csv, identifiers=identifiers, own=own) as add_row, progress_bars() as progress:
        for place, outcome in enumerate(progress.track(outcomes, count, description="Assessing")):
            result, record = outcome.assessment, outcome.assessment.as_dict()
            counts[result.status] += 1
            whose = {"patient_id": outcome.patient_id, "accession": outcome.accession}
            add_row(record | whose, own.rows[place] if own else None)
            if as_json:
                say_json(record)
            else:
                say(_summary(result))
    if not as_json and count > 1:
        say(", ".join(f"{number} {status}" for status, number in counts.items()))
    if not as_json and table:
        say(f"Wrote {csv}")
    if not as_json and counts["assessed"]:
        say(wording.CONFIRM)
    raise Exit(1 if counts["error"] else 0)


def _rows(
    table: Path, images: Path | None, layout: Layout, work: FileWork, results: Path | None
) -> tuple[Sheet, Iterator[Outcome]]:
    from boneage.cli.table_rows import columns_read, row_outcomes
    from boneage.tables.children import Children

    children = Children.read(table, layout)
    if images and not images.is_dir():
        raise InputError(f"there is no folder {images}")
    if results and results.exists() and results.samefile(table):
        raise InputError(f"{results} is the table itself; name another file for the results")
    remark(columns_read(children.table))
    return children.table.sheet, row_outcomes(children, images or table.parent, work)


def _summary(result: Assessment) -> str:
    if result.bone_age_months is None or result.interval_months is None:
        lines = [f"{result.source}: {result.status}: {result.reason}"]
    else:
        age, interval = result.bone_age_months, wording.span(result.interval_months)
        facts = {**wording.facts(result), "Conclusion": result.conclusion}
        lines = [
            f"{result.source}: bone age {wording.years_months(age)} ({age} months; "
            f"90% interval {interval})",
            _listed(facts),
            _listed(wording.height_facts(result)),
            *wording.height_notes(result),
        ]
    return "\n  ".join([*filter(None, lines), *map(wording.sentence, result.warnings)])


def _listed(facts: Mapping[str, object]) -> str:
    return "; ".join(f"{label}: {fact}" for label, fact in facts.items())
