"""Write to the audit. An action must name no patient."""

from collections.abc import Iterable

from sqlalchemy.orm import Session

from boneage.store.tables import Access, Job, ShownJob

COMMAND_LINE = "(command line)"


def add_access(
    session: Session, login: str, action: str, job: int | None = None, shown: Iterable[int] = ()
) -> None:
    """`shown` has the further jobs that were seen. A `job` that does not exist is left out."""
    known = job if job and session.get(Job, job) else None
    access = Access(login=login, action=action, job_id=known)
    session.add(access)
    session.flush()
    session.add_all(ShownJob(access_id=access.id, job_id=each) for each in set(shown) - {job})
