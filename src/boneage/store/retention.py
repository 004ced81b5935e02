"""Free the disk of files whose work is done. Jobs and their numbers stay in the database."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select

from boneage.store.database import Store
from boneage.store.history import note
from boneage.store.states import UNFINISHED, UNSETTLED, JobStatus
from boneage.store.tables import Delivery, Job, Output, now

_AT_A_TIME = 200
_REST_SECONDS = 3600


@dataclass(frozen=True)
class Retention:
    store: Store
    period: timedelta

    def step(self) -> float:
        """The rows let go first, so a crash can leave a spare file but never lose a needed one."""
        undelivered = Job.outputs.any(Output.deliveries.any(Delivery.state.in_(UNSETTLED)))
        done = (
            select(Job)
            .where(Job.files_since < now() - self.period, ~undelivered)
            .where(Job.status.not_in([*UNFINISHED, JobStatus.FAILED]))
            .limit(_AT_A_TIME)
        )
        with self.store.reading() as session:
            candidates = [(job.id, job.sop_instance_uid) for job in session.scalars(done)]
        for number, uid in candidates:
            # Under the image's lock, no new job can come to share its file meanwhile.
            with self.store.writing(lock=uid) as session:
                session.get(Job, number, with_for_update=True)
                if (job := session.scalar(done.where(Job.id == number))) is None:
                    continue
                sharers = select(Job.id).where(Job.image_file == job.image_file, Job.id != job.id)
                files = [output.file for output in job.outputs]
                if job.image_file and session.scalar(sharers.limit(1)) is None:
                    files.append(job.image_file)
                job.image_file = job.files_since = None
                for output in job.outputs:
                    output.file = None
                note(session, job.id, "its files were removed by retention")
            for file in filter(None, files):
                self.store.path(file).unlink(missing_ok=True)
        return 0 if len(candidates) == _AT_A_TIME else _REST_SECONDS
