"""Copy one store into an empty one. A backup is itself a data directory with a SQLite file.

The copy is made at the source's own revision, so the source is only ever read.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import Progress
from sqlalchemy import JSON, MetaData, Table, func, insert, select, union
from sqlalchemy.orm import Session

from boneage.errors import InputError
from boneage.store import schema
from boneage.store.database import PAIRING, Store, StoreAddress
from boneage.store.files import sync_folder, write_synced
from boneage.store.tables import Access, Base, Fact, Job
from boneage.store.transitions import hold_open_work

_ROWS_AT_A_TIME = 1000
_HELD = "it was open when the backup was made"
_FILE_COLUMNS = ("file", "image_file")


def copy_store(source: Store, target: Store, progress: Progress) -> tuple[int, int]:
    """As the source stood at one moment, though its node runs. Gives the jobs and missing files.

    The rows are committed last and together, so a copy that was cut short holds no job.
    """
    source.address.check_exists()
    if not source.revision():
        raise InputError(f"there are no jobs in {source.address.data_dir}")
    _check_empty(target)
    target.prepare()
    with source.snapshot() as reading, target.rebuilding() as writing:
        missing = _copy_files(source, reading, target, progress)
        _copy_rows(reading, writing, target.address.data_dir)
        # The node may since have finished it, or learnt that its patient was wrong.
        hold_open_work(writing, _HELD)
        return writing.execute(select(func.count(Job.id))).scalar_one(), missing


@contextmanager
def read_only(address: StoreAddress) -> Iterator[Store]:
    """A store to look at. One that is missing or needs an upgrade has a stand-in, without files."""
    source = Store(address)
    revision = source.revision()
    if revision == schema.LATEST:
        yield source
        source.engine.dispose()
        return
    with tempfile.TemporaryDirectory() as folder:
        stand_in = Store(StoreAddress(Path(folder)))
        stand_in.prepare()
        if revision:
            with source.snapshot() as reading, stand_in.rebuilding() as writing:
                _copy_rows(reading, writing, Path(folder))
            source.engine.dispose()
            stand_in.prepare()
        yield stand_in
        stand_in.engine.dispose()


def _check_empty(target: Store) -> None:
    if not target.revision():
        return
    with target.reading() as session:
        tables = _tables(session)
        for name, held in {Job.__tablename__: "jobs", Access.__tablename__: "accounts"}.items():
            if name in tables and session.execute(select(tables[name]).limit(1)).first():
                folder = target.address.data_dir
                raise InputError(f"{folder} already holds {held}; use an empty one")


def _tables(session: Session) -> dict[str, Table]:
    """As the database has them, each after those that it refers to."""
    metadata = MetaData()
    ours = {*Base.metadata.tables, schema.VERSION_TABLE}
    metadata.reflect(session.connection(), only=lambda name, _: name in ours)
    for column in (each for table in metadata.tables.values() for each in table.columns):
        if isinstance(column.type, JSON):
            column.type.none_as_null = True
    return {table.name: table for table in metadata.sorted_tables}


def _copy_files(source: Store, reading: Session, target: Store, progress: Progress) -> int:
    columns = (each for table in _tables(reading).values() for each in table.columns)
    named = union(*(select(c).where(c.is_not(None)) for c in columns if c.name in _FILE_COLUMNS))
    total = reading.scalar(select(func.count()).select_from(named.subquery()))
    missing = 0
    files = reading.scalars(named).yield_per(_ROWS_AT_A_TIME)
    for file in progress.track(files, total, description="Copying"):
        if Path(file).is_absolute() or ".." in Path(file).parts:
            raise InputError(f"the database names a file outside its data directory: {file}")
        try:
            content = source.path(file).read_bytes()
        except FileNotFoundError:
            missing += 1
        else:
            write_synced(target.path(file), content)
            sync_folder(target.path(file).parent)
    return missing


def _copy_rows(reading: Session, writing: Session, data_dir: Path) -> None:
    """The target's tables are built anew, and it stays paired with its own data directory."""
    pairing = writing.execute(select(Fact.value).where(Fact.name == PAIRING)).scalar_one()
    for table in reversed(_tables(writing).values()):
        table.drop(writing.connection())
    schema.upgrade(writing, data_dir, str(schema.revision_of(reading)))
    writing.execute(insert(Fact).values(name=PAIRING, value=pairing))
    sources = _tables(reading)
    for name, table in _tables(writing).items():
        if name != schema.VERSION_TABLE:
            _copy_table(sources[name], table, reading, writing)


def _copy_table(source: Table, target: Table, reading: Session, writing: Session) -> None:
    rows = select(source).order_by(*source.primary_key)
    if source.name == Fact.__tablename__:
        rows = rows.where(source.c.name != PAIRING)
    found = reading.execute(rows.execution_options(yield_per=_ROWS_AT_A_TIME))
    for some in found.mappings().partitions():
        writing.execute(insert(target), [dict(row) for row in some])
    if "id" in target.c and writing.get_bind().dialect.name == "postgresql":
        counter = func.pg_get_serial_sequence(target.name, "id")
        writing.execute(select(func.setval(counter, func.max(target.c.id))))
