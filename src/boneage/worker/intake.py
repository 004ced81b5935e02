"""Turn an arriving object into a job: once for each image, and again when it returns corrected."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from pydicom import Dataset
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from boneage.clinical.errors import InputError
from boneage.dicom_node.header import quiet, subject_of, text, value, why_unfileable
from boneage.dicom_node.identity import is_ours
from boneage.dicom_node.reading import read_dicom
from boneage.dicom_node.receiver import NoRoomError
from boneage.dicom_node.routing import why_ignored
from boneage.worker.states import UNFINISHED, DeliveryState, JobStatus, Standing
from boneage.worker.store import Store
from boneage.worker.tables import Delivery, Job, Output, now

log = logging.getLogger(__name__)

# Jobs that produced nothing, and never will, do not stand in the way of the same image again.
_FRUITLESS = (JobStatus.ERROR, JobStatus.FAILED)


@dataclass(frozen=True)
class Intake:
    store: Store
    destinations: Sequence[str]
    bone_age_studies_only: bool
    min_free_bytes: int

    def receive(self, content: bytes, caller: str) -> None:
        """When this returns, the image and its job are on disk, or it needs neither."""
        try:
            job = self.describe(content)
        except InputError as error:
            with self.store.writing() as session:
                session.add(_closed(Job(batch=False, caller=caller), JobStatus.ERROR, str(error)))
            raise
        if job is None:
            return
        job.batch, job.caller = False, caller
        self.keep_image(job, content)
        with self.store.writing(lock=job.sop_instance_uid) as session:
            new = self._is_news(session, job)
            if new:
                session.add(job)
        if new:
            log.info("job %d from %r: %s", job.id, caller, job.reason or job.status)
        elif job.image_file:
            self.store.path(job.image_file).unlink()

    def describe(self, content: bytes) -> Job | None:
        """The job that an object would get, not yet stored. Our own output gets none."""
        header = read_dicom(content, header_only=True)
        with quiet():
            if self._made_here(header):
                return None
            job = _job_for(header)
            job.destinations = list(self.destinations)
            reason = why_ignored(header, bone_age_studies_only=self.bone_age_studies_only)
            fault = why_unfileable(header)
        if reason and job.sop_instance_uid:
            return _closed(job, JobStatus.IGNORED, reason)
        if fault:
            raise InputError(fault)
        return job

    def keep_image(self, job: Job, content: bytes) -> None:
        if job.status == JobStatus.WAITING:
            if self.store.free_bytes() - len(content) < self.min_free_bytes:
                raise NoRoomError("the data directory's disk is nearly full")
            job.image_file = self.store.keep("images", content)

    def _made_here(self, header: Dataset) -> bool:
        """A PACS may rewrite the equipment's name or the UID, but seldom both."""
        uid = _storable(header, "SOPInstanceUID")
        with self.store.reading() as session:
            recorded = session.scalar(select(Output.id).where(Output.sop_instance_uid == uid))
        return is_ours(header) or recorded is not None

    def _is_news(self, session: Session, job: Job) -> bool:
        """False for a repeat. A correction retires what was made from the earlier details."""
        earlier = session.scalars(
            select(Job)
            .where(Job.sop_instance_uid == job.sop_instance_uid, Job.standing == Standing.CURRENT)
            .with_for_update()
        ).all()
        if any(_repeats(job, old) for old in earlier):
            return False
        for old in earlier:
            if old.patient != job.patient:
                if not self._are_different_images(old, job):
                    _retire(session, old, Standing.MISFILED)
            elif not old.same_details(job):
                _retire(session, old, Standing.CORRECTED)
        return True

    def _are_different_images(self, old: Job, new: Job) -> bool:
        """Faulty equipment reuses UIDs. Recompressed pixels cannot be compared undecoded."""
        if not (old.image_file and new.image_file):
            return old.study_uid != new.study_uid
        try:
            first, second = (self._read(file) for file in (old.image_file, new.image_file))
        except (InputError, OSError):
            return old.study_uid != new.study_uid
        comparable = first.file_meta.TransferSyntaxUID == second.file_meta.TransferSyntaxUID
        keywords = ("Rows", "Columns", "PixelData") if comparable else ("Rows", "Columns")
        return any(value(first, keyword) != value(second, keyword) for keyword in keywords)

    def _read(self, file: str) -> Dataset:
        return read_dicom(self.store.path(file).read_bytes())


def _job_for(header: Dataset) -> Job:
    subject = subject_of(header)
    return Job(
        status=JobStatus.WAITING,
        sop_instance_uid=_storable(header, "SOPInstanceUID"),
        study_uid=_storable(header, "StudyInstanceUID"),
        accession=_storable(header, "AccessionNumber"),
        patient_id=_storable(header, "PatientID"),
        issuer=_storable(header, "IssuerOfPatientID"),
        patient_name=_storable(header, "PatientName"),
        sex=subject.sex,
        birth_date=subject.birth_date,
        study_date=subject.study_date,
    )


def _storable(header: Dataset, keyword: str) -> str:
    """PostgreSQL refuses a NUL, and an index refuses a very long value."""
    return text(header, keyword).replace("\0", "")[:256]


def _closed(job: Job, status: JobStatus, reason: str) -> Job:
    job.status, job.reason, job.finished_at = status, reason, now()
    return job


def _repeats(job: Job, old: Job) -> bool:
    """A batch job does not count, since its result may never have been sent."""
    now_wanted = old.status == JobStatus.IGNORED and job.status != JobStatus.IGNORED
    return old.same_details(job) and not (old.batch or now_wanted or old.status in _FRUITLESS)


def _retire(session: Session, job: Job, standing: Standing) -> None:
    job.standing = standing
    if job.status in (*UNFINISHED, JobStatus.FAILED):
        _closed(job, JobStatus.CANCELLED, "the image came back with corrected details")
    session.execute(
        update(Delivery)
        .where(Delivery.output_id.in_(select(Output.id).where(Output.job_id == job.id)))
        .where(Delivery.state != DeliveryState.SENT)
        .values(state=DeliveryState.CANCELLED)
    )
    if standing == Standing.MISFILED:
        log.warning("job %d was filed under another patient: see `boneage jobs misfiled`", job.id)
