"""The database and the data directory, which together are the record of every image."""

import os
import shutil
import sqlite3
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, make_url, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from boneage.errors import InputError
from boneage.paths import file_exists
from boneage.settings import Settings
from boneage.store import schema
from boneage.store.tables import Fact

_SQLITE_FILE = "boneage.sqlite"
PAIRING = "store"
_MARKER_FILE = "store-id"
_WRITERS_LOCK = 0x626F6E65
# A machine that drops off the network within a transaction must not keep every other waiting.
_LONGEST_SILENCE = "20s"


@dataclass(frozen=True)
class StoreAddress:
    """Without a URL, the database is a SQLite file in the data directory."""

    data_dir: Path
    database_url: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, settings: Settings) -> StoreAddress:
        url = settings.database_url
        return cls(settings.data_dir, url.get_secret_value() if url else None)

    @property
    def exists(self) -> bool:
        with _explained_folder(self.data_dir):
            return bool(self.database_url) or file_exists(self.data_dir / _SQLITE_FILE)

    def check_exists(self) -> None:
        if not self.exists:
            raise InputError(f"there are no jobs in {self.data_dir}; is --data-dir the node's?")


class Store:
    def __init__(self, address: StoreAddress) -> None:
        self.address = address
        self.engine = _engine(address)
        self._threads_turn = threading.Lock()

    def prepare(self) -> None:
        """Create or upgrade the store. Each program does this once, before its workers start."""
        folder = self.address.data_dir
        with self._explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.address.exists:
                self._check_unpaired()
                (folder / _SQLITE_FILE).touch(mode=0o600)
            with self.rebuilding() as session:
                # First, since a revision may read the files.
                if schema.revision_of(session):
                    self._check_pairing(session)
                schema.upgrade(session, folder)
                if session.get(Fact, PAIRING) is None:
                    self._pair(session)

    def revision(self) -> str | None:
        """Of a store that is to be read as it is. None if there is none yet."""
        if not self.address.exists:
            return None
        with self._explained(), self.reading() as session:
            if revision := schema.revision_of(session):
                self._check_pairing(session)
            return revision

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with _explained_folder(self.address.data_dir):
                yield
        except DBAPIError as error:
            name = self.engine.url.database
            raise InputError(f"cannot use the database {name}: {error.orig}") from error

    def _pair(self, session: Session) -> None:
        self._check_unpaired()
        pairing = Fact(name=PAIRING, value=uuid.uuid4().hex)
        session.add(pairing)
        with self.path(_MARKER_FILE).open("w") as stream:
            stream.write(pairing.value)
            stream.flush()
            os.fsync(stream.fileno())

    def _check_pairing(self, session: Session) -> None:
        """A worker on the wrong folder, or an unmounted one, would fail every job it claimed."""
        marker, pairing = self.path(_MARKER_FILE), session.get(Fact, PAIRING)
        if pairing and not (file_exists(marker) and marker.read_text() == pairing.value):
            raise InputError(
                f"{marker.parent} is not this database's data directory; "
                "is it mounted, and is --data-dir the same as the node's?"
            )

    def _check_unpaired(self) -> None:
        if file_exists(self.path(_MARKER_FILE)):
            raise InputError(
                f"{self.address.data_dir} is the data directory of another database, as its "
                f"{_MARKER_FILE} says; is BONEAGE_DATABASE_URL the same as the node's?"
            )

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """One short transaction. Writers take turns, so none can deadlock or act on a stale row."""
        with self._turn(), _transaction(self.engine, _LONGEST_SILENCE) as session:
            yield session

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Each process queues as one, so that a burst of associations cannot starve a worker.

        PostgreSQL has a queue for its lock. SQLite only tries again later, so the folder's serves.
        """
        with self._threads_turn, ExitStack() as held:
            if sys.platform != "win32" and self.engine.name == "sqlite":
                import fcntl

                folder = os.open(self.address.data_dir, os.O_RDONLY)
                held.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield

    @contextmanager
    def rebuilding(self) -> Iterator[Session]:
        """Likewise, for as long as it takes. SQLite can then replace a table that others cite."""
        engine = _engine(self.address, foreign_keys=False)
        try:
            with _transaction(engine, longest_silence="0") as session:
                yield session
        finally:
            engine.dispose()

    def reading(self) -> Session:
        return Session(self.engine)

    def snapshot(self) -> Session:
        """Every query in it sees the same moment, as any transaction does on SQLite."""
        if self.engine.name == "postgresql":
            return Session(self.engine.execution_options(isolation_level="REPEATABLE READ"))
        return self.reading()

    def path(self, file: str) -> Path:
        return self.address.data_dir / file

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.address.data_dir).free


@cache
def open_store(address: StoreAddress) -> Store:
    """One for each process. Our processes are spawned, so none inherits a connection."""
    return Store(address)


def ready_store(settings: Settings, *, create: bool = True) -> Store:
    address = StoreAddress.of(settings)
    if not create:
        address.check_exists()
    store = open_store(address)
    store.prepare()
    return store


@contextmanager
def _explained_folder(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot use the data directory {folder}: {error.strerror}") from error


@contextmanager
def _transaction(engine: Engine, longest_silence: str) -> Iterator[Session]:
    writer = engine.execution_options(writing=True)
    with Session(writer, expire_on_commit=False) as session, session.begin():
        if engine.name == "postgresql":
            limit = func.set_config("idle_in_transaction_session_timeout", longest_silence, True)
            session.execute(select(limit, func.pg_advisory_xact_lock(_WRITERS_LOCK)))
        else:
            session.connection()
        yield session


def _postgresql_engine(url: str) -> Engine:
    engine = create_engine(
        make_url(url).set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        pool_pre_ping=True,
        # Without these, a query over a link that was cut would wait for a quarter of an hour.
        connect_args={"connect_timeout": 10, "keepalives_idle": 10, "tcp_user_timeout": 20_000},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        """On a large store, compiling a list's query takes longer than running it."""
        connection.execute("SET jit = off")
        connection.commit()

    return engine


def _engine(address: StoreAddress, *, foreign_keys: bool = True) -> Engine:
    # Parameters are hidden because an error's text would otherwise quote a patient's row.
    if address.database_url:
        return _postgresql_engine(address.database_url)
    engine = create_engine(
        URL.create("sqlite", database=str(address.data_dir / _SQLITE_FILE)),
        hide_parameters=True,
        connect_args={"timeout": 30, "isolation_level": None},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        for pragma in (
            "journal_mode = WAL",
            "synchronous = FULL",
            f"foreign_keys = {foreign_keys:d}",
        ):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that later writes fails at once on a busy database, whatever the timeout.
        writing = connection.get_execution_options().get("writing")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")

    return engine
