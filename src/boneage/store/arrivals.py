"""What an arriving image means for those that came before it.

The receiver acts on what the header and the encoded bytes show. A worker, which has the decoded
pixels, asks again.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sqlalchemy import ColumnElement, or_, select
from sqlalchemy.orm import Session

from boneage.clinical.patients import names_agree
from boneage.imaging.fingerprint import Fingerprint, forms_of
from boneage.store import transitions
from boneage.store.deliveries import destinations_of, still_served
from boneage.store.duplicates import (
    Relation,
    Relatives,
    relatives_of,
    same_child,
    same_patient,
    those,
)
from boneage.store.reports import standing_report
from boneage.store.states import JobStatus, ReportState, Standing
from boneage.store.tables import Image, Job
from boneage.store.withdrawal import current_copies, withdraw_citations, withdraw_images

Verdict = tuple[JobStatus, str]

_FRUITLESS = (JobStatus.ERROR, JobStatus.FAILED, JobStatus.CANCELLED, JobStatus.IGNORED)
_RELABELLED = "as another view or body part"


def is_repeat(job: Job, relatives: Relatives) -> bool:
    """Whether a live job has nothing to do, once it drops the destinations that are served."""
    image, copies = job.image, those(relatives, Relation.COPY)
    if not copies or those(relatives, Relation.CORRECTION, Relation.OTHER_PATIENT):
        return False
    # It may undo a correction that no worker has looked at yet.
    if any(not e.compared and e.id > copies[-1].id for e in those(relatives, Relation.UNKNOWN)):
        return False
    if any(each.standing == Standing.WITHDRAWN for each in copies):
        return True
    if image.ignored_because:
        return not image.relabelled or any(each.relabelled for each in copies)
    done = [
        old
        for copy in copies
        for old in copy.jobs
        if _has_served(old)
        and (old.batch or old.model == job.model or (old.report and old.report.review_json))
    ]
    served = destinations_of(done)
    job.destinations = [each for each in job.destinations if each not in served]
    return bool(done) and not job.destinations


def _has_served(job: Job) -> bool:
    """Or is yet to. A report that was issued after its image had gone has no outputs."""
    report = job.report
    if job.status in _FRUITLESS or (report and report.withdrawn_as):
        return False
    return report is None or bool(report.outputs or job.image.file)


def objection(session: Session, relatives: Relatives, run: str | None) -> Verdict | None:
    """Why a batch may not take an image in."""
    # An archive may hold an image as it was before a correction, so the PACS is right.
    others = those(relatives, Relation.CORRECTION, Relation.OTHER_PATIENT)
    if clinical := [job.id for old in others for job in old.jobs if job.clinical]:
        return JobStatus.ERROR, f"a PACS has this image with other details, as job {clinical[0]}"
    for old in those(relatives, Relation.COPY):
        if old.standing == Standing.WITHDRAWN:
            return JobStatus.IGNORED, "its report was withdrawn"
        if reviewed := why_left_to_radiologist(session, old):
            return JobStatus.IGNORED, reviewed
        if twins := [job.source for job in old.jobs if run and job.run == run]:
            return JobStatus.ERROR, f"it is the same image as {twins[0]}"
    return None


def why_left_to_radiologist(session: Session, image: Image) -> str | None:
    report = standing_report(session, image)
    if report is None or report.state == ReportState.PRELIMINARY:
        return None
    if report.state == ReportState.HELD:
        return "its report waits for a radiologist"
    return "a radiologist has verified its result"


def reconcile(session: Session, job: Job, relatives: Relatives) -> None:
    """Join the job's image to its earlier rows, and withdraw whatever it puts right."""
    image = job.image
    copies, corrected = those(relatives, Relation.COPY), those(relatives, Relation.CORRECTION)
    misfiled = those(relatives, Relation.OTHER_PATIENT)
    if own := copies or corrected:
        image.original_id = min(each.original_id or each.id for each in own)
    if job.clinical and not image.ignored_because:
        _inherit_destinations(session, job, [old for e in corrected + misfiled for old in e.jobs])
        failed = (old for each in copies for old in each.jobs if old.status == JobStatus.FAILED)
        covered = [old for old in failed if set(old.destinations) <= set(job.destinations)]
        transitions.cancel_jobs(session, covered, "a later job took its place")
    why = f"the image came back with corrected details, as job {job.id}"
    withdraw_images(session, corrected, Standing.CORRECTED, why)
    why = f"the image came back under another patient, as job {job.id}"
    withdraw_images(session, misfiled, Standing.MISFILED, why)
    strangers = [each for each in corrected if not same_child(each, image)]
    withdraw_citations(session, misfiled + strangers)
    for old in copies if image.relabelled else ():
        transitions.dispute(session, old, job, _RELABELLED)
    for old in those(relatives, Relation.UNKNOWN) if image.compared else ():
        # Its file has gone, so nothing will ever tell.
        if old.reports and old.standing == Standing.CURRENT:
            transitions.dispute(session, old, job, "or at least its UID, filed elsewhere")
    _dispute_same_pixels(session, job)


def undecoded_relatives(session: Session, image: Image) -> list[Image]:
    """Those that a worker must decode too, before it can compare."""
    unknown = those(relatives_of(session, image), Relation.UNKNOWN)
    return [each for each in unknown if each.file and not each.digest]


def compare_pixels(
    session: Session, image: Image, fingerprints: Mapping[int, Fingerprint | None]
) -> Verdict | None:
    """Record what was decoded, by image, and act on it. Gives a reason to go no further."""
    for number, found in fingerprints.items():
        each = session.get_one(Image, number)
        each.decoded = found is not None
        each.digest, each.thumbnail = (found.digest, found.thumbnail) if found else (None, None)
    if image.compared:
        return None
    image.compared = True
    job, relatives = image.jobs[0], relatives_of(session, image)
    if job.batch and (verdict := objection(session, relatives, job.run)):
        if verdict[0] == JobStatus.ERROR:
            transitions.move_image(session, image, Standing.CORRECTED)
        return verdict
    repeat = not job.batch and is_repeat(job, relatives)
    reconcile(session, job, relatives)
    if repeat:
        first = those(relatives, Relation.COPY)[0].jobs[0]
        return JobStatus.IGNORED, f"the same image came before, as job {first.id}"
    return (JobStatus.IGNORED, image.ignored_because) if image.ignored_because else None


def _inherit_destinations(session: Session, job: Job, earlier: Sequence[Job]) -> None:
    """Every place that had the old report hears, each from the model that a rule gave it."""
    models = {to: old.model for old in earlier if not old.batch for to in destinations_of([old])}
    others = defaultdict(list)
    for to in still_served(session, destinations_of(earlier)):
        if to not in job.destinations:
            others[models.get(to, job.model)].append(to)
    job.destinations = [*job.destinations, *others.pop(job.model, ())]
    for (method, folder), destinations in others.items():
        extra = Job(image=job.image, batch=False, method=method, model_folder=folder)
        extra.destinations = destinations
        transitions.add_job(session, extra, f"queued for the other route of job {job.id}")


def _dispute_same_pixels(session: Session, job: Job) -> None:
    """Under new UIDs, they may have been moved or only copied. A person must say which."""
    image = job.image
    if image.decoded is False:
        return
    same: ColumnElement[bool] = Image.checksum.in_(forms_of(image.checksum))
    if image.digest:
        same |= Image.digest == image.digest
    query = select(Image).where(same, Image.original_id != image.original_id)
    query = query.where(Image.standing == Standing.CURRENT, Image.disputed_by.is_(None))
    if not image.relabelled:
        names = ("patient_id", "issuer", "universal_issuer", "patient_name")
        differences = (getattr(Image, name) != getattr(image, name) for name in names)
        query = query.where(or_(*differences))
    for other in session.scalars(query).all():
        old, new = sorted((other, image), key=lambda each: each.id)
        # An archive's copy casts no doubt on what a PACS has.
        if old.jobs[0].clinical and not new.jobs[0].clinical:
            old, new = new, old
        if old.ignored_because or old.decoded is False:
            continue
        if not (same_patient(old, new) and names_agree(old.patient_name, new.patient_name)):
            how = "under another patient"
        elif new.relabelled:
            how = _RELABELLED
        else:
            continue
        for copy in current_copies(session, old):
            transitions.dispute(session, copy, new.jobs[0], how)
