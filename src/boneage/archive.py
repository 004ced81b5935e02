"""Reprocess a selection of stored jobs and files, a few at a time."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.progress import Progress

from boneage.clinical.errors import InputError
from boneage.dicom_node.receiver import NoRoomError
from boneage.files import find_files
from boneage.settings import Settings
from boneage.supervisor import intake_of, ready_store, working
from boneage.worker.ledger import Record, describe_jobs
from boneage.worker.reprocessing import Batch, choose_stored, unsettled
from boneage.worker.states import JobStatus

# Fed gradually, a batch that is interrupted leaves no more than this in the queue.
_AT_A_TIME = 32


@dataclass(frozen=True)
class Selection:
    paths: Sequence[Path]
    numbers: Sequence[int]
    status: JobStatus | None
    from_store: bool


def run_batch(
    settings: Settings, selection: Selection, progress: Progress, *, dry_run: bool
) -> Iterator[Record]:
    """A record for each thing selected, once it is finished and each delivery has been tried."""
    store = ready_store(settings, create=not selection.from_store)
    batch = Batch(intake_of(settings, store), settings.model_choice(), dry_run)
    stored = (
        choose_stored(store, selection.numbers, selection.status) if selection.from_store else []
    )
    files = [each.path for each in find_files(selection.paths, but=settings.data_dir)]
    items: list[tuple[str, Callable[[], int | str | None]]] = [
        *((f"job {number}", partial(batch.add_stored, number)) for number in stored),
        *((str(path), partial(batch.add_file, path)) for path in files),
    ]
    task = progress.add_task("Reprocessing", total=len(items))
    queued: dict[int, str] = {}

    def wait_for_room(most: int) -> Iterator[Record]:
        while len(queued) > most:
            time.sleep(0.1)
            for record in describe_jobs(
                store, list(queued.keys() - unsettled(store, list(queued)))
            ):
                progress.advance(task)
                yield {"source": queued.pop(record["id"]), **record}

    idle = dry_run or not items
    with nullcontext() if idle else working(settings, batch_only=True) as announce:
        for source, add in items:
            try:
                added = add()
                status = "selected" if added is None else JobStatus.IGNORED
            except (InputError, NoRoomError) as error:
                added, status = str(error), JobStatus.ERROR
            if isinstance(added, int) and announce:
                queued[added] = source
                announce()
                yield from wait_for_room(_AT_A_TIME)
            else:
                progress.advance(task)
                without_job: Record = {"id": None, "result": None, "deliveries": []}
                yield {"source": source, "status": status, "reason": added, **without_job}
        yield from wait_for_room(0)
