"""What an administrator asks of the store: list, retry, resend, and how things stand."""

from collections.abc import Sequence
from datetime import datetime
from itertools import product
from typing import Any

from sqlalchemy import Select, exists, select, update
from sqlalchemy.orm import Session, aliased, selectinload

from boneage.delivery.outbox import named
from boneage.errors import InputError
from boneage.reports.formats import takes
from boneage.store.database import Store, take_lock
from boneage.store.history import note
from boneage.store.results import earlier_jobs, settle
from boneage.store.states import UNFINISHED, UNSETTLED, DeliveryState, JobStatus, Standing
from boneage.store.tables import Delivery, Fact, Job, Output, now

Record = dict[str, Any]
FHIR = "fhir"
_FHIR_IDENTITY = ("sop_instance_uid", "study_uid", "patient_id")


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
    # On a FHIR server, the corrected result takes the former one's place.
    heir = aliased(Job)
    filed_alike = (getattr(heir, name) == getattr(Job, name) for name in _FHIR_IDENTITY)
    replaced = exists().where(
        heir.standing == Standing.CURRENT,
        heir.id > Job.id,
        heir.status != JobStatus.IGNORED,
        *filed_alike,
    )
    query = query.where((Output.kind != FHIR) | ~replaced)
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
            note(session, job.id, "queued again by a retry")
        deliveries = session.scalars(refused.with_for_update()).all()
        for delivery in deliveries:
            _queue(delivery)
            note(session, delivery.output.job_id, f"{named(delivery)}: queued again by a retry")
        return len(jobs), len(deliveries)


def resend(store: Store, numbers: Sequence[int], chosen: Sequence[str]) -> int:
    """Queue stored objects for the chosen destinations, or else for each job's own."""
    queued = 0
    with store.writing() as session:
        jobs = numbered(session, numbers)
        for uid in sorted({job.sop_instance_uid for job in jobs}):
            take_lock(session, uid)
        for job in jobs:
            session.refresh(job, with_for_update={"key_share": True})
            if job.standing != Standing.CURRENT or not job.outputs:
                why = job.status if job.standing == Standing.CURRENT else job.standing
                raise InputError(f"job {job.id} has nothing to send: it is {why}")
            if _reviewed_since(session, job):
                raise InputError(f"a radiologist's review has replaced the result of job {job.id}")
            if job.files_since is None:
                raise InputError(f"retention has removed the files of job {job.id}")
            destinations = _checked(session, chosen or job.destinations)
            job.destinations = list(dict.fromkeys([*job.destinations, *destinations]))
            note(session, job.id, "queued by a resend")
            for output, destination in product(job.outputs, destinations):
                if takes(destination, output.kind):
                    _queue(_delivery(output, destination))
                    queued += 1
            settle(earlier_jobs(session, job))
    return queued


def _reviewed_since(session: Session, job: Job) -> bool:
    later = (each for each in earlier_jobs(session, job) if each.id > job.id)
    return any(each.review not in (None, job.review) for each in later)


def redirect(store: Store, old: str, new: str) -> int:
    """Whatever is still owed to the old address goes to the new one. Gives the number of jobs."""
    owed = (Delivery.destination == old) & Delivery.state.in_(UNSETTLED)
    open_jobs = Job.status.in_([*UNFINISHED, JobStatus.FAILED])
    owing = Job.id.in_(select(Output.job_id).join(Delivery).where(owed))
    with store.writing() as session:
        _checked(session, [new])
        if takes(old, FHIR) != takes(new, FHIR):
            raise InputError("a FHIR server and a PACS cannot stand in for each other")
        candidates = session.scalars(select(Job).where(open_jobs | owing).with_for_update()).all()
        jobs = [job for job in candidates if old in job.destinations]
        for job in jobs:
            job.destinations = _moved(job.destinations, old, new)
            note(session, job.id, f"redirected from {old} to {new}")
        # A later review or resend of a finished job goes to the new address too.
        finished = select(Job.id, Job.destinations).where(Job.image_file.is_not(None))
        if moved := [
            {"id": number, "destinations": _moved(destinations, old, new)}
            for number, destinations in session.execute(finished)
            if old in destinations
        ]:
            session.execute(update(Job), moved)
        for delivery in session.scalars(select(Delivery).where(owed).with_for_update()).all():
            delivery.state = DeliveryState.CANCELLED
            _queue(_delivery(delivery.output, new))
        return len(jobs)


def _moved(destinations: Sequence[str], old: str, new: str) -> list[str]:
    return list(dict.fromkeys(new if each == old else each for each in destinations))


def announce_destinations(
    store: Store, served: Sequence[str], committing: Sequence[str]
) -> list[str]:
    """Record where the node sends. Gives the other destinations that objects still wait for."""
    unconfirmed = update(Delivery).where(Delivery.state == DeliveryState.UNCONFIRMED)
    excused = Delivery.destination.in_(set(served) - set(committing))
    awaited = select(Delivery.destination).where(Delivery.state.in_(UNSETTLED)).distinct()
    with store.writing(lock="destinations") as session:
        session.merge(Fact(name="destinations", value=list(served)))
        session.execute(unconfirmed.where(excused).values(state=DeliveryState.SENT))
        return sorted(set(session.scalars(awaited)).difference(served))


def served_destinations(session: Session) -> list[str]:
    fact = session.get(Fact, "destinations")
    return list(fact.value) if fact else []


def live_destinations(session: Session, jobs: Sequence[Job]) -> list[str]:
    """Those of the jobs' destinations that the node still has. Before its first start, all."""
    every = dict.fromkeys(to for job in jobs for to in job.destinations)
    served = served_destinations(session) if session.get(Fact, "destinations") else every
    return [each for each in every if each in served]


def _checked(session: Session, destinations: Sequence[str]) -> list[str]:
    """A delivery that no outbox serves would wait for ever."""
    served = served_destinations(session)
    if not destinations or not set(destinations) <= set(served):
        raise InputError(
            f"name a destination that the node was last started with: {', '.join(served) or 'none'}"
        )
    return list(dict.fromkeys(destinations))


def _delivery(output: Output, destination: str) -> Delivery:
    for each in output.deliveries:
        if each.destination == destination:
            return each
    output.deliveries.append(Delivery(destination=destination, batch=output.job.batch))
    return output.deliveries[-1]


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
        "superseded": job.superseded,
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
