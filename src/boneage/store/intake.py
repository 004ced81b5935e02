"""Turn an arriving object into an image and its job, unless it has nothing new."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydicom import Dataset
from pydicom.uid import KeyObjectSelectionDocumentStorage
from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.clinical.patients import search_text
from boneage.dicom_node.receiver import NoRoomError
from boneage.dicom_node.routing import Routing, is_relabelled, why_ignored
from boneage.errors import InputError
from boneage.imaging.fingerprint import checksum_of, is_lossy
from boneage.imaging.header import items, quiet, text, why_unfileable
from boneage.imaging.reading import read_dicom
from boneage.imaging.rejection_note import rejected_instances, why_rejected
from boneage.imaging.subject import laterality, subject_of
from boneage.reports.identity import is_ours
from boneage.settings import Settings
from boneage.settings.rules import Rule
from boneage.store import arrivals, transitions
from boneage.store.database import Store
from boneage.store.duplicates import Relation, relatives_of, those
from boneage.store.files import staging
from boneage.store.states import JobStatus
from boneage.store.tables import Image, Job, Output, as_json
from boneage.store.withdrawal import withdraw_rejected

_NO_RULE = Rule(name="")
# One object at a time is in memory, however many associations there are.
_READING = threading.Lock()
_DEVICE = ("Manufacturer", "ManufacturerModelName", "StationName")


@dataclass(frozen=True)
class Intake:
    store: Store
    destinations: Sequence[str]
    routing: Routing
    min_free_bytes: int
    rules: Sequence[Rule] = ()

    @classmethod
    def of(cls, settings: Settings, store: Store) -> Intake:
        floor = settings.min_free_mib * 2**20
        return cls(store, settings.destinations, Routing.of(settings), floor, settings.rules)

    def receive(self, file: Path, caller: str, called: str | None = None) -> None:
        """When this returns, the image and its job are on disk, or it needs neither."""
        with staging(self.store) as files, ThreadPoolExecutor(1) as syncing:
            # Nearly every image is kept, so it is synced while its header is read.
            staged = syncing.submit(files.add, "images", file)
            job = self._job_for(file, caller, called)
            if job is None:
                return
            job.batch, job.caller = False, caller
            if self._needs_pixels(job.image):
                self.check_room()
                job.image.file = staged.result()
            with self.store.writing() as session:
                if _add_unless_repeated(session, job) and job.image.file:
                    files.place(session)

    def _job_for(self, file: Path, caller: str, called: str | None) -> Job | None:
        try:
            with _READING:
                return self._read(file, caller, called)
        except InputError as error:
            with self.store.writing() as session:
                refused = Job(image=Image(), batch=False, caller=caller)
                event = f"refused from {caller!r}: {error}"
                transitions.add_job(session, refused, event, JobStatus.ERROR, str(error))
            raise

    def _read(self, file: Path, caller: str, called: str | None) -> Job | None:
        header = read_dicom(file)
        with quiet():
            if text(header, "SOPClassUID") != KeyObjectSelectionDocumentStorage:
                return self.describe(header, caller, called)
            why = None if self._made_here(header) else why_rejected(header)
            instances, patient_id = rejected_instances(header), _storable(header, "PatientID")
        if why:
            reason = f"{caller!r} rejected the image or its report {why}"
            withdraw_rejected(self.store, instances, patient_id, reason)
        return None

    def describe(
        self, header: Dataset, caller: str | None = None, called: str | None = None
    ) -> Job | None:
        """The job that an object would get, not yet stored. Our own output gets none."""
        with quiet():
            if self._made_here(header):
                return None
            image = _image_of(header)
            holding = (r for r in self.rules if r.holds(partial(text, header), caller, called))
            rule = next(holding, _NO_RULE)
            reason = why_ignored(header, self.routing)
            image.relabelled = bool(reason) and is_relabelled(header, self.routing)
            fault = why_unfileable(header)
        image.ignored_because = f"the rule {rule.name!r} says so" if rule.ignore else reason
        if fault and not (image.ignored_because and image.sop_instance_uid):
            raise InputError(fault)
        to = self.destinations if rule.destinations is None else rule.destinations
        folder = str(rule.model) if rule.model else None
        return Job(
            image=image,
            destinations=list(dict.fromkeys(to)),
            method=rule.method,
            model_folder=folder,
        )

    def check_room(self, needed_bytes: int = 0) -> None:
        if self.store.free_bytes() - needed_bytes < self.min_free_bytes:
            raise NoRoomError("the data directory's disk is nearly full")

    def _needs_pixels(self, image: Image) -> bool:
        """Even one that is ignored may show that an earlier one was misfiled."""
        if not image.ignored_because:
            return True
        with self.store.reading() as session:
            unknown = those(relatives_of(session, image), Relation.UNKNOWN)
            return any(not each.ignored_because for each in unknown)

    def _made_here(self, header: Dataset) -> bool:
        """A PACS may rewrite the equipment's name or the UID, but seldom both."""
        uid = _storable(header, "SOPInstanceUID")
        with self.store.reading() as session:
            recorded = session.scalar(select(Output.id).where(Output.sop_instance_uid == uid))
        return is_ours(header) or recorded is not None


def _add_unless_repeated(session: Session, job: Job) -> bool:
    image = job.image
    relatives = relatives_of(session, image)
    if arrivals.is_repeat(job, relatives):
        return False
    event = f"received from {job.caller!r}"
    if image.file:
        transitions.add_job(session, job, event)
    else:
        event += f", and ignored because {image.ignored_because}"
        transitions.add_job(session, job, event, JobStatus.IGNORED, image.ignored_because)
    arrivals.reconcile(session, job, relatives)
    return True


def _image_of(header: Dataset) -> Image:
    subject = subject_of(header)
    names = (_storable(header, each) for each in ("PatientName", "PatientID", "AccessionNumber"))
    return Image(
        search_text=search_text(*names),
        sop_instance_uid=_storable(header, "SOPInstanceUID"),
        study_uid=_storable(header, "StudyInstanceUID"),
        accession=_storable(header, "AccessionNumber"),
        study_date=subject.study_date,
        patient_id=_storable(header, "PatientID"),
        issuer=_storable(header, "IssuerOfPatientID"),
        patient_name=_storable(header, "PatientName"),
        birth_date=subject.birth_date,
        subject_json=as_json(subject),
        device=" ".join(filter(None, (_storable(header, each) for each in _DEVICE))),
        checksum=checksum_of(header),
        **distinguishing_facts(header),
    )


def distinguishing_facts(header: Dataset) -> dict[str, str | bool | None]:
    """Columns of an image that tell one prior, or one copy, from another."""
    issuer = next(iter(items(header, "IssuerOfPatientIDQualifiersSequence")), Dataset())
    return {
        "universal_issuer": _storable(issuer, "UniversalEntityID"),
        "side": laterality(header),
        "view": _storable(header, "ViewPosition").upper(),
        "lossy": is_lossy(header),
    }


def _storable(header: Dataset, keyword: str) -> str:
    """PostgreSQL refuses a NUL, and an index refuses a very long value."""
    return text(header, keyword).replace("\0", "")[:256]
