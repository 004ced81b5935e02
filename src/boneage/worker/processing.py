"""Carry one claimed job through the pipeline, and record its result and deliveries at once."""

from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.clinical.assessment import Assessment
from boneage.clinical.interpretation import unreadable
from boneage.errors import InputError
from boneage.imaging.reading import read_dicom
from boneage.models.choice import ModelChoice
from boneage.models.model import load_model
from boneage.models.overlay_geometry import OverlayGeometry
from boneage.reports.formats import Formats, takes
from boneage.reports.identity import Reference
from boneage.store.database import Store, StoreAddress, open_store
from boneage.store.duplicates import same_image, same_patient
from boneage.store.history import note
from boneage.store.leases import Claim, held
from boneage.store.results import cites_soundly, earlier_jobs, prior_visits, review_of, settle
from boneage.store.states import DeliveryState, JobStatus, Standing
from boneage.store.tables import Delivery, Job, Output, now


def warm_up(choice: ModelChoice) -> None:
    """So that the first study waits no longer than the others."""
    load_model(choice)
    import_module("boneage.reports.structured_report")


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
        _finish(store, claim, job, unreadable(str(error)), OverlayGeometry(), [])
        return
    from boneage.clinical.interpretation import assessment_of
    from boneage.imaging.pixels import renderings
    from boneage.imaging.subject import subject_of
    from boneage.pipeline import predict
    from boneage.reports.content import ReportContent
    from boneage.reports.formats import FORMATS

    subject = subject_of(source)
    found, radiograph = predict(load_model(choice), renderings(source), subject.sex)
    result = assessment_of(found, subject, review, priors)
    content = ReportContent(
        result, subject, source, radiograph, found.geometry, review, predecessor
    )
    outputs = []
    for name in formats.for_node(job.destinations):
        uids = asdict(formats.write(name, content))
        file = store.keep("results", uids.pop("content"), FORMATS[name].file_name.split(".")[1])
        outputs.append(Output(kind=name, file=file, **uids))
    _finish(store, claim, job, result, found.geometry, outputs)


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


def _finish(
    store: Store,
    claim: Claim,
    image: Job,
    result: Assessment,
    scene: OverlayGeometry,
    outputs: list[Output],
) -> None:
    with store.writing(lock=image.sop_instance_uid) as session:
        if (job := held(session, claim)) and not cites_soundly(session, job, result):
            job.status, job.lease, job.free_at = JobStatus.WAITING, None, None
            note(session, job.id, "a prior changed meanwhile, so it starts again")
            job = None
        if job:
            job.status, job.reason, job.finished_at = result.status, result.reason, now()
            job.result, job.decoded = result.as_dict(), scene.size is not None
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
