"""The processes that do the Python interface's work, each of which keeps its model loaded."""

import atexit
import os
import queue
from collections.abc import Callable
from functools import cache

from boneage.models.choice import cores
from boneage.settings.logs import Logging
from boneage.worker import process_tuning
from boneage.worker.process import WorkerProcess

_SECONDS_PER_CALL = 300
_MOST_PROCESSES = 4


def process_count() -> int:
    return min(cores(), _MOST_PROCESSES)


def in_worker[T](work: Callable[[], T]) -> T:
    idle = _workers(os.getpid())
    worker = idle.get()
    try:
        return worker.call(work, _SECONDS_PER_CALL)
    finally:
        idle.put(worker)


@cache
def _workers(_process_id: int) -> queue.LifoQueue[WorkerProcess]:
    """Each starts when a thread first needs it. A forked process gets workers of its own."""
    idle: queue.LifoQueue[WorkerProcess] = queue.LifoQueue()
    for _ in range(process_count()):
        worker = WorkerProcess(_warm_up)
        atexit.register(worker.close)
        idle.put(worker)
    return idle


def _warm_up() -> None:
    Logging().start()
    process_tuning.reuse_memory()
