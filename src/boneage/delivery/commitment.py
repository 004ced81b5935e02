"""Ask for storage commitment until it is given, and send again what a PACS has lost."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.delivery.outbox import backoff, due, named
from boneage.dicom_node.commitment import Commitment, request_commitment
from boneage.dicom_node.peer import Peer, PeerError
from boneage.reports.identity import new_uid
from boneage.store.database import Store
from boneage.store.history import note
from boneage.store.states import DeliveryState
from boneage.store.tables import Delivery, now

_MOST_IN_A_REQUEST = 200
# A PACS may answer only once it has archived. So the next request waits as long again as we have.
_LEAST_WAIT = timedelta(seconds=30)


@dataclass(frozen=True)
class Confirmer:
    store: Store
    peer: Peer
    patience: timedelta

    def step(self) -> float:
        transaction = new_uid()
        if objects := self._take(transaction):
            try:
                request_commitment(self.peer, transaction, objects, partial(record, self.store))
            except PeerError as error:
                with self.store.writing() as session:
                    for delivery in _asked(session, transaction):
                        if delivery.cause != (cause := f"no storage commitment: {error}"):
                            delivery.cause = cause
                            note(
                                session,
                                delivery.output.job_id,
                                f"{named(delivery)}: {cause}",
                                trouble=True,
                            )
        return 1.0

    def _take(self, transaction: str) -> list[tuple[str, str]]:
        waiting = due(str(self.peer.address), DeliveryState.UNCONFIRMED).limit(_MOST_IN_A_REQUEST)
        objects = []
        with self.store.writing() as session:
            for each in session.scalars(waiting).all():
                if now() - each.queued_at > self.patience:
                    each.state, each.cause = (
                        DeliveryState.REFUSED,
                        "its storage was never committed",
                    )
                    note(session, each.output.job_id, f"{named(each)}: {each.cause}", trouble=True)
                else:
                    each.transaction_uid = transaction
                    each.due_at = now() + max(_LEAST_WAIT, now() - (each.sent_at or now()))
                    objects.append((each.output.sop_class_uid, each.output.sop_instance_uid))
        return objects


def record(store: Store, answer: Commitment) -> None:
    with store.writing() as session:
        for each in _asked(session, answer.transaction):
            if each.output.sop_instance_uid in answer.lost:
                each.state, each.cause = DeliveryState.PENDING, "the destination has not kept it"
                each.due_at = now() + backoff(each.attempts)
                note(session, each.output.job_id, f"{named(each)}: {each.cause}", trouble=True)
            elif each.output.sop_instance_uid in answer.kept:
                each.state, each.cause = DeliveryState.COMMITTED, None
                note(session, each.output.job_id, f"{named(each)}: committed")


def _asked(session: Session, transaction: str) -> list[Delivery]:
    asked = select(Delivery).where(Delivery.transaction_uid == transaction)
    waiting = asked.where(Delivery.state == DeliveryState.UNCONFIRMED)
    return list(session.scalars(waiting.with_for_update()))
