"""What an administrator asks of the store: list, retry, resend, and how things stand."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Select, select
from sqlalchemy.orm import Session, selectinload

from boneage.clinical.errors import InputError
from boneage.worker.history import note
from boneage.worker.outbox import named
from boneage.worker.states import UNSETTLED, DeliveryState, JobStatus, Standing
from boneage.worker.store import Store
from boneage.worker.tables import Delivery, Fact, Job, Output, now

Record = dict[str, Any]


def list_jobs(store: Store, status: JobStatus | None, limit: int) -> list[Record]:
    """The newest first."""
    query = _jobs().order_by(Job.id.desc()).limit(limit)
    with store.reading() as session:
        jobs = session.scalars(query.where(Job.status == status) if status else query)
        return [_record(store, job) for job in jobs]


def describe_jobs(store: Store, numbers: Sequence[int]) -> list[Record]:
    with store.reading() as session:
        return [
            _record(store, job)
            | {
                "earlier_result": session.get_one(Job, job.earlier_id).result
                if job.earlier_id
                else None,
                "history": [f"{_stamp(event.at)} {event.text}" for event in job.events],
            }
            for job in numbered(session, numbers)
        ]


def numbered(session: Session, numbers: Sequence[int]) -> Sequence[Job]:
    possible = [number for number in numbers if 0 < number < 2**31]
    jobs = session.scalars(_jobs().where(Job.id.in_(possible)).order_by(Job.id)).all()
    if missing := set(numbers) - {job.id for job in jobs}:
        raise InputError(f"there is no job {min(missing)}")
    return jobs


def withdrawn(store: Store) -> list[Record]:
    """Objects that a destination holds, or may hold, from details since corrected."""
    query = select(Delivery).join(Output).join(Job).order_by(Delivery.id)
    tried = (Delivery.attempts > 0) | Delivery.sent_at.is_not(None)
    with store.reading() as session:
        return [
            {
                "job": each.output.job_id,
                "standing": each.output.job.standing,
                "destination": each.destination,
                "delivered": "yes" if each.sent_at else "possibly",
                "study_uid": each.output.job.study_uid,
                "sop_instance_uid": each.output.sop_instance_uid,
            }
            for each in session.scalars(
                query.where(Job.standing.in_([Standing.CORRECTED, Standing.MISFILED]), tried)
            )
        ]


def retry(store: Store, numbers: Sequence[int]) -> tuple[int, int]:
    """Queue failed jobs and refused deliveries again, all of them if no job is named."""
    failed = select(Job).where(Job.status == JobStatus.FAILED)
    refused = select(Delivery).join(Output).where(Delivery.state == DeliveryState.REFUSED)
    with store.writing() as session:
        if numbered(session, numbers):
            failed = failed.where(Job.id.in_(numbers))
            refused = refused.where(Output.job_id.in_(numbers))
        jobs = session.scalars(failed.with_for_update()).all()
        for job in jobs:
            job.status, job.attempts = JobStatus.WAITING, 0
            job.finished_at = job.free_at = None
            note(session, job.id, "queued again by `jobs retry`")
        deliveries = session.scalars(refused.with_for_update()).all()
        for delivery in deliveries:
            _queue(delivery)
            note(
                session, delivery.output.job_id, f"{named(delivery)}: queued again by `jobs retry`"
            )
        return len(jobs), len(deliveries)


def resend(store: Store, numbers: Sequence[int], chosen: Sequence[str]) -> tuple[int, int]:
    """Queue stored objects for the chosen destinations of the node, or else for all of them.

    What still waits for a destination that the node has dropped is cancelled. Gives both counts.
    """
    queued = cancelled = 0
    with store.writing() as session:
        served = _served(session)
        if not served or not set(chosen) <= set(served):
            raise InputError(
                f"the node was last started to send to: {', '.join(served) or 'nobody'}"
            )
        for job in numbered(session, numbers):
            session.refresh(job, with_for_update=True)
            if job.standing != Standing.CURRENT or not job.outputs:
                why = job.status if job.standing == Standing.CURRENT else job.standing
                raise InputError(f"job {job.id} has nothing to send: it is {why}")
            if job.files_since is None:
                raise InputError(f"retention has removed the files of job {job.id}")
            note(session, job.id, "queued by `jobs resend`")
            for output in job.outputs:
                rows = {each.destination: each for each in output.deliveries}
                for each in rows.values():
                    if each.state in UNSETTLED and each.destination not in served:
                        each.state, cancelled = DeliveryState.CANCELLED, cancelled + 1
                for destination in dict.fromkeys(chosen or served):
                    if destination not in rows:
                        rows[destination] = Delivery(destination=destination, batch=job.batch)
                        output.deliveries.append(rows[destination])
                    _queue(rows[destination])
                    queued += 1
    return queued, cancelled


def announce_destinations(store: Store, destinations: Sequence[str]) -> None:
    with store.writing(lock="destinations") as session:
        session.merge(Fact(name="destinations", value=list(destinations)))


def stranded(store: Store) -> list[int]:
    """Jobs with objects that wait for a destination which the node no longer has."""
    with store.reading() as session:
        lost = Delivery.state.in_(UNSETTLED) & Delivery.destination.not_in(_served(session))
        return list(session.scalars(select(Output.job_id).join(Delivery).where(lost).distinct()))


def _served(session: Session) -> list[str]:
    fact = session.get(Fact, "destinations")
    return fact.value if fact else []


def _jobs() -> Select[Job]:
    return select(Job).options(selectinload(Job.outputs).selectinload(Output.deliveries))


def _stamp(time: datetime) -> str:
    return f"{time.isoformat(timespec='seconds')}Z"


def _queue(delivery: Delivery) -> None:
    delivery.state, delivery.queued_at, delivery.due_at = DeliveryState.PENDING, now(), now()


def _record(store: Store, job: Job) -> Record:
    return {
        "id": job.id,
        "status": job.status,
        "standing": job.standing,
        "reason": job.reason,
        "batch": job.batch,
        "attempts": job.attempts,
        "received_at": _stamp(job.received_at),
        "caller": job.caller,
        "accession": job.accession,
        "study_uid": job.study_uid,
        "sop_instance_uid": job.sop_instance_uid,
        "result": job.result,
        "files": {
            output.kind: str(store.path(output.file)) for output in job.outputs if output.file
        },
        "deliveries": [
            {
                "object": output.kind,
                "destination": each.destination,
                "state": each.state,
                "attempts": each.attempts,
                "cause": each.cause,
            }
            for output in job.outputs
            for each in output.deliveries
        ],
    }
