"""`boneage jobs`."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option, Typer

from boneage.cli import options
from boneage.cli.terminal import say, say_json, say_table
from boneage.clinical.wording import years_months
from boneage.errors import InputError
from boneage.settings.address import parse_address
from boneage.store.states import JobStatus, ReportState, Standing

if TYPE_CHECKING:
    from boneage.store.database import Store

app = Typer()
Numbers = Annotated[list[int], Argument(metavar="JOB...")]


@app.callback(invoke_without_command=True)
def jobs(
    context: Context,
    status: Annotated[JobStatus | None, Option(case_sensitive=False, help="Only these.")] = None,
    limit: Annotated[int, Option(min=1, max=1_000_000, metavar="N", help="At most so many.")] = 50,
    as_json: options.Json = False,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """List jobs, the newest first; or show, retry, resend or withdraw some."""
    context.obj = (config, data_dir)
    if context.invoked_subcommand:
        return
    from boneage.store.queries import list_jobs

    records = list_jobs(_open(context, config, data_dir), status, limit)
    if as_json:
        for record in records:
            say_json(record)
    else:
        headings = ("Job", "Received", "Accession", "Status", "Delivery", "Result")
        say_table(headings, map(_row, records))


@app.command()
def show(
    context: Context,
    numbers: Numbers,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Print all that is known of a job, as JSON."""
    from boneage.store.queries import describe_jobs

    for record in describe_jobs(_open(context, config, data_dir), numbers):
        print(json.dumps(record, indent=2))


@app.command()
def retry(
    context: Context,
    numbers: Annotated[list[int] | None, Argument(metavar="[JOB]...")] = None,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Queue failed jobs and refused deliveries again: all of them, or those of some jobs."""
    from boneage.store import resending

    failed, refused = resending.retry(_open(context, config, data_dir), numbers or [])
    say(f"Queued {failed} failed job(s) and {refused} refused object(s) for the running node.")


@app.command()
def resend(
    context: Context,
    numbers: Numbers,
    destination: options.Destinations = None,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Queue a job's stored results again, for its own destinations or for the named ones."""
    from boneage.store import resending

    count = resending.resend(
        _open(context, config, data_dir), numbers, _addresses(destination or [])
    )
    say(f"Queued {count} object(s) for the running node.")


@app.command()
def redirect(
    context: Context,
    old: Annotated[str, Argument(help="The destination's former address.")],
    new: Annotated[str, Argument(help="Its address in the node's settings now.")],
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """After a destination has moved, send it what was waiting for its former address."""
    from boneage.store import resending

    count = resending.redirect(_open(context, config, data_dir), *_addresses([old, new]))
    say(f"Redirected {count} job(s).")


@app.command()
def withdrawn(
    context: Context,
    as_json: options.Json = False,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """List objects for you to remove from a PACS, and disputed ones for you to decide on."""
    from boneage.store import queries

    records = queries.withdrawn(_open(context, config, data_dir))
    if as_json:
        for record in records:
            say_json(record)
    else:
        headings = (
            "Job",
            "Why",
            "Destination",
            "Delivered",
            "Study UID",
            "SOP Instance UID",
            "Reason",
        )
        say_table(headings, (list(record.values()) for record in records))


@app.command()
def withdraw(
    context: Context,
    number: Annotated[int, Argument(metavar="JOB")],
    reason: Annotated[str, Option(metavar="TEXT", help="Why the report is wrong.")],
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Take back every report on a job's image, and tell each destination that had one."""
    from boneage.store import withdrawal
    from boneage.store.accesses import COMMAND_LINE

    standing = withdrawal.withdraw(_open(context, config, data_dir), number, reason, COMMAND_LINE)
    if standing:
        say(f"Job {number} was withdrawn already. Job {standing} took its place, and still stands.")
    else:
        say(f"Withdrew job {number}.")
    say(f"The node will tell job {number}'s destinations.")
    say("`boneage jobs withdrawn` lists those that it could not tell.")


@app.command()
def keep(
    context: Context,
    number: Annotated[int, Argument(metavar="JOB")],
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Say that a disputed image is filed rightly, so that it is a prior again."""
    from boneage.store import withdrawal
    from boneage.store.accesses import COMMAND_LINE

    withdrawal.keep(_open(context, config, data_dir), number, COMMAND_LINE)
    say(f"Job {number} is no longer disputed.")


@app.command()
def corrections(
    context: Context,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, for the table and its images.")],
    accepted: Annotated[bool, Option("--accepted", help="Unchanged ages too.")] = False,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Export the ages that radiologists have corrected, as a training manifest."""
    from boneage.store.corrections import export_corrections

    count = export_corrections(_open(context, config, data_dir), out, accepted=accepted)
    say(f"Wrote {count} row(s) to {out / 'corrections.csv'}. The images beside it name patients.")


def _open(context: Context, config: Path | None, data_dir: Path | None) -> Store:
    """The two options may stand before or after the subcommand."""
    from boneage.settings import load_settings
    from boneage.store.database import ready_store

    outer_config, outer_dir = context.obj
    settings = load_settings(config or outer_config, data_dir=data_dir or outer_dir)
    return ready_store(settings, create=False)


def _addresses(written: list[str]) -> list[str]:
    try:
        return [str(parse_address(each)) for each in written]
    except ValueError as error:
        raise InputError(str(error)) from None


def outcome(record: dict[str, Any]) -> str:
    result = record["result"] or {}
    if result.get("bone_age_months") is None:
        return str(record["reason"] or "")
    return f"{years_months(result['bone_age_months'])}, {result['conclusion']}"


def _row(record: dict[str, Any]) -> list[object]:
    states = Counter(each["state"] for each in record["deliveries"])
    standing = "" if record["standing"] == Standing.CURRENT else f" ({record['standing']})"
    standing += " (verified)" * bool((record["result"] or {}).get("verified_by"))
    standing += " (held)" * (record["state"] == ReportState.HELD)
    standing += " (disputed)" * bool(record["disputed_by"])
    return [
        record["id"],
        record["received_at"],
        record["accession"],
        record["status"] + standing,
        ", ".join(f"{count} {state}" for state, count in states.items()),
        outcome(record),
    ]
