"""Deliver results to one destination. This is the only place that retries a delivery."""

from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Select, select

from boneage.delivery.sender import Payload, Receipt, Send
from boneage.store.database import Store
from boneage.store.deliveries import is_held_back
from boneage.store.states import UNFINISHED, UNSENT, DeliveryState
from boneage.store.tables import Delivery, Job, now
from boneage.store.transitions import move_delivery

_POLL_SECONDS, _WATCH_SECONDS = 0.2, 0.015
_FRESH = timedelta(seconds=5)
# However long the backlog, a destination in trouble is called no more often than this.
_REST_AFTER_FAILURE_SECONDS = 1.0
_LONGEST_BACKOFF_SECONDS = 50
_LONGEST_WAIT = timedelta(minutes=1)


def due(destination: str, state: DeliveryState) -> Select[Delivery]:
    """Live results first."""
    ready = Delivery.due_at <= now()
    if state == DeliveryState.PENDING:
        # A longer wait than we ever give means that the clock has been set back.
        ready |= Delivery.due_at > now() + _LONGEST_WAIT
    return (
        select(Delivery)
        .where(Delivery.state == state, Delivery.destination == destination)
        .where(ready)
        .order_by(Delivery.batch, Delivery.due_at, Delivery.id)
    )


def backoff(attempts: int) -> timedelta:
    return timedelta(seconds=min(2 ** min(attempts - 1, 16), _LONGEST_BACKOFF_SECONDS))


@dataclass(frozen=True)
class Outbox:
    """If we die while sending, the same bytes go again once the `lease` is over."""

    store: Store
    destination: str
    send: Send
    patience: timedelta
    lease: timedelta
    commits: bool = False
    batch_only: bool = False
    # Workers elsewhere cannot wake it, so it looks often while a fresh study is with them.
    watches: bool = False
    # Nothing unverified goes, though it was queued before the destination was set to hold it.
    holds: bool = False

    def step(self) -> float:
        """Send the next job's objects, and return the seconds to rest."""
        # Asked first, or a result could come between the two questions and be left to wait.
        soon = self.watches and self._expects_a_result()
        if not (payloads := self._take()):
            return _WATCH_SECONDS if soon else _POLL_SECONDS
        rest = 0.0
        with closing(self.send(list(payloads.values()))) as receipts:
            for receipt, number in zip(receipts, payloads, strict=True):
                if receipt.verdict == "later":
                    rest = _REST_AFTER_FAILURE_SECONDS
                if not self._record(number, receipt):
                    break
        return rest

    def _expects_a_result(self) -> bool:
        fresh = select(Job.id).where(Job.received_at > now() - _FRESH, ~Job.batch)
        with self.store.reading() as session:
            return session.scalar(fresh.where(Job.status.in_(UNFINISHED)).limit(1)) is not None

    def _take(self) -> dict[int, Payload]:
        """A job's objects go together at first. A retry goes alone, so that it blocks no other."""
        waiting = due(self.destination, DeliveryState.PENDING)
        if self.batch_only:
            waiting = waiting.where(Delivery.batch.is_(True))
        with self.store.reading() as session:
            if session.scalar(waiting.with_only_columns(Delivery.id).limit(1)) is None:
                return {}
        with self.store.writing() as session:
            if (first := session.scalar(waiting.limit(1))) is None:
                return {}
            together = waiting.where(Delivery.job_id == first.job_id)
            taken = [first] if first.attempts else session.scalars(together).all()
            if self.holds and is_held_back(first.output):
                for each in taken:
                    move_delivery(session, each, DeliveryState.HELD)
                return {}
            for each in taken:
                each.attempts, each.due_at = each.attempts + 1, now() + self.lease
            return {
                each.id: Payload(self.store.path(str(each.output.file)), each.output.sop_class_uid)
                for each in taken
            }

    def _record(self, number: int, receipt: Receipt) -> bool:
        """False if the job was withdrawn meanwhile, so that no more of it should go."""
        with self.store.writing() as session:
            delivery = session.get_one(Delivery, number)
            pending = delivery.state == DeliveryState.PENDING
            if receipt.verdict == "sent":
                # Even if it was cancelled on the way: the destination has it now.
                delivery.sent_at = delivery.due_at = now()
                if pending and self.commits:
                    move_delivery(session, delivery, DeliveryState.UNCONFIRMED)
                elif delivery.state in (*UNSENT, DeliveryState.CANCELLED):
                    move_delivery(session, delivery, DeliveryState.SENT)
            elif pending:
                delivery.due_at = now() + backoff(delivery.attempts)
                given_up = (
                    receipt.verdict == "refused" or now() - delivery.queued_at > self.patience
                )
                state = DeliveryState.REFUSED if given_up else DeliveryState.PENDING
                move_delivery(session, delivery, state, receipt.cause)
        return pending
