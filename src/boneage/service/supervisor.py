"""Put the parts together and keep them running: receiver, workers, sweeper and outboxes."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

from boneage.clinical.style import ReportStyle
from boneage.delivery import commitment
from boneage.delivery.notices import Notifier
from boneage.delivery.outbox import Outbox
from boneage.dicom_node.peer import Peer
from boneage.dicom_node.receiver import Receiver
from boneage.reports.formats import Formats
from boneage.service import peers
from boneage.service.periodic import PeriodicTask
from boneage.settings import Settings
from boneage.settings.address import protocol_of, title_of
from boneage.store import leases
from boneage.store.database import Store, open_store, ready_store
from boneage.store.deliveries import announce_destinations, holding_destinations
from boneage.store.intake import Intake
from boneage.store.retention import OrphanSweep, Retention
from boneage.store.style import announce_style
from boneage.worker.embedded import EmbeddedWorker
from boneage.worker.process import WorkerProcess
from boneage.worker.work import Work

log = logging.getLogger(__name__)

Steps = dict[str, Callable[[], float]]

_LONGEST_DELIVERY_LEASE_SECONDS = 45
_MARGIN_SECONDS = 10


@dataclass(frozen=True)
class Node:
    """`announce` wakes its workers and outboxes."""

    store: Store
    receiver: Receiver
    announce: Callable[[], None]


@contextmanager
def working(settings: Settings, *, batch_only: bool = False) -> Iterator[Callable[[], None]]:
    """Work off jobs and deliver their results. Gives a function that announces a new job.

    On the way out, the jobs and deliveries in hand are finished.
    """
    work = Work.of(settings)
    store = open_store(work.store)
    announce_style(store, ReportStyle.of(settings), as_node=not batch_only)

    def sweep() -> float:
        leases.sweep(store)
        return 1.0

    with ExitStack() as stack:
        stack.enter_context(_periodically({"sweeper": sweep}))
        outboxes = stack.enter_context(
            _periodically(_deliveries(settings, store, batch_only=batch_only))
        )
        steps: Steps
        if settings.broker_url:
            from boneage.worker.celery_app import Waker

            steps = {"broker": Waker(settings.broker_url.get_secret_value(), work).step}
        else:
            done = partial(_wake, outboxes)
            workers = [
                EmbeddedWorker(work, done, batch_only=batch_only) for _ in range(settings.workers)
            ]
            for worker in workers:
                stack.callback(worker.child.close)
            with ThreadPoolExecutor(len(workers)) as pool:
                list(pool.map(WorkerProcess.start, (worker.child for worker in workers)))
            steps = {f"worker {number}": each.step for number, each in enumerate(workers, 1)}
        tasks = stack.enter_context(_periodically(steps))
        yield partial(_wake, tasks + outboxes if settings.broker_url else tasks)


@contextmanager
def serving(settings: Settings) -> Iterator[Node]:
    """The whole node, but for its HTTP port."""
    listening = peers.listening(settings)
    peers.check_titles(settings)
    store = ready_store(settings)
    intake = Intake.of(settings, store)
    with ExitStack() as stack:
        announce = stack.enter_context(working(settings))

        def keep(file: Path, caller: str, called: str) -> None:
            intake.receive(file, caller, called)
            announce()

        receiver = Receiver(listening, keep, partial(commitment.record, store))
        stack.enter_context(closing(receiver))
        _announce_destinations(settings, store)
        stack.enter_context(_periodically(_upkeep(settings, store)))
        yield Node(store, receiver, announce)


@contextmanager
def _periodically(steps: Steps) -> Iterator[list[PeriodicTask]]:
    tasks = [PeriodicTask(name, step) for name, step in steps.items()]
    try:
        yield tasks
    finally:
        for task in tasks:
            task.ask_to_stop()
        for task in tasks:
            task.join()


def _wake(tasks: list[PeriodicTask]) -> None:
    for task in tasks:
        task.wake()


def _deliveries(settings: Settings, store: Store, *, batch_only: bool) -> Steps:
    """An outbox for each destination, so that one in trouble holds up no other."""
    patience = timedelta(days=settings.delivery_days)
    lease = timedelta(
        seconds=min(2 * settings.network_timeout_seconds, _LONGEST_DELIVERY_LEASE_SECONDS)
    )
    with store.reading() as session:
        # `reprocess` may have been given other settings than the node's.
        holding = holding_destinations(session) if batch_only else []
    holding += settings.holding_destinations
    notifier = Notifier(store, Formats.of(settings))
    steps: Steps = {}
    for address in settings.all_destinations:
        send, commits = peers.sender_to(settings, address)
        outbox = Outbox(
            store,
            address,
            send,
            patience,
            lease,
            commits,
            batch_only,
            watches=bool(settings.broker_url),
            holds=address in holding,
        )
        # A PACS is told only on a person's word, so no notice has to get there first.
        step = (
            outbox.step
            if batch_only or protocol_of(address) == "dicom"
            else partial(_notify, notifier, outbox)
        )
        steps[f"delivery to {address}"] = step
    return steps


def _notify(notifier: Notifier, outbox: Outbox) -> float:
    return notifier.step() and outbox.step()


def _upkeep(settings: Settings, store: Store) -> Steps:
    # Nothing that is still being written lies untouched for longer.
    abandoned = max(settings.job_seconds, settings.network_timeout_seconds) + _MARGIN_SECONDS
    steps: Steps = {"orphan sweep": OrphanSweep(store, abandoned).step}
    steps["notices"] = Notifier(store, Formats.of(settings)).step
    if settings.retention_days:
        steps["retention"] = Retention(store, timedelta(days=settings.retention_days)).step
    for peer in _committing(settings):
        confirmer = commitment.Confirmer(store, peer, timedelta(days=settings.delivery_days))
        steps[f"storage commitment by {peer.address}"] = confirmer.step
    return steps


def _committing(settings: Settings) -> list[Peer]:
    chosen = (e for e in settings.all_destinations if title_of(e) in settings.storage_commitment)
    return [peer for each in chosen if isinstance(peer := peers.peer_at(settings, each), Peer)]


def _announce_destinations(settings: Settings, store: Store) -> None:
    if not settings.all_destinations:
        log.warning("no --destination is set: results will be stored, and sent nowhere")
    committing = [str(peer.address) for peer in _committing(settings)]
    served, holding = settings.all_destinations, settings.holding_destinations
    for former in announce_destinations(store, served, committing, holding):
        log.warning("results wait for %s, which is no destination now: see `jobs redirect`", former)
