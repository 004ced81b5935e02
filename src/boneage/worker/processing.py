"""Carry one claimed job through the pipeline, and record its result and deliveries at once."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path

from pydicom import Dataset
from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.clinical.assessment import Assessment
from boneage.clinical.errors import InputError
from boneage.dicom_node.fhir import fhir_id
from boneage.dicom_node.header import encoded
from boneage.dicom_node.identity import Reference
from boneage.dicom_node.reading import read_dicom
from boneage.models.choice import ModelChoice
from boneage.models.model import load_model
from boneage.worker.formats import FHIR, Formats, takes
from boneage.worker.history import note
from boneage.worker.leases import Claim, held
from boneage.worker.pipeline import Outcome, assess_image
from boneage.worker.results import cites_soundly, earlier_jobs, prior_visits, review_of, settle
from boneage.worker.sameness import same_image, same_patient
from boneage.worker.scene import Scene
from boneage.worker.staging import scene_of
from boneage.worker.states import DeliveryState, JobStatus, Standing
from boneage.worker.store import Store, StoreAddress, open_store
from boneage.worker.tables import Delivery, Job, Output, now


def warm_up(choice: ModelChoice) -> None:
    """So that the first study waits no longer than the others."""
    load_model(choice)
    import_module("boneage.dicom_node.structured_report")


def process(claim: Claim, address: StoreAddress, choice: ModelChoice, formats: Formats) -> None:
    store = open_store(address)
    with store.reading() as session:
        job = session.get_one(Job, claim.job_id)
        review, predecessor = review_of(job), _predecessor(session, job)
        priors = prior_visits(session, job, review.sex if review else job.sex)
    if job.method or job.model_folder:
        folder = Path(job.model_folder) if job.model_folder else None
        choice = replace(choice, method=job.method, folder=folder)
    try:
        source = read_dicom(store.path(str(job.image_file)))
    except InputError as error:
        _finish(store, claim, job, Outcome(Assessment(None, "error", str(error))), Scene(), [])
        return
    outcome = assess_image(source, model := load_model(choice), review=review, priors=priors)
    overlay = outcome.overlay(revised=predecessor is not None)
    # Each file is synced while the next object is being built.
    with ThreadPoolExecutor(1) as writer:
        reports = outcome.reports(source, overlay, formats, predecessor, review)
        kept = {
            kind: writer.submit(_kept, store, kind, each, encoded(each)) for kind, each in reports
        }
    outputs = [kept[kind].result() for kind in ("sr", "overlay", "pdf") if kind in kept]
    if formats.fhir or any(takes(each, FHIR) for each in job.destinations):
        file = store.keep("results", outcome.fhir(source), "json")
        uids = {"series_uid": "", "sop_class_uid": "", "sop_instance_uid": fhir_id(source)}
        outputs.append(Output(kind=FHIR, file=file, **uids))
    _finish(store, claim, job, outcome, scene_of(outcome, model.card.version), outputs)


def _predecessor(session: Session, job: Job) -> Reference | None:
    """The latest SR of this image for this patient, preferring one that its readers have seen."""
    reports = session.scalars(
        select(Output)
        .join(Job)
        .where(Job.sop_instance_uid == job.sop_instance_uid, Job.standing != Standing.MISFILED)
        .where(Output.kind == "sr")
        .order_by(Output.id.desc())
    )
    earlier = [r for r in reports if same_patient(r.job, job) and same_image(r.job, job)]
    seen = [
        report
        for report in earlier
        for each in report.deliveries
        if each.destination in job.destinations and each.state != DeliveryState.CANCELLED
    ]
    # A live image that merely comes by another route replaces nothing.
    replaced = [each for each in earlier if job.batch or each.job.standing == Standing.CORRECTED]
    reviewed = [each for each in earlier if job.review and each.job_id == job.earlier_id]
    for report in seen or reviewed or replaced:
        uids = (report.series_uid, report.sop_class_uid, report.sop_instance_uid)
        return Reference(report.job.study_uid, *uids)
    return None


def _kept(store: Store, kind: str, report: Dataset, content: bytes) -> Output:
    return Output(
        kind=kind,
        file=store.keep("results", content),
        series_uid=report.SeriesInstanceUID,
        sop_class_uid=report.SOPClassUID,
        sop_instance_uid=report.SOPInstanceUID,
    )


def _finish(
    store: Store, claim: Claim, image: Job, outcome: Outcome, scene: Scene, outputs: list[Output]
) -> None:
    result = outcome.result
    with store.writing(lock=image.sop_instance_uid) as session:
        if (job := held(session, claim)) and not cites_soundly(session, job, result):
            job.status, job.lease, job.free_at = JobStatus.WAITING, None, None
            note(session, job.id, "a prior changed meanwhile, so it starts again")
            job = None
        if job:
            job.status, job.reason, job.finished_at = result.status, result.reason, now()
            job.result, job.decoded = result.as_dict(), outcome.greys is not None
            for output in outputs:
                output.deliveries = [
                    Delivery(destination=each, batch=job.batch)
                    for each in job.destinations
                    if takes(each, output.kind)
                ]
            job.outputs, job.model_version, job.scene = outputs, result.model_version, asdict(scene)
            settle(earlier_jobs(session, job))
            by = "a radiologist, beside model" if job.review else "model"
            note(session, job.id, f"{job.status} by {by} {job.model_version}")
    if not job:
        for output in outputs:
            store.path(str(output.file)).unlink()
