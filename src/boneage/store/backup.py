"""Copy one store into an empty one. A backup is itself a data directory with a SQLite file."""

from pathlib import Path

from rich.progress import Progress
from sqlalchemy import Table, delete, func, insert, select, update
from sqlalchemy.orm import Session

from boneage.errors import InputError
from boneage.store.database import PAIRING, Store
from boneage.store.states import UNFINISHED, UNSETTLED, DeliveryState, JobStatus
from boneage.store.tables import Access, Base, Delivery, Fact, Job, Output

_ROWS_AT_A_TIME = 1000
_HELD = "it was open when the backup was made"


def copy_store(source: Store, target: Store, progress: Progress) -> tuple[int, int]:
    """As the source stood at one moment, though its node runs. Gives the jobs and missing files.

    The rows are committed last and together, so a copy that was cut short holds no job.
    """
    with source.snapshot() as reading, target.writing(lock="migrations") as writing:
        for held, rows in {"jobs": Job.id, "accounts": Access.id}.items():
            if writing.scalar(select(rows).limit(1)) is not None:
                folder = target.address.data_dir
                raise InputError(f"{folder} already holds {held}; use an empty one")
        named = select(Job.image_file.label("file")).union(select(Output.file)).subquery()
        files = select(named.c.file).where(named.c.file.is_not(None))
        total = reading.scalar(select(func.count()).select_from(files.subquery()))
        missing = 0
        for file in progress.track(
            reading.scalars(files).yield_per(_ROWS_AT_A_TIME), total, description="Copying"
        ):
            try:
                content = source.path(file).read_bytes()
            except FileNotFoundError:
                missing += 1
            else:
                target.write(_inside(file), content)
        writing.execute(delete(Fact).where(Fact.name != PAIRING))
        for table in Base.metadata.sorted_tables:
            _copy_rows(table, reading, writing)
        _hold_open_work(writing)
        return writing.execute(select(func.count(Job.id))).scalar_one(), missing


def _hold_open_work(session: Session) -> None:
    """The node may since have finished it, or learnt that its patient was wrong."""
    jobs = update(Job).where(Job.status.in_(UNFINISHED))
    session.execute(jobs.values(status=JobStatus.FAILED, reason=_HELD, lease=None))
    deliveries = update(Delivery).where(Delivery.state.in_(UNSETTLED))
    session.execute(deliveries.values(state=DeliveryState.REFUSED, cause=_HELD))


def _inside(file: str) -> str:
    if Path(file).is_absolute() or ".." in Path(file).parts:
        raise InputError(f"the database names a file outside its data directory: {file}")
    return file


def _copy_rows(table: Table, reading: Session, writing: Session) -> None:
    rows = select(table).order_by(*table.primary_key).execution_options(yield_per=_ROWS_AT_A_TIME)
    if table is Fact.__table__:
        rows = rows.where(Fact.name != PAIRING)
    for some in reading.execute(rows).mappings().partitions():
        writing.execute(insert(table), [dict(row) for row in some])
    if "id" in table.c and writing.get_bind().dialect.name == "postgresql":
        counter = func.pg_get_serial_sequence(table.name, "id")
        writing.execute(select(func.setval(counter, func.max(table.c.id))))
