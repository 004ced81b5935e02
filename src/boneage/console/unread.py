"""The studies that wait for a radiologist. They are read in the order in which they came."""

from dataclasses import dataclass

from sqlalchemy import TextClause, select, true
from sqlalchemy.orm import Session

from boneage.console.filters import Filters
from boneage.console.job_query import Condition, JobQuery, Lead, narrowest
from boneage.store.states import Standing
from boneage.store.tables import HELD, READABLE, UNREAD, Image, Job, Report

# A site that verifies elsewhere may have a million. Only the latest are offered.
_MOST_COUNTED = 200
_FEW = 25_000


@dataclass(frozen=True)
class Unread:
    """How many there are, and the jobs on either side of the one at hand. The ends join."""

    count: int
    or_more: bool
    following: int | None
    preceding: int | None
    filtered: bool


def unread(session: Session, filters: Filters, at: int = 0) -> Unread:
    narrowing = list(filters.on_studies())
    waits: list[Condition | TextClause] = [Report.job_id == Job.id, UNREAD, READABLE]
    waits += [Image.standing == Standing.CURRENT, Image.decoded == true(), *narrowing]
    query = JobQuery(waits, [_unread_jobs(session), *filters.leads()], dates=list(filters.dates()))
    latest = query.numbers(session, _MOST_COUNTED)
    or_more, waiting = len(latest) == _MOST_COUNTED, set(latest)
    if or_more:
        # These go nowhere until they are read, so no others may crowd them out.
        held = Lead(Job.id, select(Report.job_id).where(HELD))
        query = JobQuery([*waits, HELD], [held])
        waiting.update(query.numbers(session, _MOST_COUNTED))
    ring = sorted(waiting - {at}, key=lambda each: (each < at, each))
    following, preceding = (ring[0], ring[-1]) if ring else (None, None)
    return Unread(len(latest), or_more, following, preceding, bool(narrowing))


def _unread_jobs(session: Session) -> Lead:
    """Most sites have few unread reports, and an archive has few clinical jobs."""
    # From the newest, where they are likeliest to be.
    reports = select(Report.job_id).where(UNREAD).order_by(Report.job_id.desc())
    jobs = select(Job.id).where(READABLE).order_by(Job.id.desc())
    either = narrowest(session, [Lead(Job.id, reports), Lead(Job.id, jobs)], _FEW)
    return either or Lead(Job.id, reports.join(Report.job).where(READABLE))
