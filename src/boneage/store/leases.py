"""Who works on which job. The attempt is counted before the work, so a crash counts too."""

import socket
import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from sqlalchemy import ColumnElement, exists, func, select
from sqlalchemy.orm import Session, aliased

from boneage.store.database import Store
from boneage.store.states import JobStatus
from boneage.store.tables import Job, now
from boneage.store.transitions import move_job

_MOST_ATTEMPTS = 3
# A lease outlasts the time limit, by which its worker has been killed.
_GRACE_SECONDS = 5
# So that a moment's trouble with a disk or a server does not use up every attempt.
_PAUSE = timedelta(seconds=5)
# On one machine, `reprocess` has workers of its own, which stand back while a study is fresh. The
# node's stay free for the next study, and take only the batch jobs that have been left.
Share = Literal["all", "batch", "live"]
_FRESH, _LEFT = timedelta(seconds=0.25), timedelta(seconds=30)


@dataclass(frozen=True)
class Claim:
    job_id: int
    lease: str


def claim(store: Store, seconds: float, most: int = 1, share: Share = "all") -> list[Claim]:
    """The oldest live jobs, or else the oldest batch jobs.

    A job that has been tried before goes alone, so that its next crash takes no other with it.
    """
    waiting = select(Job).where(_waiting(share)).order_by(Job.batch, Job.id).limit(most)
    with store.reading() as session:
        if session.scalar(waiting.with_only_columns(Job.id)) is None:
            return []
    with store.writing() as session:
        jobs = session.scalars(waiting).all()
        fresh = [job for job in jobs if not job.attempts and job.batch == jobs[0].batch]
        claims = []
        for job in jobs[:1] if jobs and jobs[0].attempts else fresh:
            job.attempts += 1
            event = f"attempt {job.attempts} began on {socket.gethostname()}"
            move_job(session, job, JobStatus.RUNNING, event, job.reason)
            job.lease = uuid.uuid4().hex
            job.free_at = now() + timedelta(seconds=seconds + _GRACE_SECONDS)
            claims.append(Claim(job.id, job.lease))
        return claims


def held(session: Session, claim: Claim) -> Job | None:
    """The job, unless it has since been cancelled or given to another worker."""
    mine = (Job.id == claim.job_id, Job.lease == claim.lease, Job.status == JobStatus.RUNNING)
    return session.scalar(select(Job).where(*mine))


def release(store: Store, claim: Claim, cause: str) -> None:
    with store.writing() as session:
        if job := held(session, claim):
            _give_up_attempt(session, job, cause)
            job.free_at = now() + job.attempts * _PAUSE


def sweep(store: Store) -> None:
    """Take back the jobs of workers that died."""
    expired = select(Job).where(Job.status == JobStatus.RUNNING, Job.free_at < now())
    with store.reading() as session:
        if session.scalar(expired.with_only_columns(Job.id)) is None:
            return
    with store.writing() as session:
        for job in session.scalars(expired).all():
            _give_up_attempt(session, job, "the worker died or ran out of time")


def count_waiting(store: Store, most: int) -> int:
    waiting = select(Job.id).where(_waiting("all")).limit(most).subquery()
    with store.reading() as session:
        return session.execute(select(func.count()).select_from(waiting)).scalar_one()


def _waiting(share: Share) -> ColumnElement[bool]:
    # A longer pause than we ever give means that the clock has been set back.
    resting = Job.free_at.between(now(), now() + _MOST_ATTEMPTS * _PAUSE)
    waiting = (Job.status == JobStatus.WAITING) & (Job.free_at.is_(None) | ~resting)
    if share == "batch":
        study = aliased(Job)
        fresh = exists().where(
            study.received_at.between(now() - _FRESH, now() + _FRESH), ~study.batch
        )
        return waiting & Job.batch.is_(True) & ~fresh
    return (
        waiting & (~Job.batch | (Job.received_at < now() - _LEFT)) if share == "live" else waiting
    )


def _give_up_attempt(session: Session, job: Job, cause: str) -> None:
    status = JobStatus.FAILED if job.attempts >= _MOST_ATTEMPTS else JobStatus.WAITING
    move_job(session, job, status, f"attempt {job.attempts}: {cause}; it is now {status}", cause)
    job.free_at = None
