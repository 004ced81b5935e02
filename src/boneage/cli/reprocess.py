"""`boneage reprocess`."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from boneage.cli import options
from boneage.cli.jobs import outcome
from boneage.cli.terminal import complain, progress_bars, say, say_json
from boneage.clinical.errors import InputError
from boneage.worker.states import DeliveryState, JobStatus


def reprocess(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH]...", readable=False, help="DICOM files or folders to take in."),
    ] = None,
    job: Annotated[
        list[int] | None, Option(metavar="N", help="A stored job. May be repeated.")
    ] = None,
    status: Annotated[
        JobStatus | None, Option(case_sensitive=False, help="Stored images whose last job is so.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Every stored image.")] = False,
    send: Annotated[bool, Option("--send", help="Send the results to the destinations.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be done.")] = False,
    as_json: options.Json = False,
    destination: options.Destinations = None,
    data_dir: options.DataDir = None,
    workers: options.Workers = None,
    method: options.Method = None,
    model: options.Model = None,
    device: options.Device = None,
    config: options.Config = None,
) -> None:
    """Assess stored images again, or an archive's files, behind live studies."""
    from boneage.archive import Selection, run_batch
    from boneage.settings import load_settings

    if not (paths or job or status or everything):
        raise InputError("say what to reprocess: a folder, --job N, --status S or --all")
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
    selection = Selection(paths or [], job or [], status, bool(job or status or everything))
    counts: Counter[str] = Counter()
    with progress_bars() as progress:
        for record in run_batch(settings, selection, progress, dry_run=dry_run):
            counts[record["status"]] += 1
            counts["unsent"] += sum(e["state"] != DeliveryState.SENT for e in record["deliveries"])
            if as_json:
                say_json(record)
            else:
                number = f" (job {record['id']})" if record["id"] else ""
                say(f"{record['source']}: {record['status']}{number} {outcome(record)}".rstrip())
    if unsent := counts.pop("unsent", 0):
        complain(
            f"{unsent} object(s) did not get through and stay in the outbox: see `boneage jobs`"
        )
    summary = ", ".join(f"{count} {name}" for name, count in counts.items())
    print(summary or "Nothing was selected.", file=sys.stderr)
    raise Exit(1 if unsent or counts[JobStatus.ERROR] or counts[JobStatus.FAILED] else 0)
