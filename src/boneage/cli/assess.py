"""`boneage assess`."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from boneage.cli import options
from boneage.cli.spreadsheet import spreadsheet
from boneage.cli.terminal import progress_bars, say, say_json
from boneage.clinical import wording
from boneage.clinical.assessment import Assessment
from boneage.clinical.style import ReportStyle
from boneage.clinical.subject import Subject
from boneage.errors import InputError
from boneage.models.choice import ModelChoice
from boneage.reports.formats import Formats


def assess(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="PATH...", readable=False, help="DICOM, pictures, folders, discs or zips."
        ),
    ],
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
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write each image's SR and overlay here.")
    ] = None,
    also: Annotated[
        list[str] | None, Option(metavar="pdf|fhir", help="Write these too. May be repeated.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Estimate bone age for files and folders. Exits with 1 if a file could not be read."""
    from boneage.settings import load_settings
    from boneage.worker.file_pool import FileWork, find_files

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
    files = find_files(paths, but=out)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    counts: Counter[str] = Counter()
    with spreadsheet(csv) as add_row, progress_bars() as progress:
        for result in progress.track(work.run(files), len(files), description="Assessing"):
            counts[result.status] += 1
            add_row(result.as_dict())
            if as_json:
                say_json(result.as_dict())
            else:
                say(_summary(result))
    if not as_json and len(files) > 1:
        say(", ".join(f"{count} {status}" for status, count in counts.items()))
    if not as_json and counts["assessed"]:
        say(wording.CONFIRM)
    raise Exit(1 if counts["error"] else 0)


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
