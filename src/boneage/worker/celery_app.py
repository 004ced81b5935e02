"""Celery over Redis. A message is empty: it wakes a worker, which asks the database what is next.

So a message that is lost, repeated or late does no harm, and a live study passes any batch.
`celery -A boneage.worker.celery_app` finds `app`, which takes the BONEAGE_* settings.
"""

import logging
import os
import time
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

from celery import Celery, current_app, shared_task, signals
from celery.utils.nodenames import gethostname, nodename
from kombu.connection import Connection
from kombu.exceptions import OperationalError
from redis import RedisError
from sqlalchemy.exc import DBAPIError

from boneage.errors import InputError, type_and_place
from boneage.settings import Settings, is_loopback, load_settings
from boneage.store import leases
from boneage.store.database import Store, StoreAddress, open_store, ready_store
from boneage.worker.process import CrashError, WorkerProcess
from boneage.worker.work import Work

log = logging.getLogger(__name__)

_TASK = "boneage.work"
_QUEUE = "boneage"
_MOST_MESSAGES = 256
_REST_WITHOUT_DATABASE_SECONDS = 2
_TIMEOUTS = {"socket_timeout": 5, "socket_connect_timeout": 2}
_CONFIGURATION = {
    "imports": [__name__],
    "broker_connection_max_retries": None,
    "broker_connection_retry_on_startup": True,
    # An acknowledgement kept in Redis fails while Redis is away, and the worker then counts that
    # message as in hand for ever and takes no other. Ours need not be kept.
    "broker_transport_options": {**_TIMEOUTS, "ack_emulation": False},
    "task_default_queue": _QUEUE,
    "task_ignore_result": True,
    "task_publish_retry": False,
    "worker_cancel_long_running_tasks_on_connection_loss": True,
    "worker_pool_start_method": "spawn",
    "worker_prefetch_multiplier": 1,
    "worker_proc_alive_timeout": 300,
    "worker_redirect_stdouts": False,
}


def _new_app(broker_url: str | None = None) -> Celery:
    made = Celery("boneage", broker=broker_url, set_as_current=False)
    made.conf.update(_CONFIGURATION)
    return made


def _configuration_of(settings: Settings) -> dict[str, object]:
    if settings.broker_url is None:
        raise InputError(
            "a worker needs BONEAGE_BROKER_URL; without a broker, `boneage serve` does the work"
        )
    return {
        "broker_url": settings.broker_url.get_secret_value(),
        "task_time_limit": settings.job_seconds,
        "worker_concurrency": settings.workers,
    }


def _configuration_from_environment() -> dict[str, object]:
    try:
        return _configuration_of(load_settings())
    except InputError as error:
        raise SystemExit(f"Error: {error}") from None


app = _new_app()
# Read on first use, so that importing this module needs no settings.
app.add_defaults(_configuration_from_environment)


def run_celery_worker(settings: Settings) -> int:
    """Work until told to stop, and return the exit code."""
    own = _new_app()
    _prepare_worker(own, settings)
    worker = own.Worker(
        # A host may run several, and Celery's tools tell them apart by name.
        hostname=nodename(f"boneage-{os.getpid()}", gethostname()),
        pool="prefork",
        quiet=True,
        without_gossip=True,
        without_mingle=True,
    )
    worker.start()
    return int(worker.exitcode or 0)


def _prepare_worker(celery: Celery, settings: Settings) -> None:
    configuration = _configuration_of(settings)
    work = Work.of(settings)
    work.logging.start()
    check_shared_store(str(configuration["broker_url"]), work.store)
    ready_store(settings)
    # Celery would restart for ever a child whose model or GPU is missing.
    with closing(WorkerProcess(work.warm_up)) as trial:
        trial.start()
    # The configuration is what reaches a spawned child.
    celery.conf.update(configuration, boneage_work=work)


def check_shared_store(broker_url: str, store: StoreAddress) -> None:
    """SQLite's write-ahead log needs shared memory, so a second host would corrupt the file."""
    host = urlsplit(broker_url).hostname
    if host and not is_loopback(host) and not store.database_url:
        raise InputError(
            f"the broker is on {host}, and SQLite cannot be shared between hosts; set database_url "
            "to PostgreSQL, or reach a Redis on this host as localhost"
        )


def ping(broker_url: str) -> None:
    try:
        with Connection(broker_url, transport_options=_TIMEOUTS) as connection:
            connection.ensure_connection(max_retries=0)
    except (OperationalError, RedisError) as error:
        raise InputError(f"Redis does not answer: {error} Start it, or mend broker_url.") from error


class Waker:
    """Keeps a message in the queue for each waiting job, up to a limit."""

    def __init__(self, broker_url: str, work: Work) -> None:
        check_shared_store(broker_url, work.store)
        self._app = _new_app(broker_url)
        self._store: Store = open_store(work.store)

    def step(self) -> float:
        if waiting := leases.count_waiting(self._store, _MOST_MESSAGES):
            with self._app.producer_or_acquire() as producer:
                producer.connection.ensure_connection(max_retries=0)
                queued = producer.channel.queue_declare(_QUEUE).message_count
                for _ in range(waiting - queued):
                    self._app.send_task(_TASK, producer=producer)
        return 0.5


@shared_task(name=_TASK)  # type: ignore[untyped-decorator]
def work_on_next_job() -> None:
    work: Work = current_app.conf.boneage_work
    try:
        work.process(work.claim())
    except DBAPIError as error:
        log.warning("the database cannot be reached: %s", type_and_place(error))
        # Or every waiting message would fail in the same instant.
        time.sleep(_REST_WITHOUT_DATABASE_SECONDS)


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
def _keep_our_logging(**_: object) -> None:
    """Celery leaves logging alone if anything listens to this signal."""


@signals.worker_init.connect  # type: ignore[untyped-decorator]
def _prepare_celerys_own_worker(sender: Any, **_: object) -> None:
    """Celery would log any other exception, and start the worker all the same."""
    if sender.app is app:
        try:
            _prepare_worker(app, load_settings(workers=sender.concurrency))
        except (InputError, CrashError) as error:
            raise SystemExit(f"Error: {error}") from None


@signals.worker_process_init.connect  # type: ignore[untyped-decorator]
def _load_model(**_: object) -> None:
    current_app.conf.boneage_work.warm_up()
    log.info("ready for jobs")
