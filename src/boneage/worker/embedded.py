"""A worker that needs no broker: a supervised local process."""

from collections.abc import Callable
from functools import partial

from boneage.store import leases
from boneage.store.database import open_store
from boneage.worker.process import CrashError, WorkerProcess
from boneage.worker.work import Work

# Our own receiver wakes us at once; this finds what other programs have queued.
_POLL_SECONDS = 0.25


class EmbeddedWorker:
    def __init__(self, work: Work, done: Callable[[], None], *, batch_only: bool) -> None:
        self._work, self._done = work, done
        self._share: leases.Share = "batch" if batch_only else "live"
        self._store = open_store(work.store)
        self.child = WorkerProcess(work.warm_up)

    def step(self) -> float:
        # First, so that a process which cannot start uses up no job's attempts.
        self.child.start()
        if not (claims := self._work.claim(self._share)):
            return _POLL_SECONDS
        try:
            self.child.call(partial(self._work.process, claims), self._work.job_seconds)
        except CrashError as error:
            for claim in claims:
                leases.release(self._store, claim, str(error))
        self._done()
        return 0
