"""Put the parts together and keep them running: receiver, workers, sweeper and outboxes."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial

from boneage.clinical.errors import InputError
from boneage.dicom_node.address import Destination
from boneage.dicom_node.receiver import Listening, Receiver
from boneage.dicom_node.sender import Sender
from boneage.models.bundle import Bundle
from boneage.settings import Settings
from boneage.worker import leases, ledger
from boneage.worker.child import Child
from boneage.worker.duty import Duty
from boneage.worker.embedded import EmbeddedWorker
from boneage.worker.intake import Intake
from boneage.worker.outbox import Outbox
from boneage.worker.store import Store, StoreAddress, open_store
from boneage.worker.work import Work

log = logging.getLogger(__name__)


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
    model = settings.model_choice(settings.workers)
    Bundle.chosen(model).verify()
    address = store_address(settings)
    return Work(address, model, settings.three_d_sr, settings.job_seconds, settings.log_level)


def intake_of(settings: Settings, store: Store) -> Intake:
    floor = settings.min_free_mib * 2**20
    return Intake(store, _destinations(settings), settings.bone_age_studies_only, floor)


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
        steps = {
            f"delivery to {each}": _outbox(settings, store, each, batch_only=batch_only).step
            for each in _destinations(settings)
        }
        outboxes = stack.enter_context(_on_duty({"sweeper": sweep, **steps}))
        if settings.broker_url:
            from boneage.worker.broker import Waker

            steps = {"broker": Waker(settings.broker_url.get_secret_value(), work).step}
        else:
            done = partial(_wake, outboxes[1:])
            workers = [
                EmbeddedWorker(work, done, batch_only=batch_only) for _ in range(settings.workers)
            ]
            for worker in workers:
                stack.callback(worker.child.close)
            with ThreadPoolExecutor(len(workers)) as pool:
                list(pool.map(Child.start, (worker.child for worker in workers)))
            steps = {f"worker {number}": each.step for number, each in enumerate(workers, 1)}
        yield partial(_wake, stack.enter_context(_on_duty(steps)))


@contextmanager
def serving(settings: Settings) -> Iterator[Receiver]:
    """The whole node."""
    if not (settings.on_loopback or settings.allowed_callers):
        raise InputError(
            f"to listen on {settings.host}, name the callers' AE titles with --allow "
            "or the setting allowed_callers"
        )
    titles = {Destination.parse(each).title for each in settings.destinations}
    if unknown := set(settings.character_sets) - titles:
        raise InputError(f"character_sets names {min(unknown)}, which is no destination's AE title")
    store = ready_store(settings)
    intake = intake_of(settings, store)
    with ExitStack() as stack:
        announce = stack.enter_context(working(settings))

        def keep(content: bytes, caller: str) -> None:
            intake.receive(content, caller)
            announce()

        receiver = Receiver(_listening(settings), keep)
        stack.callback(receiver.close)
        _announce_destinations(settings, store)
        if settings.http_port is not None:
            from boneage.health import serving_health

            stack.enter_context(serving_health(settings, store, receiver))
        log.info("listening as %s on %s:%d", settings.ae_title, settings.host, receiver.port)
        yield receiver


def run_celery_worker(settings: Settings, broker_url: str) -> int:
    from boneage.worker.broker import run_worker

    work = work_of(settings)
    ready_store(settings)
    # Celery would restart for ever a child whose model or GPU is missing.
    trial = Child(work.warm_up)
    trial.start()
    trial.close()
    return run_worker(broker_url, work, settings.workers)


@contextmanager
def _on_duty(steps: dict[str, Callable[[], float]]) -> Iterator[list[Duty]]:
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


def _destinations(settings: Settings) -> list[str]:
    return list(dict.fromkeys(settings.destinations))


def _outbox(settings: Settings, store: Store, address: str, *, batch_only: bool) -> Outbox:
    to = Destination.parse(address)
    timeout, character_set = settings.network_timeout_seconds, settings.character_sets.get(to.title)
    sender = Sender(settings.ae_title, to, timeout, character_set)
    return Outbox(store, sender, timedelta(days=settings.delivery_days), batch_only)


def _listening(settings: Settings) -> Listening:
    return Listening(
        host=settings.host,
        port=settings.port,
        ae_title=settings.ae_title,
        allowed_callers=settings.allowed_callers,
        max_associations=settings.max_associations,
        max_object_bytes=settings.max_object_mib * 2**20,
        max_pdu_bytes=settings.max_pdu_kib * 2**10,
        timeout_seconds=settings.network_timeout_seconds,
    )


def _announce_destinations(settings: Settings, store: Store) -> None:
    if not settings.destinations:
        log.warning("no --destination is set: results will be stored, and sent nowhere")
    ledger.announce_destinations(store, _destinations(settings))
    if count := len(ledger.stranded(store)):
        log.warning("%d job(s) wait for a former destination: run `jobs resend --stranded`", count)
