"""Queue batch jobs, from the store or from files, and follow them to their end."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import defer

from boneage.clinical.errors import InputError
from boneage.dicom_node.reading import read_bytes
from boneage.models.choice import ModelChoice
from boneage.worker.intake import Intake, add_job, earlier_jobs
from boneage.worker.ledger import numbered
from boneage.worker.sameness import same_details
from boneage.worker.states import UNFINISHED, DeliveryState, JobStatus, Standing
from boneage.worker.store import Store
from boneage.worker.tables import Delivery, Job, Output

_INHERITED = (
    "image_file",
    "sop_instance_uid",
    "pixel_print",
    "study_uid",
    "accession",
    "study_date",
    "patient_id",
    "issuer",
    "patient_name",
    "sex",
    "birth_date",
)


def choose_stored(store: Store, numbers: Sequence[int], status: JobStatus | None) -> list[int]:
    """The named jobs; or else each stored image's latest job, if it has this status."""
    with store.reading() as session:
        for job in numbered(session, numbers):
            if job.standing != Standing.CURRENT:
                raise InputError(
                    f"job {job.id} is {job.standing}; reprocess the job that replaced it"
                )
            if not job.image_file:
                raise InputError(f"job {job.id} has no stored image: it is {job.status}")
        query = select(Job).where(Job.standing == Standing.CURRENT, Job.image_file.is_not(None))
        query = query.where(Job.id.in_(numbers)) if numbers else query
        jobs = session.scalars(query.options(defer(Job.result)).order_by(Job.id)).yield_per(1000)
        latest = {
            (job.sop_instance_uid, job.study_uid, job.patient_id): (job.id, job.status)
            for job in jobs
        }
    return [number for number, found in latest.values() if status in (None, found)]


@dataclass(frozen=True)
class Batch:
    """Adding gives the new job's number, or why there is none; in a dry run it gives None."""

    intake: Intake
    model: ModelChoice
    dry_run: bool

    def add_stored(self, number: int) -> int | None:
        if self.dry_run:
            return None
        with self.intake.store.reading() as session:
            old = session.get_one(Job, number)
        job = Job(**{name: getattr(old, name) for name in _INHERITED})
        job.destinations = list(self.intake.destinations)
        return self._add(job)

    def add_file(self, path: Path) -> int | str | None:
        content = read_bytes(path)
        job = self.intake.describe(content)
        if job is None or job.status == JobStatus.IGNORED:
            return job.reason if job else "it is one of our own reports"
        if self.dry_run:
            return None
        self.intake.keep_image(job, content)
        try:
            return self._add(job)
        except InputError:
            self.intake.drop_image(job)
            raise

    def _add(self, job: Job) -> int:
        job.batch, job.method = True, self.model.method
        job.model_folder = str(self.model.folder.resolve()) if self.model.folder else None
        with self.intake.store.writing(lock=job.sop_instance_uid) as session:
            earlier = earlier_jobs(session, job)
            # An archive may hold an image as it was before a correction, so the PACS's word stands.
            for old in earlier:
                if not (old.batch or same_details(old, job)):
                    raise InputError(
                        f"the PACS sent this image with other details, as job {old.id}"
                    )
            add_job(session, job, earlier)
        return job.id


def unsettled(store: Store, numbers: Sequence[int]) -> set[int]:
    """Those of the jobs that are unfinished, or have a delivery that has not yet been tried."""
    unfinished = select(Job.id).where(Job.id.in_(numbers), Job.status.in_(UNFINISHED))
    untried = (
        select(Output.job_id)
        .join(Delivery)
        .where(Output.job_id.in_(numbers))
        .where(Delivery.state == DeliveryState.PENDING, Delivery.cause.is_(None))
    )
    with store.reading() as session:
        return set(session.scalars(unfinished.union(untried)))
