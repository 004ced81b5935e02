"""The words for where a job and its deliveries stand."""

from enum import StrEnum


class JobStatus(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    ASSESSED = "assessed"
    REJECTED = "rejected"
    IGNORED = "ignored"
    ERROR = "error"  # The object cannot be parsed.
    FAILED = "failed"  # Three attempts crashed or ran out of time.
    CANCELLED = "cancelled"  # Another job took its place before it was done.


UNFINISHED = (JobStatus.WAITING, JobStatus.RUNNING)


class Standing(StrEnum):
    CURRENT = "current"
    CORRECTED = "corrected"  # The image came back with other details for the same patient.
    MISFILED = "misfiled"  # The image came back under another patient.


class DeliveryState(StrEnum):
    PENDING = "pending"
    UNCONFIRMED = "unconfirmed"  # Sent, and storage commitment is awaited.
    SENT = "sent"
    COMMITTED = "committed"
    REFUSED = "refused"
    CANCELLED = "cancelled"


UNSENT = (DeliveryState.PENDING, DeliveryState.REFUSED)
UNSETTLED = (*UNSENT, DeliveryState.UNCONFIRMED)
