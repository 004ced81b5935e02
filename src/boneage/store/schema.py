"""The database's revision, and the way to a later one. Alembic is slow to import."""

from pathlib import Path

from sqlalchemy import inspect, text
from sqlalchemy.orm import Session

from boneage.errors import InputError

# Oldest first. A test holds these to the files in `migrations`.
REVISIONS = ("0001", "0002", "0003", "0004", "0005")
LATEST = REVISIONS[-1]
VERSION_TABLE = "alembic_version"


def revision_of(session: Session) -> str | None:
    if not inspect(session.connection()).has_table(VERSION_TABLE):
        return None
    revision: str | None = session.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if revision and revision not in REVISIONS:
        raise InputError(f"the database was written by a newer boneage, at revision {revision}")
    return revision


def upgrade(session: Session, data_dir: Path, revision: str = LATEST) -> None:
    if revision_of(session) == revision:
        return
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": session.connection(), "data_dir": data_dir})
    config.set_main_option("script_location", "boneage:migrations")
    command.upgrade(config, revision)
