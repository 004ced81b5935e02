"""Queue batch jobs, from the store or from elsewhere, and follow them to their end."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from boneage.dicom_node.query import Search
from boneage.errors import InputError
from boneage.imaging.reading import read_dicom
from boneage.models.choice import ModelChoice
from boneage.store import arrivals, transitions
from boneage.store.database import Store
from boneage.store.duplicates import relatives_of
from boneage.store.files import staging
from boneage.store.intake import Intake
from boneage.store.queries import numbered
from boneage.store.states import UNFINISHED, DeliveryState, JobStatus, Standing
from boneage.store.tables import Delivery, Fact, Image, Job, Report, Result


@dataclass(frozen=True)
class Filter:
    """The status and model version are those of the image's latest job."""

    search: Search = field(default_factory=Search)
    status: JobStatus | None = None
    model_version: str | None = None

    def admits(self, image: Image, status: str | None, model_version: str | None) -> bool:
        wanted, day = self.search, image.study_date
        return (
            wanted.accession in (None, image.accession)
            and wanted.patient_id in (None, image.patient_id)
            and (wanted.since is None or (day is not None and day >= wanted.since))
            and (wanted.until is None or (day is not None and day <= wanted.until))
            and self.status in (None, status)
            and self.model_version in (None, model_version)
        )


def choose_stored(store: Store, numbers: Sequence[int], wanted: Filter) -> list[int]:
    """Of the named jobs, or else of each stored image's latest job, those that pass."""
    query = select(Job.id, Job.status, Result.model_version, Image).join(Job.image)
    query = query.outerjoin(Job.report).outerjoin(Report.result).where(Image.file.is_not(None))
    query = query.where(Job.id.in_(numbers) if numbers else Image.standing == Standing.CURRENT)
    with store.reading() as session:
        for job in numbered(session, numbers):
            _check_stored(job)
        rows = session.execute(query.order_by(Job.id).execution_options(yield_per=1000))
        latest = {
            image.original_id: number if wanted.admits(image, status, version) else None
            for number, status, version, image in rows
        }
    return [number for number in latest.values() if number]


def _check_stored(job: Job) -> None:
    if job.image.standing in (Standing.CORRECTED, Standing.MISFILED):
        raise InputError(f"job {job.id} is {job.standing}; reprocess the job that replaced it")
    if not job.image.file:
        raise InputError(f"job {job.id} has no stored image; fetch it with --from")


def open_run(store: Store, command: str) -> str:
    """The unfinished run of the same command, if there is one."""
    with store.writing() as session:
        fact = session.get(Fact, f"run {command}")
        if fact is None:
            fact = Fact(name=f"run {command}", value=uuid.uuid4().hex)
            session.add(fact)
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
class Skipped:
    """Why an image gets no job. In a dry run, one that would is `selected`."""

    status: str
    reason: str | None = None


_SELECTED = Skipped("selected")


@dataclass(frozen=True)
class Batch:
    """Without a run, it is a dry one. Adding gives None for an image that the filter leaves out."""

    intake: Intake
    model: ModelChoice
    run: str | None
    wanted: Filter = field(default_factory=Filter)

    def add_stored(self, number: int, source: str, *, named: bool = False) -> int | Skipped:
        """To name a withdrawn job is to undo its withdrawal."""
        store = self.intake.store
        with store.writing() if self.run else store.reading() as session:
            old = session.get_one(Job, number)
            _check_stored(old)
            if reason := arrivals.why_left_to_radiologist(session, old.image):
                return Skipped(JobStatus.IGNORED, reason)
            withdrawn = old.image.standing == Standing.WITHDRAWN
            if withdrawn and not named:
                return Skipped(JobStatus.IGNORED, "its report was withdrawn")
            if not self.run:
                return _SELECTED
            if withdrawn:
                transitions.move_image(session, old.image, Standing.CURRENT)
            job = Job(image=old.image, destinations=list(dict.fromkeys(self.intake.destinations)))
            return self._add(session, job, source)

    def add_object(self, content: bytes, source: str) -> int | Skipped | None:
        job, store = self.intake.describe(read_dicom(content)), self.intake.store
        if job is None:
            return Skipped(JobStatus.IGNORED, "it is one of our own reports")
        with store.reading() as session:
            if not self._admits(session, job.image):
                return None
            if skipped := self._skipped(session, job.image):
                return skipped
        if not self.run:
            return _SELECTED
        with staging(store) as files:
            self.intake.check_room(len(content))
            job.image.file = files.add("images", content)
            with store.writing() as session:
                if skipped := self._skipped(session, job.image):
                    return skipped
                number = self._add(session, job, source)
                arrivals.reconcile(session, job, relatives_of(session, job.image))
                files.place(session)
        return number

    def _admits(self, session: Session, image: Image) -> bool:
        jobs = (job for each in relatives_of(session, image) for job in each.jobs)
        latest = max(jobs, key=lambda job: job.id, default=None)
        version = latest.report.result.model_version if latest and latest.report else None
        return self.wanted.admits(image, latest.status if latest else None, version)

    def _skipped(self, session: Session, image: Image) -> Skipped | None:
        if image.ignored_because:
            return Skipped(JobStatus.IGNORED, image.ignored_because)
        verdict = arrivals.objection(session, relatives_of(session, image), self.run)
        if verdict and verdict[0] == JobStatus.ERROR:
            raise InputError(verdict[1])
        return Skipped(*verdict) if verdict else None

    def _add(self, session: Session, job: Job, source: str) -> int:
        job.batch, job.run, job.source, job.method = True, self.run, source, self.model.method
        job.model_folder = str(self.model.folder.resolve()) if self.model.folder else None
        transitions.add_job(session, job, "queued for reprocessing")
        return job.id


def unsettled(store: Store, numbers: Sequence[int]) -> set[int]:
    """Those of the jobs that are unfinished, or have a delivery that has not yet been tried."""
    unfinished = select(Job.id).where(Job.id.in_(numbers), Job.status.in_(UNFINISHED))
    untried = (
        select(Delivery.job_id)
        .where(Delivery.job_id.in_(numbers))
        .where(Delivery.state == DeliveryState.PENDING, Delivery.cause.is_(None))
    )
    with store.reading() as session:
        return set(session.scalars(unfinished.union(untried)))
