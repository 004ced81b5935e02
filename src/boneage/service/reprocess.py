"""Reprocess a selection of stored jobs, files or a PACS's images, a few at a time."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from rich.progress import Progress

from boneage.dicom_node.peer import Peer, PeerError
from boneage.dicom_node.query import Archive, DimseArchive, Inbox, find_radiographs
from boneage.dicom_node.receiver import NoRoomError, Receiver
from boneage.dicom_node.routing import Routing
from boneage.errors import InputError
from boneage.imaging.reading import read_bytes
from boneage.models.bundle import Bundle, checksum
from boneage.models.choice import ModelChoice
from boneage.reports.identity import Reference
from boneage.service import peers
from boneage.service.supervisor import working
from boneage.settings import Settings
from boneage.store import reprocessing
from boneage.store.backup import read_only
from boneage.store.database import Store, StoreAddress, ready_store
from boneage.store.intake import Intake
from boneage.store.queries import Record, describe_jobs
from boneage.store.reprocessing import Batch, Filter, Skipped
from boneage.store.states import JobStatus
from boneage.worker.file_pool import find_files

Items = dict[str, Callable[[str], int | Skipped | None]]

# Fed gradually, a batch that is interrupted leaves no more than this in the queue.
_AT_A_TIME = 32


@dataclass(frozen=True)
class Selection:
    """With neither paths nor a PACS, the images come from the store."""

    wanted: Filter
    numbers: Sequence[int] = ()
    paths: Sequence[Path] = ()
    pacs: str | None = None
    move_port: int | None = None


def run_batch(
    settings: Settings,
    selection: Selection,
    progress: Progress,
    *,
    per_minute: float | None,
    dry_run: bool,
) -> Iterator[Record]:
    """A record for each image, once it is finished and each of its deliveries has been tried.

    If the same command was interrupted, this goes on from there, and reports its jobs too.
    """
    from_store, address = not (selection.paths or selection.pacs), StoreAddress.of(settings)
    if from_store:
        address.check_exists()
    with read_only(address) if dry_run else nullcontext(ready_store(settings)) as store:
        yield from _run(settings, store, selection, progress, per_minute, dry_run=dry_run)


def _run(
    settings: Settings,
    store: Store,
    selection: Selection,
    progress: Progress,
    per_minute: float | None,
    *,
    dry_run: bool,
) -> Iterator[Record]:
    card = Bundle.chosen(ModelChoice.of(settings)).card
    # Named outright, since the node's workers take batch jobs too, and may default to another.
    model = ModelChoice(card.method, settings.model)
    same = (selection, Path.cwd(), card.version, settings.destinations)
    command = checksum(repr(same).encode())
    run = None if dry_run else reprocessing.open_run(store, command)
    queued = reprocessing.jobs_of_run(store, run) if run else {}
    batch = Batch(Intake.of(settings, store), model, run, selection.wanted)
    with ExitStack() as stack:
        items = _items(settings, selection, batch, stack)
        for number, source in queued.items():
            items.pop(source, None)
            items.pop(f"job {number}", None)
        task = progress.add_task("Reprocessing", total=len(items) + len(queued))

        def settled(leaving: int) -> Iterator[Record]:
            for record in _settled(store, queued, leaving):
                progress.advance(task)
                yield record

        busy = run and (items or queued)
        announce = stack.enter_context(working(settings, batch_only=True)) if busy else None
        turn, whole = time.monotonic(), True
        for source, add in items.items():
            yield from settled(_AT_A_TIME)
            time.sleep(max(0, turn - time.monotonic()))
            start = time.monotonic()
            try:
                added = add(source)
            except (InputError, NoRoomError, PeerError) as error:
                added = Skipped(JobStatus.ERROR, str(error))
                # The user will run it again, and must not send twice what has gone already.
                whole &= isinstance(error, InputError) and not settings.destinations
            if per_minute and (isinstance(added, int) or selection.pacs):
                turn = start + 60 / per_minute
            if isinstance(added, int) and announce:
                queued[added] = source
                announce()
                continue
            progress.advance(task)
            if isinstance(added, Skipped):
                no_job: Record = {
                    "id": None,
                    "result": None,
                    "earlier_result": None,
                    "deliveries": [],
                }
                yield {"source": source, "status": added.status, "reason": added.reason, **no_job}
        yield from settled(0)
    if run and whole:
        reprocessing.close_run(store, command)


def _settled(store: Store, queued: dict[int, str], leaving: int) -> Iterator[Record]:
    """Wait until no more than so many jobs are left in `queued`."""
    while len(queued) > leaving:
        oldest = list(islice(queued, 4 * _AT_A_TIME))
        done = set(oldest) - reprocessing.unsettled(store, oldest)
        for record in describe_jobs(store, list(done)):
            yield {"source": queued.pop(record["id"]), **record}
        time.sleep(0 if done else 0.1)


def _items(settings: Settings, selection: Selection, batch: Batch, stack: ExitStack) -> Items:
    """Each image's source, and the function that queues it."""

    def add_file(path: Path, source: str) -> int | Skipped | None:
        return batch.add_object(read_bytes(path), source)

    def add_fetched(archive: Archive, image: Reference, source: str) -> int | Skipped | None:
        return batch.add_object(archive.fetch(image), source) if batch.run else Skipped("selected")

    if selection.paths:
        files = find_files(selection.paths, but=settings.data_dir)
        names = (str(each.path).encode(errors="backslashreplace").decode() for each in files)
        return {name: partial(add_file, each.path) for name, each in zip(names, files, strict=True)}
    if selection.pacs:
        archive = _archive(settings, selection.pacs, selection.move_port, stack)
        try:
            found = list(find_radiographs(archive, selection.wanted.search, Routing.of(settings)))
        except PeerError as error:
            raise InputError(f"cannot query {selection.pacs}: {error}") from error
        return {
            f"{e.study_uid}/{e.sop_instance_uid}": partial(add_fetched, archive, e) for e in found
        }
    numbers = reprocessing.choose_stored(batch.intake.store, selection.numbers, selection.wanted)
    return {
        f"job {number}": partial(batch.add_stored, number, named=bool(selection.numbers))
        for number in numbers
    }


def _archive(settings: Settings, address: str, move_port: int | None, stack: ExitStack) -> Archive:
    peer = peers.peer_at(settings, address)
    if not isinstance(peer, Peer):
        return peer
    if move_port is None:
        return DimseArchive(peer)
    moved = Inbox()
    listening = peers.listening(settings.model_copy(update={"port": move_port}))
    stack.enter_context(
        closing(Receiver(listening, lambda file, *_: moved.keep(file.read_bytes())))
    )
    return DimseArchive(peer, moved)
