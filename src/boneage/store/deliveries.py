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

_DESTINATIONS, _HOLDING = "destinations", "holding"


def queue_report(session: Session, job: Job, report: Report, destinations: Sequence[str]) -> int:
    """Gives the number of objects that were queued."""
    pairs = [(each, to) for each in report.files.values() for to in destinations]
    return sum(queue(session, job, each, to) for each, to in pairs if takes(to, each.kind))


def queue(session: Session, job: Job, output: Output, destination: str) -> bool:
    """Unless the output is outdated there. What it outdates in turn is cancelled."""
    report, namesakes = output.report, _namesakes(session, output, destination)
    versions = reports_of(session, report.image)
    if output.is_notice:
        if any(each.output.report_id > report.id and _goes_out(each) for each in namesakes):
            return False
    elif is_outdated(report, versions, destination):
        return False
    held = is_held_back(output) and destination in holding_destinations(session)
    older = deliveries_of((each for each in versions if each.version < report.version), destination)
    transitions.cancel_deliveries(session, (each for each in older if not each.output.is_notice))
    if not held:
        overwritten = (each for each in namesakes if each.output.report_id < report.id)
        transitions.cancel_deliveries(session, overwritten)
    state = DeliveryState.HELD if held else DeliveryState.PENDING
    for delivery in output.deliveries:
        if delivery.destination == destination:
            transitions.move_delivery(session, delivery, state)
            delivery.queued_at = delivery.due_at = now()
            delivery.losses = 0
            return True
    delivery = Delivery(output=output, job=job, destination=destination, batch=job.batch)
    if output.is_notice:
        # First, or a RIS that goes by the accession number would erase the report that follows.
        delivery.batch, delivery.due_at = False, report.issued_at
    transitions.add_delivery(session, delivery, state)
    return True


def is_held_back(output: Output) -> bool:
    """From a destination that takes only what is verified."""
    return not (output.report.review_json or output.is_notice)


def _namesakes(session: Session, output: Output, destination: str) -> Sequence[Delivery]:
    """In FHIR and HL7, a later output with the same identity takes an earlier one's place."""
    query = select(Delivery).join(Output).where(Delivery.destination == destination)
    return session.scalars(query.where(Output.sop_instance_uid == output.sop_instance_uid)).all()


def _goes_out(delivery: Delivery) -> bool:
    stopped = delivery.state in (DeliveryState.CANCELLED, DeliveryState.HELD)
    return delivery.sent_at is not None or not stopped


def deliveries_of(reports: Iterable[Report], destination: str | None = None) -> list[Delivery]:
    every = (each for report in reports for output in report.outputs for each in output.deliveries)
    return [each for each in every if destination in (None, each.destination)]


def is_outdated(report: Report, versions: Sequence[Report], destination: str) -> bool:
    newer = [each for each in versions if each.version > report.version]
    return (
        report.state in (ReportState.HELD, ReportState.WITHDRAWN)
        or any(each.review_json not in (None, report.review_json) for each in newer)
        or bool(deliveries_of(newer, destination))
    )


def announce_destinations(
    store: Store, served: Sequence[str], committing: Sequence[str], holding: Sequence[str] = ()
) -> list[str]:
    """Record where the node sends. Gives the other destinations that objects still wait for."""
    unconfirmed = select(Delivery).where(Delivery.state == DeliveryState.UNCONFIRMED)
    excused = unconfirmed.where(Delivery.destination.in_(set(served) - set(committing)))
    awaited = select(Delivery.destination).where(Delivery.state.in_(UNSETTLED)).distinct()
    with store.writing() as session:
        session.merge(Fact(name=_DESTINATIONS, value=list(served)))
        session.merge(Fact(name=_HOLDING, value=list(holding)))
        for delivery in session.scalars(excused).all():
            transitions.move_delivery(session, delivery, DeliveryState.SENT)
        return sorted(set(session.scalars(awaited)).difference(served))


def served_destinations(session: Session) -> list[str]:
    fact = session.get(Fact, _DESTINATIONS)
    return list(fact.value) if fact else []


def has_had_a_node(session: Session) -> bool:
    return session.get(Fact, _DESTINATIONS) is not None


def holding_destinations(session: Session) -> list[str]:
    fact = session.get(Fact, _HOLDING)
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
