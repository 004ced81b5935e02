"""Deliver results to one destination. This is the only place that retries a delivery."""

import logging
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select

from boneage.dicom_node.sender import Parcel, Receipt, Sender
from boneage.worker.states import DeliveryState
from boneage.worker.store import Store
from boneage.worker.tables import Delivery, Output, now

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
# However long the backlog, a destination in trouble is called no more often than this.
_REST_AFTER_FAILURE_SECONDS = 1.0
_LONGEST_BACKOFF_SECONDS = 60
# If we die while sending, the same bytes go again after this long.
_LEASE = timedelta(seconds=45)


@dataclass(frozen=True)
class Outbox:
    store: Store
    sender: Sender
    patience: timedelta
    batch_only: bool = False

    def step(self) -> float:
        """Send the next job's objects, and return the seconds to rest."""
        parcels = self._take()
        if not parcels:
            return _POLL_SECONDS
        rest = 0.0
        with closing(self.sender.send(list(parcels.values()))) as receipts:
            for receipt, number in zip(receipts, parcels, strict=True):
                if receipt.verdict == "later":
                    rest = _REST_AFTER_FAILURE_SECONDS
                if not self._record(number, receipt):
                    break
        return rest

    def _take(self) -> dict[int, Parcel]:
        """A job's objects go together at first. A retry goes alone, so that it blocks no other."""
        due = (
            select(Delivery)
            .where(Delivery.state == DeliveryState.PENDING, Delivery.due_at <= now())
            .where(Delivery.destination == str(self.sender.destination))
            .order_by(Delivery.batch, Delivery.due_at, Delivery.id)
            .with_for_update(skip_locked=True)
        )
        if self.batch_only:
            due = due.where(Delivery.batch.is_(True))
        with self.store.writing() as session:
            if (first := session.scalar(due.limit(1))) is None:
                return {}
            of_job = select(Output.id).where(Output.job_id == first.output.job_id)
            together = due.where(Delivery.output_id.in_(of_job))
            taken = [first] if first.attempts else session.scalars(together).all()
            for each in taken:
                each.attempts, each.due_at = each.attempts + 1, now() + _LEASE
            return {
                each.id: Parcel(self.store.path(each.output.file), each.output.sop_class_uid)
                for each in taken
            }

    def _record(self, number: int, receipt: Receipt) -> bool:
        """False if the job was withdrawn meanwhile, so that no more of it should go."""
        with self.store.writing() as session:
            delivery = session.get_one(Delivery, number, with_for_update=True)
            wanted = delivery.state != DeliveryState.CANCELLED
            news, delivery.cause = receipt.cause != delivery.cause, receipt.cause
            if receipt.verdict == "sent":
                # Even if it was cancelled on the way: the destination has it now.
                delivery.state, delivery.sent_at = DeliveryState.SENT, now()
            elif delivery.state == DeliveryState.PENDING:
                wait = min(2 ** min(delivery.attempts - 1, 16), _LONGEST_BACKOFF_SECONDS)
                delivery.due_at = now() + timedelta(seconds=wait)
                if receipt.verdict == "refused" or now() - delivery.queued_at > self.patience:
                    delivery.state, news = DeliveryState.REFUSED, True
            what = f"job {delivery.output.job_id}: {delivery.output.kind} to {delivery.destination}"
        if receipt.verdict == "sent":
            log.info("%s: sent", what)
        elif news:
            log.warning("%s: %s (%s)", what, delivery.state, receipt.cause)
        return wanted
