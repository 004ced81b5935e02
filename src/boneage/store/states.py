"""The words for where a record stands. `transitions` holds the ways between them."""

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
OPEN = (*UNFINISHED, JobStatus.FAILED)


class Standing(StrEnum):
    """Of what a header stated about an image, and so of each report that rests on it."""

    CURRENT = "current"
    CORRECTED = "corrected"  # The image came back with other details for the same patient.
    MISFILED = "misfiled"  # The image came back under another patient.
    WITHDRAWN = "withdrawn"  # A person said so.


class ReportState(StrEnum):
    HELD = "held"  # It goes nowhere until a radiologist has verified it.
    PRELIMINARY = "preliminary"
    VERIFIED = "verified"
    SUPERSEDED = "superseded"
    WITHDRAWN = "withdrawn"


ISSUED = (ReportState.PRELIMINARY, ReportState.VERIFIED)
# An image has at most one report in these.
STANDING = (ReportState.HELD, *ISSUED)


class DeliveryState(StrEnum):
    HELD = "held"  # The destination takes only verified reports.
    PENDING = "pending"
    UNCONFIRMED = "unconfirmed"  # Sent, and storage commitment is awaited.
    SENT = "sent"
    COMMITTED = "committed"
    REFUSED = "refused"
    CANCELLED = "cancelled"


UNSENT = (DeliveryState.PENDING, DeliveryState.REFUSED)
UNSETTLED = (*UNSENT, DeliveryState.UNCONFIRMED, DeliveryState.HELD)


class Notices(StrEnum):
    """Who is still to be told that a report is withdrawn."""

    ALL = "all"
    # A PACS that has corrected a header would file a note with the old one under the old patient.
    ALL_BUT_PACS = "all but PACS"
