"""What happened to a job goes into its history and the log alike."""

import logging

from sqlalchemy.orm import Session

from boneage.store.tables import Event

log = logging.getLogger(__name__)


def note(session: Session, job_id: int, text: str, *, trouble: bool = False) -> None:
    """The text must name no patient."""
    session.add(Event(job_id=job_id, text=text))
    level = logging.WARNING if trouble else logging.INFO
    log.log(level, "job %d: %s", job_id, text, extra={"job": job_id})
