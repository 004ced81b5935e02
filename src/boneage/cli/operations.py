"""`boneage backup` and `restore`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from boneage.cli import options
from boneage.cli.terminal import complain, progress_bars, say
from boneage.errors import InputError


def backup(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new folder for the copy.")],
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Copy the database and every stored file, while the node runs."""
    _copy(folder, data_dir, config, restoring=False)


def restore(
    folder: Annotated[Path, Argument(metavar="DIR", help="What `boneage backup` made.")],
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Fill an empty database and data directory from a backup, before the node starts."""
    _copy(folder, data_dir, config, restoring=True)


def _copy(folder: Path, data_dir: Path | None, config: Path | None, *, restoring: bool) -> None:
    from boneage.settings import load_settings
    from boneage.store.backup import copy_store
    from boneage.store.database import Store, StoreAddress
    from boneage.store.figures import overview

    site = load_settings(config, data_dir=data_dir)
    copy = site.model_copy(update={"data_dir": folder.absolute(), "database_url": None})
    if folder.resolve() == site.data_dir.resolve():
        raise InputError("the backup's folder must not be the data directory itself")
    source, target = (copy, site) if restoring else (site, copy)
    origin, filled = Store(StoreAddress.of(source)), Store(StoreAddress.of(target))
    with progress_bars() as progress:
        jobs, missing = copy_store(origin, filled, progress)
    if restoring and not jobs:
        raise InputError(f"{folder} holds no jobs; a backup that was interrupted has none")
    say(f"Copied {jobs} job(s) and their files from {source.data_dir} to {target.data_dir}")
    origin.engine.dispose()
    held = {}
    if restoring:
        filled.prepare()
        held = overview(filled)
    if held.get("jobs_failed") or held.get("deliveries_refused"):
        say(
            f"{held['jobs_failed']} job(s) and {held['deliveries_refused']} object(s) were open "
            "and are held. Check that the PACS lacks them, then run `boneage jobs retry`."
        )
    if missing:
        complain(f"{missing} file(s) that the database names were not there")
        raise Exit(1)
