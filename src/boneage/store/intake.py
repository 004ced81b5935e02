"""Turn an arriving object into a job: once for each image, and again when it returns corrected."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydicom import Dataset
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from boneage.dicom_node.receiver import NoRoomError
from boneage.dicom_node.routing import why_ignored
from boneage.errors import InputError
from boneage.imaging.header import quiet, text, why_unfileable
from boneage.imaging.reading import read_dicom
from boneage.imaging.subject import subject_of
from boneage.reports.identity import is_ours
from boneage.settings.rules import Rule
from boneage.store.database import Store, take_lock
from boneage.store.duplicates import pixel_print, same_details, same_patient
from boneage.store.history import note
from boneage.store.queries import live_destinations
from boneage.store.results import citing, earlier_jobs
from boneage.store.states import UNFINISHED, UNSETTLED, DeliveryState, JobStatus, Standing
from boneage.store.tables import Delivery, Job, Output, now

_NO_RULE = Rule(name="")
# One object at a time is in memory, however many associations there are.
_READING = threading.Lock()
_FRUITLESS = (JobStatus.ERROR, JobStatus.FAILED, JobStatus.CANCELLED)
_DEVICE = ("Manufacturer", "ManufacturerModelName", "StationName")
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
    "height_cm",
    "device",
)


@dataclass(frozen=True)
class Intake:
    store: Store
    destinations: Sequence[str]
    bone_age_studies_only: bool
    min_free_bytes: int
    rules: Sequence[Rule] = ()

    def receive(self, file: Path, caller: str, called: str | None = None) -> None:
        """When this returns, the image and its job are on disk, or it needs neither."""
        try:
            with _READING:
                job = self.describe(file, caller, called)
        except InputError as error:
            with self.store.writing() as session:
                refused = _closed(Job(batch=False, caller=caller), JobStatus.ERROR, str(error))
                add_job(session, refused, [], f"refused from {caller!r}: {error}")
            raise
        if job is None:
            return
        job.batch, job.caller = False, caller
        self.keep_image(job, file)
        with self.store.writing(lock=job.sop_instance_uid) as session:
            earlier = earlier_jobs(session, job)
            if new := _still_owed(job, earlier):
                ignored = f", and ignored because {job.reason}" if job.reason else ""
                add_job(session, job, earlier, f"received from {caller!r}{ignored}")
        if not new:
            self.drop_image(job)

    def describe(
        self, content: bytes | Path, caller: str | None = None, called: str | None = None
    ) -> Job | None:
        """The job that an object would get, not yet stored. Our own output gets none."""
        image = read_dicom(content)
        with quiet():
            if self._made_here(image):
                return None
            job = _job_for(image)
            rule = next(
                (r for r in self.rules if r.holds(partial(text, image), caller, called)), _NO_RULE
            )
            reason = why_ignored(image, bone_age_studies_only=self.bone_age_studies_only)
            fault = why_unfileable(image)
        to = self.destinations if rule.destinations is None else rule.destinations
        job.destinations, job.method = list(dict.fromkeys(to)), rule.method
        job.model_folder = str(rule.model) if rule.model else None
        reason = f"the rule {rule.name!r} says so" if rule.ignore else reason
        if reason and job.sop_instance_uid:
            return _closed(job, JobStatus.IGNORED, reason)
        if fault:
            raise InputError(fault)
        return job

    def keep_image(self, job: Job, content: bytes | Path) -> None:
        if job.status == JobStatus.WAITING:
            needed = len(content) if isinstance(content, bytes) else 0
            if self.store.free_bytes() - needed < self.min_free_bytes:
                raise NoRoomError("the data directory's disk is nearly full")
            job.image_file = self.store.keep("images", content)

    def drop_image(self, job: Job) -> None:
        if job.image_file:
            self.store.path(job.image_file).unlink()

    def _made_here(self, header: Dataset) -> bool:
        """A PACS may rewrite the equipment's name or the UID, but seldom both."""
        uid = _storable(header, "SOPInstanceUID")
        with self.store.reading() as session:
            recorded = session.scalar(select(Output.id).where(Output.sop_instance_uid == uid))
        return is_ours(header) or recorded is not None


def heir_of(old: Job) -> Job:
    """A new job for the same stored image."""
    return Job(**{name: getattr(old, name) for name in _INHERITED})


def add_job(session: Session, job: Job, earlier: list[Job], event: str) -> None:
    """Withdraw whatever the new job puts right."""
    verified = any(old.review for old in earlier)
    for old in sorted(earlier, key=lambda each: each.id):
        # By another route too, the image gets the radiologist's result and not the model's.
        if _bears_out(job, old):
            job.review, job.method, job.model_folder = old.review, old.method, old.model_folder
        if not same_patient(old, job):
            _withdraw(session, old, Standing.MISFILED)
            for each in citing(session, old):
                _reissue(session, each, f"its prior, job {old.id}, was another patient's")
        elif (
            not same_details(old, job)
            or _mends_pixels(job, old)
            or (_mends_height(job, old) and not verified)
        ):
            _withdraw(session, old, Standing.CORRECTED)
        elif old.status == JobStatus.FAILED and set(old.destinations) <= set(job.destinations):
            _closed(old, JobStatus.CANCELLED, "a later job took its place")
            note(session, old.id, f"cancelled: {old.reason}")
        elif not (job.batch or old.batch) and old.status not in _FRUITLESS:
            job.earlier_id = old.id if old.status != JobStatus.IGNORED else job.earlier_id
    job.files_since = now() if job.image_file else None
    session.add(job)
    session.flush()
    note(session, job.id, event)


def _job_for(image: Dataset) -> Job:
    subject = subject_of(image)
    return Job(
        status=JobStatus.WAITING,
        sop_instance_uid=_storable(image, "SOPInstanceUID"),
        pixel_print=pixel_print(image),
        study_uid=_storable(image, "StudyInstanceUID"),
        accession=_storable(image, "AccessionNumber"),
        patient_id=_storable(image, "PatientID"),
        issuer=_storable(image, "IssuerOfPatientID"),
        patient_name=_storable(image, "PatientName"),
        sex=subject.sex,
        birth_date=subject.birth_date,
        study_date=subject.study_date,
        height_cm=subject.height_cm,
        device=" ".join(filter(None, (_storable(image, each) for each in _DEVICE))),
    )


def _storable(header: Dataset, keyword: str) -> str:
    """PostgreSQL refuses a NUL, and an index refuses a very long value."""
    return text(header, keyword).replace("\0", "")[:256]


def _closed(job: Job, status: JobStatus, reason: str) -> Job:
    job.status, job.reason, job.finished_at = status, reason, now()
    return job


def _still_owed(job: Job, earlier: list[Job]) -> bool:
    """Whether the job has anything left to do, once it drops the destinations that are served."""
    alike = [old for old in earlier if _repeats(job, old)]
    served = {each for old in alike for each in old.destinations}
    job.destinations = [each for each in job.destinations if each not in served]
    return not alike or (bool(job.destinations) and job.status != JobStatus.IGNORED)


def _repeats(job: Job, old: Job) -> bool:
    now_wanted = old.status == JobStatus.IGNORED and job.status != JobStatus.IGNORED
    same_model = (
        old.batch
        or bool(old.review)
        or (old.method, old.model_folder) == (job.method, job.model_folder)
    )
    spent = (
        old.status in _FRUITLESS or now_wanted or _mends_pixels(job, old) or _mends_height(job, old)
    )
    return same_details(old, job) and same_model and not spent


def _mends_pixels(job: Job, old: Job) -> bool:
    return old.decoded is False and old.pixel_print != job.pixel_print


def _mends_height(job: Job, old: Job) -> bool:
    """Once a radiologist has spoken, only a review changes the height."""
    return (
        not old.review
        and None not in (job.height_cm, old.height_cm)
        and job.height_cm != old.height_cm
    )


def _bears_out(job: Job, old: Job) -> bool:
    """Whether the header leaves a review as it was, or only adds the sex that it supplied."""
    sexes = (old.sex, old.review["sex"]) if old.review else ()
    return job.sex in sexes and same_details(old, job, but_for_sex=True)


def _reissue(session: Session, old: Job, why: str) -> None:
    """A report that holds another child's number must not stand."""
    take_lock(session, old.sop_instance_uid)
    versions = earlier_jobs(session, old)
    if not old.image_file:
        note(
            session, old.id, f"{why}; its image is gone, so amend its report by hand", trouble=True
        )
    elif not any(each.status in UNFINISHED and not each.batch for each in versions):
        job = successor(session, old, versions, "it is being issued again")
        job.batch, job.review = old.batch, old.review
        add_job(session, job, [], f"queued in place of job {old.id}: {why}")


def successor(session: Session, old: Job, versions: Sequence[Job], reason: str) -> Job:
    """A job in a result's place, for wherever the image's results went. Their open work ends."""
    job = heir_of(old)
    job.earlier_id, job.method, job.model_folder = old.id, old.method, old.model_folder
    job.destinations = live_destinations(session, versions)
    for each in versions:
        cancel_open_work(session, each, reason)
    return job


def _withdraw(session: Session, job: Job, standing: Standing) -> None:
    job.standing = standing
    cancel_open_work(session, job, "the image came back with corrected details")
    note(session, job.id, f"{standing}: see `boneage jobs withdrawn`", trouble=True)


def cancel_open_work(session: Session, job: Job, reason: str) -> None:
    if job.status in (*UNFINISHED, JobStatus.FAILED):
        _closed(job, JobStatus.CANCELLED, reason)
    session.execute(
        update(Delivery)
        .where(Delivery.output_id.in_(select(Output.id).where(Output.job_id == job.id)))
        .where(Delivery.state.in_(UNSETTLED))
        .values(state=DeliveryState.CANCELLED)
    )
