"""Celery over Redis. A message is empty: it wakes a worker, which asks the database what is next.

So a message that is lost, repeated or late does no harm, and a live study passes any batch.
"""

import logging
import time
from contextlib import closing

from celery import Celery, current_app, shared_task, signals
from kombu.connection import Connection
from kombu.exceptions import OperationalError
from redis import RedisError
from sqlalchemy.exc import DBAPIError

from boneage.errors import InputError, type_and_place
from boneage.settings import Settings
from boneage.store import leases
from boneage.store.database import Store, open_store, ready_store
from boneage.worker.process import WorkerProcess
from boneage.worker.work import Work

log = logging.getLogger(__name__)

_TASK = "boneage.work"
_QUEUE = "boneage"
_MOST_MESSAGES = 256
_REST_WITHOUT_DATABASE_SECONDS = 2
_TIMEOUTS = {"socket_timeout": 5, "socket_connect_timeout": 2}


def celery_app(broker_url: str, work: Work) -> Celery:
    app = Celery("boneage", broker=broker_url)
    app.conf.update(
        # The configuration is what reaches a spawned child.
        boneage_work=work,
        imports=[__name__],
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        # An acknowledgement kept in Redis fails while Redis is away, and the worker then counts
        # that message as in hand for ever and takes no other. Ours need not be kept.
        broker_transport_options={**_TIMEOUTS, "ack_emulation": False},
        task_default_queue=_QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        task_time_limit=work.job_seconds,
        worker_cancel_long_running_tasks_on_connection_loss=True,
        worker_enable_remote_control=False,
        worker_pool_start_method="spawn",
        worker_prefetch_multiplier=1,
        worker_proc_alive_timeout=300,
        worker_redirect_stdouts=False,
    )
    return app


def run_worker(broker_url: str, work: Work, processes: int) -> int:
    """Work until told to stop, and return the exit code."""
    work.logging.start()
    worker = celery_app(broker_url, work).Worker(
        pool="prefork",
        concurrency=processes,
        quiet=True,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    worker.start()
    return int(worker.exitcode or 0)


def run_celery_worker(settings: Settings, broker_url: str) -> int:
    work = Work.of(settings)
    ready_store(settings)
    # Celery would restart for ever a child whose model or GPU is missing.
    with closing(WorkerProcess(work.warm_up)) as trial:
        trial.start()
    return run_worker(broker_url, work, settings.workers)


def ping(broker_url: str) -> None:
    try:
        with Connection(broker_url, transport_options=_TIMEOUTS) as connection:
            connection.ensure_connection(max_retries=0)
    except (OperationalError, RedisError) as error:
        raise InputError(f"Redis does not answer: {error} Start it, or mend broker_url.") from error


class Waker:
    """Keeps a message in the queue for each waiting job, up to a limit."""

    def __init__(self, broker_url: str, work: Work) -> None:
        self._app = celery_app(broker_url, work)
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


@signals.worker_process_init.connect  # type: ignore[untyped-decorator]
def _load_model(**_: object) -> None:
    current_app.conf.boneage_work.warm_up()
    log.info("ready for jobs")
