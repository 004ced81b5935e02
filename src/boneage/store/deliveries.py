"""What goes into the outbox. No older report is ever put over a newer one."""

from collections.abc import Iterable, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.errors import InputError
from boneage.reports.formats import takes
from boneage.store import transitions
from boneage.store.database import Store
from boneage.store.reports import reports_of
from boneage.store.states import UNSETTLED, DeliveryState, JobStatus, ReportState
from boneage.store.tables import Delivery, Fact, Job, Output, Report, now

_DESTINATIONS = "destinations"


def queue_report(session: Session, job: Job, report: Report, destinations: Sequence[str]) -> int:
    """Gives the number of objects that were queued."""
    pairs = [(each, to) for each in report.files.values() for to in destinations]
    return sum(queue(session, job, each, to) for each, to in pairs if takes(to, each.kind))


def queue(session: Session, job: Job, output: Output, destination: str) -> bool:
    """Unless the report is outdated there. What older ones still owe that place is cancelled."""
    report = output.report
    versions = reports_of(session, report.image)
    if _is_outdated(report, versions, destination):
        return False
    older = [each for each in versions if each.version < report.version]
    transitions.cancel_deliveries(session, deliveries_of(older, destination))
    for delivery in output.deliveries:
        if delivery.destination == destination:
            transitions.move_delivery(session, delivery, DeliveryState.PENDING)
            delivery.queued_at = delivery.due_at = now()
            delivery.losses = 0
            return True
    session.add(Delivery(output=output, job=job, destination=destination, batch=job.batch))
    return True


def deliveries_of(reports: Iterable[Report], destination: str | None = None) -> list[Delivery]:
    every = (each for report in reports for output in report.outputs for each in output.deliveries)
    return [each for each in every if destination in (None, each.destination)]


def _is_outdated(report: Report, versions: Sequence[Report], destination: str) -> bool:
    newer = [each for each in versions if each.version > report.version]
    return (
        report.state in (ReportState.HELD, ReportState.WITHDRAWN)
        or any(each.review_json not in (None, report.review_json) for each in newer)
        or bool(deliveries_of(newer, destination))
    )


def announce_destinations(
    store: Store, served: Sequence[str], committing: Sequence[str]
) -> list[str]:
    """Record where the node sends. Gives the other destinations that objects still wait for."""
    unconfirmed = select(Delivery).where(Delivery.state == DeliveryState.UNCONFIRMED)
    excused = unconfirmed.where(Delivery.destination.in_(set(served) - set(committing)))
    awaited = select(Delivery.destination).where(Delivery.state.in_(UNSETTLED)).distinct()
    with store.writing() as session:
        session.merge(Fact(name=_DESTINATIONS, value=list(served)))
        for delivery in session.scalars(excused).all():
            transitions.move_delivery(session, delivery, DeliveryState.SENT)
        return sorted(set(session.scalars(awaited)).difference(served))


def served_destinations(session: Session) -> list[str]:
    fact = session.get(Fact, _DESTINATIONS)
    return list(fact.value) if fact else []


def destinations_of(jobs: Iterable[Job]) -> list[str]:
    wanted = (job for job in jobs if job.status != JobStatus.IGNORED)
    return list(dict.fromkeys(to for job in wanted for to in job.destinations))


def still_served(session: Session, destinations: Sequence[str]) -> list[str]:
    """Before the node's first start, all of them."""
    fact = session.get(Fact, _DESTINATIONS)
    return [each for each in destinations if fact is None or each in fact.value]


def checked(session: Session, destinations: Sequence[str]) -> list[str]:
    """A delivery that no outbox serves would wait for ever."""
    served = served_destinations(session)
    if not destinations or not set(destinations) <= set(served):
        raise InputError(
            f"name a destination that the node was last started with: {', '.join(served) or 'none'}"
        )
    return list(dict.fromkeys(destinations))
