"""Revision 0003's rows. Each job gives an image, a result and a report with its own number."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from boneage.migrations.job_rows import Job, assessment_of_job, findings_of, image_of

_AT_A_TIME = 500
_DONE = ("assessed", "rejected")
_MISCITED = "it cited a prior that was another patient's"


def fill_records(connection: sa.Connection, data_dir: Path) -> None:
    tables = sa.MetaData()
    tables.reflect(connection)
    jobs, images, results, reports = (
        tables.tables[name] for name in ("jobs", "images", "results", "reports")
    )
    reports.c.review_json.type = sa.JSON(none_as_null=True)
    places = _places(connection, jobs)
    for some in _in_batches(connection, sa.select(jobs), jobs.c.id):
        rows: dict[sa.Table, list[dict[str, Any]]] = {images: [], results: [], reports: []}
        for job in some:
            original, version, stands = places.get(job.id, (job.id, 1, _may_stand(job)))
            rows[images].append(image_of(job, data_dir) | {"original_id": original})
            if not _has_report(job):
                continue
            reviewed = _reviewed(connection, jobs, job)
            findings = findings_of(job, reviewed)
            numbers = {"id": job.id, "image_id": job.id}
            model = {"model_version": findings["model_version"], "findings_json": findings}
            rows[results].append(numbers | model)
            sr = _sr_path(connection, tables.tables["outputs"], job, data_dir)
            held = _would_be_signed_anew(job, reviewed)
            report = _report(job, assessment_of_job(job, findings, sr, held=held), stands=stands)
            if held:
                report["review_json"] = None
                report |= {"state": "held", "reason": _MISCITED} if stands else {}
            rows[reports].append(numbers | report | {"original_id": original, "version": version})
        for table, filled in rows.items():
            if filled:
                connection.execute(table.insert(), filled)
    _cite(connection, tables)
    connection.execute(sa.text(_CANCEL_OUTDATED))


# What an older report still owes a destination that has had a newer one, or is withdrawn.
_CANCEL_OUTDATED = """
UPDATE deliveries SET state = 'cancelled'
WHERE state IN ('pending', 'refused', 'unconfirmed') AND EXISTS (
    SELECT 1 FROM reports AS own WHERE own.id = deliveries.job_id AND (
        own.state = 'withdrawn' OR EXISTS (
            SELECT 1 FROM reports AS newer
            JOIN outputs ON outputs.job_id = newer.id
            JOIN deliveries AS later ON later.output_id = outputs.id
            WHERE newer.original_id = own.original_id AND newer.version > own.version
              AND later.destination = deliveries.destination AND later.state != 'cancelled')))
"""


def _in_batches(
    connection: sa.Connection, query: sa.Select[Any], key: sa.Column[int]
) -> Iterator[Sequence[Any]]:
    last = 0
    while some := connection.execute(query.where(key > last).order_by(key).limit(_AT_A_TIME)).all():
        yield some
        last = some[-1].id


def _has_report(job: Job) -> bool:
    """A review is a report from the moment that it is given."""
    return job.status in _DONE or bool(job.review)


def _may_stand(job: Job) -> bool:
    return _has_report(job) and job.standing == "current" and job.status != "cancelled"


def _places(connection: sa.Connection, jobs: sa.Table) -> dict[int, tuple[int, int, bool]]:
    """For jobs that share a UID: the image's first job, the version, and whether it stands."""
    uid = jobs.c.sop_instance_uid
    repeated = sa.select(uid).where(uid != "").group_by(uid).having(sa.func.count() > 1)
    light = (each for each in jobs.c if each.name not in ("result", "scene"))
    rows = connection.execute(sa.select(*light).where(uid.in_(repeated)).order_by(uid, jobs.c.id))
    places = {}
    for _, namesakes in groupby(rows, lambda job: job.sop_instance_uid):
        for image in _by_image(list(namesakes)):
            best = max(filter(_may_stand, image), key=_rank, default=None)
            version = 0
            for job in image:
                version += _has_report(job)
                places[job.id] = image[0].id, version, job is best
    return places


def _by_image(namesakes: Sequence[Job]) -> list[list[Job]]:
    by_patient: dict[tuple[str, str], list[list[Job]]] = defaultdict(list)
    for job in namesakes:
        images = by_patient[job.patient_id, "" if job.patient_id else job.patient_name]
        for image in images:
            if _same_image(image[-1], job):
                image.append(job)
                break
        else:
            images.append([job])
    return [image for images in by_patient.values() for image in images]


def _same_image(old: Job, new: Job) -> bool:
    """As revision 0002 judged it, for two jobs with one UID and one patient ID."""
    same_study = old.study_uid == new.study_uid
    if old.issuer != new.issuer and not (same_study and not (old.issuer and new.issuer)):
        return False
    if same_study and all(getattr(old, n) == getattr(new, n) for n in ("birth_date", "sex")):
        return True
    size, encoding, crc = (
        a == b for a, b in zip(old.pixel_print.split(), new.pixel_print.split(), strict=True)
    )
    return size and (crc or not encoding)


def _rank(job: Job) -> tuple[bool, bool, int]:
    return bool(job.review), bool(job.destinations) or not job.batch, job.id


def _reviewed(connection: sa.Connection, jobs: sa.Table, job: Job) -> list[Job]:
    """The jobs that a review goes back to, the latest first."""
    found = []
    while job.review and job.earlier_id:
        job = connection.execute(sa.select(jobs).where(jobs.c.id == job.earlier_id)).one()
        found.append(job)
    return found


def _would_be_signed_anew(job: Job, reviewed: Sequence[Job]) -> bool:
    """A verified report that was still to be issued again without a misfiled prior."""
    again = bool(reviewed) and reviewed[0].review == job.review and job.caller is None
    return again and job.status not in _DONE


def _sr_path(connection: sa.Connection, outputs: sa.Table, job: Job, data_dir: Path) -> Path | None:
    """Only revision 0001 needs it: its records had no impression."""
    if not job.result or "impression" in job.result:
        return None
    own = (outputs.c.job_id == job.id) & (outputs.c.kind == "sr")
    file = connection.scalar(sa.select(outputs.c.file).where(own))
    return data_dir / file if file else None


def _report(job: Job, assessment: dict[str, Any], *, stands: bool) -> dict[str, Any]:
    state, withdrawn_as, reason = "superseded", None, None
    if job.standing != "current":
        state, withdrawn_as = "withdrawn", job.standing
        reason = f"the image came back {job.standing}"
    elif stands:
        state = "verified" if job.review else "preliminary"
    signed = ("reviewer", "at", "months", "sex", "height_cm")
    return {
        "job_id": job.id,
        "result_id": job.id,
        "issued_at": job.finished_at or job.received_at,
        "conclusion": assessment.get("conclusion"),
        "assessment_json": assessment,
        "review_json": job.review and {name: job.review[name] for name in signed},
        "state": state,
        "withdrawn_as": withdrawn_as,
        "reason": reason,
    }


def _cite(connection: sa.Connection, tables: sa.MetaData) -> None:
    """Priors were known by their figures. A report that cited a misfiled one is withdrawn."""
    images, reports, citations = (tables.tables[n] for n in ("images", "reports", "citations"))
    joined = reports.join(images, reports.c.image_id == images.c.id)
    columns = (reports.c.id, reports.c.withdrawn_as, reports.c.assessment_json, images.c.patient_id)
    query = sa.select(*columns).select_from(joined)
    for some in _in_batches(connection, query, reports.c.id):
        for report in (each for each in some if each.assessment_json.get("priors")):
            others = connection.execute(query.where(images.c.patient_id == report.patient_id)).all()
            cited = [_cited(prior, others) for prior in report.assessment_json["priors"]]
            if numbers := {each.id for matches in cited for each in matches}:
                rows = [{"report_id": report.id, "prior_id": each} for each in numbers]
                connection.execute(citations.insert(), rows)
            if not report.withdrawn_as and any(map(_is_misfiled, cited)):
                withdrawn = {"state": "withdrawn", "withdrawn_as": "corrected", "reason": _MISCITED}
                connection.execute(reports.update().where(reports.c.id == report.id), withdrawn)


def _cited(prior: dict[str, Any], reports: Sequence[Any]) -> list[Any]:
    keys = ("study_date", "chronological_age_months", "bone_age_months")
    return [each for each in reports if all(each.assessment_json.get(k) == prior[k] for k in keys)]


def _is_misfiled(matches: Sequence[Any]) -> bool:
    standings = {each.withdrawn_as for each in matches}
    return "misfiled" in standings and None not in standings
