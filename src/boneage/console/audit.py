"""The record of who viewed or changed what. An action must name no patient."""

from collections.abc import Sequence

from sqlalchemy import select

from boneage.store.database import Store
from boneage.store.tables import Access, Image, Job


def record(store: Store, login: str, action: str, job: int | None = None) -> None:
    with store.writing() as session:
        session.add(Access(login=login, action=action, job_id=job))


def accesses(
    store: Store,
    most: int,
    *,
    login: str | None = None,
    job: int | None = None,
    before: int | None = None,
) -> Sequence[Access]:
    query = select(Access).order_by(Access.id.desc()).limit(most)
    query = query.where(Access.login == login.strip().lower()) if login else query
    if job:
        # The image's, through all of its reports.
        original = select(Image.original_id).join(Job).where(Job.id == job).scalar_subquery()
        jobs = select(Job.id).join(Job.image).where(Image.original_id == original)
        query = query.where(Access.job_id.in_(jobs))
    with store.reading() as session:
        return session.scalars(query.where(Access.id < before) if before else query).all()
