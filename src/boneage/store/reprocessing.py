"""Queue batch jobs, from the store or from elsewhere, and follow them to their end."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import delete, select
from sqlalchemy.orm import Session, defer

from boneage.dicom_node.query import Search
from boneage.errors import InputError
from boneage.models.choice import ModelChoice
from boneage.store.database import Store
from boneage.store.duplicates import same_details
from boneage.store.intake import Intake, add_job, heir_of
from boneage.store.queries import numbered
from boneage.store.results import earlier_jobs
from boneage.store.states import UNFINISHED, DeliveryState, JobStatus, Standing
from boneage.store.tables import Delivery, Fact, Job, Output

_VERIFIED = "a radiologist has verified its result"


@dataclass(frozen=True)
class Filter:
    """The status and model version are those of the image's latest job."""

    search: Search = field(default_factory=Search)
    status: JobStatus | None = None
    model_version: str | None = None

    def admits(self, image: Job, latest: Job | None) -> bool:
        wanted, day = self.search, image.study_date
        return (
            wanted.accession in (None, image.accession)
            and wanted.patient_id in (None, image.patient_id)
            and (wanted.since is None or (day is not None and day >= wanted.since))
            and (wanted.until is None or (day is not None and day <= wanted.until))
            and self.status in (None, latest and latest.status)
            and self.model_version in (None, latest and latest.model_version)
        )


def choose_stored(store: Store, numbers: Sequence[int], wanted: Filter) -> list[int]:
    """Of the named jobs, or else of each stored image's latest job, those that pass."""
    with store.reading() as session:
        for job in numbered(session, numbers):
            if job.standing != Standing.CURRENT:
                raise InputError(
                    f"job {job.id} is {job.standing}; reprocess the job that replaced it"
                )
            if not job.image_file:
                raise InputError(f"job {job.id} has no stored image; fetch it with --from")
        query = select(Job).where(Job.standing == Standing.CURRENT, Job.image_file.is_not(None))
        query = query.where(Job.id.in_(numbers)) if numbers else query
        query = query.options(defer(Job.result)).order_by(Job.id).execution_options(yield_per=1000)
        latest = {
            (job.sop_instance_uid, job.study_uid, job.patient_id): wanted.admits(job, job)
            and job.id
            for job in session.scalars(query)
        }
    return [number for number in latest.values() if number]


def open_run(store: Store, command: str) -> str:
    """The unfinished run of the same command, if there is one."""
    with store.writing(lock=command) as session:
        if (fact := session.get(Fact, f"run {command}")) is None:
            session.add(fact := Fact(name=f"run {command}", value=uuid.uuid4().hex))
        return str(fact.value)


def close_run(store: Store, command: str) -> None:
    with store.writing() as session:
        session.execute(delete(Fact).where(Fact.name == f"run {command}"))


def jobs_of_run(store: Store, run: str) -> dict[int, str]:
    """Each job's number and source."""
    with store.reading() as session:
        found = session.execute(select(Job.id, Job.source).where(Job.run == run).order_by(Job.id))
        return {number: str(source) for number, source in found}


@dataclass(frozen=True)
class Passed:
    """Why an image gets no job. In a dry run, one that would is `selected`."""

    status: str
    reason: str | None = None


@dataclass(frozen=True)
class Batch:
    """Without a run, it is a dry one. Adding gives None for an image that the filter leaves out."""

    intake: Intake
    model: ModelChoice
    run: str | None
    wanted: Filter = field(default_factory=Filter)

    def add_stored(self, number: int, source: str) -> int | Passed:
        with self.intake.store.reading() as session:
            uid = (old := session.get_one(Job, number)).sop_instance_uid
            if passed := self._passed(old, earlier_jobs(session, old)):
                return passed
        with self.intake.store.writing(lock=uid) as session:
            old = session.get_one(Job, number)
            if not old.image_file or old.standing != Standing.CURRENT:
                raise InputError("its image has since been corrected or removed")
            job = heir_of(old)
            job.destinations = list(dict.fromkeys(self.intake.destinations))
            return self._add(session, job, source)

    def add_object(self, content: bytes, source: str) -> int | Passed | None:
        if (job := self.intake.describe(content)) is None:
            return Passed(JobStatus.IGNORED, "it is one of our own reports")
        with self.intake.store.reading() as session:
            if not self.wanted.admits(job, _latest(earlier := earlier_jobs(session, job))):
                return None
            if passed := self._passed(job, earlier):
                return passed
        self.intake.keep_image(job, content)
        try:
            with self.intake.store.writing(lock=job.sop_instance_uid) as session:
                return self._add(session, job, source)
        except InputError:
            self.intake.drop_image(job)
            raise

    def _passed(self, job: Job, earlier: Sequence[Job]) -> Passed | None:
        if job.status == JobStatus.IGNORED:
            return Passed(JobStatus.IGNORED, job.reason)
        if any(old.review and same_details(old, job) for old in earlier):
            return Passed(JobStatus.IGNORED, _VERIFIED)
        return None if self.run else Passed("selected")

    def _add(self, session: Session, job: Job, source: str) -> int:
        job.batch, job.run, job.source, job.method = True, self.run, source, self.model.method
        job.model_folder = str(self.model.folder.resolve()) if self.model.folder else None
        earlier = earlier_jobs(session, job)
        for old in earlier:
            # An archive may hold an image as it was before a correction, so the PACS is right.
            if (old.destinations or not old.batch) and not same_details(old, job):
                raise InputError(f"a PACS has this image with other details, as job {old.id}")
            if old.review:
                raise InputError(_VERIFIED)
            if old.run == self.run:
                raise InputError(f"it is the same image as {old.source}")
        before = _latest([old for old in earlier if old.result and same_details(old, job)])
        job.earlier_id = before.id if before else None
        add_job(session, job, earlier, "queued for reprocessing")
        return job.id


def _latest(jobs: Sequence[Job]) -> Job | None:
    return max(jobs, key=lambda job: job.id, default=None)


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
