"""Ask for storage commitment until it is given, and send again what a PACS has lost."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.delivery.outbox import backoff, due
from boneage.dicom_node.commitment import Commitment, request_commitment
from boneage.dicom_node.peer import Peer, PeerError
from boneage.reports.identity import new_uid
from boneage.store.database import Store
from boneage.store.states import DeliveryState
from boneage.store.tables import Delivery, now
from boneage.store.transitions import move_delivery

_MOST_IN_A_REQUEST = 200
# An object that a PACS has lost so often will not be kept the next time either.
_MOST_SENDINGS = 4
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
                        cause = f"no storage commitment: {error}"
                        move_delivery(session, delivery, DeliveryState.UNCONFIRMED, cause)
        return 1.0

    def _take(self, transaction: str) -> list[tuple[str, str]]:
        waiting = due(str(self.peer.address), DeliveryState.UNCONFIRMED).limit(_MOST_IN_A_REQUEST)
        objects = []
        with self.store.writing() as session:
            for each in session.scalars(waiting).all():
                if now() - each.queued_at > self.patience:
                    cause = "its storage was never committed"
                    move_delivery(session, each, DeliveryState.REFUSED, cause)
                else:
                    each.transaction_uid = transaction
                    each.due_at = now() + max(_LEAST_WAIT, now() - (each.sent_at or now()))
                    objects.append((each.output.sop_class_uid, each.output.sop_instance_uid))
        return objects


def record(store: Store, answer: Commitment) -> None:
    with store.writing() as session:
        for each in _asked(session, answer.transaction):
            uid = each.output.sop_instance_uid
            if uid in answer.refused:
                cause = "the destination will never commit it"
                move_delivery(session, each, DeliveryState.REFUSED, cause)
            elif uid in answer.lost:
                each.losses += 1
                each.due_at = now() + backoff(each.attempts)
                again = each.losses < _MOST_SENDINGS
                state = DeliveryState.PENDING if again else DeliveryState.REFUSED
                move_delivery(session, each, state, "the destination has not kept it")
            elif uid in answer.kept:
                move_delivery(session, each, DeliveryState.COMMITTED)


def _asked(session: Session, transaction: str) -> list[Delivery]:
    asked = select(Delivery).where(Delivery.transaction_uid == transaction)
    waiting = asked.where(Delivery.state == DeliveryState.UNCONFIRMED)
    return list(session.scalars(waiting))
