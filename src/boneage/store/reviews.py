"""A radiologist's review becomes a job of its own, whose result is verified."""

import csv
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from io import StringIO
from pathlib import Path
from typing import Any

from sqlalchemy import select

from boneage.clinical.assessment import Review
from boneage.errors import InputError
from boneage.store.database import Store
from boneage.store.history import note
from boneage.store.intake import add_job, successor
from boneage.store.queries import numbered
from boneage.store.results import earlier_jobs
from boneage.store.states import UNFINISHED, JobStatus, Standing
from boneage.store.tables import Job

_COLUMNS = ("id", "image", "sex", "bone_age_months", "model_bone_age_months")


def why_unreviewable(job: Job) -> str | None:
    if job.standing != Standing.CURRENT:
        return f"this result was withdrawn, since the image came back {job.standing}"
    if job.status not in (JobStatus.ASSESSED, JobStatus.REJECTED):
        return f"the job is {job.status}, and has no result"
    if job.superseded:
        return "another result for this image has taken this one's place"
    if not job.decoded:
        return "the image cannot be shown"
    return None if job.image_file else "retention has removed the image"


def add_review(store: Store, number: int, review: Review, account: str) -> int:
    """Nothing unverified may follow it to a PACS, so the image's open work is cancelled."""
    with store.reading() as session:
        uid = numbered(session, [number])[0].sop_instance_uid
    with store.writing(lock=uid) as session:
        jobs = earlier_jobs(
            session, old := session.get_one(Job, number, with_for_update={"key_share": True})
        )
        if why := why_unreviewable(old):
            raise InputError(why)
        if any(each.review and each.status in UNFINISHED for each in jobs):
            raise InputError("another review of this image is being issued; look at that first")
        if old.sex not in (None, review.sex):
            raise InputError("the header gives the sex; correct it in the PACS, and send again")
        job = successor(session, old, jobs, "a radiologist has reviewed the image")
        job.batch, job.review = False, asdict(review)
        if not job.destinations and (former := [to for each in jobs for to in each.destinations]):
            raise InputError(
                f"the node no longer sends to {former[0]}, which has the unverified result; "
                "an administrator must first run `boneage jobs redirect`"
            )
        add_job(session, job, [], f"queued by {account}'s review of job {old.id}")
        note(session, old.id, f"reviewed by {account}; job {job.id} issues the result")
        return job.id


def corrections(store: Store, *, accepted: bool) -> list[tuple[Any, ...]]:
    """Rows of a training manifest, whose images are relative to the data directory."""
    figures = (Job.result[name] for name in _COLUMNS[2:])
    verified = select(Job.id, Job.image_file, *figures).where(Job.review.is_not(None))
    standing = verified.where(Job.standing == Standing.CURRENT, ~Job.superseded)
    whole = standing.where(Job.status == JobStatus.ASSESSED, Job.image_file.is_not(None))
    with store.reading() as session:
        rows = session.execute(whole.order_by(Job.id))
        return [tuple(row) for row in rows if accepted or row[-2] != row[-1]]


def manifest(rows: Sequence[tuple[Any, ...]]) -> str:
    table = StringIO()
    csv.writer(table, lineterminator="\n").writerows([_COLUMNS, *rows])
    return table.getvalue()


def export_corrections(store: Store, out: Path, *, accepted: bool) -> int:
    """With copies of the images, which retention would one day remove."""
    rows = corrections(store, accepted=accepted)
    out.mkdir(mode=0o700, parents=True)
    for _, file, *_ in rows:
        (out / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(store.path(file), out / file)
    (out / "corrections.csv").write_text(manifest(rows), encoding="utf-8")
    return len(rows)
