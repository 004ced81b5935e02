"""Put the parts together and keep them running: receiver, workers, sweeper and outboxes."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

from boneage import peers
from boneage.clinical.errors import InputError
from boneage.dicom_node.peer import Peer
from boneage.dicom_node.receiver import Receiver
from boneage.dicom_node.sender import Sender
from boneage.models.bundle import Bundle
from boneage.models.choice import ModelChoice
from boneage.settings import Settings
from boneage.worker import confirmation, leases, ledger
from boneage.worker.child import Child
from boneage.worker.duty import Duty
from boneage.worker.embedded import EmbeddedWorker
from boneage.worker.intake import Intake
from boneage.worker.outbox import Outbox
from boneage.worker.retention import Retention
from boneage.worker.store import Store, StoreAddress, open_store
from boneage.worker.work import Work

log = logging.getLogger(__name__)

Steps = dict[str, Callable[[], float]]

_LONGEST_DELIVERY_LEASE_SECONDS = 45


def store_address(settings: Settings) -> StoreAddress:
    url = settings.database_url
    return StoreAddress(settings.data_dir, url.get_secret_value() if url else None)


def ready_store(settings: Settings, *, create: bool = True) -> Store:
    address = store_address(settings)
    if not (create or address.exists):
        raise InputError(f"there are no jobs in {address.data_dir}; is --data-dir the node's?")
    store = open_store(address)
    store.prepare()
    return store


def work_of(settings: Settings) -> Work:
    if settings.device != "cpu" and settings.workers > 1:
        raise InputError("a GPU takes one process; run a worker for each, with --device cuda:N")
    model = settings.model_choice(settings.workers)
    of_rules = (ModelChoice(r.method, r.model) for r in settings.rules if r.method or r.model)
    for each in {model, *of_rules}:
        Bundle.chosen(each).verify()
    return Work(
        store=store_address(settings),
        model=model,
        formats=settings.formats,
        job_seconds=settings.job_seconds,
        at_once=1 if settings.device == "cpu" else settings.gpu_batch,
        logging=settings.logging,
    )


def intake_of(settings: Settings, store: Store) -> Intake:
    floor, narrow = settings.min_free_mib * 2**20, settings.bone_age_studies_only
    return Intake(store, settings.destinations, narrow, floor, settings.rules)


@contextmanager
def working(settings: Settings, *, batch_only: bool = False) -> Iterator[Callable[[], None]]:
    """Work off jobs and deliver their results. Gives a function that announces a new job.

    On the way out, the jobs and deliveries in hand are finished.
    """
    work = work_of(settings)
    store = open_store(work.store)

    def sweep() -> float:
        leases.sweep(store)
        return 1.0

    with ExitStack() as stack:
        stack.enter_context(_on_duty({"sweeper": sweep}))
        outboxes = stack.enter_context(
            _on_duty(_deliveries(settings, store, batch_only=batch_only))
        )
        steps: Steps
        if settings.broker_url:
            from boneage.worker.broker import Waker

            steps = {"broker": Waker(settings.broker_url.get_secret_value(), work).step}
        else:
            done = partial(_wake, outboxes)
            workers = [
                EmbeddedWorker(work, done, batch_only=batch_only) for _ in range(settings.workers)
            ]
            for worker in workers:
                stack.callback(worker.child.close)
            with ThreadPoolExecutor(len(workers)) as pool:
                list(pool.map(Child.start, (worker.child for worker in workers)))
            steps = {f"worker {number}": each.step for number, each in enumerate(workers, 1)}
        duties = stack.enter_context(_on_duty(steps))
        yield partial(_wake, duties + outboxes if settings.broker_url else duties)


@contextmanager
def serving(settings: Settings) -> Iterator[Receiver]:
    """The whole node."""
    listening = peers.listening(settings)
    peers.check_titles(settings)
    store = ready_store(settings)
    intake = intake_of(settings, store)
    with ExitStack() as stack:
        announce = stack.enter_context(working(settings))

        def keep(file: Path, caller: str, called: str) -> None:
            intake.receive(file, caller, called)
            announce()

        receiver = Receiver(listening, keep, partial(confirmation.record, store))
        stack.enter_context(closing(receiver))
        stack.enter_context(_on_duty(_upkeep(settings, store)))
        _announce_destinations(settings, store)
        if settings.http_port is not None:
            from boneage.http_server import serving_http

            stack.enter_context(serving_http(settings, store, receiver, announce))
        log.info("listening as %s on %s:%d", settings.ae_title, settings.host, receiver.port)
        yield receiver


def run_celery_worker(settings: Settings, broker_url: str) -> int:
    from boneage.worker.broker import run_worker

    work = work_of(settings)
    ready_store(settings)
    # Celery would restart for ever a child whose model or GPU is missing.
    with closing(Child(work.warm_up)) as trial:
        trial.start()
    return run_worker(broker_url, work, settings.workers)


@contextmanager
def _on_duty(steps: Steps) -> Iterator[list[Duty]]:
    duties = [Duty(name, step) for name, step in steps.items()]
    try:
        yield duties
    finally:
        for duty in duties:
            duty.ask_to_stop()
        for duty in duties:
            duty.join()


def _wake(duties: list[Duty]) -> None:
    for duty in duties:
        duty.wake()


def _deliveries(settings: Settings, store: Store, *, batch_only: bool) -> Steps:
    """An outbox for each destination, so that one in trouble holds up no other."""
    patience = timedelta(days=settings.delivery_days)
    lease = timedelta(
        seconds=min(2 * settings.network_timeout_seconds, _LONGEST_DELIVERY_LEASE_SECONDS)
    )
    steps: Steps = {}
    for address in settings.all_destinations:
        peer = peers.peer_at(settings, address)
        if isinstance(peer, Peer):
            send = Sender(peer, settings.character_sets.get(peer.address.title)).send
            commits = peer.address.title in settings.storage_commitment
        else:
            send, commits = peer.send, False
        outbox = Outbox(
            store, address, send, patience, lease, commits, batch_only, bool(settings.broker_url)
        )
        steps[f"delivery to {address}"] = outbox.step
    return steps


def _upkeep(settings: Settings, store: Store) -> Steps:
    steps: Steps = {}
    if settings.retention_days:
        steps["retention"] = Retention(store, timedelta(days=settings.retention_days)).step
    for peer in _committing(settings):
        confirmer = confirmation.Confirmer(store, peer, timedelta(days=settings.delivery_days))
        steps[f"storage commitment by {peer.address}"] = confirmer.step
    return steps


def _committing(settings: Settings) -> list[Peer]:
    every = (peers.peer_at(settings, address) for address in settings.all_destinations)
    return [
        p for p in every if isinstance(p, Peer) and p.address.title in settings.storage_commitment
    ]


def _announce_destinations(settings: Settings, store: Store) -> None:
    if not settings.all_destinations:
        log.warning("no --destination is set: results will be stored, and sent nowhere")
    committing = [str(peer.address) for peer in _committing(settings)]
    for former in ledger.announce_destinations(store, settings.all_destinations, committing):
        log.warning("results wait for %s, which is no destination now: see `jobs redirect`", former)
