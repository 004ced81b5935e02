"""`boneage reprocess`."""

import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

from typer import Argument, Exit, Option

from boneage.cli import options
from boneage.cli.jobs import outcome
from boneage.cli.spreadsheet import COLUMNS, spreadsheet
from boneage.cli.terminal import complain, progress_bars, say, say_json
from boneage.clinical.subject import parse_date
from boneage.errors import InputError
from boneage.store.states import UNSENT, JobStatus
from boneage.worker import process_tuning

_MORE_COLUMNS = (
    "job",
    "accession",
    "sop_instance_uid",
    "earlier_model_version",
    "earlier_bone_age_months",
    "earlier_conclusion",
    "change_months",
)


def _choose(name: str, metavar: str, about: str) -> Any:
    return Option(name, metavar=metavar, help=about, rich_help_panel="Which images")


def reprocess(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH]...", readable=False, help="DICOM files or folders to take in."),
    ] = None,
    pacs: Annotated[
        str | None, _choose("--from", "PACS", "Query this PACS or DICOMweb URL.")
    ] = None,
    move_port: Annotated[
        int | None, _choose("--move-port", "N", "Fetch by C-MOVE to this port, not by C-GET.")
    ] = None,
    job: Annotated[
        list[int] | None, _choose("--job", "N", "A stored job. May be repeated.")
    ] = None,
    everything: Annotated[bool, _choose("--all", "", "Every image in the store or PACS.")] = False,
    since: Annotated[str | None, _choose("--since", "YYYY-MM-DD", "The first study date.")] = None,
    until: Annotated[str | None, _choose("--until", "YYYY-MM-DD", "The last study date.")] = None,
    accession: Annotated[str | None, _choose("--accession", "TEXT", "An accession number.")] = None,
    patient: Annotated[str | None, _choose("--patient", "ID", "A patient's ID.")] = None,
    status: Annotated[JobStatus | None, _choose("--status", "STATUS", "Of its latest job.")] = None,
    version: Annotated[str | None, _choose("--model-version", "TEXT", "Of its latest job.")] = None,
    send: Annotated[bool, Option("--send", help="Send the results to the destinations.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be done.")] = False,
    rate: Annotated[
        float | None, Option(min=0.001, metavar="N", help="Images a minute, at most.")
    ] = None,
    csv: options.Csv = None,
    as_json: options.Json = False,
    destination: options.Destinations = None,
    data_dir: options.DataDir = None,
    workers: options.Workers = None,
    method: options.Method = None,
    model: options.Model = None,
    device: options.Device = None,
    config: options.Config = None,
) -> None:
    """Assess images from the store, a folder or a PACS, behind live studies. It can resume."""
    from boneage.dicom_node.query import Search
    from boneage.service.reprocess import Selection, run_batch
    from boneage.settings import load_settings
    from boneage.store.reprocessing import Filter

    search = Search(parse_date(since, "--since"), parse_date(until, "--until"), accession, patient)
    wanted = Filter(search, status, version)
    if "" in (accession, patient, version):
        raise InputError("--accession, --patient and --model-version need a value")
    if sum(map(bool, (paths, pacs, job))) > 1:
        raise InputError("take images from one place: paths, --from or --job")
    if not (paths or job or everything or wanted != Filter()):
        raise InputError(
            "say what to reprocess: a folder, --job, a filter such as --since, or --all"
        )
    if destination and not send:
        raise InputError("results go to a --destination only with --send")
    settings = load_settings(
        config,
        destinations=destination if send else (),
        data_dir=data_dir,
        workers=workers,
        method=method,
        model=model,
        device=device,
        log_level="WARNING",
    )
    if send and not settings.destinations:
        raise InputError("--send needs a --destination")
    if send and not destination and any(r.destinations is not None for r in settings.rules):
        raise InputError(
            "your rules keep some images from some destinations, so name --destination"
        )
    settings = settings.model_copy(update={"rules": ()})
    selection, tally = Selection(wanted, job or (), paths or (), pacs, move_port), _Tally()
    # Live studies come first.
    process_tuning.give_way(10)
    with spreadsheet(csv, (*COLUMNS, *_MORE_COLUMNS)) as add_row, progress_bars() as progress:
        for record in run_batch(settings, selection, progress, per_minute=rate, dry_run=dry_run):
            row = _row(record)
            add_row(row)
            tally.add(record, row)
            if as_json:
                say_json(record | {"change_months": row["change_months"]})
            else:
                say(_line(record, row["change_months"]))
    print(tally.summary(), file=sys.stderr)
    if tally.unsent:
        complain(f"{tally.unsent} object(s) did not get through and stay in the outbox")
    raise Exit(
        1 if tally.unsent or tally.counts.keys() & {JobStatus.ERROR, JobStatus.FAILED} else 0
    )


def _row(record: dict[str, Any]) -> dict[str, Any]:
    result, earlier = record["result"] or {}, record["earlier_result"] or {}
    now, then = result.get("bone_age_months"), earlier.get("bone_age_months")
    return {
        **result,
        **record,
        **{f"earlier_{name}": value for name, value in earlier.items()},
        "job": record["id"],
        "change_months": None if now is None or then is None else round(now - then, 1),
    }


def _line(record: dict[str, Any], change: float | None) -> str:
    parts = [
        f"{record['source']}: {record['status']}",
        f"as job {record['id']}" if record["id"] else "",
        f"({outcome(record)})" if outcome(record) else "",
        "" if change is None else f"{change:+z.1f} months from before",
    ]
    return " ".join(filter(None, parts))


@dataclass
class _Tally:
    counts: Counter[str] = field(default_factory=Counter)
    changes: list[float] = field(default_factory=list)
    new_conclusions: int = 0
    unsent: int = 0

    def add(self, record: dict[str, Any], row: dict[str, Any]) -> None:
        self.counts[record["status"]] += 1
        self.unsent += sum(each["state"] in UNSENT for each in record["deliveries"])
        if row["change_months"] is not None:
            self.changes.append(row["change_months"])
        if record["result"] and record["earlier_result"]:
            self.new_conclusions += row["conclusion"] != row["earlier_conclusion"]

    def summary(self) -> str:
        lines = [", ".join(f"{count} {name}" for name, count in self.counts.items())]
        if self.changes:
            lines.append(
                f"From {len(self.changes)} earlier result(s), bone age moved by "
                f"{fmean(map(abs, self.changes)):.1f} months on average "
                f"(net {fmean(self.changes):+z.1f}, "
                f"largest {max(self.changes, key=abs):+z.1f}); "
                f"{self.new_conclusions} conclusion(s) changed."
            )
        return "\n".join(lines) or "Nothing was selected."
