"""Free the disk of files whose work is done, and of those that a crash left. Rows stay."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.store import files
from boneage.store.database import Store
from boneage.store.states import OPEN, UNSETTLED, ReportState
from boneage.store.tables import Delivery, Job, Output, Report, now
from boneage.store.transitions import note

log = logging.getLogger(__name__)

_AT_A_TIME = 200
_REST_SECONDS = 3600
# However large the store, the search for orphans takes no more than this share of the time.
_SWEEP_SHARE = 0.005
_LEAST_SWEEP_REST_SECONDS = 10


@dataclass(frozen=True)
class Retention:
    store: Store
    period: timedelta

    def step(self) -> float:
        """The rows let go first. If we die before the files follow, they are orphans."""
        undelivered = Report.outputs.any(Output.deliveries.any(Delivery.state.in_(UNSETTLED)))
        done = (
            select(Job)
            .where(Job.files_since < now() - self.period, Job.status.not_in(OPEN))
            .where(~Job.report.has(undelivered | (Report.state == ReportState.HELD)))
        )
        with self.store.writing() as session:
            jobs = session.scalars(done.limit(_AT_A_TIME)).all()
            released = [file for job in jobs for file in _release(session, job)]
        files.remove_orphans(self.store, released)
        return 0 if len(jobs) == _AT_A_TIME else _REST_SECONDS


def _release(session: Session, job: Job) -> list[str]:
    """What no other job still keeps."""
    job.files_since = None
    note(session, job.id, "its files were removed by retention")
    keeping = select(Job.id).where(Job.files_since.is_not(None)).limit(1)
    released = []
    if job.report and not session.scalar(keeping.where(Job.report_id == job.report_id)):
        for output in job.report.files.values():
            released.append(str(output.file))
            output.file = None
    if job.image.file and not session.scalar(keeping.where(Job.image_id == job.image_id)):
        released.append(job.image.file)
        job.image.file = None
    return released


class OrphanSweep:
    """Goes through the data directory, some files a step, from the start of the node on."""

    def __init__(self, store: Store, abandoned_seconds: float) -> None:
        self._store, self._abandoned_seconds = store, abandoned_seconds
        self._remaining: Iterator[list[str]] | None = None
        self._began = 0.0

    def step(self) -> float:
        count = files.remove_abandoned(self._store, self._abandoned_seconds)
        if self._remaining is None:
            self._remaining, self._began = files.stored_files(self._store), time.monotonic()
        some = next(self._remaining, [])
        count += files.remove_orphans(self._store, some)
        if count:
            log.warning("removed %d file(s) that an interruption had left without a row", count)
        if some:
            return 0
        self._remaining = None
        return max(_LEAST_SWEEP_REST_SECONDS, (time.monotonic() - self._began) / _SWEEP_SHARE)
