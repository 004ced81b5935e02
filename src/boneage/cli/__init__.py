"""The command line. Each command imports what it needs, so that `--help` is quick."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from boneage.cli import (
    assess,
    check,
    demo,
    evaluate,
    jobs,
    node,
    operations,
    reprocess,
    research,
    users,
)
from boneage.cli.terminal import complain
from boneage.errors import InputError
from boneage.settings.logs import Logging
from boneage.worker.process import CrashError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    assess.assess,
    node.serve,
    node.worker,
    node.console,
    reprocess.reprocess,
):
    app.command()(command)
for operation in (check.check, operations.backup, operations.restore):
    app.command()(operation)
app.add_typer(jobs.app, name="jobs")
app.add_typer(users.app, name="users")
for study in (
    evaluate.evaluate,
    research.calibrate,
    research.train,
    research.train_locator,
    research.train_projection,
    research.export_monai,
    research.average_hand,
    research.atlas,
):
    app.command(rich_help_panel="Models")(study)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"boneage {version('boneage')}")
        raise typer.Exit


@app.callback()
def _top(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Skeletal age from a child's hand radiograph. This is no certified medical device."""


def main() -> None:
    Logging().start()
    try:
        app(prog_name="boneage")
    except (InputError, CrashError) as error:
        complain(str(error))
        sys.exit(2)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(2)
    except Exception as error:
        from sqlalchemy.exc import OperationalError

        if not isinstance(error, OperationalError):
            raise
        complain(f"the database failed; run the command again once it is back: {error.orig}")
        sys.exit(2)
