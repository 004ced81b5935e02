"""Carry one claimed job to its report, and record that with its outputs and deliveries at once."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path

from pydicom import Dataset
from sqlalchemy.orm import Session

from boneage.clinical.interpretation import assessment_of
from boneage.clinical.subject import Sex
from boneage.errors import InputError, NotAssessableError
from boneage.imaging.decoding import stored_values
from boneage.imaging.fingerprint import Fingerprint
from boneage.imaging.header import quiet
from boneage.imaging.pixels import renderings
from boneage.imaging.radiograph import Array, Radiograph
from boneage.imaging.reading import read_dicom
from boneage.models.choice import ModelChoice
from boneage.models.model import load_model
from boneage.models.result import ModelResult
from boneage.pipeline import predict, radiograph_under
from boneage.reports.content import ReportContent
from boneage.reports.formats import FORMATS, Formats
from boneage.store import arrivals, issuing, transitions
from boneage.store.database import Store, StoreAddress, open_store
from boneage.store.files import Staging, remove_orphans, staging
from boneage.store.issuing import Plan
from boneage.store.leases import Claim, held
from boneage.store.states import JobStatus
from boneage.store.tables import Image, Job, Output


def warm_up(choice: ModelChoice) -> None:
    """So that the first study waits no longer than the others."""
    load_model(choice)
    import_module("boneage.reports.structured_report")


def process(claim: Claim, address: StoreAddress, choice: ModelChoice, formats: Formats) -> None:
    store = open_store(address)
    with store.reading() as session:
        if (job := held(session, claim)) is None:
            return
    try:
        source = _Source(read_dicom(store.path(str(job.image.file))))
    except InputError as error:
        # A report that has been issued must still go out, so that job is left to fail.
        if job.report_id:
            raise
        with store.writing() as session:
            _close(session, claim, JobStatus.ERROR, str(error))
        return
    if job.method or job.model_folder:
        folder = Path(job.model_folder) if job.model_folder else None
        choice = replace(choice, method=job.method, folder=folder)
    unseen = job.image.digest is None and job.image.decoded is not False
    if (unseen or not job.image.compared) and not _compare(store, claim, job, source, choice):
        return
    # A prior or the standing report may change while the outputs are being written.
    while not _issue(store, claim, source, choice, formats):
        pass


@dataclass
class _Source:
    """An image's file. Its pixels are decoded once, and read by a model at most once."""

    header: Dataset
    prediction: tuple[ModelResult, Radiograph | None] | None = field(default=None, init=False)

    @cached_property
    def decoded(self) -> Array | None:
        try:
            with quiet():
                return stored_values(self.header)
        except NotAssessableError:
            return None

    @property
    def fingerprint(self) -> Fingerprint | None:
        return None if self.decoded is None else Fingerprint.of(self.decoded)

    def renderings(self) -> Iterator[Radiograph]:
        return renderings(self.header, decoded=self.decoded)

    def predict(
        self, choice: ModelChoice, sex: Sex | None
    ) -> tuple[ModelResult, Radiograph | None]:
        if self.prediction is None:
            with quiet():
                self.prediction = predict(load_model(choice), self.renderings(), sex)
        return self.prediction


def _compare(store: Store, claim: Claim, job: Job, source: _Source, choice: ModelChoice) -> bool:
    """With the earlier images. False if that leaves nothing to do.

    An image that seems new is read by the model meanwhile.
    """
    image = job.image
    with store.reading() as session:
        relatives = arrivals.undecoded_relatives(session, image)
    seems_new = image.original_id == image.id and not (relatives or job.report_id)
    if image.ignored_because or not seems_new or source.decoded is None:
        return _record_pixels(store, claim, job, source, relatives)
    with ThreadPoolExecutor(1) as pool:
        goes_on = pool.submit(_record_pixels, store, claim, job, source, relatives)
        source.predict(choice, image.subject.sex)
    return goes_on.result()


def _record_pixels(
    store: Store, claim: Claim, job: Job, source: _Source, relatives: Sequence[Image]
) -> bool:
    fingerprints = {job.image_id: source.fingerprint}
    for each in relatives:
        fingerprints[each.id] = _fingerprint_of(store.path(str(each.file)))
    with store.writing() as session:
        if (current := held(session, claim)) is None:
            return False
        image = current.image
        verdict = arrivals.compare_pixels(session, image, fingerprints)
        if verdict is None:
            return True
        _close(session, claim, *verdict)
        transitions.cancel_jobs(session, image.jobs, verdict[1])
        image.file = current.files_since = None
    remove_orphans(store, [str(job.image.file)])
    return False


def _fingerprint_of(path: Path) -> Fingerprint | None:
    try:
        return _Source(read_dicom(path)).fingerprint
    except InputError, FileNotFoundError:
        return None


def _close(session: Session, claim: Claim, status: JobStatus, reason: str) -> None:
    if job := held(session, claim):
        transitions.move_job(session, job, status, f"{status}: {reason}", reason)


def _issue(
    store: Store, claim: Claim, source: _Source, choice: ModelChoice, formats: Formats
) -> bool:
    """False if it must be done again."""
    with store.reading() as session:
        if (job := held(session, claim)) is None:
            return True
        plan = issuing.plan_for(session, job, formats)
    with quiet():
        content = _content(plan, source, choice)
    with staging(store) as files:
        outputs = _write(files, content, plan, formats)
        with store.writing() as session:
            if (job := held(session, claim)) is None:
                return True
            if issuing.plan_for(session, job, formats) != plan:
                transitions.note(session, job.id, "what it rests on has changed; it starts again")
                return False
            result = source.prediction[0] if source.prediction else None
            issuing.finish(session, job, plan, result, content.assessment, outputs)
            files.place(session)
    return True


def _content(plan: Plan, source: _Source, choice: ModelChoice) -> ReportContent:
    if issued := plan.issued:
        assessment, geometry, review = issued.assessment, issued.geometry, issued.review
        radiograph = radiograph_under(source.renderings(), geometry) if plan.formats else None
    else:
        result, radiograph = source.predict(choice, plan.subject.sex)
        assessment = assessment_of(result, plan.subject, None, plan.visits, plan.style)
        geometry, review = result.geometry, None
    return ReportContent(
        assessment,
        plan.subject,
        source.header,
        radiograph,
        geometry,
        review,
        plan.predecessor,
        corrects=bool(issued and issued.corrects),
    )


def _write(files: Staging, content: ReportContent, plan: Plan, formats: Formats) -> list[Output]:
    """The large ones are built first, and are synced while the SR is being built."""
    documents, names = {}, {}
    with ThreadPoolExecutor(1) as writer:
        for kind in reversed(plan.formats):
            documents[kind] = formats.write(kind, content)
            suffix = Path(FORMATS[kind].file_name).suffix
            names[kind] = writer.submit(files.add, "results", documents[kind].content, suffix)
    return [
        Output(kind=kind, file=names[kind].result(), **documents[kind].names)
        for kind in plan.formats
    ]
