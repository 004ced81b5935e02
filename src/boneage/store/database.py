"""The database and the data directory, which together are the record of every job."""

import os
import shutil
import sqlite3
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, make_url, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from boneage.errors import InputError
from boneage.settings import Settings
from boneage.store.tables import Fact

_SQLITE_FILE = "boneage.sqlite"
PAIRING = "store"
_MARKER_FILE = "store-id"


@dataclass(frozen=True)
class StoreAddress:
    """Without a URL, the database is a SQLite file in the data directory."""

    data_dir: Path
    database_url: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, settings: Settings) -> "StoreAddress":
        url = settings.database_url
        return cls(settings.data_dir, url.get_secret_value() if url else None)

    @property
    def exists(self) -> bool:
        return bool(self.database_url) or (self.data_dir / _SQLITE_FILE).exists()


class Store:
    def __init__(self, address: StoreAddress) -> None:
        self.address = address
        self.engine = _engine(address)

    def prepare(self) -> None:
        """Create or upgrade the store. Each program does this once, before its workers start."""
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config()
        config.set_main_option("script_location", "boneage:migrations")
        folder = self.address.data_dir
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.address.exists:
                self._check_unpaired()
                (folder / _SQLITE_FILE).touch(mode=0o600)
            with self.writing(lock="migrations") as session:
                config.attributes["connection"] = session.connection()
                command.upgrade(config, "head")
                self._check_pairing(session)
        except OSError as error:
            raise InputError(f"cannot use the data directory {folder}: {error.strerror}") from error
        except DBAPIError as error:
            name = self.engine.url.database
            raise InputError(f"cannot use the database {name}: {error.orig}") from error
        except CommandError as error:
            raise InputError(f"the database was written by a newer boneage: {error}") from error

    def _check_pairing(self, session: Session) -> None:
        """A worker on the wrong folder, or an unmounted one, would fail every job it claimed."""
        marker = self.path(_MARKER_FILE)
        if (known := session.get(Fact, PAIRING)) is None:
            self._check_unpaired()
            session.add(known := Fact(name=PAIRING, value=uuid.uuid4().hex))
            with marker.open("w") as stream:
                stream.write(known.value)
                stream.flush()
                os.fsync(stream.fileno())
        elif not marker.exists() or marker.read_text() != known.value:
            raise InputError(
                f"{marker.parent} is not this database's data directory; "
                "is it mounted, and is --data-dir the same as the node's?"
            )

    def _check_unpaired(self) -> None:
        if self.path(_MARKER_FILE).exists():
            raise InputError(
                f"{self.address.data_dir} is the data directory of another database, as its "
                f"{_MARKER_FILE} says; is BONEAGE_DATABASE_URL the same as the node's?"
            )

    @contextmanager
    def writing(self, lock: str | None = None) -> Iterator[Session]:
        """One transaction. Those that name the same `lock` take turns; on SQLite all writers do."""
        engine = self.engine.execution_options(writing=True)
        with Session(engine, expire_on_commit=False) as session, session.begin():
            if lock:
                take_lock(session, lock)
            yield session

    def reading(self) -> Session:
        return Session(self.engine)

    def snapshot(self) -> Session:
        """Every query in it sees the same moment, as any transaction does on SQLite."""
        if self.engine.name == "postgresql":
            return Session(self.engine.execution_options(isolation_level="REPEATABLE READ"))
        return self.reading()

    def path(self, file: str) -> Path:
        return self.address.data_dir / file

    def keep(self, kind: str, content: bytes | Path, suffix: str = "dcm") -> str:
        """Put a file safely on disk under a name of our own, never one that a sender chose."""
        name = uuid.uuid4().hex
        file = f"{kind}/{name[:2]}/{name}.{suffix}"
        self.write(file, content)
        return file

    def write(self, file: str, content: bytes | Path) -> None:
        """A path is a file in the data directory, which is moved."""
        path = self.path(file)
        for folder in (path.parents[1], path.parent):
            with suppress(FileExistsError):
                folder.mkdir(mode=0o700)
                _sync_folder(folder.parent)
        try:
            if isinstance(content, Path):
                shutil.move(content, path)
            mode = "wb" if isinstance(content, bytes) else "r+b"
            with open(path, mode, opener=lambda at, flags: os.open(at, flags, 0o600)) as stream:
                stream.write(content if isinstance(content, bytes) else b"")
                stream.flush()
                os.fsync(stream.fileno())
        except OSError:
            path.unlink(missing_ok=True)
            raise
        _sync_folder(path.parent)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.address.data_dir).free


def take_lock(session: Session, name: str) -> None:
    """Until the transaction ends."""
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))


@cache
def open_store(address: StoreAddress) -> Store:
    """One for each process. Our processes are spawned, so none inherits a connection."""
    return Store(address)


def ready_store(settings: Settings, *, create: bool = True) -> Store:
    address = StoreAddress.of(settings)
    if not (create or address.exists):
        raise InputError(f"there are no jobs in {address.data_dir}; is --data-dir the node's?")
    store = open_store(address)
    store.prepare()
    return store


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _engine(address: StoreAddress) -> Engine:
    # Parameters are hidden because an error's text would otherwise quote a patient's row.
    if address.database_url:
        return create_engine(
            make_url(address.database_url).set(drivername="postgresql+psycopg"),
            hide_parameters=True,
            pool_pre_ping=True,
            connect_args={"connect_timeout": 10},
        )
    engine = create_engine(
        URL.create("sqlite", database=str(address.data_dir / _SQLITE_FILE)),
        hide_parameters=True,
        connect_args={"timeout": 30, "isolation_level": None},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")
        # SQLite's own `lower` knows the case of ASCII letters alone.
        connection.create_function("fold", 1, str.lower, deterministic=True)

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that later writes fails at once on a busy database, whatever the timeout.
        writing = connection.get_execution_options().get("writing")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")

    return engine
