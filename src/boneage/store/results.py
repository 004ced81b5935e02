"""An image may have several results. Which one stands, and which are the same child's others."""

from collections.abc import Iterable

from pydantic import TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.clinical.assessment import Assessment, Review
from boneage.clinical.follow_up import Visit
from boneage.store.duplicates import same_image
from boneage.store.states import JobStatus, Standing
from boneage.store.tables import Job

_RESULT, _REVIEW = TypeAdapter(Assessment), TypeAdapter(Review)
# Far more than one child has. It bounds the work for an ID that many test patients share.
_MOST_STUDIES = 200


def result_of(job: Job) -> Assessment | None:
    """A result from before there was follow-up has its study's date in the job alone."""
    day = {"study_date": job.study_date and job.study_date.isoformat()}
    return _RESULT.validate_python(day | job.result) if job.result else None


def review_of(job: Job) -> Review | None:
    return _REVIEW.validate_python(job.review) if job.review else None


def earlier_jobs(session: Session, job: Job) -> list[Job]:
    """The standing jobs for the same image, locked. Others may still add to their history."""
    same_uid = select(Job).where(Job.sop_instance_uid == job.sop_instance_uid)
    standing = session.scalars(
        same_uid.where(Job.standing == Standing.CURRENT).with_for_update(key_share=True)
    )
    return [old for old in standing if same_image(old, job)]


def rank(job: Job) -> tuple[bool, bool, int]:
    """A radiologist's word, then what the PACS was given, and only then an experiment."""
    return job.review is not None, bool(job.destinations) or not job.batch, job.id


def settle(jobs: Iterable[Job]) -> None:
    """Of one image's results, all but one are superseded."""
    *others, best = sorted((each for each in jobs if each.result), key=rank)
    best.superseded = False
    for each in others:
        each.superseded = True


def other_visits(session: Session, job: Job, sex: str | None) -> dict[int, Visit]:
    """One for each other day, oldest first, by job. ID, issuer, birth date and sex must agree."""
    if not (job.patient_id and job.birth_date and job.study_date and sex):
        return {}
    same_child = select(Job).where(
        Job.patient_id == job.patient_id,
        Job.issuer == job.issuer,
        Job.birth_date == job.birth_date,
        Job.study_date != job.study_date,
        Job.sop_instance_uid != job.sop_instance_uid,
        Job.status == JobStatus.ASSESSED,
        Job.standing == Standing.CURRENT,
        ~Job.superseded,
    )
    by_day = {}
    for each in sorted(
        session.scalars(same_child.order_by(Job.id.desc()).limit(_MOST_STUDIES)), key=rank
    ):
        if (result := result_of(each)) and result.sex == sex and result.visit:
            by_day[result.visit.study_date] = each.id, result.visit
    return dict(by_day[day] for day in sorted(by_day))


def prior_visits(session: Session, job: Job, sex: str | None) -> list[Visit]:
    """By the study's date, whatever the order in which they came."""
    visits = other_visits(session, job, sex).values()
    return [each for each in visits if each.study_date < str(job.study_date)]


def cites_soundly(session: Session, job: Job, result: Assessment) -> bool:
    """Whether each prior in a result still stands."""
    standing = prior_visits(session, job, result.sex) if result.priors else []
    return all(each in standing for each in result.priors)


def citing(session: Session, prior: Job) -> list[Job]:
    """The standing results of other images that have this one as a prior."""
    if not (cited := result_of(prior)) or not prior.patient_id:
        return []
    later = select(Job).where(Job.patient_id == prior.patient_id, Job.study_date > prior.study_date)
    found = session.scalars(later.where(Job.standing == Standing.CURRENT, ~Job.superseded))
    return [job for job in found if (result := result_of(job)) and cited.visit in result.priors]
